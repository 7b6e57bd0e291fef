/* The sched zone's migrations and inherited priorities. They can come with every wait, so there are none while waits
 * are sampled. */
#include "bpf/zones/waits.h"

CPU_SCRATCH(migrate_scratch);
CPU_SCRATCH(inherit_scratch);

SEC("tp_btf/sched_migrate_task")
int sched_migrate(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	__u32 from = task->thread_info.cpu, to = args[1];

	if (!zone_on(ZONE_SCHED) || waits_are_sampled() || !in_scope(task->tgid) || from == to)
		return 0;
	struct scratch *scratch = scratch_of_cpu(&migrate_scratch);

	if (!scratch)
		return 0;
	record_begin(scratch, task_tid(task), task_pid(task), EVENT_OF(MIGRATE));
	scratch->as.MIGRATE.from_cpu = from;
	scratch->as.MIGRATE.to_cpu = to;
	return emit(scratch, 0, ZONE_SCHED);
}

/* The kernel is about to give the task the better of its own priority and the donor's. */
SEC("tp_btf/sched_pi_setprio")
int sched_inherit(__u64 *args)
{
	struct task_struct *task = (void *)args[0], *donor = (void *)args[1];

	if (!zone_on(ZONE_SCHED) || waits_are_sampled() || !in_scope(task->tgid) || (task->flags & PF_EXITING))
		return 0;
	struct scratch *scratch = scratch_of_cpu(&inherit_scratch);
	__s32 priority = task->normal_prio;
	__u32 donor_tid = 0;

	if (donor && donor->prio < priority) {
		priority = donor->prio;
		donor_tid = task_tid(donor);
	}
	if (!scratch || priority == task->prio)
		return 0;
	record_begin(scratch, task_tid(task), task_pid(task), EVENT_OF(PRIORITY_INHERIT));
	scratch->as.PRIORITY_INHERIT.priority = priority;
	scratch->as.PRIORITY_INHERIT.old_priority = task->prio;
	scratch->as.PRIORITY_INHERIT.donor = donor_tid;
	return emit(scratch, 0, ZONE_SCHED);
}
