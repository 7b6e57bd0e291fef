/* A profile: what the model finds of one kind, summed by stack. pprof, folded and the flame graphs all show one. */
#pragma once

#include "cli/export/export.h"
#include "cli/export/texts.h"
#include "cli/model/origins.h"
#include "cli/model/wait_graph.h"
#include "lib/base/id_map.h"

struct profile_kind {
	enum zone zone;
	const char *count_name, *amount_name, *unit; /* as pprof knows them */
	const char *group_name;                      /* what samples are grouped by, besides their stack */
	const char *title, *about;
	bool is_level;           /* it does not add up over time, so bursts say nothing of it */
	enum growth_kind growth; /* if the zone is ZONE_GROWTH */
};

struct sample {
	uint32_t group;            /* a number in the profile's groups */
	uint32_t stack, call_site; /* the call site only without a stack */
	uint64_t count, amount;
	uint64_t burst_count, burst_amount; /* the parts of those that are from bursts */
};

struct profile {
	const struct profile_kind *kind;
	bool idle;
	struct texts groups; /* raw text */
	VEC(struct sample) samples;
	struct id_map places;         /* in the samples, plus one */
	size_t group_limit;           /* past so many, new groups are one; 0 for no limit */
	struct origin_table *origins; /* NULL unless it is of the growth zone */
	bool owns_origins;
};

struct profile_sources {
	struct model *model;
	struct wait_graph *graph;     /* only lock waits need it */
	struct origin_table *origins; /* of that model, to share; or NULL */
};

/* Before the model's first entry. With `idle`, lock waits include those of threads that have nothing to do. */
void profile_observe(struct profile *profile, enum export_profile which, bool idle,
		     const struct profile_sources *sources);
/* After the pass: what the zone that it is made from has recorded. */
struct coverage_view profile_coverage(const struct profile *profile, const struct export_job *job);
/* After the pass: fits what the bursts saw to the time that they stand for. */
void profile_settle(struct profile *profile, const struct export_job *job);
/* The job's profile, in a pass of its own. It fails if the capture has not recorded what the profile is made of. */
int profile_read(struct profile *profile, struct export_job *job, struct error *error);
/* After the pass: what sampling has done to it, in a few words. NULL if it has done nothing. */
const char *profile_sampling_text(const struct profile *profile, const struct export_job *job);
void profile_free(struct profile *profile);
