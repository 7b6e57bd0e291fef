/* The search for a leak in one growing process whose heap zone is sampled. docs/leaks.md describes the method.
 *
 * It has bursts of three kinds. A survey probes the allocator, and shows from where that is called. A burst of
 * candidates looks for sites that are too rare for a survey. The third kind probes a few sites and gets their blocks,
 * some of which are followed. */
#pragma once

#include "daemon/worker/leaks/candidates.h"
#include "daemon/worker/leaks/followed.h"
#include "daemon/worker/leaks/old_pages.h"

/* What the searches of one capture share. */
struct search_shared {
	struct files *files;
	struct inbox *inbox;
	struct costs costs;
	uint32_t limit_ppm; /* of the overhead */
	uint32_t last_site;
	uint64_t last_block;
};

enum search_step {
	SEARCH_SURVEY,
	SEARCH_CANDIDATES,
	SEARCH_FOLLOW,
	SEARCH_STEPS,
};

struct search {
	struct search_shared *shared;
	pid_t pid;
	double growth; /* of its anonymous memory, in bytes a second; the caller keeps it up to date */
	struct returns returns;
	struct call_sites sites;
	struct candidates candidates;
	uint64_t surveyed_calls;
	uint32_t turn, bursts[SEARCH_STEPS]; /* since it was renewed */
	bool is_resting;                     /* until it is renewed */
	struct old_pages old_pages;
	struct followed followed;
	/* Of the next burst. */
	enum search_step step;
	double density; /* the part of its time that the probes may take */
	struct site_choice choice;
	file_probes_list probes;
};

/* NULL if the process cannot be read. */
struct search *search_new(struct search_shared *shared, pid_t pid);
void search_free(struct search *search);
/* Begins again with the pages that the process has now. Fails if its code is no longer where it was. */
int search_renew(struct search *search);
/* Whether the process has called exec, or ended, since the search began. */
bool search_is_stale(const struct search *search);

/* Sets `step`, and unless that is a survey, `probes` and `density`. False if it needs no burst. */
bool search_plan(struct search *search);
/* The burst that was planned is over. `progress_ns` is the process's own time in it. */
void search_add_burst(struct search *search, const struct burst_log *log, double progress_ns, uint64_t now_ns);
const char *search_step_name(enum search_step step);
