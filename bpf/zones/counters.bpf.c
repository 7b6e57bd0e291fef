/* The counters zone: totals that the kernel keeps anyway. A task iterator reads them without any lock, where /proc
 * would hold the process's signal lock while it sums over the threads. daemon/worker/counters/ adds the rest. */
#include "bpf/zones/counters.h"
#include "bpf/core/visit.h"

#define SUM_TRIES 3

/* One thread of the worker runs the iterator. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct scratch);
} count_scratch SEC(".maps");

static __always_inline void describe_thread_usage(struct scratch *scratch, struct thread *thread,
						  struct task_struct *task)
{
	struct args_of_THREAD_COUNTERS *counters = &scratch->as.THREAD_COUNTERS;

	record_begin(scratch, thread->tid, thread->pid, EVENT_OF(THREAD_COUNTERS));
	counters->cpu_time = task->se.sum_exec_runtime;
	counters->run_delay = bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
	counters->blocks = task->nvcsw;
	counters->preemptions = task->nivcsw;
	counters->minor_faults = task->min_flt;
	counters->major_faults = task->maj_flt;
	counters->read = counters->written = counters->disk_read = counters->disk_written = 0;
	if (!bpf_core_field_exists(task->ioac.read_bytes))
		return;
	counters->read = task->ioac.rchar;
	counters->written = task->ioac.wchar;
	counters->disk_read = task->ioac.read_bytes;
	counters->disk_written = task->ioac.write_bytes;
}

/* A task has these fields for itself, and a signal_struct for the threads that are gone. */
#define ADD_USAGE(usage, from)                                           \
	do {                                                             \
		(usage)->user_ticked_ns += BPF_CORE_READ(from, utime);   \
		(usage)->system_ticked_ns += BPF_CORE_READ(from, stime); \
		(usage)->minor_faults += BPF_CORE_READ(from, min_flt);   \
		(usage)->major_faults += BPF_CORE_READ(from, maj_flt);   \
	} while (0)

struct thread_sum {
	struct usage_args *usage;
	struct list_head *head, *node;
};

static long add_next_thread(__u32 index __attribute__((unused)), struct thread_sum *sum)
{
	struct list_head *node = sum->node;

	node = BPF_CORE_READ(node, next);
	sum->node = node;
	if (!node || node == sum->head)
		return 1;
	struct task_struct *task = (void *)node - bpf_core_field_offset(struct task_struct, thread_node);

	sum->usage->cpu_ns += BPF_CORE_READ(task, se.sum_exec_runtime);
	ADD_USAGE(sum->usage, task);
	return 0;
}

/* It is odd while a thread's totals move to its process's, and has changed afterwards. */
static __always_inline __u32 stats_sequence(struct signal_struct *signal)
{
	__u32 sequence = 0;

	bpf_core_read(&sequence, sizeof(sequence), &signal->stats_lock);
	return sequence;
}

/* Returns whether no thread was released meanwhile, which might then have been left out. */
__noinline int sum_usage(struct scratch *scratch, __u64 signal_address)
{
	struct signal_struct *signal = (void *)signal_address;
	struct list_head *head = (void *)signal + bpf_core_field_offset(struct signal_struct, thread_head);
	__u32 sequence = stats_sequence(signal);

	if (!scratch)
		return true;
	struct thread_sum sum = {.usage = &scratch->as.usage, .head = head, .node = head};

	*sum.usage = (struct usage_args){};
	sum.usage->cpu_ns = BPF_CORE_READ(signal, sum_sched_runtime);
	ADD_USAGE(sum.usage, signal);
	bpf_loop(KERNEL_PID_LIMIT, add_next_thread, &sum, 0);
	return sequence % 2 == 0 && sequence == stats_sequence(signal);
}

static __always_inline void describe_usage(struct scratch *scratch, struct thread *thread, struct task_struct *task)
{
	record_begin(scratch, 0, thread->pid, EV_PROCESS_COUNTERS, RECORD_ARG_COUNT(usage));
	for (int try = 0; try < SUM_TRIES; try++)
		if (sum_usage(scratch, (__u64)BPF_CORE_READ(task, signal)))
			break;
}

struct bit_count {
	const __u64 *words;
	event_word *count;
};

static long count_bits(__u32 index, struct bit_count *bits)
{
	__u64 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), bits->words + index);
	word -= word >> 1 & 0x5555555555555555;
	word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
	*bits->count += ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
	return 0;
}

static __always_inline void describe_resources(struct scratch *scratch, struct thread *thread, struct task_struct *task)
{
	struct resource_args *resources = &scratch->as.resources;
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct bit_count open = {.words = (void *)BPF_CORE_READ(table, open_fds), .count = &resources->descriptors};

	record_begin(scratch, 0, thread->pid, EV_PROCESS_RESOURCES, RECORD_ARG_COUNT(resources));
	resources->mapped = task->mm->total_vm * PAGE_BYTES;
	resources->mappings = task->mm->map_count;
	resources->descriptors = 0;
	bpf_loop(BPF_CORE_READ(table, max_fds) / 64, count_bits, &open, 0);
	resources->descriptor_limit = task->signal->rlim[RLIMIT_NOFILE].rlim_cur;
	resources->threads = task->signal->live.counter;
	resources->cgroups = (__u64)BPF_CORE_READ(task, cgroups);
}

/* The first thread speaks for the process. If it has exited, the oldest one that is left does. */
static __always_inline bool speaks_for_process(struct task_struct *task)
{
	if (!(task->group_leader->flags & PF_EXITING))
		return task->pid == task->tgid;
	struct list_head *before = BPF_CORE_READ(task, thread_node.prev);
	struct task_struct *elder = (void *)before - bpf_core_field_offset(struct task_struct, thread_node);

	return elder == BPF_CORE_READ(task, group_leader);
}

SEC("iter/task")
int count_task(struct bpf_iter__task *context)
{
	struct seq_file *file = context->meta->seq;
	struct task_struct *task = context->task;
	__u32 zero = 0;

	if (!task || !in_scope(task->tgid) || (task->flags & PF_EXITING))
		return 0;
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	struct scratch *scratch = bpf_map_lookup_elem(&count_scratch, &zero);

	if (!thread || !scratch)
		return 0;
	if (speaks_for_process(task)) {
		describe_resources(scratch, thread, task);
		if (!is_peer(task->tgid))
			growth_note_levels(thread->pid, scratch->as.resources.descriptors);
		output(file, scratch, 0);
		describe_usage(scratch, thread, task);
		if (!output(file, scratch, 0))
			return 0;
	}
	describe_thread_usage(scratch, thread, task);

	/* No other total changes unless the thread runs. One that never has gets its reading too. */
	__u64 mark = scratch->as.THREAD_COUNTERS.cpu_time + scratch->as.THREAD_COUNTERS.run_delay + 1;

	if (mark != thread->counted && output(file, scratch, 0))
		thread->counted = mark;
	return 0;
}

__noinline int count_at_exit(struct thread *thread, struct scratch *scratch, __u32 last)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!thread || !scratch)
		return 0;
	describe_thread_usage(scratch, thread, task);
	emit_lifecycle(scratch, 0, false);
	if (last) {
		describe_usage(scratch, thread, task);
		emit_lifecycle(scratch, 0, false);
	}
	return 0;
}
