/* Decides how the growth zone keeps to its part of the overhead limit. It makes no system call and reads no clock.
 *
 * A kind may cost very little while it is level, and more while the counters show it rising. Its samples are cut to
 * fit by a quota. If its hooks alone do not fit, a level kind is not watched, and is tried again after a pause. A
 * rising one is watched in one random window of every few, except for mappings: an unmapping that was not seen could
 * not be found out later. */
#pragma once

#include "bpf/abi/growth.h"
#include "lib/base/base.h"

/* What has happened since the last update. */
struct growth_period {
	uint64_t now_ns;
	uint64_t own_ns; /* the target's own time */
	double own_rate; /* the CPUs that it has used for itself, lately */
	uint64_t hook_ns[GROWTH_KIND_COUNT], sample_ns[GROWTH_KIND_COUNT];
	uint32_t risen;     /* GROWTH_BIT of each kind */
	uint32_t limit_ppm; /* 0 for none */
	uint32_t fixed_ppm; /* the part of the other zones' cost that cannot give way */
	uint32_t random;
};

struct paced_kind {
	enum watch_state state;
	bool is_attached;
	uint32_t weight, quota; /* as in struct growth_control */

	uint64_t rising_until_ns, retry_ns, pause_ns;
	double hook_share;  /* of the target's own time, while the hooks are attached */
	double spent_share; /* likewise, by hooks and samples in the last epoch */
	double debt_ns;
	uint32_t step, first_attached_step, window_steps;       /* within the cycle of an intermittent kind */
	double epoch_hook_ns, epoch_sample_ns, cycle_sample_ns; /* so far */
};

struct growth_pace {
	struct paced_kind kinds[GROWTH_KIND_COUNT];
	uint32_t epoch;
	uint64_t epoch_began_ns;
	double epoch_own_ns;
};

/* Everything is watched at first. */
void growth_pace_begin(struct growth_pace *pace, uint32_t limit_ppm, uint64_t now_ns);
/* Call it every few tens of milliseconds. */
void growth_pace_update(struct growth_pace *pace, const struct growth_period *period);
