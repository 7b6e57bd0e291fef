/* Waits that are known by an address: page faults, msync, and futexes in shared memory. */
#include "bpf/waits/parts.h"

#define VM_MAYSHARE 0x80

/* A maple tree's node is its parent, its pivots and then its slots. Its type is in the low bits of its address. */
#define MAPLE_NODE_MASK 0xffULL
#define MAPLE_TYPE(entry) ((entry) >> 3 & 0xf)
#define MAPLE_LEAF 1
#define MAPLE_WITH_GAPS 3
#define MAPLE_PIVOTS 15
#define MAPLE_PIVOTS_WITH_GAPS 9
#define MAPLE_MAX_HEIGHT 8

/* No tracepoint tells of a fault only once it blocks, and the address is then nowhere in the task. */
SEC("tp_btf/page_fault_user")
int note_fault(__u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!in_scope(task->tgid))
		return 0;
	__u64 timed_ns = timing_begin();
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	if (thread)
		thread->clues.fault_address = args[0];
	timing_end(ZONE_SCHED, timed_ns);
	return 0;
}

/* What the node has for the address. The pivots are copied to where the record's data will be. */
__noinline __u64 maple_child(struct scratch *scratch, __u64 entry, __u64 address)
{
	if (UNUSABLE(scratch))
		return 0;
	__u64 *node = (__u64 *)(entry & ~MAPLE_NODE_MASK), *pivots = &scratch->word[RECORD_ARG_COUNT(wait)];
	__u64 count = MAPLE_TYPE(entry) == MAPLE_WITH_GAPS ? MAPLE_PIVOTS_WITH_GAPS : MAPLE_PIVOTS, slot, child = 0;

	if (bpf_probe_read_kernel(pivots, MAPLE_PIVOTS * sizeof(__u64), node + 1) != 0)
		return 0;
	for (slot = 0; slot < MAPLE_PIVOTS && slot < count; slot++)
		if (pivots[slot] >= address || (slot > 0 && pivots[slot] == 0))
			break;
	bpf_probe_read_kernel(&child, sizeof(child), node + 1 + count + slot);
	return child;
}

/* bpf_find_vma would take the target's mmap lock, fail whenever a writer waits for it, and cost an interrupt to let it
 * go. The tree can change under this walk, so what it finds is checked. */
__noinline __u64 find_mapping(struct scratch *scratch, __u64 address)
{
	if (UNUSABLE(scratch))
		return 0;
	struct mm_struct *mm = BPF_CORE_READ(waiting_task(scratch), mm);
	__u64 entry = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);

	for (int level = 0; level < MAPLE_MAX_HEIGHT && entry; level++) {
		bool is_leaf = MAPLE_TYPE(entry) == MAPLE_LEAF;

		entry = maple_child(scratch, entry, address);
		if (is_leaf)
			break;
	}
	struct vm_area_struct *vma = (struct vm_area_struct *)entry;

	if (BPF_CORE_READ(vma, vm_mm) != mm || address < BPF_CORE_READ(vma, vm_start) ||
	    address >= BPF_CORE_READ(vma, vm_end))
		return 0;
	return entry;
}

__noinline int describe_mapping(struct scratch *scratch, __u64 address, __u32 action)
{
	if (UNUSABLE(scratch))
		return 0;
	struct wait_args *wait = &scratch->as.wait;
	struct vm_area_struct *vma = (struct vm_area_struct *)find_mapping(scratch, address);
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
	struct vm_area_struct *vma = (struct vm_area_struct *)find_mapping(scratch, address);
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
