/* The process zone: who is in scope, and the lives of processes and threads. */
#include "bpf/core/lent_waits.h"
#include "bpf/core/scope.h"
#include "bpf/core/skips.h"
#include "bpf/core/unwind.h"
#include "bpf/zones/counters.h"

#define MAX_EXEC_PATH 1024

/* For a task whose own scratch may be in use: it is not the current one, or is being switched out. */
CPU_SCRATCH(rename_scratch);
CPU_SCRATCH(cgroup_scratch);
CPU_SCRATCH(redo_scratch);

/* Processes in which a thread other than the first has called exec. A record would reach the worker after the launcher
 * does. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, __u32);
} new_leaders SEC(".maps");

__noinline __u32 translate_id(__u64 address)
{
	struct pid *pid = (struct pid *)address;
	struct upid *upid = pid->numbers + control.pid_level;

	if (BPF_CORE_READ(pid, level) < control.pid_level || (__u64)BPF_CORE_READ(upid, ns) != control.pid_namespace)
		return 0;
	return BPF_CORE_READ(upid, nr);
}

/* The worker runs this by hand, first of all, so that the programs know it. */
SEC("raw_tp")
int introduce(void *context __attribute__((unused)))
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u32 level = BPF_CORE_READ(pid, level);
	struct upid *upid = pid->numbers + level;

	control.pid_level = level;
	control.pid_namespace = (__u64)BPF_CORE_READ(upid, ns);
	control.tracer_inode = (__u64)task->mm->exe_file->f_inode;
	return 0;
}

__noinline int adopt_current(__u32 origin)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_make(task, task);

	if (!thread)
		return count_loss(LOSS_NO_THREAD_STATE, 1);
	emit_lifecycle(&thread->scratch, describe_thread(&thread->scratch, thread, task, origin),
		       origin != ORIGIN_FOUND);
	scope_add(task->tgid);
	if (origin == ORIGIN_LAUNCH)
		control.awaited_tgid = 0;
	return 0;
}

static __always_inline void join(struct task_struct *task, struct scratch *scratch)
{
	struct thread *thread = thread_make(task, task);

	if (!thread || !scratch) {
		count_loss(LOSS_NO_THREAD_STATE, 1);
		return;
	}
	emit_lifecycle(scratch, describe_thread(scratch, thread, task, ORIGIN_JOINED), true);
	scope_add(task->tgid);
}

static __always_inline void inherit_space(__u32 parent, __u32 child)
{
#pragma nounroll
	for (__u32 page = 0; page < SPACE_PAGES; page++) {
		__u64 key = PAGE_KEY(parent, page);
		struct space_page *space = bpf_map_lookup_elem(&spaces, &key);

		if (!space)
			return;
		key = PAGE_KEY(child, page);
		bpf_map_update_elem(&spaces, &key, space, BPF_ANY);
	}
}

static __always_inline void forget_space(__u32 pid)
{
	bpf_map_delete_elem(&code_sizes, &pid);
	for (__u32 page = 0; page < SPACE_PAGES; page++) {
		__u64 key = PAGE_KEY(pid, page);

		if (bpf_map_delete_elem(&spaces, &key) != 0)
			return;
	}
}

static __always_inline __u64 routine_being_started(struct thread *creator)
{
	struct open_call *call = &creator->calls[(creator->depth - 1U) % MAX_OPEN_CALLS];

	return creator->depth && call->cookie.type == EV_BEFORE_PTHREAD_CREATE ? call->first : 0;
}

static __always_inline void follow(struct thread *creator, struct task_struct *parent, struct task_struct *child)
{
	bool new_process = child->pid == child->tgid;
	struct thread *thread = thread_make(child, parent);

	if (!thread) {
		count_loss(LOSS_NO_THREAD_STATE, 1);
		return;
	}
	struct scratch *scratch = &thread->scratch;

	creator->last_child = thread->tid;
	if (new_process) {
		thread->stack_top = creator->stack_top;
		thread->stack_size = creator->stack_size;
		inherit_space(creator->pid, thread->pid);
		scope_add(child->tgid);
	} else {
		thread->routine = routine_being_started(creator);
	}
	__u32 size = describe_thread(scratch, thread, child, new_process ? ORIGIN_FORK : ORIGIN_CLONE);

	scratch->as.thread.parent = creator->tid;
	scratch->as.thread.parent_handle = thread_pointer(parent);
	if (new_process)
		scratch->as.thread.parent_pid = creator->pid;
	if (is_held(child))
		scratch->head.marks |= RECORD_HELD;
	emit_lifecycle(scratch, size, new_process);
}

