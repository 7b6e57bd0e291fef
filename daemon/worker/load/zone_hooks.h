/* Each zone's BPF programs, as proto/zones.def lists them: loads them, attaches those of tracepoints and the profile
 * clock, and says what a failure costs. One thread at a time. */
#pragma once

#include "daemon/worker/load/programs.h"
#include "daemon/worker/load/sampler.h"
#include "lib/text/out.h"

/* What decides which of a zone's programs are needed. */
struct hook_conditions {
	bool multi_links, cheap_mmap_lock, preemption, return_probes, watches, hold, limit;
	_Atomic bool polling; /* for new code, because the hook on the mmap lock has cost too much */
};

struct attached_hook {
	unsigned id;
	int link_fd;
	uint32_t handler; /* enum switch_handler */
};

struct zone_hooks {
	struct programs *programs; /* not owned */
	struct hook_conditions conditions;
	uint32_t growth_kinds;              /* GROWTH_BIT of each paced kind whose hooks the growth zone needs now */
	VEC(struct attached_hook) attached; /* in the order of attaching */
	struct program_set skips_counted;
	struct program_fault *attach_faults[PROGRAM_ID_LIMIT];
	struct sampler sampler;
};

/* Adds the programs of these zones. */
void zone_hooks_list_programs(const struct zone_hooks *hooks, uint32_t zones, struct program_set *set);
/* Attaches what these zones need, unless they have failed, and detaches the rest. It fails only for a setting that the
 * kernel refuses. */
int zone_hooks_set(struct zone_hooks *hooks, uint32_t zones, struct error *error);
void zone_hooks_free(struct zone_hooks *hooks);

/* Why the zone cannot record; NULL if it can, or has not been tried. */
const struct program_fault *zone_hooks_fault(const struct zone_hooks *hooks, enum zone zone);
/* Appends a sentence for each thing that the zone records without. */
void zone_hooks_limits(const struct zone_hooks *hooks, enum zone zone, error_list *limits);
/* The whole story of each fault, for a bug report. */
void zone_hooks_print_faults(const struct zone_hooks *hooks, struct out *out);
