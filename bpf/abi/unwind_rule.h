/* How to find a frame's caller, in 32 bits.
 * The CFA is the caller's stack pointer; the return address is just below it. SP, FP and IP are the stack, frame and
 * instruction pointers. */
#pragma once

enum unwind_kind {
	UNWIND_NONE,      /* no rule, or one that does not fit: the stack is incomplete from here */
	UNWIND_OUTERMOST, /* the return address is undefined: the stack is complete */
	UNWIND_SP,        /* CFA = SP + offset */
	UNWIND_FP,        /* CFA = FP + offset */
	UNWIND_PLT,       /* CFA = SP + 8, and 8 more where (IP & 15) >= offset / 8 */
	UNWIND_SIGNAL,    /* the kernel's ucontext is at SP */
	UNWIND_REALIGNED, /* CFA = *(FP - offset), and the caller's FP = *FP */
	UNWIND_VFORK,     /* CFA = SP, and the return address is in a register: usable in the innermost frame only */
};

#define UNWIND_MAX_OFFSET (((1U << 21) - 1) * 8)
/* As fp_slot: the caller's FP cannot be recovered. */
#define UNWIND_FP_LOST 255U

/* `offset` is a multiple of 8. The caller's FP is at CFA - 8 * fp_slot, or still in FP if that is 0. */
#define UNWIND_RULE(kind, offset, fp_slot) \
	((unsigned)(kind) | (unsigned)(fp_slot) << 3 | (unsigned)((offset) / 8) << 11)
#define UNWIND_KIND(rule) ((rule)&7U)
#define UNWIND_FP_SLOT(rule) (((rule) >> 3) & 255U)
#define UNWIND_OFFSET(rule) (((rule) >> 11) * 8UL)

/* For a JIT compiler's code: follow FP, and keep the frames only if the walk completes. */
#define UNWIND_GUESS UNWIND_RULE(UNWIND_NONE, 8, 0)
/* The same, for the code that V8 has generated ahead of time and keeps in the program. */
#define UNWIND_V8_BUILTIN UNWIND_RULE(UNWIND_NONE, 16, 0)
#define UNWIND_BY_FRAME_POINTER UNWIND_RULE(UNWIND_FP, 16, 2)

/* Holds from its address up to the next row's. */
struct unwind_row {
	unsigned int address;
	unsigned int rule;
};
