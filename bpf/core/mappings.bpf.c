#include "bpf/core/mappings.h"

/* A maple tree's node is its parent, its pivots and then its slots. Its type is in the low bits of its address. */
#define MAPLE_NODE_MASK 0xffULL
#define MAPLE_TYPE(entry) ((entry) >> 3 & 0xf)
#define MAPLE_LEAF 1
#define MAPLE_WITH_GAPS 3
#define MAPLE_PIVOTS 15
#define MAPLE_PIVOTS_WITH_GAPS 9
#define MAPLE_MAX_HEIGHT 8

/* What the node has for the address. */
__noinline __u64 maple_child(struct scratch *scratch, __u64 entry, __u64 address)
{
	if (!scratch)
		return 0;
	__u64 *node = (__u64 *)(entry & ~MAPLE_NODE_MASK), *pivots = &scratch->word[RECORD_MAX_ARGS];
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
__noinline __u64 find_mapping(struct scratch *scratch, __u64 task, __u64 address)
{
	if (!scratch)
		return 0;
	struct mm_struct *mm = BPF_CORE_READ((struct task_struct *)task, mm);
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