/* `path` is an address in the kernel or in the process. */
__noinline int record_exec(struct thread *thread, struct scratch *scratch, __u64 path)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!thread || !scratch)
		return 0;
	__u32 old_tid = thread->tid, pid = thread->pid;
	if (old_tid != pid)
		bpf_map_update_elem(&new_leaders, &pid, &old_tid, BPF_ANY);
	thread->tid = pid;
	thread->depth = 0;
	thread->exec_id = task->self_exec_id;
	find_stack(thread, task, task);
	forget_space(pid);
	note_code_size(pid, task, BPF_ANY);

	record_begin(scratch, pid, pid, EV_PROCESS_EXEC, RECORD_ARG_COUNT(exec));
	__u64 size = record_name(scratch, RECORD_ARG_COUNT(exec), task->comm);
	opaque(size);
	size %= 2UL * TASK_COMM_LEN;
	char *to = (char *)&scratch->word[RECORD_ARG_COUNT(exec)] + size;
	long path_size = is_user_address(path) ? bpf_probe_read_user_str(to, MAX_EXEC_PATH, (void *)path)
					       : bpf_probe_read_kernel_str(to, MAX_EXEC_PATH, (void *)path);
	scratch->as.exec.pid = pid;
	scratch->as.exec.old_tid = old_tid;
	scratch->as.exec.stack_size = thread->stack_size;
	if (path_size > 0) {
		scratch->head.marks = RECORD_STRINGS;
		size += path_size;
	}
	if (is_held(task))
		scratch->head.marks |= RECORD_HELD;
	return emit_lifecycle(scratch, size, true);
}

/* The kernel leaves the program's path on the new stack, after the environment. */
static __always_inline void record_missed_exec(struct thread *thread, struct scratch *scratch, struct task_struct *task)
{
	if (thread->exec_id != task->self_exec_id)
		record_exec(thread, scratch, task->mm->env_end);
}

/* The state of the current thread, which has just called exec, if that leaves it in scope or brings it in. */
static __always_inline struct thread *thread_after_exec(struct task_struct *task)
{
	if (!in_scope(task->tgid)) {
		if ((__u32)task->tgid == control.awaited_tgid)
			adopt_current(ORIGIN_LAUNCH);
		else if (matches_scope(task, task->comm))
			adopt_current(ORIGIN_JOINED);
		else
			return NULL;
	}
	return current_thread();
}

SEC("tp_btf/sched_process_exec")
int process_exec(__u64 *args)
{
	struct linux_binprm *program = (void *)args[2];
	struct thread *thread = thread_after_exec(bpf_get_current_task_btf());

	if (thread) {
		free_wait_slot(args[1]);
		record_exec(thread, &thread->scratch, (__u64)BPF_CORE_READ(program, filename));
		record_exec_images();
	}
	return 0;
}

__noinline int redo_exec(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	if (thread) {
		if (!thread->exited)
			record_missed_exec(thread, scratch_of_cpu(&redo_scratch), task);
		return 0;
	}
	/* It has come and gone within one turn on the CPU, so no exit would take it out of scope again. */
	if (task->flags & PF_EXITING)
		return (__u32)task->tgid == control.awaited_tgid || matches_scope(task, task->comm)
			       ? count_loss(LOSS_RECURSION, 1)
			       : 0;
	thread = thread_after_exec(task);
	if (thread)
		record_exec(thread, scratch_of_cpu(&redo_scratch), task->mm->env_end);
	return 0;
}

static __always_inline int on_birth(struct task_struct *child)
{
	struct task_struct *parent = bpf_get_current_task_btf();
	bool new_process = child->pid == child->tgid;
	bool matches = new_process && matches_scope(child, child->comm);
	struct thread *creator = in_scope(parent->tgid) ? current_thread() : NULL;

	if (creator)
		record_missed_exec(creator, &creator->scratch, parent);
	bool by_target = creator && !is_peer(parent->tgid);

	if (creator && (!new_process || matches || (by_target && control.follow_children))) {
		follow(creator, parent, child);
		return 0;
	}
	if (by_target && (control.zones & ZONES_UPROBE) && child->mm != parent->mm)
		advise(creator, ADVICE_STRAY_CHILD);
	if (matches) {
		struct thread *thread = thread_make(child, child);

		join(child, thread ? &thread->scratch : NULL);
	} else if (new_process && in_scope(child->tgid)) {
		scope_remove(child->tgid); /* the id of a process that died while it was being adopted */
	}
	return 0;
}

/* sched_process_fork would miss the threads that the kernel makes for a process, such as io_uring's workers. */
SEC("tp_btf/task_newtask")
int process_birth(__u64 *args)
{
	return on_birth((void *)args[0]);
}

/* Every new task passes here too, where no program is ever skipped. Kernels that skip programs also let them allocate
 * under the scheduler's locks. */
