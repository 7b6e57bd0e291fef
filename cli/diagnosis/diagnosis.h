/* Turns the evidence into ranked findings. Each rule is a file, and has its thresholds at the top. */
#pragma once

#include "cli/diagnosis/costs.h"

struct diagnosis {
	struct report *report;
	struct evidence evidence;
	cost_group_list costs;
	finding_list findings;
	/* Functions whose CPU time a finding has explained, so that the rule for CPU leaves them alone. */
	VEC(const char *) explained;
};

/* Before the model's first entry. `diagnosis` is all zeros, and does not move. */
void diagnosis_start(struct diagnosis *diagnosis, struct report *report);
/* Applies the rules, and ranks their findings together with those that `findings` has already. */
void diagnosis_conclude(struct diagnosis *diagnosis);
/* Findings rank by urgency, and then by weight, which is like a share of the useful time. The highest comes first. */
unsigned finding_urgency(const struct finding *finding);
double finding_weight(const struct finding *finding);
void diagnosis_free(struct diagnosis *diagnosis);
/* The order of that ranking, for qsort. */
int finding_compare_urgency(const void *a, const void *b);
/* Whether a finding has told of the CPU time in this stack already. */
bool diagnosis_explains(const struct diagnosis *diagnosis, uint32_t site);

/* The rules, in the order in which they are applied. An earlier one may take time away from a later one. */
void diagnose_go_mutexes(struct diagnosis *diagnosis);
void diagnose_cpu_shortage(struct diagnosis *diagnosis);
void diagnose_pauses(struct diagnosis *diagnosis);
void diagnose_spins(struct diagnosis *diagnosis);
void diagnose_blocked_stalls(struct diagnosis *diagnosis);
void diagnose_locks(struct diagnosis *diagnosis);
void diagnose_peers(struct diagnosis *diagnosis);
void diagnose_storage(struct diagnosis *diagnosis);
void diagnose_sleeps(struct diagnosis *diagnosis);
void diagnose_running_stalls(struct diagnosis *diagnosis);
void diagnose_hot_code(struct diagnosis *diagnosis);
void diagnose_oom_kills(struct diagnosis *diagnosis);
void diagnose_growth(struct diagnosis *diagnosis);

/* wording.c: what the rules say alike */

struct phrase {
	char text[NAME_BYTES + 64];
};

/* "worker/12290" for a ledger of one thread, and else "6 threads". */
struct phrase phrase_threads(const struct ledger *threads);
/* "84% of their working time": the threads' time in the ledger, of their useful time. */
struct phrase phrase_share(const struct evidence *evidence, const struct ledger *threads);
/* An estimated count, without the digits that mean nothing. */
uint64_t two_digits(uint64_t count);
/* "running in parse < main", "asleep in flush < main". The caller frees it. */
char *doing_phrase(const struct report *report, const struct doing *doing);
/* Gives a finding the group's time, thread, stack and object, and the detail that shows the stack. */
void finding_take_group(struct diagnosis *diagnosis, struct finding *finding, const struct cost_group *group,
			const char *label);
/* The thread that hands a lock over may have stood in the same queue first. Then the root is who held it meanwhile. */
bool share_stood_in_queue(const struct diagnosis *diagnosis, const struct cost_group *group, const struct share *share);
/* Gives it the other end, and says what that was doing and what the chain of waits ends in. */
void finding_take_other_end(struct diagnosis *diagnosis, struct finding *finding, const struct cost_group *group,
			    const char *label);

/* overview.c */

/* One line of "where the time went". */
struct time_line {
	const char *key, *text;
	uint64_t ns;
};

struct overview {
	size_t working_threads, idle_threads;
	VEC(struct time_line) lines; /* the longest first */
	char *description;           /* of a target without findings */
	char *running, *waiting;     /* the commonest place of each, or NULL */
	char *levels;                /* of memory, descriptors and threads, or NULL */
};

struct overview overview_of(const struct diagnosis *diagnosis);
void overview_print(const struct overview *overview, const struct evidence *evidence, struct out *out);
void overview_write(const struct overview *overview, const struct evidence *evidence, struct json *json);
void overview_free(struct overview *overview);

/* levels.c */

/* "Memory, descriptors and threads are level.", or NULL if the capture has no counters. The caller frees it. */
char *levels_text(const struct evidence *evidence);
