/* The vm zone: the syscalls that have changed a process's mappings. Their arguments are still in the registers at the
 * exit, so one hook does. */
#include "bpf/core/skips.h"
#include "bpf/core/unwind.h"
#include "bpf/zones/images.h"

#define MAX_ERRNO 4095
/* DONTNEED, FREE, REMOVE and DONTNEED_LOCKED */
#define DISCARDING_ADVICE (1 << 4 | 1 << 8 | 1 << 9 | 1 << 24)
/* Leaves room for a path. */
#define FRAMES_BEFORE_PATH 64

#define IS(name) (number == (compat ? NR32_##name : NR_##name))

static __always_inline __u16 event_of(__u64 number, bool compat)
{
	if (number == (compat ? NR32_MMAP2 : NR_MMAP))
		return EV_VM_MAP;
	if (IS(MUNMAP))
		return EV_VM_UNMAP;
	if (IS(MREMAP))
		return EV_VM_REMAP;
	if (IS(MPROTECT) || IS(PKEY_MPROTECT))
		return EV_VM_PROTECT;
	if (IS(MADVISE))
		return EV_VM_DISCARD;
	if (IS(MSYNC))
		return EV_VM_SYNC;
	return IS(BRK) ? EV_VM_BREAK : 0;
}

/* Turns the syscall's arguments into the event's, and returns their count; 0 if nothing has changed. */
static __always_inline __u8 describe(__u16 type, __u64 *arg, __u64 result, bool compat)
{
	switch (type) {
	case EV_VM_MAP:
		arg[0] = result;
		arg[4] = compat ? arg[5] << PAGE_BITS : arg[5];
		return 5;
	case EV_VM_UNMAP:
		return 2;
	case EV_VM_REMAP:
		arg[3] = arg[1];
		arg[1] = arg[2];
		arg[2] = arg[0];
		arg[0] = result;
		return 4;
	case EV_VM_DISCARD:
		return (__u32)arg[2] < 32 && (DISCARDING_ADVICE >> (arg[2] & 31) & 1) ? 3 : 0;
	case EV_VM_BREAK:
		/* A question, or a refusal, returns the break as it was. */
		if (result != arg[0])
			return 0;
		arg[0] = bpf_get_current_task_btf()->mm->start_brk;
		arg[1] = result - arg[0];
		return 2;
	default:
		return 3;
	}
}

__noinline int vm_record(struct thread *thread, __u32 type, __u64 result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool compat = in_compat_syscall(task);

	if (!thread)
		return 0;
	struct scratch *scratch = thread_record(thread, type, 0);
	__u64 *arg = scratch->word;

	syscall_arguments(user_regs(task), compat, arg);
	__u64 file = type == EV_VM_MAP && !(arg[3] & MAP_ANONYMOUS) ? file_of(task, arg[4]) : 0;

	scratch->head.args = describe(type, arg, compat ? (__u32)result : result, compat);
	if (!scratch->head.args)
		return 0;
	record_place(scratch, ZONE_VM, file ? FRAMES_BEFORE_PATH : RECORD_MAX_FRAMES);
	return emit(scratch, file ? record_file_path(scratch, file) : 0, ZONE_VM);
}

static __always_inline int on_vm_changed(__u64 *args)
{
	/* If the syscall zone is on, it accounts for the path through the kernel that both take. */
	bool accounts = !zone_on(ZONE_SYSCALL);

	if (!zone_on(ZONE_VM))
		return 0;
	if (!in_scope(current_tgid()))
		return accounts ? count_foreign_syscall() : 0;
	struct pt_regs *regs = (struct pt_regs *)args[0];
	__u16 type = event_of(regs->orig_ax, in_compat_syscall(bpf_get_current_task_btf()));

	if (accounts)
		charge(ZONE_VM, control.costs.syscall_hooks_ns);
	if (type && args[1] < (__u64)-MAX_ERRNO)
		vm_record(current_thread(), type, args[1]);
	return 0;
}

PROGRAM_WITH_SPARE("tp_btf/sys_exit", vm_changed, SPARED_VM, on_vm_changed)
