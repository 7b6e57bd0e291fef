/* Everything is a varint. The lowest codes stand for the row's recent numbers, and for an escape. */
#include "cli/model/packer.h"

#include "lib/trace/wire.h"

enum code {
	CODE_LATEST,
	CODE_EARLIER,
	CODE_ESCAPE,
	CODE_ZERO
};

/* Such a number takes more than a byte. */
#define LARGE (128 - CODE_ZERO)

void packer_begin(struct packer *packer, const uint8_t *packed)
{
	packer->next = packed;
	packer->bytes.count = 0;
	packer->recent[0] = packer->recent[1] = 0;
}

void packer_free(struct packer *packer)
{
	VEC_FOREACH(copy, &packer->copies)
		free(*copy);
	vec_free(&packer->copies);
	vec_free(&packer->known);
	vec_free(&packer->bytes);
	id_map_free(&packer->ids);
}

static void put(struct packer *packer, uint64_t value)
{
	vec_reserve(&packer->bytes, VARINT_MAX_BYTES);
	packer->bytes.count = wire_put_varint(packer->bytes.items + packer->bytes.count, value) - packer->bytes.items;
}

static uint64_t get(struct packer *packer)
{
	uint64_t value;

	packer->next = wire_get_varint(packer->next, &value);
	return value;
}

static void put_number(struct packer *packer, uint64_t value)
{
	if (value >= LARGE && value == packer->recent[0]) {
		put(packer, CODE_LATEST);
	} else if (value >= LARGE && value == packer->recent[1]) {
		put(packer, CODE_EARLIER);
	} else if (value > UINT64_MAX - CODE_ZERO) {
		put(packer, CODE_ESCAPE);
		put(packer, value);
	} else {
		put(packer, value + CODE_ZERO);
	}
}

static uint64_t get_number(struct packer *packer)
{
	uint64_t code = get(packer);

	if (code >= CODE_ZERO)
		return code - CODE_ZERO;
	return code == CODE_ESCAPE ? get(packer) : packer->recent[code];
}

uint64_t packer_number(struct packer *packer, uint64_t value)
{
	if (packer_unpacks(packer))
		value = get_number(packer);
	else
		put_number(packer, value);
	if (value >= LARGE && value != packer->recent[0]) {
		packer->recent[1] = packer->recent[0];
		packer->recent[0] = value;
	}
	return value;
}

double packer_double(struct packer *packer, double value)
{
	bool is_whole = value >= 0 && value < 0x1p63 && (double)(uint64_t)value == value;
	uint64_t bits;

	if (packer_number(packer, is_whole))
		return (double)packer_number(packer, is_whole ? (uint64_t)value : 0);
	/* The low bits are the likeliest to be zero. */
	memcpy(&bits, &value, sizeof(bits));
	bits = __builtin_bswap64(packer_number(packer, __builtin_bswap64(bits)));
	memcpy(&value, &bits, sizeof(bits));
	return value;
}

static const void *get_known(struct packer *packer)
{
	uint64_t id = get(packer);

	return id ? packer->known.items[id - 1] : NULL;
}

const void *packer_pointer(struct packer *packer, const void *pointer)
{
	if (packer_unpacks(packer))
		return get_known(packer);
	uint32_t id = pointer ? id_map_intern(&packer->ids, (uintptr_t)pointer, packer->known.count + 1) : 0;

	if (id > packer->known.count)
		vec_push(&packer->known, pointer);
	put(packer, id);
	return pointer;
}

const void *packer_shared(struct packer *packer, uint64_t hash, const void *value, size_t size)
{
	if (packer_unpacks(packer))
		return get_known(packer);
	uint32_t id = id_map_intern(&packer->ids, hash, packer->known.count + 1);

	if (id > packer->known.count) {
		void *copy = memcpy(xcalloc(1, size), value, size);

		vec_push(&packer->copies, copy);
		vec_push(&packer->known, copy);
	}
	put(packer, id);
	return packer->known.items[id - 1];
}
