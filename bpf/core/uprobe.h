/* What all uprobe programs share.
 *
 * From Linux 6.13 a function with 64 bytes of BPF stack gets a per-CPU stack, although a uprobe program can be
 * preempted: two runs then overwrite each other's locals, and can crash the kernel. Depths are rounded up to 16, so
 * 48 bytes is the most that is safe. The build checks every function that a uprobe program can reach. */
#pragma once

#include "bpf/core/unwind.h"

/* A program can be loaded for one kind of link only, so each handler is two programs. */
#define UPROBE_PROGRAMS_IN(section, name, handler) \
	SEC(section "/multi")                      \
	int name##_multi(struct pt_regs *regs)     \
	{                                          \
		return handler(regs);              \
	}                                          \
	SEC(section)                               \
	int name##_perf(struct pt_regs *regs)      \
	{                                          \
		return handler(regs);              \
	}
#define UPROBE_PROGRAMS(name, handler) UPROBE_PROGRAMS_IN("uprobe", name, handler)

/* The current thread, if this probe is its own. A link's PID is no filter: a child inherits breakpoints, a vfork child
 * shares them, and return probes of perf events fire for every process that has one at that place. */
static __always_inline struct thread *probed_thread(__u64 cookie, __u32 zone)
{
	if (!zone_on(zone) || !in_scope(current_tgid()))
		return NULL;
	/* Making a thread's state takes more stack than we have. A thread without one is about to be adopted. */
	struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
	__u32 pid = cookie >> COOKIE_PID_SHIFT;

	if (!thread) {
		count_loss(LOSS_NO_THREAD_STATE, 1);
		return NULL;
	}
	return pid == 0 || pid == thread->pid ? thread : NULL;
}

static __always_inline bool on_signal_stack(struct task_struct *task, __u64 sp)
{
	return sp - task->sas_ss_sp < task->sas_ss_size;
}

/* The return address in that stack slot, also where a return probe has replaced it; 0 if it cannot be read. */
extern __u64 return_address_at(__u64 slot);
