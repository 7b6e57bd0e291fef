/* The growth zone's mappings, with no hook on syscalls.
 *
 * When the mmap lock is released, the syscall's arguments are in the registers but its result is not. So another hook
 * notes the gap that the kernel has found, and the process's total size shows whether the call has mapped anything.
 * Both run under that lock, which puts the records of all threads in their true order. */
#include "bpf/zones/growth.h"

#define MAP_LOCKED 0x2000
#define MAP_POPULATE 0x8000
#define MAP_STACK 0x20000
#define MREMAP_FIXED 0x2
#define PROTECTION_BITS 0x7
#define TMPFS_MAGIC 0x01021994
#define HUGETLBFS_MAGIC 0x958458f6

static __always_inline __u64 whole_pages(__u64 bytes)
{
	return (bytes + PAGE_BYTES - 1) >> PAGE_BITS << PAGE_BITS;
}

/* `kind` holds if the range has no file. Returns whether it took a sample. */
__noinline int record_made_range(struct thread *thread, __u64 address, __u64 size, __u32 kind)
{
	__u32 weight = growth_sample(GROWTH_MAPPINGS);

	if (!thread || !weight)
		return false;
	__u64 began_ns = bpf_ktime_get_boot_ns();
	struct vm_area_struct *vma = mapping_at(&thread->scratch, address);
	struct file *file = BPF_CORE_READ(vma, vm_file);
	struct scratch *scratch = thread_record(thread, EVENT_OF(MAPPING_MADE));

	if (file) {
		__u64 magic = BPF_CORE_READ(file, f_inode, i_sb, s_magic);

		kind = magic == TMPFS_MAGIC || magic == HUGETLBFS_MAGIC ? MEMORY_SHARED : MEMORY_FILE;
	}
	scratch->as.MAPPING_MADE.address = address;
	scratch->as.MAPPING_MADE.size = size;
	scratch->as.MAPPING_MADE.kind = kind;
	scratch->as.MAPPING_MADE.protection = BPF_CORE_READ(vma, vm_flags) & PROTECTION_BITS;
	scratch->as.MAPPING_MADE.weight = weight;
	scratch->head.flags = vma ? 0 : ENTRY_UNPAIRED;
	record_place(scratch, ZONE_GROWTH, FRAMES_BEFORE_PATH);
	return growth_emit(scratch, record_file_path(scratch, (__u64)file), GROWTH_MAPPINGS, began_ns);
}

/* Returns false, as it takes no sample. */
static __always_inline bool record_gone_range(struct thread *thread, __u16 type, __u64 address, __u64 size)
{
	struct scratch *scratch = thread_record(thread, type, EVENT_ARG_COUNT(MAPPING_GONE));

	scratch->as.MAPPING_GONE.address = address; /* PAGES_GONE has the same arguments */
	scratch->as.MAPPING_GONE.size = size;
	emit(scratch, 0, ZONE_GROWTH);
	return false;
}

/* To align a mapping for huge pages, the kernel looks for a longer gap. Its middle is then in the mapping. */
static __always_inline __u64 place_in_gap(struct thread *thread, __u64 size)
{
	const struct found_gap *gap = &thread->growth.gap;

	if (gap->size <= size)
		return gap->start;
	struct vm_area_struct *vma = mapping_at(&thread->scratch, gap->start + gap->size - size);
	__u64 start = BPF_CORE_READ(vma, vm_start);

	return start > gap->start ? start : gap->start;
}

/* A fixed mapping over an earlier one adds nothing, and only takes its pages away. */
static __always_inline bool follow_mmap(struct thread *thread, const union syscall_args *call, __s64 added)
{
	const struct found_gap *gap = &thread->growth.gap;
	__u64 size = gap->size ? added : whole_pages(call->mmap.size), flags = call->mmap.flags;

	if (added <= 0 || (__u64)added < size) {
		if ((flags & (MAP_FIXED | MAP_POPULATE | MAP_LOCKED)) == MAP_FIXED)
			record_gone_range(thread, EV_PAGES_GONE, call->mmap.address, size);
		return false;
	}
	__u64 address = gap->size ? place_in_gap(thread, size) : call->mmap.address >> PAGE_BITS << PAGE_BITS;

	thread->growth.populated = address;
	return record_made_range(thread, address, size, flags & MAP_STACK ? MEMORY_STACK : MEMORY_ANONYMOUS);
}

