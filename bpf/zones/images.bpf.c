/* Code being mapped and unmapped. Hooks on syscalls would tax every syscall on the machine, and reading /proc
 * afterwards would miss a library that is gone again by then.
 *
 * So the hook is the release of the mmap lock. Up to Linux 6.13 that tracepoint builds a cgroup's path before any
 * program runs, for every process and on 6.1 for every page fault. On those kernels the hook is a write to the tree of
 * mappings instead. That one does not see mprotect, which the worker finds by polling. */
#include "bpf/zones/images.h"
#include "bpf/core/scope.h"

#define PROT_EXEC 0x4

#define MAX_PATH_STEPS 64
#define MAX_NAME 256

/* In the scratch's walk, which is free once a stack has been walked, so that the verifier need not follow the values.
 */
struct path_walk {
	struct dentry *dentry, *root;
	struct mount *mount;
	__u64 end; /* in bytes from the first argument */
	__u64 whole;
};

_Static_assert(sizeof(struct path_walk) <= sizeof(struct walk), "path_walk borrows the room of walk");

static long path_step(__u32 index __attribute__((unused)), struct scratch **context)
{
	struct scratch *scratch = *context;
	struct path_walk *walk = (struct path_walk *)&scratch->walk;
	struct dentry *dentry = walk->dentry, *parent = BPF_CORE_READ(dentry, d_parent);
	struct mount *mount = walk->mount;
	__u64 end = walk->end;

	walk->whole = true;
	if (dentry == walk->root)
		return 1;
	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		walk->mount = BPF_CORE_READ(mount, mnt_parent);
		walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		walk->whole = walk->mount == mount;
		return walk->mount == mount;
	}
	walk->whole = false;
	const unsigned char *name = BPF_CORE_READ(dentry, d_name.name);

	opaque(end);
	if (end > sizeof(scratch->word) - MAX_NAME)
		return 1;
	long length = bpf_probe_read_kernel_str((char *)scratch->word + end, MAX_NAME, name);

	if (length <= 0)
		return 1;
	walk->end += length;
	walk->dentry = parent;
	walk->whole = parent == dentry;
	return parent == dentry;
}

__noinline int note_sizes(__u32 pid, __u64 mm_address, __u64 update_flags)
{
	struct mm_struct *mm = (struct mm_struct *)mm_address;

	if (!mm)
		return 0;
	struct code_size size = {.pages = BPF_CORE_READ(mm, exec_vm), .mm = mm_address};

	read_space_levels(&size.growth, mm);
	bpf_map_update_elem(&code_sizes, &pid, &size, update_flags);
	return 0;
}

__noinline int record_file_path(struct scratch *scratch, __u64 file_address)
{
	struct file *file = (struct file *)file_address;
	struct task_struct *task = bpf_get_current_task_btf();

	if (!scratch || !file)
		return 0;
	struct path_walk *walk = (struct path_walk *)&scratch->walk;
	struct scratch *context = scratch;
	__u64 start = (scratch->head.args + scratch->head.frames) * sizeof(__u64);

	walk->dentry = BPF_CORE_READ(file, f_path.dentry);
	walk->mount = (void *)((char *)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt));
	walk->root = task->fs->root.dentry;
	walk->end = start;
	bpf_loop(MAX_PATH_STEPS, path_step, &context, 0);
	scratch->head.marks |= RECORD_PATH;
	scratch->head.flags |= walk->whole ? 0 : ENTRY_DATA_TRUNCATED;
	return walk->end - start;
}

/* The start, end and offset are in the thread's scratch already. */
__noinline int record_mapping(struct scratch *scratch, __u64 file_address, __u32 held)
{
	struct file *file = (struct file *)file_address;

	if (!scratch || !file)
		return 0;
	scratch->as.map.inode = BPF_CORE_READ(file, f_inode, i_ino);
	scratch->head.marks = held ? RECORD_HELD : 0;
	return emit_lifecycle(scratch, record_file_path(scratch, file_address), true);
}

static long note_vma(struct task_struct *task __attribute__((unused)), struct vm_area_struct *vma, __u64 *found)
{
	found[0] = vma->vm_start;
	found[1] = vma->vm_end;
	found[2] = vma->vm_pgoff << PAGE_BITS;
	found[3] = (__u64)vma->vm_file;
	return 0;
}

static __always_inline void record_vma(struct thread *thread, struct task_struct *task, __u64 address)
{
	struct scratch *scratch = thread_record(thread, RECORD_MAP, RECORD_ARG_COUNT(map));
	__u64 found[4] = {};

	bpf_find_vma(task, address, note_vma, found, 0);
	scratch->as.map.start = found[0];
	scratch->as.map.end = found[1];
	scratch->as.map.offset = found[2];
	scratch->walk.ip = found[3]; /* through memory, to come back as a plain number */
	asm volatile("" ::: "memory");
	record_mapping(scratch, scratch->walk.ip, is_held(task));
}

__noinline int record_exec_images(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	if (thread) {
		record_vma(thread, task, task->mm->start_code);
		record_vma(thread, task, ip_of(user_regs(task)));
	}
	return 0;
}

