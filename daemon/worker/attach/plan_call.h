/* The probes of one function of the pthread or the heap zone. plan_calls.c says which functions there are. */
#pragma once

#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/attach/plan.h"

enum exit_probe {
	RETURN_PROBE, /* in a reviewed library: it cannot throw, be cancelled, switch stacks or call user code */
	RET_PROBES,   /* it can, or signal handlers may call it on their own stack */
};

struct function {
	const char *name;
	uint16_t type;
	uint8_t first, second, result, exit;
};

/* For one zone in one file. */
struct planner {
	struct plan *plan;
	const struct mapped_file *file;
	enum zone zone;
	bool reviewed, return_probes;
	const struct function *listed; /* the zone's functions, if an entry probe may be in code that one jumps to */
	addresses done;                /* some functions have several names */
	addresses entries;             /* the sites of the entry probes so far */
	addresses replaced;            /* the `ret` instructions that have other sites in their place */
};

void planner_free(struct planner *planner);
/* Frequent functions must come before others that share their code. */
void planner_add(struct planner *planner, const struct function *function, struct extent extent);
