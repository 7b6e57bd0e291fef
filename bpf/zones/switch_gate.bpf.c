/* The one program of the sched and lockwait zones, and of the watch for skips, that runs at every switch of tasks.
 *
 * In a busy server each line of code and data that a hook touches is a cache miss, and so is the way into a second
 * program. So this small one settles the usual switch by itself: a wait that stays hidden begins, a short one ends, and
 * no program can have been skipped. For anything else it jumps to the large ones. */
#include "bpf/core/switch_handlers.h"
#include "bpf/zones/hidden_waits.h"

/* False if skips_switch would do nothing. */
static __always_inline bool concerns_skips(struct cpu_state *cpu, struct task_struct *previous,
					   struct task_struct *next)
{
	return cpu->watches_skips || previous->migration_disabled != control.hook_pins || next->migration_disabled ||
	       zone_on(ZONE_FAULT);
}

/* The address of a page fault is kept with the thread. */
static __always_inline bool may_wait_for_page(struct cpu_state *cpu, struct task_struct *task)
{
	return cpu->fault_address && (__s32)syscall_number(user_regs(task)) == NO_SYSCALL;
}

/* If the wait may be long after all, it is left to the true clock. */
static __always_inline bool end_short_wait(struct wait *wait, struct task_struct *task, __u64 now_ns)
{
	if (wait_is_long(wait, now_ns + switch_time_error_ns()) ||
	    !wait_take(wait, wait_stamp(task, WAIT_HIDDEN), WAIT_NONE))
		return false;
	wait->ran_ns = now_ns;
	wait->futex_address = 0;
	return true;
}

/* Returns the halves that need no record. */
static __always_inline __u32 settle(struct cpu_state *cpu, __u64 *args, __u32 halves)
{
	struct task_struct *previous = (void *)args[1], *next = (void *)args[2];
	__u64 now_ns = 0, timed_ns = timing_begin();
	struct wait *leaving = halves & SWITCH_OUT_HALF ? lent_wait(previous) : NULL;
	struct wait *coming = halves & SWITCH_IN_HALF ? lent_wait(next) : NULL;
	__u32 settled = 0;

	if (leaving && phase_of(leaving->stamp) == WAIT_NONE && !may_wait_for_page(cpu, previous) &&
	    begin_hidden_wait(leaving, cpu, args)) {
		settled = SWITCH_OUT_HALF;
		now_ns = leaving->since_ns;
	}
	if (coming && end_short_wait(coming, next, now_ns ?: time_of_switch(cpu, args)))
		settled |= SWITCH_IN_HALF;
	timing_end_of(WAIT_COST_ZONE, timed_ns, 2 * WARM_RUN_IN_RECORDS);
	return settled;
}

SEC("tp_btf/sched_switch")
int switch_gate(__u64 *args)
{
	struct task_struct *previous = (void *)args[1], *next = (void *)args[2];
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	/* No interrupt is in progress here, whatever exit we may have missed. */
	cpu->interrupts = 0;
	cpu->settled_halves = 0;
	if (__builtin_expect(concerns_skips(cpu, previous, next), false))
		bpf_tail_call(args, &switch_handlers, HANDLER_OF_SKIPS);
	__u32 halves = halves_in_scope(previous, next);

	if (halves && waits_are_sampled())
		cpu->settled_halves = settle(cpu, args, halves);
	if (halves != cpu->settled_halves)
		bpf_tail_call(args, &switch_handlers, HANDLER_OF_WAITS);
	cpu->fault_address = 0;
	return 0;
}
