/* The vm zone: the syscalls that have changed a process's mappings. Their arguments are still in the registers at the
 * exit, so one hook does. */
#include "bpf/core/skips.h"
#include "bpf/core/unwind.h"
#include "bpf/zones/images.h"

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

/* Fills in the event's arguments, and returns their count; 0 if nothing has changed. */
static __always_inline __u8 describe(union record_args *event, __u16 type, const union syscall_args *call, __u64 result,
				     bool compat)
{
	switch (type) {
	case EV_VM_MAP:
		event->VM_MAP = (struct args_of_VM_MAP){.address = result,
							.size = call->mmap.size,
							.protection = call->mmap.protection,
							.flags = call->mmap.flags,
							.offset = mapped_offset(call, compat)};
		return EVENT_ARG_COUNT(VM_MAP);
	case EV_VM_REMAP:
		event->VM_REMAP = (struct args_of_VM_REMAP){.address = result,
							    .size = call->mremap.new_size,
							    .old_address = call->mremap.address,
							    .old_size = call->mremap.size};
		return EVENT_ARG_COUNT(VM_REMAP);
	case EV_VM_BREAK:
		event->VM_BREAK.address = bpf_get_current_task_btf()->mm->start_brk;
		event->VM_BREAK.size = result - event->VM_BREAK.address;
		/* A question, or a refusal, returns the break as it was. */
		return result == call->range.address ? EVENT_ARG_COUNT(VM_BREAK) : 0;
	default:
		break;
	}
	/* The others are a range, and but for VM_UNMAP the syscall's third argument. */
	event->VM_DISCARD = (struct args_of_VM_DISCARD){
		.address = call->range.address, .size = call->range.size, .advice = call->range.how};
	if (type == EV_VM_DISCARD && !advice_discards(call->range.how))
		return 0;
	return type == EV_VM_UNMAP ? EVENT_ARG_COUNT(VM_UNMAP) : EVENT_ARG_COUNT(VM_DISCARD);
}

__noinline int vm_record(struct thread *thread, __u32 type, __u64 result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool compat = in_compat_syscall(task);

	if (!thread)
		return 0;
	struct scratch *scratch = thread_record(thread, type, 0);
	union syscall_args *call = arguments_in(scratch);

	syscall_arguments(user_regs(task), compat, call);
	__u64 file = type == EV_VM_MAP && !(call->mmap.flags & MAP_ANONYMOUS) ? file_of(task, call->mmap.fd) : 0;

	scratch->head.args = describe(&scratch->as, type, call, compat ? (__u32)result : result, compat);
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
	if (!is_target(current_tgid()))
		return accounts ? count_foreign_syscall() : 0;
	struct pt_regs *regs = (struct pt_regs *)args[0];
	__u16 type = event_of(syscall_number(regs), in_compat_syscall(bpf_get_current_task_btf()));

	if (accounts)
		charge_syscall_hooks(ZONE_VM);
	if (!type || args[1] >= (__u64)-MAX_ERRNO)
		return 0;
	__u64 began_ns = timing_begin();

	vm_record(current_thread(), type, args[1]);
	timing_end(ZONE_VM, began_ns);
	return 0;
}

PROGRAM_WITH_SPARE("tp_btf/sys_exit", vm_changed, SPARED_VM, on_vm_changed)
