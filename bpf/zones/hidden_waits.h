/* How a wait begins, up to the choice of whether to record it: see waits.h. */
#pragma once

#include "bpf/zones/waits.h"

enum switch_half {
	SWITCH_OUT_HALF = 1,
	SWITCH_IN_HALF = 2,
};

static __always_inline __u32 halves_in_scope(struct task_struct *previous, struct task_struct *next)
{
	__u32 halves = scope_bit(previous->tgid) * SWITCH_OUT_HALF | scope_bit(next->tgid) * SWITCH_IN_HALF;

	opaque(halves);
	return halves * is_nonzero(control.zones);
}

/* 0 or 1. A preempted task is runnable whatever state it was about to enter, and so is one that a signal kept awake. */
static __always_inline __u64 leaves_blocked(__u64 *switch_args)
{
	return is_nonzero(((struct task_struct *)switch_args[1])->__state) & ~switch_args[0];
}

static __always_inline __u64 place_bit(const struct wait *wait)
{
	return 1ULL << (wait->place * GOLDEN_RATIO_64 >> 58);
}

/* A wait where the last one was long will probably be long too, and then is cheaper to record at once. */
static __always_inline bool is_expected_long(struct wait *wait)
{
	return wait->place && (wait->long_places & place_bit(wait));
}

/* The words beside a futex name the holder, who has let go by the time that the wait proves long. */
static __noinline __attribute__((unused)) void note_futex(struct wait *wait, struct task_struct *task,
							  struct pt_regs *regs)
{
	struct futex_words words = {};

	if (!zone_on(ZONE_LOCKWAIT) || wait->state != THREAD_SLEEPING || !futex_call_waits(task, regs, &wait->futex))
		return;
	void *address = (void *)wait->futex.address;

	if (futex_may_have_owner(&wait->futex) && bpf_probe_read_user(&words, sizeof(words), address) != 0)
		bpf_probe_read_user(&words, sizeof(words.at[0]), address);
	futex_wait_set_words(&wait->futex, &words);
	wait->on_futex = true;
	wait->futex_address = wait->futex.address;
}

static __always_inline void note_wait(struct wait *wait, struct task_struct *task, __u32 state)
{
	wait->state = state;
	wait->syscall = NO_SYSCALL;
	wait->place = 0;
	wait->is_compat = wait->on_futex = false;
	if (state == THREAD_RUNNABLE || !task->mm)
		return;
	struct pt_regs *regs = user_regs(task);

	if (!ip_of(regs) || (task->flags & PF_EXITING))
		return;
	wait->place = sp_of(regs);
	wait->syscall = (__s32)syscall_number(regs);
	wait->is_compat = in_compat_syscall(task);
	if (in_futex_call(task, regs))
		note_futex(wait, task, regs);
}

/* Knuth's linear congruential generator: the kernel's own random numbers cost as much as the clock. */
static __always_inline __u64 next_random(const struct cpu_state *cpu)
{
	return cpu->random * 6364136223846793005ULL + 1442695040888963407ULL;
}

/* It stays the same until the generator moves on. */
static __always_inline bool is_chosen(const struct cpu_state *cpu, __u32 rate)
{
	return (next_random(cpu) >> 32) * rate >> 32 == 0;
}

static __always_inline void hide_wait(struct wait *wait, struct cpu_state *cpu, struct task_struct *task, __u64 now_ns)
{
	cpu->random = next_random(cpu);
	cpu->waits++;
	wait->cpu = bpf_get_smp_processor_id();
	wait->since_ns = now_ns;
	note_quota(wait, task);
	order_stores();
	wait->stamp = wait_stamp(task, WAIT_HIDDEN);
	if (!control.has_hidden_waits)
		control.has_hidden_waits = true;
}

/* Notes what the wait of the thread that leaves the CPU is, and hides it unless it is to be recorded. Returns whether
 * it has. If not, the caller moves the generator on. */
static __always_inline bool begin_hidden_wait(struct wait *wait, struct cpu_state *cpu, __u64 *switch_args)
{
	struct task_struct *task = (void *)switch_args[1];
	__u32 rate = control.wait_rate;

	note_wait(wait, task, leaves_blocked(switch_args) ? state_of(switch_args[3]) : THREAD_RUNNABLE);
	wait->next = task_tid((void *)switch_args[2]);
	wait->long_ns = control.long_wait_ns;
	wait->weight = rate <= 1 ? 0 : is_expected_long(wait) ? 1 : rate;
	if (wait->weight <= 1 || is_chosen(cpu, rate))
		return false;
	hide_wait(wait, cpu, task, bpf_ktime_get_boot_ns());
	return true;
}
