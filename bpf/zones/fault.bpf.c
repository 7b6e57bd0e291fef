/* The fault zone: page faults and TLB flushes. */
#include "bpf/core/unwind.h"

CPU_SCRATCH(fault_scratch);
CPU_SCRATCH(tlb_scratch);

static __always_inline int record_fault(__u64 address, __u64 code, bool in_kernel)
{
	struct scratch *scratch = interrupted_record(ZONE_FAULT, &fault_scratch, EVENT_OF(PAGE_FAULT));

	if (!scratch)
		return 0;
	/* The page that uprobes step instructions in is the tracer's doing. */
	__u64 trampoline = trampoline_of(bpf_get_current_task_btf());

	if (trampoline && (address - trampoline) >> PAGE_BITS == 0)
		return 0;
	scratch->as.PAGE_FAULT.address = address;
	scratch->as.PAGE_FAULT.access = code & FAULT_FETCH   ? PAGE_ACCESS_EXECUTE
					: code & FAULT_WRITE ? PAGE_ACCESS_WRITE
							     : PAGE_ACCESS_READ;
	scratch->as.PAGE_FAULT.present = code & FAULT_PRESENT;
	scratch->as.PAGE_FAULT.in_kernel = in_kernel;
	if (runs_user_code(bpf_get_current_task_btf()))
		record_place(scratch, ZONE_FAULT, RECORD_MAX_FRAMES);
	return emit(scratch, 0, ZONE_FAULT);
}

SEC("tp_btf/page_fault_user")
int fault_user(__u64 *args)
{
	return record_fault(args[0], args[2], false);
}

/* With faults disabled no page is brought in. That is how BPF programs read, so it keeps these two from nesting. */
SEC("tp_btf/page_fault_kernel")
int fault_kernel(__u64 *args)
{
	if (!is_user_address(args[0]) || bpf_get_current_task_btf()->pagefault_disabled)
		return 0;
	return record_fault(args[0], args[2], true);
}

/* The other reasons are a switch of tasks, which has its own event, and a request that another CPU will carry out. */
SEC("tp_btf/tlb_flush")
int fault_tlb(__u64 *args)
{
	int reason = (int)args[0];

	if (reason < TLB_REMOTE_SHOOTDOWN || reason > TLB_LOCAL_MM_SHOOTDOWN)
		return 0;
	struct scratch *scratch = interrupted_record(ZONE_FAULT, &tlb_scratch, EVENT_OF(TLB_FLUSH));

	if (!scratch)
		return 0;
	scratch->as.TLB_FLUSH.pages = args[1];
	scratch->as.TLB_FLUSH.remote = reason == TLB_REMOTE_SHOOTDOWN;
	return emit(scratch, 0, ZONE_FAULT);
}
