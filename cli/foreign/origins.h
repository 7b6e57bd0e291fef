/* The event names of the tracers that the taxonomy unites, each with the types that carry the same fact here. */
#pragma once

#include "lib/base/vec.h"
#include "lib/text/out.h"
#include "proto/events.h"

#define ORIGIN_MAX_TYPES 4

struct origin_name {
	const char *name;
	uint16_t types[ORIGIN_MAX_TYPES]; /* 0 after the last */
	const char *note;                 /* where to look in those types; without a type, why there is none */
};

typedef VEC(struct origin_name) origin_names;

struct origin {
	const char *key, *title;
	const char *prefix;                /* what that tracer puts before each name */
	void (*list)(origin_names *names); /* the caller frees them with vec_free */
};

/* Ends with a row without a key. */
extern const struct origin origins[];

/* The names of its types, with this between them. */
void origin_print_types(struct out *out, const struct origin_name *name, const char *separator);
