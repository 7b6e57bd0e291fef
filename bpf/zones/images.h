/* What other hooks need from images.bpf.c. */
#pragma once

#include "bpf/core/common.h"

#define MAP_ANONYMOUS 0x20
#define MAP_FIXED 0x10
/* DONTNEED, FREE, REMOVE and DONTNEED_LOCKED */
#define DISCARDING_ADVICE (1 << 4 | 1 << 8 | 1 << 9 | 1 << 24)
#define MAX_ERRNO 4095
/* Leaves room for a path. */
#define FRAMES_BEFORE_PATH 64
/* Whether `number` is that syscall, in the ABI that `compat` says. */
#define IS(name) (number == (compat ? NR32_##name : NR_##name))
#define PAGES_UNKNOWN (1LL << 62)

/* The kernel's own order. */
enum resident_counter {
	RESIDENT_FILE,
	RESIDENT_ANONYMOUS,
	RESIDENT_SWAPPED,
	RESIDENT_SHARED,
	RESIDENT_COUNTERS,
};

/* A process's sizes as the growth zone last saw them. */
struct space_levels {
	__u64 mapped_pages, brk;
	__s64 resident_pages[RESIDENT_COUNTERS];
	__u64 highest[PACED_KINDS]; /* at any reading of the counters */
};

/* A process's pages of code when it was last looked at. A call that leaves them alone maps or unmaps no image. */
struct code_size {
	__u64 pages;
	__u64 mm; /* the address of its struct mm_struct */
	struct space_levels growth;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 15);
	__type(key, __u32);
	__type(value, struct code_size);
} code_sizes SEC(".maps") __weak;

/* Records the program and the loader that exec has just mapped. */
extern int record_exec_images(void);
/* Not inline: with its large value in a caller's frame, Linux 6.18's verifier warns of a bug of its own. */
extern int note_sizes(__u32 pid, __u64 mm_address, __u64 update_flags);
/* Ends the record with the path of that struct file, and returns the size of the data. */
extern int record_file_path(struct scratch *scratch, __u64 file);

static __always_inline void forget_resident(struct space_levels *levels)
{
	for (int counter = 0; counter < RESIDENT_COUNTERS; counter++)
		levels->resident_pages[counter] = PAGES_UNKNOWN;
}

static __always_inline void read_space_levels(struct space_levels *levels, struct mm_struct *mm)
{
	levels->mapped_pages = BPF_CORE_READ(mm, total_vm);
	levels->brk = BPF_CORE_READ(mm, brk);
	forget_resident(levels);
}

static __always_inline bool advice_discards(__u32 advice)
{
	return advice < 32 && (DISCARDING_ADVICE >> (advice & 31) & 1);
}

static __always_inline void note_code_size(__u32 pid, struct task_struct *task, __u64 update_flags)
{
	note_sizes(pid, (__u64)BPF_CORE_READ(task, mm), update_flags);
}

/* Notes the new size too. */
static __always_inline bool code_size_changed(__u32 pid, struct task_struct *task)
{
	struct code_size *known = bpf_map_lookup_elem(&code_sizes, &pid);
	__u64 pages = task->mm->exec_vm;

	if (!known)
		note_code_size(pid, task, BPF_ANY);
	else if (known->pages == pages)
		return false;
	else
		known->pages = pages;
	return true;
}

/* The 32-bit mmap2 counts in pages. */
static __always_inline __u64 mapped_offset(const union syscall_args *call, bool compat)
{
	return compat ? call->mmap.offset << PAGE_BITS : call->mmap.offset;
}

static __always_inline __u64 file_of(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = task->files->fdt;
	__u64 file = 0;

	if (fd < table->max_fds)
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}
