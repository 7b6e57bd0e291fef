#include "daemon/worker/budget/meter.h"

#include <time.h>

#include "daemon/worker/clock.h"

/* Samples see the processes that live too briefly for their clocks to be read. They are coarse, so where the clocks
 * miss nothing, those must win. */
#define SURE_PART_OF_SAMPLES 0.9

struct usage meter_read_costs(struct meter *meter)
{
	struct usage usage = {.wall_ns = kernel_now_ns()};
	struct costs costs = capture_state_costs(meter->switcher->state);
	uint64_t foreign_syscalls = 0, sampled_ns = 0;
	unsigned count;
	volatile struct cpu_state *cpus = kernel_cpus(meter->switcher->kernel, &count);

	memcpy(usage.added_ns, meter->charged_ns, sizeof(usage.added_ns));
	for (volatile struct cpu_state *cpu = cpus; cpu < cpus + count; cpu++) {
		for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
			usage.added_ns[zone] += cpu->cost_ns[zone];
		foreign_syscalls += cpu->foreign_syscalls;
		usage.held_ns += cpu->held_ns;
		usage.stopping_ns += cpu->stopping_ns;
		usage.run_delay_ns += cpu->run_delay_ns;
		usage.cpu_ns += cpu->ran_ns;
		sampled_ns += cpu->sampled_ns;
		usage.waits += cpu->waits;
		usage.chosen_waits += cpu->chosen_waits;
		usage.long_waits += cpu->long_waits;
	}
	usage.cpu_ns = MAX(usage.cpu_ns, (uint64_t)(SURE_PART_OF_SAMPLES * (double)sampled_ns));
	meter->others_ns += (foreign_syscalls - meter->foreign_syscalls) * costs.syscall_hooks_ns / meter->online_cpus;
	meter->foreign_syscalls = foreign_syscalls;
	usage.others_ns = meter->others_ns;
	return usage;
}

/* Each process has a link of its own for a probe, and at every hit the kernel goes through those of all.
 * One takes about as long as a record. */
static void note_crowd(struct capture_state *state, size_t processes)
{
	size_t others = MAX(processes, 1) - 1;

	capture_state_set_crowd_ns(state, others * capture_state_costs(state).record_ns);
}

struct usage meter_read(struct meter *meter)
{
	struct usage usage = meter_read_costs(meter);
	pid_list targets = {}, peers = {};

	usage.cpu_lags = !prober_try_list_processes(meter->switcher->prober, &targets, &peers);
	if (!usage.cpu_lags)
		cpu_time_update(&meter->cpu_time, &targets, &peers);
	if (!usage.cpu_lags && !meter->switcher->whole_system)
		note_crowd(meter->switcher->state, targets.count);
	usage.worker_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	vec_free(&targets);
	vec_free(&peers);
	/* Both fall short: the one by processes that lived only briefly, the other by the latest moments. */
	usage.cpu_ns = MAX(meter->cpu_time.total_ns, usage.cpu_ns);
	return usage;
}

void meter_free(struct meter *meter)
{
	cpu_time_free(&meter->cpu_time);
}
