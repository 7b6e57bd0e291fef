/* Waits that are known by an address: page faults, msync, and futexes in shared memory. */
#include "bpf/core/mappings.h"
#include "bpf/waits/parts.h"

#define VM_MAYSHARE 0x80

/* No tracepoint tells of a fault only once it blocks, and the address is then nowhere in the task. Few faults block, so
 * the address stays with the CPU until the thread leaves it. */
SEC("tp_btf/page_fault_user")
int note_fault(__u64 *args)
{
	struct cpu_state *cpu = in_scope(current_tgid()) ? this_cpu() : NULL;

	if (!cpu)
		return 0;
	cpu->fault_address = args[0];
	charge_short_run(ZONE_SCHED);
	return 0;
}

__noinline int describe_mapping(struct scratch *scratch, __u64 address, __u32 action)
{
	if (UNUSABLE(scratch))
		return 0;
	struct wait_args *wait = &scratch->as.wait;
	struct vm_area_struct *vma = (struct vm_area_struct *)find_mapping(scratch, waiter_in(scratch)->task, address);
	struct file *file = BPF_CORE_READ(vma, vm_file);
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	wait->action = action;
	if (!file) {
		wait->resource.form = vma ? FORM_UNNAMED : FORM_PLAIN;
		set_resource(scratch, RESOURCE_MAPPING, mix(RESOURCE_MAPPING, wait->resource.form));
		return 0;
	}
	set_resource(scratch, RESOURCE_MAPPING, inode_key(inode, RESOURCE_MAPPING));
	wait->resource.number = BPF_CORE_READ(inode, i_ino);
	return record_file_path(scratch, (__u64)file);
}

/* The key is the file's alone: the worker knows where the lock begins that the futex is a part of. */
__noinline int describe_shared_futex(struct scratch *scratch)
{
	if (UNUSABLE(scratch))
		return NO_RECORD;
	struct wait_args *wait = &scratch->as.wait;
	__u64 address = waiter_in(scratch)->futex;
	struct vm_area_struct *vma = (struct vm_area_struct *)find_mapping(scratch, waiter_in(scratch)->task, address);
	struct file *file = BPF_CORE_READ(vma, vm_file);
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	if (!file || !(BPF_CORE_READ(vma, vm_flags) & VM_MAYSHARE))
		return NO_RECORD;
	set_resource(scratch, RESOURCE_SHARED_FUTEX, inode_key(inode, RESOURCE_SHARED_FUTEX));
	wait->resource.number = BPF_CORE_READ(inode, i_ino);
	wait->resource.amount = (BPF_CORE_READ(vma, vm_pgoff) << PAGE_BITS) + address - BPF_CORE_READ(vma, vm_start);
	wait->action = ACTION_LOCK;
	return record_file_path(scratch, (__u64)file);
}
