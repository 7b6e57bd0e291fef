/* The profile zone: a tick of each CPU's clock (daemon/probe/sampler.h). It comes from a timer, not from an NMI, so it
 * can share the rings. */
#include "bpf/unwind.h"

SEC("perf_event")
int profile_sample(__u64 *sample)
{
	struct scratch *scratch = interrupted_record(ZONE_PROFILE, SCRATCH_SAMPLE, EV_CPU_SAMPLE, 2);

	if (!scratch)
		return 0;
	charge(ZONE_PROFILE, control.costs.tick_ns);
	scratch->word[0] = sample[SAMPLE_PERIOD];
	scratch->word[1] = is_kernel_segment(sample[SAMPLE_CS]);
	if (bpf_get_current_task_btf()->mm)
		record_place(scratch, ZONE_PROFILE, RECORD_MAX_FRAMES);
	emit(scratch, 0, ZONE_PROFILE);
	return 0;
}
