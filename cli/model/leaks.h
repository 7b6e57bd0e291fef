/* Which stacks keep the heap blocks that they allocate. Where the heap zone recorded every call, that is known from the
 * live blocks. Where it was sampled, it is judged from the blocks that the worker followed, as docs/leaks.md describes.
 * Whether the process grows at all, and whether a stack's part of that matters, is for the caller to say. */
#pragma once

#include "cli/model/model.h"

enum leak_verdict {
	LEAK_CONFIRMED, /* it goes on adding blocks, and they are not freed */
	LEAK_SUSPECT,   /* some of its blocks stay, but `doubt` stands in the way */
	LEAK_UNDECIDED, /* nothing points at it, and nothing rules it out */
	LEAK_CLEARED,   /* it is not what grows, whatever else points at it */
};

enum leak_doubt {
	DOUBT_NONE,
	DOUBT_TOO_FEW,    /* too few of its blocks were seen, or for too short a time */
	DOUBT_FREES,      /* some or all of its blocks are freed */
	DOUBT_MODIFIED,   /* its blocks keep changing, so they may be other blocks by now */
	DOUBT_OLD_MEMORY, /* its blocks take the place of older ones, as those of a full cache do */
	DOUBT_TOO_FAST,   /* it allocates far more than the process grows by */
	DOUBT_RIVAL,      /* another stack seems to keep blocks of that size, and the growth is too little for both */
	DOUBT_ONCE,       /* its live blocks were allocated at one time, or lately */
	DOUBT_LOSSES,     /* some frees may not have been recorded */
};

struct leak {
	const struct process *process;
	uint32_t stack, location; /* for report_site; several leaks can have one site */
	enum leak_verdict verdict;
	enum leak_doubt doubt;
	bool is_exact; /* from every call. Otherwise the bytes are estimates, and the blocks are the followed ones */
	uint64_t kept_bytes, kept_per_second; /* allocated in the window and not freed */
	uint64_t allocated_per_second;
	bool resizes;         /* it is known to call realloc, so a block that is gone may only have moved */
	uint64_t enlarged_to; /* not 0 if all its blocks are one, which realloc keeps enlarging: the latest size */
	uint64_t blocks, kept_blocks, freed_blocks; /* the rest are too young or too changeable to tell */
	uint64_t oldest_ns, newest_ns;              /* when the kept blocks were allocated */
	uint64_t longest_ns;                        /* the highest age at which one was known to be live */
};

typedef VEC(struct leak) leak_list;

struct leaks;

/* Before the model's first entry. */
struct leaks *leaks_new(struct model *model);
/* The same without the stacks whose every call was recorded, for a caller that counts their blocks itself. */
struct leaks *leaks_new_followed(struct model *model);
void leaks_free(struct leaks *leaks);

/* After model_finish: the stacks of all processes, by verdict, and then with those that keep most first. A stack that
 * is not among them is undecided. Of the stacks whose every call was recorded, there can be millions, so only those
 * that are confirmed or suspect are here. */
const leak_list *leaks_listed(struct leaks *leaks);
/* Those and all the others, in no particular order. */
typedef void leak_visitor(void *context, const struct leak *leak);
void leaks_visit(struct leaks *leaks, leak_visitor *visit, void *context);
/* The order of leaks_listed, for qsort. */
int leak_worst_first(const void *a, const void *b);
/* What recording every call would cost, by the worker's latest estimate. 0 if the zone was never sampled or shed. */
uint32_t leaks_whole_cost_ppm(const struct leaks *leaks);

const char *leak_verdict_name(enum leak_verdict verdict);
/* A word or two; NULL for DOUBT_NONE. */
const char *leak_doubt_name(enum leak_doubt doubt);
/* The evidence as a clause, such as "40 of 41 sampled blocks were still there after up to 3.4 s". The caller frees it.
 */
char *leak_evidence(const struct leak *leak);
