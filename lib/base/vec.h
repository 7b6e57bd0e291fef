/* A growing array. All zeros is an empty one. */
#pragma once

#include "lib/base/base.h"

#define VEC(type)                        \
	struct {                         \
		__typeof__(type) *items; \
		size_t count, capacity;  \
	}

/* NOLINTBEGIN(bugprone-sizeof-expression): the items may be pointers */
/* Makes room for `more` items past the count. */
#define vec_reserve(vec, more)                                                                              \
	({                                                                                                  \
		if ((vec)->count + (more) > (vec)->capacity || !(vec)->items) {                             \
			(vec)->capacity = MAX(2 * (vec)->capacity + 4, (vec)->count + (more));              \
			(vec)->items = xreallocarray((vec)->items, (vec)->capacity, sizeof(*(vec)->items)); \
		}                                                                                           \
	})

#define vec_sort(vec, compare) \
	((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

/* Removes one item and keeps the order of the others. */
#define vec_remove(vec, at) \
	memmove((vec)->items + (at), (vec)->items + (at) + 1, (--(vec)->count - (at)) * sizeof(*(vec)->items))
/* NOLINTEND(bugprone-sizeof-expression) */

#define vec_push(vec, ...)                                  \
	({                                                  \
		vec_reserve(vec, 1);                        \
		(vec)->items[(vec)->count] = (__VA_ARGS__); \
		(vec)->count++;                             \
	})

#define vec_free(vec) (free((vec)->items), memset(vec, 0, sizeof(*(vec))))

/* `item` points at each item in turn. */
#define VEC_FOREACH(item, vec)                                                                                  \
	for (__typeof__((vec)->items + 0)(item) = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; \
	     (item)++)
