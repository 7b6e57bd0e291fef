/* V8's frames and calling convention on this processor. */
#pragma once

#include "bpf/arch/x86_64/arch.h"

/* Below the frame pointer. A stub has a marker, which is an even number, where a function has its context. */
#define V8_FRAME_CONTEXT 8
#define V8_FRAME_FUNCTION 16
#define V8_FRAME_BYTECODE 32
#define V8_FRAME_BYTECODE_OFFSET 40

/* Compiled code has pushed its function before it is this far. */
#define V8_PROLOGUE_BYTES 32

REGISTER_ROLE(v8_called_function, di)
REGISTER_ROLE(v8_called_code, cx)
/* In the interpreter. The frame's copy of the offset is brought up to date only for calls. */
REGISTER_ROLE(v8_bytecode, r12)
REGISTER_ROLE(v8_bytecode_offset, r9)

/* Whether compiled code that goes on with these bytes has given up its frame. What follows `pop rbp` is
 *
 *     cmp rcx, PARAMETERS; jg 1f; ret BYTES
 *     1: pop r10; lea rsp, [rsp + 8 * rcx]; push r10; ret
 *
 * and the return address is on top of the stack at all but two of those. */
static __always_inline bool v8_is_returning(__u64 code)
{
	return (code & 0xfe) == 0xc2 || (code & 0xffffff) == 0xc2037f ||
	       (code & 0xffffff00ffffffULL) == 0xc2037f00f98348ULL || (code & 0xffffffffffffULL) == 0xcc248d485a41ULL;
}
