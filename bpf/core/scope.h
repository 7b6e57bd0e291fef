/* Bringing processes and threads into scope, for the hooks and the iterator that do it. */
#pragma once

#include "bpf/core/stack_bounds.h"
#include "bpf/zones/images.h"

#define MAX_CGROUP_DEPTH 32

/* These do for the current thread what a hook would have done, had the kernel not skipped it. */
extern int redo_exec(void);
extern int redo_rename(void);
extern int redo_exit(void);

/* Puts `to` in the place of `from` among the peers, where 0 is a free place. Returns whether there was one. */
static __always_inline bool replace_peer(__u32 from, __u32 to)
{
	for (int i = 0; i < MAX_PEERS; i++) {
		if (control.peer_tgids[i] == from) {
			control.peer_tgids[i] = to;
			return true;
		}
	}
	return false;
}

static __always_inline void scope_add(__u32 tgid)
{
	__sync_fetch_and_or(scope_word(tgid), 1ULL << (tgid % 64));
}

static __always_inline void scope_remove(__u32 tgid)
{
	__sync_fetch_and_and(scope_word(tgid), ~(1ULL << (tgid % 64)));
	replace_peer(tgid, 0);
}

static __always_inline bool in_wanted_cgroup(struct task_struct *task)
{
	struct cgroup *cgroup = task->cgroups->dfl_cgrp;

	for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++, cgroup = cgroup->self.parent->cgroup)
		if (cgroup->kn->id == control.cgroup_id)
			return true;
	return false;
}

static __always_inline bool is_wanted_comm(const char *comm)
{
	__u64 name[2] = {}, *wanted = (__u64 *)control.comm;

	bpf_probe_read_kernel_str(name, sizeof(name), comm);
	return name[0] == wanted[0] && name[1] == wanted[1];
}

/* Whether the task's process belongs to a capture of a name, a cgroup or the system. The tracer never does: what it
 * writes would be more to write. */
static __always_inline bool matches_scope(struct task_struct *task, const char *comm)
{
	if (fixed.scope == SCOPE_IS_LIST || (__u64)task->mm->exe_file->f_inode == control.tracer_inode)
		return false;
	if (fixed.scope == SCOPE_IS_COMM && !is_wanted_comm(comm))
		return false;
	if (fixed.scope == SCOPE_IS_CGROUP && !in_wanted_cgroup(task))
		return false;
	return task_pid(task) != 0;
}

static __always_inline bool is_held(struct task_struct *task)
{
	struct task_struct *tracer = task->parent;

	/* The launcher's children are its holder and the command, which may be a debugger. */
	return task->ptrace && control.launcher_tgid && (__u32)tracer->real_parent->tgid == control.launcher_tgid &&
	       !in_scope(tracer->tgid);
}

static __always_inline __u32 innermost_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *upid = pid->numbers + BPF_CORE_READ(pid, level);

	return BPF_CORE_READ(upid, nr);
}

/* The task's state, made if it has none. */
static __always_inline struct thread *thread_make(struct task_struct *task, struct task_struct *viewer)
{
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (thread && !thread->tid) {
		thread->syscall = NO_SYSCALL;
		thread->pid = task_pid(task);
		thread->tid = task_tid(task);
		thread->schedule = schedule_of(task);
		thread->exec_id = task->self_exec_id;
		find_stack(thread, task, viewer);
		note_code_size(thread->pid, task, thread->tid == thread->pid ? BPF_ANY : BPF_NOEXIST);
	}
	return thread;
}

/* Builds a RECORD_THREAD and returns the size of its data. */
static __always_inline __u32 describe_thread(struct scratch *scratch, struct thread *thread, struct task_struct *task,
					     __u32 origin)
{
	record_begin(scratch, thread->tid, thread->pid, RECORD_THREAD, RECORD_ARG_COUNT(thread));
	scratch->as.thread.origin = origin;
	scratch->as.thread.parent = 0;
	scratch->as.thread.parent_pid = task_pid(task->real_parent);
	scratch->as.thread.ns_tid = innermost_id(task);
	scratch->as.thread.ns_pid = innermost_id(task->group_leader);
	scratch->as.thread.start_time = task->start_boottime;
	scratch->as.thread.process_start_time = task->group_leader->start_boottime;
	scratch->as.thread.stack_size = thread->stack_size;
	scratch->as.thread.handle = runs_user_code(task) ? thread_pointer(task) : 0;
	scratch->as.thread.parent_handle = 0;
	scratch->as.thread.peer_of = 0;
	return record_name(scratch, RECORD_ARG_COUNT(thread), task->comm);
}

/* Builds a THREAD_NAME that counts only if the name is new. Returns the size of its data. */
static __always_inline __u32 describe_name(struct scratch *scratch, struct task_struct *task)
{
	record_begin(scratch, task_tid(task), task_pid(task), EV_THREAD_NAME, RECORD_ARG_COUNT(name));
	scratch->as.name.only_if_new = true;
	return record_name(scratch, RECORD_ARG_COUNT(name), task->comm);
}
