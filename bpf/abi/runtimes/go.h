/* What the stack walker needs to know of a Go process. Go's frames are native ones, and the walker's part is to follow
 * a thread from one stack to another. */
#pragma once

#include "bpf/abi/runtime.h"
#include "bpf/abi/unwind_rule.h"

/* Offsets in a goroutine (runtime.g) and a thread (runtime.m) that no version has changed. */
#define GO_G_THREAD 48
#define GO_G_SAVED_SP 56
#define GO_G_SAVED_IP 64
#define GO_M_SYSTEM_G 0

/* Where the caller is, in a function that has left the stack that it was called on. */
enum go_switch {
	GO_NO_SWITCH,
	GO_FROM_GOROUTINE, /* the function's frame is at the goroutine's saved stack pointer */
	GO_FROM_PROLOGUE,  /* the goroutine's saved state is that of the caller, which needs more stack */
	GO_FROM_C,         /* a callback: its frame is at the saved stack pointer of the thread's own stack */
	GO_FRAME_POINTER,  /* which may point into another stack */
	GO_INTERRUPTED,    /* no switch, but the return address is that of an instruction that has not run */
};

/* To the native walk such a rule is none. `frame_bytes` is without the return address. */
#define GO_SWITCH_RULE(kind, frame_bytes) UNWIND_RULE(UNWIND_NONE, frame_bytes, kind)
#define GO_SWITCH_OF(rule) (UNWIND_KIND(rule) == UNWIND_NONE ? UNWIND_FP_SLOT(rule) : GO_NO_SWITCH)

struct go_layout {
	__u64 g_slot;      /* where a thread has its current g, from its thread pointer */
	__u64 m_goroutine; /* the offset of m.curg */
};

_Static_assert(sizeof(struct go_layout) <= sizeof(((struct runtime_layout *)0)->own), "it fits");
