/* What the BPF programs must know about the inside of C libraries. daemon/worker/libc/libc.h has the rest. */
#pragma once

#include "bpf/abi/records.h"

/* The kind of a wait comes from the public function that waits, which is among this many innermost frames. In
 * glibc 2.41 it is the fourth; the rest is room for other builds and versions. */
#define LIBC_WAIT_FRAMES 8

/* At a thread's end glibc frees its cached blocks again, from just after `free`. The worker knows such calls wherever
 * they come from, but one that a full ring had dropped would count as a lost event. */
#define LIBC_OWN_FREE_REACH 512

/* The words at a futex among which a lock keeps its owner. */
struct futex_words {
	__u32 at[5];
};

static __always_inline void futex_wait_set_words(struct futex_wait *wait, const struct futex_words *words)
{
	wait->word = words->at[0];
	wait->word_8 = words->at[2];
	wait->word_12 = words->at[3];
	wait->word_16 = words->at[4];
}

/* A thread's descriptor is what its thread pointer and its pthread_t point at. C libraries put it at the top of the
 * thread's stack, and it is no larger than this. */
#define LIBC_DESCRIPTOR_BYTES 4096

/* glibc's descriptor says where the stack is. The place of these three words differs between versions, so they are
 * searched for in this part of the descriptor. */
#define LIBC_STACK_SEARCH_FROM 0x400
#define LIBC_STACK_SEARCH_WORDS 160

struct libc_stack {
	__u64 start, bytes; /* with the guard */
	__u64 guard_bytes;
};

/* Whether the words describe a block that has the stack pointer in it, above the guard, and ends with the descriptor.
 */
static __always_inline int libc_stack_fits(const struct libc_stack *stack, __u64 sp, __u64 descriptor)
{
	return stack->start != 0 && stack->guard_bytes < stack->bytes && stack->start < sp &&
	       stack->guard_bytes < sp - stack->start &&
	       stack->start + stack->bytes - descriptor - 1 < 2ULL * LIBC_DESCRIPTOR_BYTES;
}