/* NR_MMAP, NR_MUNMAP or NR_MPROTECT, in either ABI; 0 in any other syscall. */
static __always_inline __u32 mapping_call_of(struct task_struct *task)
{
	__u64 number = syscall_number(user_regs(task));
	bool compat = in_compat_syscall(task);

	if (number == (compat ? NR32_MMAP2 : NR_MMAP))
		return NR_MMAP;
	if (number == (compat ? NR32_MUNMAP : NR_MUNMAP))
		return NR_MUNMAP;
	return number == (compat ? NR32_MPROTECT : NR_MPROTECT) ? NR_MPROTECT : 0;
}

static __always_inline int record_mapping_call(struct thread *thread, struct task_struct *task, __u32 number)
{
	union syscall_args *call = arguments_in(&thread->scratch);
	bool compat = in_compat_syscall(task);

	syscall_arguments(user_regs(task), compat, call);
	__u64 end = call->mmap.address + ((call->mmap.size + PAGE_BYTES - 1) >> PAGE_BITS << PAGE_BITS);
	if (number == NR_MUNMAP) {
		thread_record(thread, RECORD_UNMAP, RECORD_ARG_COUNT(unmap))->as.unmap =
			(struct unmap_args){.start = call->mmap.address, .end = end, .empty_ns = ~0ULL};
		return emit_lifecycle(&thread->scratch, 0, false);
	}
	if (!(call->mmap.protection & PROT_EXEC))
		return 0;
	if (number == NR_MPROTECT)
		return advise(thread, ADVICE_NEW_CODE);
	if (call->mmap.flags & MAP_ANONYMOUS)
		return 0;
	struct scratch *scratch = thread_record(thread, RECORD_MAP, RECORD_ARG_COUNT(map));
	bool is_fixed = call->mmap.flags & MAP_FIXED;

	scratch->as.map.start = is_fixed ? call->mmap.address : 0;
	scratch->as.map.end = is_fixed ? end : 0;
	scratch->as.map.offset = mapped_offset(call, compat);
	record_mapping(scratch, file_of(task, call->mmap.fd),
		       is_held(task) && (task->thread_info.syscall_work & SYSCALL_WORK_SYSCALL_TRACE));
	return 0;
}

/* A new mapping of data takes the place of no code, unless its address is fixed. */
static __always_inline bool maps_only_data(struct task_struct *task)
{
	union syscall_args call;

	syscall_arguments(user_regs(task), in_compat_syscall(task), &call);
	return !(call.mmap.protection & PROT_EXEC) && !(call.mmap.flags & MAP_FIXED);
}

/* Some programs map and unmap a buffer for each request, so the cheapest tests come first. */
SEC("tp_btf/mmap_lock_released")
int images_by_lock(__u64 *args)
{
	if (!in_scope(current_tgid()))
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 call = mapping_call_of(task);

	charge(ZONE_PROCESS, WARM_RUN_IN_RECORDS * control.costs.record_ns);
	if (!call || args[0] != (__u64)task->mm || (call == NR_MMAP && maps_only_data(task)) ||
	    !code_size_changed(task_pid(task), task))
		return 0;
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	return thread ? record_mapping_call(thread, task, call) : 0;
}

/* mmap writes its new mapping to the process's tree. munmap first writes each doomed mapping to a tree of its own. */
SEC("tp_btf/ma_write")
int images_by_tree(__u64 *args)
{
	if (!in_scope(current_tgid()))
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct ma_state *state = (void *)args[1];
	struct vm_area_struct *vma = (void *)args[3];
	__u32 call = mapping_call_of(task);
	if (!call || !vma || !(BPF_CORE_READ(vma, vm_flags) & VM_EXEC) || !BPF_CORE_READ(vma, vm_file))
		return 0;
	__u64 own_tree = (__u64)BPF_CORE_READ(task, mm) + bpf_core_field_offset(struct mm_struct, mm_mt);
	if (((__u64)BPF_CORE_READ(state, tree) == own_tree) == (call == NR_MUNMAP))
		return 0;
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	return thread ? record_mapping_call(thread, task, call) : 0;
}

static struct scratch poll_scratch;

static long poll_process(void *map __attribute__((unused)), const __u32 *pid, struct code_size *known,
			 const __u64 *since_ns)
{
	struct mm_struct *mm = (struct mm_struct *)known->mm;
	__u64 pages = BPF_CORE_READ(mm, exec_vm);

	if (pages == known->pages)
		return 0;
	known->pages = pages;
	record_begin(&poll_scratch, *pid, *pid, RECORD_ADVICE, RECORD_ARG_COUNT(advice));
	poll_scratch.as.advice.kind = ADVICE_NEW_CODE;
	poll_scratch.as.advice.since_ns = *since_ns;
	emit_lifecycle(&poll_scratch, 0, false);
	return 0;
}

/* The worker runs this by hand where images_by_lock is not attached. The argument is the time of its last run. */
SEC("raw_tp")
int images_poll(__u64 *args)
{
	__u64 since_ns = args[0];

	bpf_for_each_map_elem(&code_sizes, poll_process, &since_ns, 0);
	return 0;
}
