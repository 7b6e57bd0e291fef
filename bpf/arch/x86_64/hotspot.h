/* The frames that HotSpot builds on this processor, and the instructions with which it does so. */
#pragma once

#include "bpf/arch/x86_64/arch.h"

/* The fixed part of an interpreted method's frame. */
struct hotspot_frame {
	__u64 monitors, bytecode, locals, constants, profile, mirror, method;
	__u64 last_sp; /* 0 unless it is calling a Java method */
	__u64 caller_sp;
	__u64 caller_fp; /* the frame pointer points here */
	__u64 return_address;
};

REGISTER_ROLE(hotspot_bytecode_of, r13)
/* While the interpreter enters a method. */
REGISTER_ROLE(hotspot_caller_sp_of, r13)
REGISTER_ROLE(hotspot_return_address_of, ax)

/* The bytes around an instruction pointer. */
struct hotspot_code {
	__u64 before, at, next;
};

/* How much of its frame a compiled method has on the stack. */
enum hotspot_depth {
	HOTSPOT_RETURN_ADDRESS,
	HOTSPOT_FRAME_POINTER, /* and the caller's frame pointer */
	HOTSPOT_WHOLE_UNSAVED, /* all, but the caller's frame pointer is still in its register */
	HOTSPOT_WHOLE,
};

#define HOTSPOT_RET 0xc3
#define HOTSPOT_PUSH_RBP 0x55
#define HOTSPOT_POP_RBP 0x5d
#define HOTSPOT_LEAVE 0xc9
#define HOTSPOT_ENTER 0xec8b4855        /* push rbp; mov rbp, rsp */
#define HOTSPOT_PROBE_STACK 0x248489    /* mov [rsp - N], eax */
#define HOTSPOT_SUB_RSP 0xec8148        /* with bit 9 for a small number */
#define HOTSPOT_SAVE_RBP 0x242c8948     /* mov [rsp + N], rbp; bits 22 and 23 give the size of N */
#define HOTSPOT_POLL 0x273b49           /* cmp rsp, [r15 + N]; likewise */
#define HOTSPOT_OLD_POLL_PAGE 0x978b4d  /* mov r10, [r15 + N] */
#define HOTSPOT_OLD_POLL_RET 0xc3028541 /* test [r10], eax; ret */
#define HOTSPOT_CHECK_THROWN 0x087f8149 /* cmp [r15 + 8], N; with bit 9 for a small number */

/* Past the check of the receiver's class. A prologue either probes the stack, pushes rbp and lowers rsp, or lowers rsp
 * and stores rbp. A check of the garbage collector's may follow. */
static __always_inline enum hotspot_depth hotspot_depth_in_prologue(const struct hotspot_code *code)
{
	if ((__u8)code->at == HOTSPOT_PUSH_RBP || (code->at & 0xffffff) == HOTSPOT_PROBE_STACK)
		return HOTSPOT_RETURN_ADDRESS;
	if (code->before >> 56 == HOTSPOT_PUSH_RBP || code->before >> 32 == HOTSPOT_ENTER)
		return HOTSPOT_FRAME_POINTER;
	if ((code->at & 0xfffdff) == HOTSPOT_SUB_RSP)
		return HOTSPOT_RETURN_ADDRESS;
	return (code->at & 0xff3fffff) == HOTSPOT_SAVE_RBP ? HOTSPOT_WHOLE_UNSAVED : HOTSPOT_WHOLE;
}

/* An epilogue raises rsp, pops rbp, polls for a safepoint and returns. A native method's looks for an exception. */
static __always_inline enum hotspot_depth hotspot_depth_in_body(const struct hotspot_code *code)
{
	__u64 at = code->at;

	if ((__u8)at == HOTSPOT_POP_RBP)
		return HOTSPOT_FRAME_POINTER;
	if ((__u8)at == HOTSPOT_RET || (at & 0x3fffff) == HOTSPOT_POLL || (__u32)at == HOTSPOT_OLD_POLL_RET)
		return HOTSPOT_RETURN_ADDRESS;
	if ((at & 0x00ff00000000f0ff) == ((__u64)HOTSPOT_RET << 48 | 0x800f)) /* a conditional jump, and ret */
		return HOTSPOT_RETURN_ADDRESS;
	if ((at & 0xffffff) == HOTSPOT_OLD_POLL_PAGE && (__u32)(at >> 56 | code->next << 8) == HOTSPOT_OLD_POLL_RET)
		return HOTSPOT_RETURN_ADDRESS;
	if ((at & 0xfffffdff) == HOTSPOT_CHECK_THROWN && code->before >> 56 == HOTSPOT_LEAVE)
		return HOTSPOT_RETURN_ADDRESS;
	return HOTSPOT_WHOLE;
}

/* Whether these eight bytes end with a call, of an address, a variable or a register. */
static __always_inline bool hotspot_ends_with_call(__u64 bytes)
{
	return (__u8)(bytes >> 24) == 0xe8 || (__u16)(bytes >> 16) == 0x15ff || (bytes >> 48 & 0xf8ff) == 0xd0ff;
}
