/* The accounts of a burst's threads. Every hit in a burst is timed. */
#include "bpf/core/hits.h"

/* The worker opens a burst early, and may be late in closing it, so it begins and ends here. */
__noinline int burst_hit_begin(struct thread *thread, __u32 trap_ns)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 now_ns = bpf_ktime_get_boot_ns();
	__u32 cpu = bpf_get_smp_processor_id();

	if (!thread || now_ns < control.burst.from_ns || now_ns > control.burst.until_ns)
		return false;
	thread->hit.in_burst = true;
	thread->hit.began_ns = now_ns;
	if (thread->hit.burst_tag != control.burst.tag) {
		thread->hit.burst_tag = control.burst.tag;
		thread->reentry_sp = 0; /* the last burst may have ended before that jump arrived */
		thread->hit.burst_slot = __sync_fetch_and_add(&control.burst.thread_count, 1);
	}
	struct burst_thread *account = burst_thread_of(thread);

	if (!account)
		return true;
	if (!account->tid)
		account->late_ns = now_ns - control.burst.from_ns;
	account->cpu = !account->tid || account->cpu == cpu ? cpu : BURST_SEVERAL_CPUS;
	account->tid = thread->tid;
	account->hits++;
	if (thread->hit.switches != task->nvcsw) {
		account->blocks = true;
		account->blocked_at_ns = account->program_ns + account->trap_ns;
	}
	thread->hit.switches = task->nvcsw;
	account->trap_ns += trap_ns;
	return true;
}

__noinline int timed_hit_end(struct thread *thread, __u32 zone)
{
	if (!thread)
		return 0;
	if (!thread->hit.in_burst) {
		timing_end(zone, thread->hit.began_ns);
		if (zone != ZONE_SYSCALL)
			charge(zone, TIMED_ONE_IN * control.costs.crowd_ns);
		return 0;
	}
	__u32 took_ns = time_since(thread->hit.began_ns);
	struct burst_thread *account = burst_thread_of(thread);

	charge(zone, with_evictions(took_ns, warm_records(zone)));
	if (account)
		account->program_ns += took_ns;
	return 0;
}
