/* The current thread's registers by their numbers in a recipe. */
#include "bpf/core/place.h"

/* The barrier keeps the loads apart: merged, they would be at an offset that the verifier cannot follow.
 * Its text must be empty: clang 23 gives even a comment a line record, and the kernel refuses two at one offset. */
#define REGISTER(number, field)                               \
	case number:                                          \
		value = regs->field;                          \
		asm volatile("" : "+r"(value) : "i"(number)); \
		break

__noinline __u64 register_value(__u32 number)
{
	struct pt_regs *regs = user_regs(bpf_get_current_task_btf());
	__u64 value = 0;

	switch (number) {
		REGISTER(CPU_RAX, ax);
		REGISTER(CPU_RCX, cx);
		REGISTER(CPU_RDX, dx);
		REGISTER(CPU_RBX, bx);
		REGISTER(CPU_RSP, sp);
		REGISTER(CPU_RBP, bp);
		REGISTER(CPU_RSI, si);
		REGISTER(CPU_RDI, di);
		REGISTER(CPU_R8, r8);
		REGISTER(CPU_R9, r9);
		REGISTER(CPU_R10, r10);
		REGISTER(CPU_R11, r11);
		REGISTER(CPU_R12, r12);
		REGISTER(CPU_R13, r13);
		REGISTER(CPU_R14, r14);
		REGISTER(CPU_R15, r15);
	default:
		break;
	}
	return value;
}
