/* The task iterators: they adopt threads that exist already, and say what they are doing, without stopping them.
 * Their records go to the worker's read(), each after its size, and not into a ring that 10,000 threads would fill.
 * The kernel visits a task again when its output did not fit, so a visit can be repeated. */
#include "bpf/core/lent_waits.h"
#include "bpf/core/scope.h"
#include "bpf/core/signal_stack.h"
#include "bpf/core/unwind.h"
#include "bpf/core/visit.h"
#include "bpf/waits/reason.h"

/* The worker runs one iteration at a time. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct scratch);
} visit_scratch SEC(".maps");

static __always_inline void snapshot(struct seq_file *file, struct scratch *scratch, struct task_struct *task)
{
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	struct futex_words words = {};
	struct futex_wait wait = {};

	/* A thread that has been switched since the look began has told its state itself. */
	if (!thread || thread->switched_epoch == control.epoch)
		return;
	/* The look for long waits will say what this one is, and since when. */
	if (wait_is(live_wait(thread, task)->stamp, task, WAIT_HIDDEN))
		return;
	__u32 state = state_of(task->__state);
	bool blocked = state != THREAD_RUNNABLE && runs_user_code(task);
	bool waits = zone_on(ZONE_LOCKWAIT) && state == THREAD_SLEEPING && futex_wait_of(task, &wait);

	record_begin(scratch, thread->tid, thread->pid, EV_SYNC_THREAD, sizeof(wait) / sizeof(__u64));
	scratch->as.snapshot.state = state == THREAD_RUNNABLE && is_on_cpu(task) ? THREAD_RUNNING : state;
	scratch->as.snapshot.syscall = blocked && !in_compat_syscall(task) ? syscall_number(user_regs(task)) : -1UL;
	if (waits)
		live_wait(thread, task)->futex_address = wait.address;
	if (blocked && (waits || (zone_on(ZONE_SCHED) && stacks_on(ZONE_SCHED))))
		unwind_other(scratch, task, walk_from_kernel_entry(scratch, task, RECORD_MAX_FRAMES));
	if (waits && !waits_on_vector(task) &&
	    bpf_copy_from_user_task(&words, sizeof(words), (void *)wait.address, task, 0) != 0)
		bpf_copy_from_user_task(&words, sizeof(words.at[0]), (void *)wait.address, task, 0);
	if (*(volatile __u32 *)&thread->switched_epoch == control.epoch)
		return;
	output(file, scratch, 0);
	if (waits) {
		futex_wait_set_words(&wait, &words);
		scratch->as.futex = wait;
		scratch->head.type = EV_SYNC_WAIT;
		output(file, scratch, 0);
	}
	int size = state == THREAD_RUNNABLE && !is_on_cpu(task) && is_throttled(task)
			   ? describe_runnable(scratch, thread, task, 0, true)
			   : describe_blocked(scratch, thread, task, state, 0, true);

	if (size != NO_RECORD && *(volatile __u32 *)&thread->switched_epoch != control.epoch)
		output(file, scratch, size);
}

static __always_inline void adopt(struct seq_file *file, struct scratch *scratch, struct task_struct *task)
{
	struct thread *thread = thread_make(task, task);

	/* From now on each thread that the process makes is caught at its birth. */
	scope_add(task->tgid);
	if (thread)
		ask_libc_for_stack(thread, task, search_other_memory);
	if (thread && !is_peer(task->tgid) && handles_signals_above(task, sp_of(user_regs(task))))
		control.signal_stack_pid = thread->pid;
	if (thread)
		output(file, scratch, describe_thread(scratch, thread, task, ORIGIN_FOUND));
	else
		count_loss(LOSS_NO_THREAD_STATE, 1);
}

/* NULL if there is nothing to visit. */
static __always_inline struct scratch *scratch_for(struct task_struct *task)
{
	__u32 zero = 0;

	return task && !(task->flags & PF_EXITING) ? bpf_map_lookup_elem(&visit_scratch, &zero) : NULL;
}

static __always_inline bool is_to_be_adopted(struct task_struct *task)
{
	if (control.adoption == ADOPT_AS_PEER)
		return is_peer(task->tgid) || (!in_scope(task->tgid) && replace_peer(0, task->tgid));
	return control.adoption == ADOPT_ALL || matches_scope(task, task->group_leader->comm);
}

SEC("iter.s/task")
int adopt_task(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct scratch *scratch = scratch_for(task);

	if (!scratch)
		return 0;
	if (control.adoption == ADOPT_AT_EXEC) {
		control.awaited_tgid = task->tgid;
		control.launcher_tgid = task->real_parent->tgid;
	} else if (is_to_be_adopted(task)) {
		adopt(context->meta->seq, scratch, task);
	}
	return 0;
}

/* SYNC_THREAD with (state, syscall), SYNC_WAIT and RECORD_WAIT_FOR. */
SEC("iter.s/task")
int snapshot_task(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct scratch *scratch = scratch_for(task);

	if (scratch)
		snapshot(context->meta->seq, scratch, task);
	return 0;
}

SEC("iter.s/task")
int name_task(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct scratch *scratch = scratch_for(task);

	if (scratch)
		output(context->meta->seq, scratch, describe_name(scratch, task));
	return 0;
}
