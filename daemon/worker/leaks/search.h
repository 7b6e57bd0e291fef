/* The search for a leak in one growing process whose heap zone is sampled. docs/leaks.md describes the method.
 *
 * The zone's own bursts are surveys: they show from where the process allocates. Between them come bursts that probe
 * only a few of those sites, and so get the addresses of their blocks. Some of these blocks are then followed. Other
 * bursts scout for sites that are too rare for a survey. */
#pragma once

#include "daemon/worker/leaks/followed.h"
#include "daemon/worker/leaks/old_pages.h"
#include "daemon/worker/leaks/scouts.h"

/* What the searches of one capture share. */
struct search_shared {
	struct files *files;
	struct inbox *inbox;
	uint32_t last_site;
	uint64_t last_block;
};

enum search_step {
	SEARCH_SCOUT,
	SEARCH_FOLLOW,
};

struct search {
	struct search_shared *shared;
	pid_t pid;
	double growth; /* of its anonymous memory, in bytes a second; the caller keeps it up to date */
	struct returns returns;
	struct call_sites sites;
	struct scouts scouts;
	uint64_t surveyed_calls;
	uint32_t hit_ns; /* what a probe usually costs */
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

/* `progress_ns` is the process's own time in the burst. */
void search_add_survey(struct search *search, const struct burst_log *log, double progress_ns,
		       const struct costs *costs);
/* Sets `probes` and `density`. False if that step needs no burst. */
bool search_plan(struct search *search, enum search_step step);
/* The burst that was planned is over. */
void search_add_burst(struct search *search, const struct burst_log *log, double progress_ns, const struct costs *costs,
		      uint64_t now_ns);