static __always_inline bool follow_mremap(struct thread *thread, const union syscall_args *call, __s64 added)
{
	__u64 from = call->mremap.address, to = from;
	__u64 old_size = whole_pages(call->mremap.size), size = whole_pages(call->mremap.new_size);

	if (thread->growth.gap.size)
		to = place_in_gap(thread, size);
	else if (call->mremap.flags & MREMAP_FIXED)
		to = call->mremap.new_address;
	/* If the old range is still there, the call has failed or has made a second mapping. */
	if (to != from && mapping_at(&thread->scratch, from))
		return added > 0 && record_made_range(thread, to, size, MEMORY_ANONYMOUS);
	if (size && size < old_size)
		record_gone_range(thread, EV_MAPPING_GONE, from + size, old_size - size);
	if (to != from) {
		struct scratch *scratch = thread_record(thread, EVENT_OF(MAPPING_MOVED));

		scratch->as.MAPPING_MOVED.address = to;
		scratch->as.MAPPING_MOVED.size = size < old_size ? size : old_size;
		scratch->as.MAPPING_MOVED.old_address = from;
		emit(scratch, 0, ZONE_GROWTH);
	}
	if (size <= old_size || (to == from && added <= 0))
		return false;
	return record_made_range(thread, to + old_size, size - old_size, MEMORY_ANONYMOUS);
}

static __always_inline bool follow_brk(struct thread *thread, struct space_levels *levels, __u64 end)
{
	__u64 old_end = whole_pages(levels->brk), new_end = whole_pages(end);

	levels->brk = end;
	if (new_end < old_end)
		return record_gone_range(thread, EV_MAPPING_GONE, new_end, old_end - new_end);
	return new_end > old_end && record_made_range(thread, old_end, new_end - old_end, MEMORY_BREAK);
}

/* NR_MMAP, NR_MUNMAP, NR_MREMAP or NR_BRK, in either ABI; 0 in any other syscall. */
static __always_inline __u32 sizing_call_of(struct task_struct *task)
{
	__u64 number = syscall_number(user_regs(task));
	bool compat = in_compat_syscall(task);

	if (number == (compat ? NR32_MMAP2 : NR_MMAP))
		return NR_MMAP;
	if (IS(MUNMAP))
		return NR_MUNMAP;
	if (IS(MREMAP))
		return NR_MREMAP;
	return IS(BRK) ? NR_BRK : 0;
}

/* Returns whether it took a sample. */
__noinline int follow_sizing_call(struct thread *thread, __u32 number)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!thread)
		return false;
	struct code_size *known = sizes_of(thread->pid);
	union syscall_args call;
	bool has_sampled = false;

	if (!known)
		return false;
	syscall_arguments(user_regs(task), in_compat_syscall(task), &call);
	__u64 pages = task->mm->total_vm;
	__s64 added = (pages - known->growth.mapped_pages) * PAGE_BYTES;

	known->growth.mapped_pages = pages;
	if (number == NR_MMAP)
		has_sampled = follow_mmap(thread, &call, added);
	else if (number == NR_MREMAP)
		has_sampled = follow_mremap(thread, &call, added);
	else if (number == NR_BRK)
		has_sampled = follow_brk(thread, &known->growth, task->mm->brk);
	else if (call.range.address % PAGE_BYTES == 0)
		record_gone_range(thread, EV_MAPPING_GONE, call.range.address, whole_pages(call.range.size));
	thread->growth.gap.size = 0;
	return has_sampled;
}

static __always_inline int on_mmap_lock_released(__u64 *args)
{
	if (!growth_hit(GROWTH_MAPPINGS))
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 number = sizing_call_of(task);

	if (!number || args[0] != (__u64)task->mm)
		return 0;
	__u64 began_ns = timing_begin();

	if (!follow_sizing_call(bpf_task_storage_get(&threads, task, NULL, 0), number))
		growth_time_hook(GROWTH_MAPPINGS, began_ns);
	return 0;
}

PROGRAM_WITH_SPARE("tp_btf/mmap_lock_released", growth_mapping, SPARED_MAPPING, on_mmap_lock_released)

static __always_inline int on_gap_found(__u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct vm_unmapped_area_info *request = (void *)args[1];

	if (!is_target(task->tgid) || args[0] >= (__u64)-MAX_ERRNO || !sizing_call_of(task))
		return 0;
	__u64 began_ns = timing_begin();
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	struct code_size *known = thread ? sizes_of(thread->pid) : NULL;

	if (!thread || !known)
		return 0;
	thread->growth.gap.start = args[0];
	thread->growth.gap.size = request->length;
	known->growth.mapped_pages = task->mm->total_vm; /* a stack may have grown since the last call */
	growth_time_hook(GROWTH_MAPPINGS, began_ns);
	return 0;
}

PROGRAM_WITH_SPARE("tp_btf/vm_unmapped_area", growth_gap, SPARED_GAP, on_gap_found)
