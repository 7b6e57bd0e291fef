/* What all uprobe programs share.
 *
 * From Linux 6.13 a function with 64 bytes of BPF stack gets a per-CPU stack, although a uprobe program can be
 * preempted: two runs then overwrite each other's locals, and can crash the kernel. Depths are rounded up to 16, so
 * 48 bytes is the most that is safe. The build checks every function that a uprobe program can reach. */
#pragma once

#include "bpf/core/hits.h"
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

static __always_inline __u32 trap_cost(bool stepped)
{
	return stepped ? control.costs.step_ns : control.costs.trap_ns;
}

/* The current thread, if this probe is its own and the hit is to be recorded. The caller then ends with hit_end.
 *
 * A link's PID is no filter: a child inherits breakpoints, a vfork child shares them, and return probes of perf events
 * fire for every process that has one at that place. */
static __always_inline struct thread *probed_thread(__u64 cookie, __u32 zone, __u32 trap_ns)
{
	if (!in_scope(current_tgid()))
		return NULL;
	/* Making a thread's state takes more stack than we have. A thread without one is about to be adopted. */
	struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
	__u32 owner = cookie >> COOKIE_PID_SHIFT;

	if (!thread) {
		if (zone_on(zone))
			count_loss(LOSS_NO_THREAD_STATE, 1);
		return NULL;
	}
	if (owner != 0 && owner != thread->pid && !(owner & BURST_TAG))
		return NULL;
	/* Also while probes are going in or coming out. */
	charge_trap(zone, trap_ns);
	if (!zone_on(zone) || (in_burst(zone) ? owner != control.burst.tag : owner & BURST_TAG))
		return NULL;
	return hit_begin(thread, zone, trap_ns) ? thread : NULL;
}

static __always_inline bool on_signal_stack(struct task_struct *task, __u64 sp)
{
	return sp - task->sas_ss_sp < task->sas_ss_size;
}

/* The return address in that stack slot, also where a return probe has replaced it; 0 if it cannot be read. */
extern __u64 return_address_at(__u64 slot);
