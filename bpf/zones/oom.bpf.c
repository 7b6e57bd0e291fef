/* Targets that the OOM killer ends.
 *
 * The killer sends a SIGKILL and at once marks its victim, without leaving the CPU. Neither alone proves a kill: the
 * kernel sends SIGKILL for other reasons, and it also marks a process that is dying already, so that it may use the
 * last of the memory. So the signal prepares a record, and the mark sends it. */
#include "bpf/core/memory_cgroup.h"

#define SIGKILL 9
#define SEND_SIG_PRIV 1
#define TRACE_SIGNAL_DELIVERED 0
#define MAX_DEPTH 16
/* A charge that fails may be a huge page, or a batch of pages. */
#define MAX_FAILED_PAGES 1024

/* The thread that this CPU's last SIGKILL was for, if the kernel sent it to a target that was not dying. */
struct victim {
	__u64 task, tid;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct victim);
} oom_victims SEC(".maps");

CPU_SCRATCH(oom_scratch);

/* In bytes, of the task's memory cgroup or the nearest one above it that is full. 0 if none is. */
__noinline __u64 limit_reached_by(__u64 task)
{
	if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
		return 0;
	struct mem_cgroup *group = memory_cgroup_of(task);

	for (int depth = 0; depth < MAX_DEPTH && group; depth++) {
		__u64 max = BPF_CORE_READ(group, memory.max);

		if (BPF_CORE_READ(group, memory.usage.counter) + MAX_FAILED_PAGES + max / 64 >= max)
			return max << PAGE_BITS;
		group = (void *)BPF_CORE_READ((struct cgroup_subsys_state *)group, parent);
	}
	return 0;
}

SEC("tp_btf/signal_generate")
int oom_signal(__u64 *args)
{
	if ((int)args[0] != SIGKILL)
		return 0;
	struct task_struct *task = (void *)args[2];
	struct victim *victim = bpf_map_lookup_elem(&oom_victims, &(__u32){0});
	struct scratch *scratch = scratch_of_cpu(&oom_scratch);
	__u64 sender = 0;

	if (!victim || !scratch)
		return 0;
	*victim = (struct victim){};
	/* The verifier takes it for a pointer. */
	bpf_probe_read_kernel(&sender, sizeof(sender), &args[1]);
	if (!zone_on(ZONE_PROCESS) || !in_scope(task->tgid) || is_peer(task->tgid) || sender != SEND_SIG_PRIV ||
	    (int)args[4] != TRACE_SIGNAL_DELIVERED)
		return 0;
	__u32 pid = task_pid(task);

	bpf_probe_read_kernel(&victim->task, sizeof(victim->task), &args[2]);
	victim->tid = task->pid;
	record_begin(scratch, pid, pid, EVENT_OF(OOM_KILL));
	scratch->as.OOM_KILL.pid = pid;
	scratch->as.OOM_KILL.limit = limit_reached_by(victim->task);
	return 0;
}

SEC("tp_btf/mark_victim")
int oom_mark(__u64 *args)
{
	struct victim *victim = bpf_map_lookup_elem(&oom_victims, &(__u32){0});
	struct scratch *scratch = scratch_of_cpu(&oom_scratch);
	__u64 marked = 0;

	/* The thread's id in older kernels, and its task_struct in newer ones. */
	bpf_probe_read_kernel(&marked, sizeof(marked), &args[0]);
	if (!victim || !scratch || !victim->task || (marked != victim->task && marked != victim->tid))
		return 0;
	struct task_struct *task = (void *)victim->task;
	const char *name = (char *)BPF_CORE_READ(task, group_leader) + bpf_core_field_offset(task->comm);

	victim->task = 0;
	return emit_lifecycle(scratch, record_name(scratch, EVENT_ARG_COUNT(OOM_KILL), name), true);
}
