/* What the BPF programs know about the processor: syscall numbers and registers, and the signal frame. */
#pragma once

#include "vmlinux/vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/arch/syscall_args.h"

#define NR_MMAP 9
#define NR_MPROTECT 10
#define NR_MUNMAP 11
#define NR_BRK 12
#define NR_MREMAP 25
#define NR_MSYNC 26
#define NR_MADVISE 28
#define NR_NANOSLEEP 35
#define NR_EXECVE 59
#define NR_FUTEX 202
#define NR_RESTART_SYSCALL 219
#define NR_CLOCK_NANOSLEEP 230
#define NR_EXECVEAT 322
#define NR_PKEY_MPROTECT 329
/* The trampolines of uprobes make these two. */
#define NR_URETPROBE 335
#define NR_UPROBE 336
/* These are the same in both ABIs. */
#define NR_FUTEX_WAITV 449
#define NR_FUTEX_WAKE 454
#define NR_FUTEX_WAIT 455
#define NR_FUTEX_REQUEUE 456

#define NR32_EXECVE 11
#define NR32_BRK 45
#define NR32_MUNMAP 91
#define NR32_MPROTECT 125
#define NR32_MSYNC 144
#define NR32_MREMAP 163
#define NR32_MMAP2 192
#define NR32_MADVISE 219
#define NR32_FUTEX 240
#define NR32_PKEY_MPROTECT 380
#define NR32_FUTEX_TIME64 422

#define USER_CS_64 0x33
#define PAGE_BITS 12
#define PAGE_BYTES (1 << PAGE_BITS)
#define MAX_INSTRUCTION_BYTES 15

/* The error code of a page fault. */
#define FAULT_PRESENT 0x1
#define FAULT_WRITE 0x2
#define FAULT_FETCH 0x10

/* Words of a perf event program's context, which begins with the interrupted registers. */
#define SAMPLE_CS 17
#define SAMPLE_PERIOD 21

/* Offsets in the ucontext that the kernel puts on the stack for a signal handler. */
#define UCONTEXT_FP 120
#define UCONTEXT_SP 160
#define UCONTEXT_IP 168

/* A call leaves its return address on the stack. */
#define RETURN_ADDRESS_BYTES 8

#define REGISTER_ROLE(name, field)                              \
	static __always_inline __u64 name(struct pt_regs *regs) \
	{                                                       \
		return regs->field;                             \
	}

REGISTER_ROLE(ip_of, ip)
REGISTER_ROLE(sp_of, sp)
REGISTER_ROLE(fp_of, bp)
REGISTER_ROLE(flags_of, flags)
REGISTER_ROLE(syscall_number, orig_ax)
/* Of a function, and of a 64-bit syscall. */
REGISTER_ROLE(first_argument, di)
REGISTER_ROLE(second_argument, si)
REGISTER_ROLE(third_argument, dx)
REGISTER_ROLE(fourth_argument, cx)
REGISTER_ROLE(call_result_of, ax)
REGISTER_ROLE(vfork_return_address, di)

static __always_inline __u64 thread_pointer(struct task_struct *task)
{
	return task->thread.fsbase;
}

static __always_inline __u64 second_thread_pointer(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.gsbase);
}

/* Makes earlier stores visible before later ones. This processor keeps them in order by itself. */
static __always_inline void order_stores(void)
{
	asm volatile("" ::: "memory");
}

/* It is a property of the call, not of the program: 64-bit code may use int 0x80. */
static __always_inline bool in_compat_syscall(struct task_struct *task)
{
	return task->thread_info.status & TS_COMPAT;
}

static __always_inline bool is_user_address(__u64 address)
{
	return (__s64)address >= 0;
}

/* `sample` is the context of a perf event's program. */
static __always_inline bool sample_is_in_kernel(const __u64 *sample)
{
	return (sample[SAMPLE_CS] & 3) == 0;
}

static __always_inline bool runs_64_bit_code(struct pt_regs *regs)
{
	return (regs->cs & 0xffff) == USER_CS_64;
}

/* Whether a conditional jump is taken. `condition` is the low four bits of its opcode; an odd one negates the one
 * before. */
static __always_inline bool branch_is_taken(__u32 condition, __u64 flags)
{
	__u32 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1;
	__u32 overflow = flags >> 11 & 1, less = sign ^ overflow;
	__u32 holding = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 | less << 6 |
			(less | zero) << 7;

	return (holding >> (condition / 2) ^ condition) & 1;
}

/* Where the direct call that ends at `return_address` leads; 0 if none does. It may have a breakpoint on it. */
static __always_inline __u64 direct_call_target(__u64 return_address)
{
	__u64 code; /* 0 after a failure */

	bpf_probe_read_user(&code, sizeof(code), (void *)(return_address - sizeof(code)));
	__u8 opcode = code >> 24;

	return opcode == 0xe8 || opcode == 0xcc ? return_address + ((__s64)code >> 32) : 0;
}

static __always_inline void syscall_arguments(struct pt_regs *regs, bool compat, union syscall_args *args)
{
	__u64 *arg = args->at;

	if (compat) {
		arg[0] = (__u32)regs->bx;
		arg[1] = (__u32)regs->cx;
		arg[2] = (__u32)regs->dx;
		arg[3] = (__u32)regs->si;
		arg[4] = (__u32)regs->di;
		arg[5] = (__u32)regs->bp;
		asm volatile("" ::: "memory"); /* merged loads would be at offsets that the verifier cannot follow */
	} else {
		arg[0] = regs->di;
		arg[1] = regs->si;
		arg[2] = regs->dx;
		arg[3] = regs->r10;
		arg[4] = regs->r8;
		arg[5] = regs->r9;
	}
}
