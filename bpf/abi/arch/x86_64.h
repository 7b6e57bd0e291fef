/* What the worker and the BPF programs must agree on for x86-64.
 *
 * In unwind rules the frame pointer is rbp, and vfork keeps its return address in rdi. In recipes the thread pointers
 * are the bases of fs and gs. */
#pragma once

/* In the processor's own order. */
enum cpu_register {
	CPU_RAX,
	CPU_RCX,
	CPU_RDX,
	CPU_RBX,
	CPU_RSP,
	CPU_RBP,
	CPU_RSI,
	CPU_RDI,
	CPU_R8,
	CPU_R9,
	CPU_R10,
	CPU_R11,
	CPU_R12,
	CPU_R13,
	CPU_R14,
	CPU_R15,
	CPU_NO_REGISTER,
	CPU_STACK_POINTER = CPU_RSP,
	CPU_FRAME_POINTER = CPU_RBP,
};
