/* One row of the summary: a cause, and the evidence for it. The rules in cli/diagnosis/ make them, and so does a report
 * that has a `diagnose` function. A finding owns its texts, which are raw. */
#pragma once

#include "cli/model/shares.h"
#include "cli/report/estimate.h"

struct report;

/* Findings are ranked by these groups, but the slow and the growing ones together, by their share. */
enum finding_cause {
	CAUSE_OOM_KILL,
	CAUSE_DEADLOCK,
	CAUSE_HANG,
	CAUSE_RACE,
	/* slow */
	CAUSE_LOCK,
	CAUSE_CPU,
	CAUSE_SPIN,
	CAUSE_STALL,
	CAUSE_NO_CPU,
	CAUSE_THROTTLED,
	CAUSE_DISK,
	CAUSE_PAGING,
	CAUSE_PEER,
	CAUSE_SLEEP,
	CAUSE_KERNEL,
	/* growing */
	CAUSE_HEAP,
	CAUSE_MAPPING,
	CAUSE_DESCRIPTORS,
	CAUSE_THREADS,
	CAUSE_FRAGMENTATION,
	CAUSE_MEMORY,
	/* not gone wrong yet */
	CAUSE_LOCK_ORDER,
	CAUSE_STACK,
	CAUSE_COUNT,
};

struct finding_detail {
	const char *label; /* "waiting in"; "" continues the one before */
	char *text;
};

/* A stack that may be what a process grows by. */
struct finding_suspect {
	uint32_t site;
	double share;
};

/* How fast something grows. */
struct finding_growth {
	const char *unit; /* "bytes", "mappings", "descriptors", "threads" or "goroutines"; NULL if unknown */
	double per_second;
	uint64_t limit_ns; /* until a limit is reached at that rate, or 0 */
};

/* All but `cause`, `report` and `text` may be left zero. */
struct finding {
	enum finding_cause cause;
	const char *report; /* the kind that shows more */
	char *text;         /* a sentence, which is shown after "Lock: " or the like */
	VEC(struct finding_detail) details;

	uint64_t ns;                 /* the threads' time that it explains */
	struct range share;          /* that, of the target's useful time; the summary works it out from `ns` */
	bool is_estimated;           /* `ns` is scaled up from samples, and lies within `range` */
	struct range range;          /* of `ns` */
	const struct thread *thread; /* that it affects most */
	uint32_t site;               /* where that thread is, from report_site */
	const char *function;        /* the frame of `site` to blame; without it, the innermost of the program's own */
	char *object;                /* the lock, file, address or cgroup */

	/* The other end: the holder, the peer, or whoever had the CPU. */
	struct party other;
	char *other_doing;
	uint32_t other_site;

	struct finding_growth growth;
	VEC(struct finding_suspect) suspects;
};

typedef VEC(struct finding) finding_list;

/* The result holds until the next one is added. */
struct finding *finding_add(finding_list *list, enum finding_cause cause, const char *report, const char *format, ...)
	_printf_(4, 5);
void finding_detail(struct finding *finding, const char *label, const char *format, ...) _printf_(3, 4);
void finding_free(struct finding *finding);
void finding_list_free(finding_list *list);

/* "no-cpu", as JSON has it, and "No CPU". */
const char *finding_cause_name(enum finding_cause cause);
const char *finding_cause_title(enum finding_cause cause);

static inline bool finding_is_slow(const struct finding *finding)
{
	return finding->cause >= CAUSE_LOCK && finding->cause <= CAUSE_KERNEL;
}

static inline bool finding_is_growth(const struct finding *finding)
{
	return finding->cause >= CAUSE_HEAP && finding->cause <= CAUSE_MEMORY;
}
