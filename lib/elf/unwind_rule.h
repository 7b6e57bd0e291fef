/* How to find a frame's caller, in 32 bits. BPF programs include this file too, so it includes nothing.
 * The CFA is the caller's stack pointer; the return address is just below it. */
#pragma once

enum unwind_kind {
	UNWIND_NONE,      /* no rule, or one that does not fit: the stack is incomplete from here */
	UNWIND_OUTERMOST, /* the return address is undefined: the stack is complete */
	UNWIND_SP,        /* CFA = rsp + offset */
	UNWIND_BP,        /* CFA = rbp + offset */
	UNWIND_PLT,       /* CFA = rsp + 8, and 8 more where (rip & 15) >= offset / 8 */
	UNWIND_SIGNAL,    /* the kernel's ucontext is at rsp */
	UNWIND_REALIGNED, /* CFA = *(rbp - offset), and the caller's rbp = *rbp */
	UNWIND_VFORK,     /* CFA = rsp, and the return address is in rdi: usable in the innermost frame only */
};

#define UNWIND_MAX_OFFSET (((1U << 21) - 1) * 8)
/* As bp_slot: the caller's rbp cannot be recovered. */
#define UNWIND_BP_LOST 255U

/* `offset` is a multiple of 8. The caller's rbp is at CFA - 8 * bp_slot, or still in rbp if that is 0. */
#define UNWIND_RULE(kind, offset, bp_slot) \
	((unsigned)(kind) | (unsigned)(bp_slot) << 3 | (unsigned)((offset) / 8) << 11)
#define UNWIND_KIND(rule) ((rule)&7U)
#define UNWIND_BP_SLOT(rule) (((rule) >> 3) & 255U)
#define UNWIND_OFFSET(rule) (((rule) >> 11) * 8UL)

/* For a JIT compiler's code: follow rbp, and keep the frames only if the walk completes. */
#define UNWIND_GUESS UNWIND_RULE(UNWIND_NONE, 8, 0)

/* Holds from its address up to the next row's. */
struct unwind_row {
	unsigned int address;
	unsigned int rule;
};
