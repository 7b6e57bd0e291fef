/* What the rules of growth share. Each rule explains a part of the growth of memory, and leaves the rest to the next.
 */
#pragma once

#include "cli/diagnosis/diagnosis.h"
#include "cli/report/growth_table.h"

/* Rates are in bytes a second. */
struct growth_case {
	struct diagnosis *diagnosis;
	const struct report *report;
	const struct growth_table *table;
	struct account account; /* of the processes whose memory is growing */
	double rate;            /* of their anonymous memory */
	double rate_left;       /* that no finding explains so far */
	uint64_t bytes, span_ns;
	double handles_a_second; /* the descriptors and threads that findings tell of */
};

/* growth.c */

/* The part of the rate that the account puts there. */
double growth_rate_in(const struct growth_case *growth, enum account_part part);
/* Gives the finding its rate and share, and takes that from what is left. `rate` may be 0. */
void growth_explain(struct growth_case *growth, struct finding *finding, double rate);
void growth_tell_limit(const struct growth_case *growth, struct finding *finding, const struct growth_limit *limit);
/* Adds the stack as a detail. The first one becomes the finding's own. */
void growth_tell_maker(const struct growth_case *growth, struct finding *finding, const struct maker *maker,
		       const char *label, const char *remark);

/* pile_ups.c: causes `threads`, `descriptors` and `mapping` */
void growth_find_pile_ups(struct growth_case *growth);

/* goroutines.c: cause `threads`, in a Go program */
void growth_find_goroutines(struct growth_case *growth);

/* memory.c: causes `fragmentation`, `heap` and `memory` */
void growth_find_memory(struct growth_case *growth);
