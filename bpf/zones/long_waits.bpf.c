/* Records the beginning of a hidden wait that has ended and was long: see waits.h. */
#include "bpf/zones/waits.h"

CPU_SCRATCH(long_wait_scratch);

/* The interrupt comes as soon as the switch is over, so the woken thread is current and still in the kernel. */
SEC("tp_btf/irq_work_entry")
int sched_long_wait(__u64 *args __attribute__((unused)))
{
	struct interrupt_request *request = interrupt_request_of_cpu();
	struct task_struct *task = bpf_get_current_task_btf();

	if (!request || request->task != (__u64)task)
		return 0;
	request->task = 0;
	/* This interrupt costs about half as much as one of a timer. */
	charge(WAIT_COST_ZONE, control.costs.tick_ns / 2);
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	struct scratch *scratch = scratch_of_cpu(&long_wait_scratch);
	struct pt_regs *regs = user_regs(task);

	if (!thread || !scratch || !wait_take(&thread->wait, wait_stamp(task, WAIT_ENDED), WAIT_NONE))
		return 0;
	enum reach reach = ip_of(regs) == request->ip && sp_of(regs) == request->sp ? REACH_CURRENT : REACH_NONE;
	__u64 began_ns = bpf_ktime_get_boot_ns();

	walk_waiter(scratch, thread, &thread->wait, task, reach);
	record_deferred_begin(scratch, thread, &thread->wait, task, reach);
	charge_since(WAIT_COST_ZONE, began_ns);
	return 0;
}