SEC("tp_btf/sched_wakeup_new")
int process_missed_birth(__u64 *args)
{
	struct task_struct *child = (void *)args[0];
	struct skips *skips = skips_of_cpu();

	if (!skips || !skips->may_be_blocked || bpf_task_storage_get(&threads, child, NULL, 0))
		return 0;
	return on_birth(child);
}

static __always_inline void record_exit(struct thread *thread, struct scratch *scratch, struct task_struct *task,
					bool last)
{
	record_missed_exec(thread, scratch, task);
	if (zone_on(ZONE_COUNTERS))
		count_at_exit(thread, scratch, last);
	record_begin(scratch, thread->tid, thread->pid, RECORD_THREAD_EXIT, RECORD_ARG_COUNT(exit));
	thread->exited = true;
	free_wait_slot(task->pid);
	scratch->as.exit.is_last = last;
	scratch->as.exit.status = task->exit_code;
	scratch->as.exit.ends_all = (__u64)task->signal->group_exec_task != 0;
	if (task->signal->flags & SIGNAL_GROUP_EXIT) {
		asm volatile("" ::: "memory"); /* two loads, not one through a pointer to either */
		scratch->as.exit.status = task->signal->group_exit_code;
		scratch->as.exit.ends_all = true;
	}
	if (last)
		forget_space(thread->pid);
	emit_lifecycle(scratch, 0, last || thread->tid == thread->pid);
}

/* `spare` is for the record, or NULL for the thread's own scratch. */
static __always_inline int on_exit(struct scratch *spare)
{
	struct task_struct *task = bpf_get_current_task_btf();
	/* Not by scope: of two threads that end together, the other may have taken the process out of it. */
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	bool last = task->signal->live.counter == 0;

	if (thread)
		record_exit(thread, spare ?: &thread->scratch, task, last);
	if (last && in_scope(task->tgid))
		scope_remove(task->tgid);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int process_exit(void *args __attribute__((unused)))
{
	return on_exit(NULL);
}

__noinline int redo_exit(void)
{
	return on_exit(scratch_of_cpu(&redo_scratch));
}

/* Returns whether the task is in scope, which its new name may have brought about. */
static __always_inline bool is_in_scope_as(struct task_struct *task, const char *name, struct scratch *scratch)
{
	if (in_scope(task->tgid))
		return true;
	if (task->pid != task->tgid || !matches_scope(task, name))
		return false;
	join(task, scratch);
	return true;
}

SEC("tp_btf/task_rename")
int process_rename(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	const char *name = (void *)args[1];
	struct scratch *scratch = scratch_of_cpu(&rename_scratch);
	__u64 syscall = syscall_number(user_regs(bpf_get_current_task_btf()));

	if (!scratch || syscall == NR_EXECVE || syscall == NR_EXECVEAT || !is_in_scope_as(task, name, scratch))
		return 0;
	record_begin(scratch, task_tid(task), task_pid(task), EVENT_OF(THREAD_NAME));
	return emit_lifecycle(scratch, record_name(scratch, 0, name), false);
}

/* The thread has renamed itself or another of its process, and the worker looks for that one. */
__noinline int redo_rename(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct scratch *scratch = scratch_of_cpu(&redo_scratch);

	if (!scratch || (task->flags & PF_EXITING) || !is_in_scope_as(task, task->comm, scratch))
		return 0;
	emit_lifecycle(scratch, describe_name(scratch, task), false);
	return advise_in(scratch, task_tid(task), task_pid(task), ADVICE_MISSED_NAME);
}

SEC("tp_btf/cgroup_attach_task")
int process_change_cgroup(__u64 *args)
{
	struct task_struct *task = (void *)args[2];

	if (!in_scope(task->tgid) && !(task->flags & PF_EXITING) && matches_scope(task, task->group_leader->comm))
		join(task, scratch_of_cpu(&cgroup_scratch));
	return 0;
}

SEC("tp_btf/signal_deliver")
int process_signal(__u64 *args)
{
	struct kernel_siginfo *info = (void *)args[1];

	if (!zone_on(ZONE_PROCESS) || !in_scope(current_tgid()))
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	int signal = (int)args[0];

	/* The kernel ends the other threads of an exiting process with a SIGKILL that nobody sent. */
	if (signal == 9 && (!(task->signal->flags & SIGNAL_GROUP_EXIT) || (task->signal->group_exit_code & 0x7f) != 9))
		return 0;
	struct thread *thread = current_thread();

	if (!thread)
		return 0;
	struct scratch *scratch = thread_record(thread, EVENT_OF(SIGNAL_RECEIVED));

	scratch->as.SIGNAL_RECEIVED.signal = signal;
	scratch->as.SIGNAL_RECEIVED.code = BPF_CORE_READ(info, si_code);
	emit(scratch, 0, ZONE_PROCESS);
	return 0;
}
