/* Turns a row of a table into a few bytes, and back. One function describes a row for both directions: each call here
 * takes a member's value and returns the value that the member is to have. Packing returns what it was given. */
#pragma once

#include "lib/base/id_map.h"
#include "lib/base/vec.h"

/* All zeros is a new one. It serves all the rows of one table. */
struct packer {
	const uint8_t *next; /* while unpacking, else NULL */
	VEC(uint8_t) bytes;  /* while packing */
	uint64_t recent[2];  /* the row's latest large numbers, which are often repeated */
	struct id_map ids;   /* of pointers, and of the hashes of shared values */
	VEC(const void *) known;
	VEC(void *) copies;
};

#define PACK(packer, member) ((member) = packer_number(packer, member))
#define PACK_POINTER(packer, member) ((member) = packer_pointer(packer, member))

/* Begins to pack a row into `bytes`, or with `packed` to unpack one into a row of zeros. */
void packer_begin(struct packer *packer, const uint8_t *packed);
void packer_free(struct packer *packer);

static inline bool packer_unpacks(const struct packer *packer)
{
	return packer->next;
}

uint64_t packer_number(struct packer *packer, uint64_t value);
double packer_double(struct packer *packer, double value);
/* To something that many rows point at. */
const void *packer_pointer(struct packer *packer, const void *pointer);
/* A value that many rows have, and that `hash` identifies. Returns the packer's copy. */
const void *packer_shared(struct packer *packer, uint64_t hash, const void *value, size_t size);
