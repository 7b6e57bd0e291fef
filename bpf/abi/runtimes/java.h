/* What the stack walker needs to know of a HotSpot process, and what it says of one.
 *
 * TAG_FRAME has an address with an enum java_frame in its low bits, and then a union java_place. A thread that waits
 * for a monitor, or is parked on an object, has two pairs of TAG_WAIT in a row: a struct java_wait. */
#pragma once

#include "bpf/abi/runtime.h"

#define JAVA_CODE_HEAPS 3
/* The walker reads this much of a code blob's header at once. */
#define JAVA_BLOB_BYTES 192

enum java_frame {
	JAVA_INTERPRETED, /* the address is a Method */
	JAVA_COMPILED,    /* an nmethod */
	JAVA_STUB,        /* any other code blob, or 0 for the interpreter between two methods */
	JAVA_FRAME_MASK = 7,
};

union java_place {
	__u64 word;
	struct {
		__u32 saved;  /* the low half of the address of the bytecode, as the frame has it */
		__s16 beyond; /* how far the thread has run since it saved that */
		__u16 salt;   /* from the address of the class, so that a method in the place of another differs */
	} interpreted;
	struct {
		__u32 offset; /* in the blob, with JAVA_AT_IP unless it is a return address */
		__u32 id;     /* of the compilation */
	} compiled;
};

#define JAVA_AT_IP (1U << 31)

struct java_wait {
	__u64 object, class_bits; /* the latter as the object's header has them */
	__u64 monitor;            /* or 0 if the thread is parked */
	/* What the monitor says. Of a parked thread, the owner's JavaThread if the object is one that has an owner. */
	__u64 owner;
};

/* How objects refer to each other and to their classes. */
struct java_heap {
	__u64 base, class_mask;
	__u8 shift, is_narrow, is_colored;
	__u8 has_handles; /* the JVM's own structures point at a word that points at the object */
	__u8 class_at, class_shift;
};

struct java_code_heap {
	__u64 start, bytes, segment_map;
};

struct java_layout {
	struct java_code_heap code[JAVA_CODE_HEAPS];
	__u64 code_start, code_bytes; /* around all of those */
	__u64 interpreter_start, interpreter_bytes;
	__u64 call_stub; /* where a Java method returns to when native code has called it */
	struct java_heap heap;
	/* A JavaThread is at `thread_slot` from the thread's descriptor, or from what that has at `slots_pointer`. */
	__u32 slots_pointer, thread_slot;
	__u16 segment_shift, block_bytes, nmethod_bytes;
	__u16 blob_has_addresses; /* of its parts, and not their offsets */
	/* The rest are offsets. */
	__u16 blob_header_bytes, blob_frame_words, blob_prologue_bytes, blob_code;
	__u16 nmethod_entry, nmethod_id, nmethod_deopt[2], nmethod_saved_ip;
	__u16 thread_object, thread_monitor, thread_last_sp, thread_last_ip, thread_last_fp;
	__u16 monitor_object, monitor_owner;
	__u16 field_java_thread, field_blocker, field_owner; /* in Java objects */
	/* For virtual threads, or 0. A chunk's frames follow its fields, and end short of any arguments. */
	__u16 field_continuation, field_chunk, chunk_bytes;
	__u16 field_chunk_parent, field_chunk_sp, field_chunk_end, field_chunk_arguments;
};

_Static_assert(sizeof(struct java_layout) <= sizeof(((struct runtime_layout *)0)->own), "it fits");

/* The address that a reference outside the heap stands for. Generational ZGC keeps it above one of four color bits. */
static inline __u64 java_root(const struct java_heap *heap, __u64 word)
{
	return heap->is_colored ? word / (2 * (word & 0xf000) ?: ~0ULL) : word;
}

/* Likewise for a field of an object, given the word that begins there. */
static inline __u64 java_reference(const struct java_heap *heap, __u64 word)
{
	if (!heap->is_narrow)
		return java_root(heap, word);
	return (__u32)word ? heap->base + ((__u64)(__u32)word << heap->shift) : 0;
}

/* Given the word at `class_at` in an object. */
static inline __u64 java_class_bits(const struct java_heap *heap, __u64 word)
{
	return word >> heap->class_shift & heap->class_mask;
}
