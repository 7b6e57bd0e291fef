/* The one program of the sched and lockwait zones, and of the watch for skips, that runs at every switch of tasks.
 *
 * In a busy server each line of code and data that a hook touches is a cache miss, and so is the way into a second
 * program. So this small one settles the usual switch by itself: a wait that stays hidden begins, a short one ends, and
 * no program can have been skipped. For anything else it jumps to the large ones.
 *
 * The processor has forgotten its branches too, and mispredicts each one that is taken. So the usual way is a straight
 * line: a check gives up and returns, and a choice between two values is arithmetic. */
#include "bpf/core/switch_clock.h"
#include "bpf/core/switch_handlers.h"
#include "bpf/zones/hidden_waits.h"

#define UNUSUAL_STATES (__TASK_STOPPED | __TASK_TRACED | TASK_NOLOAD)

/* 0 if skips_switch would do nothing. */
static __always_inline __u32 concerns_skips(struct cpu_state *cpu, struct task_struct *previous,
					    struct task_struct *next)
{
	return cpu->watches_skips | (previous->migration_disabled ^ control.hook_pins) | next->migration_disabled |
	       (control.zones & ZONE_BIT(ZONE_FAULT));
}

/* For a thread whose wait is lent. The helper would be a quarter of this program's time. */
static __always_inline struct pt_regs *quick_user_regs(struct task_struct *task)
{
	struct pt_regs *regs = task->stack + control.user_regs_offset;

	opaque(regs);
	if (!fixed.follows_void_pointers)
		regs = user_regs(task);
	return regs;
}

/* Does what note_wait would. `blocks` is 0 or 1. */
static __always_inline bool note_usual_wait(struct wait *wait, struct cpu_state *cpu, __u64 *args, __u64 blocks)
{
	struct task_struct *task = (void *)args[1];
	struct pt_regs *regs = quick_user_regs(task);
	/* A thread that runs no user code has no stack pointer. */
	__u64 place = sp_of(regs) * blocks;
	__u32 call = syscall_number(regs) | (is_nonzero(place) - 1);

	if ((args[3] & UNUSUAL_STATES) || (task->flags & PF_EXITING) || in_compat_syscall(task) ||
	    may_be_other_futex_call(call))
		return false;
	/* Outside a syscall it may wait for that page, whose address is then kept with the thread. */
	if (is_nonzero(cpu->fault_address) & syscall_number(regs) >> 63)
		return false;
	wait->state =
		THREAD_RUNNABLE + blocks * (THREAD_UNINTERRUPTIBLE - THREAD_RUNNABLE - (args[3] & TASK_INTERRUPTIBLE));
	wait->place = place;
	wait->syscall = (__s32)call;
	wait->is_compat = wait->on_futex = false;
	if (call == NR_FUTEX)
		note_futex(wait, task, regs);
	return true;
}

static __always_inline bool begin_usual_wait(struct cpu_state *cpu, __u64 *args, __u64 blocks, __u64 now_ns)
{
	struct task_struct *task = (void *)args[1];
	struct wait_slot *slot = wait_slot_of(task->pid);
	struct wait *wait = &slot->wait;
	__u32 rate = control.wait_rate;

	if (slot->owner != (__u32)task->pid || phase_of(wait->stamp) != WAIT_NONE || rate <= 1 || is_chosen(cpu, rate))
		return false;
	if (!note_usual_wait(wait, cpu, args, blocks) ||
	    (wait->long_places & place_bit(wait) * is_nonzero(wait->place)))
		return false;
	wait->next = task_tid((void *)args[2]);
	wait->long_ns = control.long_wait_ns;
	wait->weight = rate;
	hide_wait(wait, cpu, task, now_ns);
	return true;
}

/* If the wait may be long after all, it is left to the true clock. */
static __always_inline bool end_short_wait(struct task_struct *task, __u64 now_ns, __u64 error_ns)
{
	struct wait_slot *slot = wait_slot_of(task->pid);
	struct wait *wait = &slot->wait;

	if (slot->owner != (__u32)task->pid || wait_is_long(wait, now_ns + error_ns) ||
	    !wait_take(wait, wait_stamp(task, WAIT_HIDDEN), WAIT_NONE))
		return false;
	wait->ran_ns = now_ns;
	wait->futex_address = 0;
	return true;
}

static __always_inline bool settle_halves(struct cpu_state *cpu, __u64 *args, __u32 halves)
{
	__u64 blocks = leaves_blocked(args), now_ns = time_of_switch(cpu, (void *)args[1], blocks);

	if ((halves & SWITCH_OUT_HALF) && !begin_usual_wait(cpu, args, blocks, now_ns))
		return false;
	cpu->settled_halves = SWITCH_OUT_HALF;
	return !(halves & SWITCH_IN_HALF) || end_short_wait((void *)args[2], now_ns, switch_time_error_ns(blocks));
}

/* Returns whether the switch needs no record. */
static __always_inline bool settle(struct cpu_state *cpu, __u64 *args)
{
	__u32 halves = halves_in_scope((void *)args[1], (void *)args[2]);

	if (!halves)
		return true;
	if (!waits_are_sampled())
		return false;
	__u64 timed_ns = timing_begin_on(cpu);

	/* The large program times itself, and takes far longer. */
	if (!settle_halves(cpu, args, halves))
		return false;
	/* The way into this one takes about as long as it does, with warm caches and with cold. */
	if (timed_ns)
		charge(WAIT_COST_ZONE, 2 * TIMED_ONE_IN * time_since(timed_ns));
	return true;
}

SEC("tp_btf/sched_switch")
int switch_gate(__u64 *args)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	/* No interrupt is in progress here, whatever exit we may have missed. */
	cpu->interrupts = 0;
	cpu->settled_halves = 0;
	__u32 skips = concerns_skips(cpu, (void *)args[1], (void *)args[2]);

	if (skips || !settle(cpu, args)) {
		if (skips)
			bpf_tail_call(args, &switch_handlers, HANDLER_OF_SKIPS);
		bpf_tail_call(args, &switch_handlers, HANDLER_OF_WAITS);
	}
	cpu->fault_address = 0;
	return 0;
}
