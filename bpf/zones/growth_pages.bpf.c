/* The growth zone's new pages. A fault gives the address, and the change of the process's count that follows shows
 * that a page has become resident, and of what kind.
 *
 * The hook is not told by how much the count changes, and the count that it can read moves in batches. An anonymous
 * fault is one page, or a huge one if the count has jumped by about that. Other pages come several at a time, so each
 * batch is put down to the thread that completes it. */
#include "bpf/zones/growth.h"

#define HUGE_PAGE_PAGES 512
#define BATCH_SLACK_PAGES 128
#define PF_MEMALLOC 0x800

CPU_SCRATCH(page_scratch);
CPU_SCRATCH(early_page_scratch);

/* Up to Linux 6.1 each thread keeps its own count for 64 faults, so the fault itself has to stand for its page. */
static __always_inline bool is_batched_by_task(void)
{
	return bpf_core_type_exists(struct mm_rss_stat);
}

__noinline int record_pages(struct scratch *scratch, __u64 address, __u64 pages, __u32 kind, __u32 weight)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 began_ns = bpf_ktime_get_boot_ns();

	if (!scratch || !runs_user_code(task))
		return false;
	record_begin(scratch, task_tid(task), task_pid(task), EVENT_OF(PAGES_MADE));
	scratch->as.PAGES_MADE.address = address;
	scratch->as.PAGES_MADE.size = pages * PAGE_BYTES;
	scratch->as.PAGES_MADE.kind = kind;
	scratch->as.PAGES_MADE.weight = weight;
	record_place(scratch, ZONE_GROWTH, RECORD_MAX_FRAMES);
	return growth_emit(scratch, 0, GROWTH_PAGES, began_ns);
}

static __always_inline bool sample_fault(__u64 address)
{
	__u32 weight = growth_sample(GROWTH_PAGES);
	struct scratch *scratch = scratch_of_cpu(&early_page_scratch);
	struct vm_area_struct *vma = weight ? mapping_at(scratch, address) : NULL;

	if (!vma || BPF_CORE_READ(vma, vm_file))
		return false;
	return record_pages(scratch, address, 1, MEMORY_ANONYMOUS, weight);
}

static __always_inline int on_fault(__u64 address, __u64 code)
{
	if (!growth_hit(GROWTH_PAGES))
		return 0;
	struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);

	if (thread)
		thread->growth.touched = address;
	if (is_batched_by_task() && (code & (FAULT_WRITE | FAULT_PRESENT)) == FAULT_WRITE)
		sample_fault(address);
	return 0;
}

SEC("tp_btf/page_fault_user")
int growth_user_fault(__u64 *args)
{
	return on_fault(args[0], args[2]);
}

/* With faults disabled no page is brought in. */
SEC("tp_btf/page_fault_kernel")
int growth_kernel_fault(__u64 *args)
{
	if (!is_user_address(args[0]) || bpf_get_current_task_btf()->pagefault_disabled)
		return 0;
	return on_fault(args[0], args[2]);
}

/* By how many pages the count has risen since it was last seen; 0 if it has not, or was not seen before. */
__noinline __u64 resident_rise(__u32 pid, __u32 counter)
{
	struct code_size *known = sizes_of(pid);
	__u64 index = counter;

	opaque(index);
	if (!known || index >= RESIDENT_COUNTERS)
		return 0;
	__s64 pages = resident_pages((struct mm_struct *)known->mm, counter),
	      *seen = &known->growth.resident_pages[index];
	__s64 earlier = *seen;

	if (pages == earlier)
		return 0;
	*seen = pages;
	return earlier != PAGES_UNKNOWN && pages > earlier ? pages - earlier : 0;
}

static __always_inline void record_discard(struct thread *thread, const union syscall_args *call)
{
	struct scratch *scratch = scratch_of_cpu(&page_scratch);

	if (!scratch)
		return;
	record_begin(scratch, thread->tid, thread->pid, EVENT_OF(PAGES_GONE));
	scratch->as.PAGES_GONE.address = call->range.address;
	scratch->as.PAGES_GONE.size = call->range.size;
	emit(scratch, 0, ZONE_GROWTH);
}

/* Returns whether it took a sample. */
__noinline int follow_resident(struct thread *thread, __u32 counter)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!thread)
		return false;
	__u64 number = syscall_number(user_regs(task)), pages = resident_rise(thread->pid, counter);
	__u64 address = thread->growth.touched;
	bool compat = in_compat_syscall(task);

	if (IS(MUNMAP) || IS(MREMAP) || IS(BRK) || IS(EXECVE))
		return false;
	if (IS(MADVISE)) {
		union syscall_args call;

		syscall_arguments(user_regs(task), compat, &call);
		if (advice_discards(call.range.how)) {
			record_discard(thread, &call);
			return false;
		}
		address = 0;
	} else if (number == (compat ? NR32_MMAP2 : NR_MMAP)) {
		address = thread->growth.populated;
		thread->growth.populated += address ? pages * PAGE_BYTES : 0;
	} else if (address && counter == RESIDENT_ANONYMOUS) {
		bool is_huge = pages > HUGE_PAGE_PAGES - BATCH_SLACK_PAGES;

		pages = is_huge ? HUGE_PAGE_PAGES : !is_batched_by_task();
	}
	if (!pages)
		return false;
	thread->growth.touched = 0;
	__u32 weight = growth_sample(GROWTH_PAGES);
	__u32 kind = counter == RESIDENT_FILE     ? MEMORY_FILE
		     : counter == RESIDENT_SHARED ? MEMORY_SHARED
						  : MEMORY_ANONYMOUS;

	return weight && record_pages(scratch_of_cpu(&page_scratch), address, pages, kind, weight);
}

SEC("tp_btf/rss_stat")
int growth_resident(__u64 *args)
{
	if (!growth_hit(GROWTH_PAGES))
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 counter = args[1];

	if (args[0] != (__u64)task->mm || counter == RESIDENT_SWAPPED || (task->flags & (PF_EXITING | PF_MEMALLOC)))
		return 0;
	__u64 began_ns = timing_begin();

	if (!follow_resident(bpf_task_storage_get(&threads, task, NULL, 0), counter))
		growth_time_hook(GROWTH_PAGES, began_ns);
	return 0;
}
