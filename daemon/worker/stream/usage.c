#include "daemon/worker/stream/usage.h"

#include "lib/base/base.h"

/* Raises *total to `value` if that is more, and returns by how much. A reading can be low: it may have missed a thread
 * that was just being released, or be older than that of an exit. */
static uint64_t raise_to(event_word *total, uint64_t value)
{
	uint64_t rise = value - MIN(value, *total);

	*total += rise;
	return rise;
}

void usage_add_thread(struct process_usage *usage, struct args_of_THREAD_COUNTERS *counted,
		      const struct args_of_THREAD_COUNTERS *read)
{
	usage->totals.run_delay += raise_to(&counted->run_delay, read->run_delay);
	usage->totals.read += raise_to(&counted->read, read->read);
	usage->totals.written += raise_to(&counted->written, read->written);
	usage->totals.disk_read += raise_to(&counted->disk_read, read->disk_read);
	usage->totals.disk_written += raise_to(&counted->disk_written, read->disk_written);
}

void usage_add_process(struct process_usage *usage, const struct usage_args *read)
{
	struct args_of_PROCESS_COUNTERS *totals = &usage->totals;
	uint64_t cpu_ns = raise_to(&usage->read.cpu_ns, read->cpu_ns);
	uint64_t user_ticked_ns = raise_to(&usage->read.user_ticked_ns, read->user_ticked_ns);
	uint64_t system_ticked_ns = raise_to(&usage->read.system_ticked_ns, read->system_ticked_ns);

	/* With no tick since the last reading, the shares are those of the process's whole life. */
	if (!user_ticked_ns && !system_ticked_ns) {
		user_ticked_ns = usage->read.user_ticked_ns;
		system_ticked_ns = usage->read.system_ticked_ns;
	}
	uint64_t system_ns =
		system_ticked_ns ? (__uint128_t)cpu_ns * system_ticked_ns / (user_ticked_ns + system_ticked_ns) : 0;

	totals->system += system_ns;
	totals->user += cpu_ns - system_ns;
	raise_to(&totals->minor_faults, read->minor_faults);
	raise_to(&totals->major_faults, read->major_faults);
}
