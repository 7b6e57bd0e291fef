/* The kernel's frames of the current task, as a record's data. The worker names them, and puts them above the user's.
 */
#pragma once

#include "bpf/core/common.h"

#define KERNEL_MAX_FRAMES 32
/* The most user frames that leave room for them. */
#define USER_FRAMES_BELOW_KERNEL (RECORD_MAX_FRAMES - KERNEL_MAX_FRAMES)

/* Follows the walk of the user's stack, in a record that has no other data. `context` is the program's argument.
 * Returns the size of the data. */
static __always_inline __u32 record_kernel_frames(void *context, struct scratch *scratch, __u32 zone)
{
	__u64 words = scratch->head.args + scratch->head.frames;

	opaque(words);
	if (!has_part(PART_STACKS) || !stacks_on(zone) || words > SCRATCH_WORDS - KERNEL_MAX_FRAMES)
		return 0;
	long size = bpf_get_stack(context, &scratch->word[words], KERNEL_MAX_FRAMES * sizeof(__u64), 0);

	if (size <= 0)
		return 0;
	scratch->head.marks |= RECORD_STACK | RECORD_KERNEL_FRAMES;
	return size;
}
