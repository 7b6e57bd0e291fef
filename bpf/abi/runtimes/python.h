/* What the stack walker needs to know of a CPython process, and what it says of one.
 *
 * TAG_FRAME has a code object, and then the place in it with a fingerprint above. TAG_WAIT has the GIL and its holder's
 * pthread_t, or a lock object and its type. */
#pragma once

#include "bpf/abi/runtime.h"

#define PYTHON_GIL_BYTES 208
#define PYTHON_GIL_HOLDER 8 /* the thread state that had it last */
#define PYTHON_GIL_LOCKED 16
#define PYTHON_OBJECT_TYPE 8
/* Where a lock object has its lock: a pointer to a semaphore, or from 3.13 on the lock itself. */
#define PYTHON_OBJECT_LOCK 16
/* How much of a code object and of a frame the walker may need. */
#define PYTHON_CODE_BYTES 136

/* Each call of the interpreter's loop runs some Python frames. This is how to tell which native frame that call is. */
enum python_join {
	JOIN_BY_CODE,        /* it is in the loop's function */
	JOIN_BY_CFRAME,      /* it has the run's CFrame among its variables */
	JOIN_BY_ENTRY_FRAME, /* likewise a frame without code, at which the run ends */
};

/* Offsets, which one version's builds share. */
struct python_offsets {
	__u8 join; /* enum python_join */
	__u8 thread_id;
	__u8 thread_frame; /* or 0 if the CFrame has it */
	__u8 thread_cframe, cframe_frame, cframe_previous;
	__u8 frame_bytes, frame_previous, frame_code, frame_place;
	__u8 frame_is_entry, frame_owner; /* with neither, each frame is a run */
	__u8 code_file;                   /* two more pointers follow that never change */
};

struct python_layout {
	struct python_offsets at;
	/* A thread's state is at `state_slot` from its descriptor, or from what that has at `slots_pointer`. */
	__u32 slots_pointer, state_slot;
	__u64 loop_start, loop_bytes;
	__u64 file_start, file_bytes;
	__u64 code_type;
	__u64 gil; /* or 0 */
};

_Static_assert(sizeof(struct python_layout) <= sizeof(((struct runtime_layout *)0)->own), "it fits");

/* Of the three pointers at code_file. */
static inline __u32 python_fingerprint(__u64 first, __u64 second, __u64 third)
{
	return (first + 3 * second + 5 * third) >> 3;
}
