/* The profile zone: a tick of each CPU's clock (daemon/worker/load/sampler.h). It comes from a timer, not from an NMI,
 * so it can share the rings. */
#include "bpf/core/kernel_stack.h"
#include "bpf/core/unwind.h"

CPU_SCRATCH(sample_scratch);

SEC("perf_event")
int profile_sample(__u64 *sample)
{
	struct scratch *scratch = interrupted_record(ZONE_PROFILE, &sample_scratch, EVENT_OF(CPU_SAMPLE));

	if (!scratch)
		return 0;
	bool in_kernel = sample_is_in_kernel(sample);
	struct cpu_state *cpu = this_cpu();
	__u64 began_ns = bpf_ktime_get_boot_ns();

	scratch->timed_ns = 0;
	if (cpu)
		cpu->sampled_ns += sample[SAMPLE_PERIOD];
	charge(ZONE_PROFILE, control.costs.tick_ns);
	scratch->as.CPU_SAMPLE.period = sample[SAMPLE_PERIOD];
	scratch->as.CPU_SAMPLE.in_kernel = in_kernel;
	if (runs_user_code(bpf_get_current_task_btf()))
		record_place(scratch, ZONE_PROFILE, in_kernel ? USER_FRAMES_BELOW_KERNEL : RECORD_MAX_FRAMES);
	emit(scratch, in_kernel ? record_kernel_frames(sample, scratch, ZONE_PROFILE) : 0, ZONE_PROFILE);
	charge_since(ZONE_PROFILE, began_ns);
	return 0;
}

/* A CPU has no clock while it is offline, and does not get its old one back. The worker gives it a new one. */
SEC("tp_btf/cpuhp_exit")
int profile_cpu_changed(__u64 *args)
{
	__u32 number = args[0];
	struct cpu_state *cpu = bpf_map_lookup_elem(&cpus, &number);

	if (cpu && !cpu->changed_ns)
		cpu->changed_ns = bpf_ktime_get_boot_ns();
	return 0;
}
