/* Stacks in a byte or two a frame, for a reader whose capture has very many. Part of dictionary.c. */
#pragma once

#include "lib/base/id_map.h"
#include "lib/base/vec.h"
#include "lib/trace/dictionary.h"

/* All zeros is an empty one. */
struct packed_stacks {
	VEC(uint8_t) bytes;
	struct id_map places; /* in the bytes, plus one, by id */
	size_t base_place;    /* of the latest stack that is stored whole */
	uint32_t base[STACK_MAX_FRAMES], base_depth;
};

/* The stack has at most STACK_MAX_FRAMES. */
void packed_stacks_add(struct packed_stacks *stacks, uint32_t id, const struct stack *stack);
/* NULL if it has no such stack. Without `frames`, only the depth and `incomplete` are filled in. */
const struct stack *packed_stacks_get(const struct packed_stacks *stacks, uint32_t id, struct stack *stack,
				      uint32_t frames[STACK_MAX_FRAMES]);
void packed_stacks_free(struct packed_stacks *stacks);
