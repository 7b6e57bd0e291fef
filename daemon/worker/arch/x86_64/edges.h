/* The ways by which control can get to each instruction of a reach. */
#pragma once

#include "daemon/worker/arch/x86_64/reach.h"

struct edge {
	uint64_t target;
	const struct insn *source;
	const struct part *part; /* of the source */
	bool is_taken;           /* a jump leads there, and not the order of the code */
	bool is_reached;         /* if not, the source may run all the same, but must have no probe */
};

typedef VEC(struct edge) edge_list;

/* The list points into the reach. It lacks the edges to exception handlers, and those of unknown jumps. */
void edges_find(const struct reach *reach, edge_list *edges);
/* Returns how many lead to the address. They begin at the index `*first`. */
size_t edges_to(const edge_list *edges, uint64_t address, size_t *first);
/* Whether the instruction is in a loop that makes no call. */
bool edges_loop_through(const edge_list *edges, uint64_t address);
