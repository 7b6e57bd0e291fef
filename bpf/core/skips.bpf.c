/* Makes up for the programs that the kernel skips.
 *
 * The kernel never runs a tracepoint's program twice at once on a CPU. From Linux 7.0 a task can be preempted inside
 * one, and until it runs again that program is skipped for every other task on the CPU. The kernel counts the skips
 * of each program on each CPU, but not whose they were.
 *
 * A switch of tasks is never skipped. So the counts are read when a task gets the CPU and when it leaves, and the
 * difference is that task's. A lifecycle hook is then made up for, and other events count as lost if the task is a
 * target's. The counts are read only while some task that waits for the CPU cannot migrate, which is so for one that
 * was preempted inside a program.
 *
 * The hooks on syscalls run so often that a task is preempted in one many times a second. They have spares. */
#include "bpf/core/skips.h"
#include "bpf/core/scope.h"
#include "bpf/core/switch_handlers.h"

/* The worker runs this by hand for each program that can be skipped. The arguments are its descriptor, that of
 * `cpu_skips`, an enum skip_remedy, a zone and an enum spared_program. Two per-CPU variables are equally far apart on
 * every CPU. */
SEC("raw_tp")
int skips_register(__u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct file *program_file = (struct file *)file_of(task, args[0]);
	struct file *map_file = (struct file *)file_of(task, args[1]);
	struct bpf_prog *program = BPF_CORE_READ(program_file, private_data);
	struct bpf_array *map = BPF_CORE_READ(map_file, private_data);
	__u64 stats = (__u64)BPF_CORE_READ(program, stats), ours = 0, index = control.skip_counter_count;

	bpf_probe_read_kernel(&ours, sizeof(ours), (char *)map + bpf_core_field_offset(struct bpf_array, pptrs));
	opaque(index);
	if (!stats || !ours || index >= MAX_SKIP_COUNTERS)
		return 1;
	control.skip_counters[index] = (struct skip_counter){
		.distance = stats + bpf_core_field_offset(struct bpf_prog_stats, misses) - ours,
		.remedy = args[2],
		.zone = args[3],
	};
	__u64 spared = args[4];
	opaque(spared);
	if (spared < SPARED_COUNT)
		control.counter_of[spared] = index;
	asm volatile("" ::: "memory");
	control.skip_counter_count++;
	return 0;
}

struct reading {
	struct skips *skips;
	__u32 remedies; /* of the programs whose counts have risen */
	__u32 is_target;
};

static __always_inline void count_skipped(struct skips *skips, __u64 zone, __u64 events)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu || !zone_on(zone))
		return;
	if (!cpu->lost_since_ns)
		cpu->lost_since_ns = skips->since_ns;
	opaque(zone);
	cpu->skipped[zone % ZONE_LIMIT] += events;
}

static long read_counter(__u32 index, struct reading *reading)
{
	__u64 slot = index;

	opaque(slot);
	slot %= MAX_SKIP_COUNTERS;
	const struct skip_counter *counter = &control.skip_counters[slot];
	struct skips *skips = reading->skips;
	__u64 count = skips_counted_by_kernel(skips, slot);

	if (count == skips->counts[slot])
		return 0;
	reading->remedies |= counter->remedy;
	if (counter->remedy == SKIP_COUNT_LOSS && reading->is_target)
		count_skipped(skips, counter->zone, count - skips->counts[slot]);
	skips->counts[slot] = count;
	return 0;
}

/* Returns the remedies that are due. If the skips are a target's, it counts the events that they have cost. */
__noinline __u32 skips_read(__u32 is_target)
{
	struct reading reading = {.skips = skips_of_cpu(), .is_target = is_target};

	if (!reading.skips)
		return 0;
	reading.skips->address = (__u64)reading.skips;
	bpf_loop(control.skip_counter_count, read_counter, &reading, 0);
	return reading.remedies;
}

static __always_inline void redo_images(struct skips *skips, struct thread *thread, struct task_struct *task)
{
	/* With the size unchanged, another thread's call may have hidden this one's. That is rare, and can wait. */
	enum advice advice = code_size_changed(thread->pid, task) ? ADVICE_MISSED_CODE : ADVICE_NEW_CODE;

	advise_in(&skips->scratch, thread->tid, thread->pid, advice);
}

/* For the current task, in the order in which it can have met the hooks. */
__noinline int skips_make_up(__u32 remedies)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct skips *skips = skips_of_cpu();

	if (remedies & SKIP_REDO_EXEC)
		redo_exec();
	if (remedies & SKIP_REDO_RENAME)
		redo_rename();
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	/* The exit of the syscall that it is in must not be paired with an earlier entry. */
	if (thread && (remedies & SKIP_COUNT_LOSS) && thread->syscall != (__s32)syscall_number(user_regs(task)))
		thread->syscall = NO_SYSCALL;
	if (skips && thread && (remedies & SKIP_REDO_IMAGES) && !(task->flags & PF_EXITING))
		redo_images(skips, thread, task);
	if (remedies & SKIP_REDO_EXIT)
		redo_exit();
	return 0;
}

/* Where programs can be preempted, running one adds to the task's migration_disabled: this one does too. */
static __always_inline void count_pinned(struct skips *skips, struct task_struct *previous, struct task_struct *next)
{
	__u32 pins = previous->migration_disabled;

	if (pins < control.hook_pins)
		control.hook_pins = pins;
	if (!control.hook_pins) {
		skips->may_be_blocked = false;
		return;
	}
	if (pins > control.hook_pins)
		skips->pinned++;
	/* Also if `next` is the only one: it may have been preempted after it was refused, and before that was counted.
	 */
	skips->may_be_blocked = skips->pinned || next->migration_disabled;
	if (next->migration_disabled && skips->pinned)
		skips->pinned--;
}

static __always_inline void watch_switch(struct cpu_state *cpu, struct skips *skips, struct task_struct *previous,
					 struct task_struct *next)
{
	bool was_watching = cpu->watches_skips && skips->watched == (__u64)previous;

	count_pinned(skips, previous, next);
	/* On any kernel, an interrupt can flush the TLB in the middle of the program that records such flushes. */
	cpu->watches_skips = skips->may_be_blocked || (zone_on(ZONE_FAULT) && in_scope(next->tgid));
	if (!was_watching && !cpu->watches_skips)
		return;
	/* Not by scope, which a process leaves before its last turn is over. */
	__u32 remedies = skips_read(was_watching && bpf_task_storage_get(&threads, previous, NULL, 0));
	if (was_watching && remedies)
		skips_make_up(remedies);
	skips->watched = (__u64)next;
	skips->since_ns = bpf_ktime_get_boot_ns();
}

/* It comes before the records of the switch, since what it makes up for has happened earlier. */
SEC("tp_btf/sched_switch")
int skips_switch(__u64 *args)
{
	struct skips *skips = skips_of_cpu();
	struct cpu_state *cpu = this_cpu();

	if (skips && cpu)
		watch_switch(cpu, skips, (void *)args[1], (void *)args[2]);
	bpf_tail_call(args, &switch_handlers, HANDLER_OF_WAITS);
	return 0;
}
