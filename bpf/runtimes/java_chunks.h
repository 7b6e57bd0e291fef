/* A virtual thread that is resumed gets only its innermost frames back. The others stay in the heap, in a list of
 * chunks, until it returns to them. They are laid out as on a stack, but point at each other by distances in words. */
#pragma once

#include "bpf/runtimes/java_walk.h"

static __always_inline enum runtime_step java_find_chunk(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct java_walk *state = java_walk_of(walker);

	if (!layout->chunk_bytes || state->chunk_end)
		return STEP_END;
	java_find_thread(walker, remote);
	state->chunk = java_root_at(walker, state->thread + layout->thread_object, remote);
	state->chunk = java_reference_at(walker, state->chunk + layout->field_continuation, remote);
	state->chunk = java_reference_at(walker, state->chunk + layout->field_chunk, remote);
	return java_go_to(walker, JAVA_ENTER_CHUNK);
}

/* The last chunk ends with the thread's outermost frame. */
static __always_inline enum runtime_step java_enter_chunk(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct java_walk *state = java_walk_of(walker);
	struct walk *walk = &walker->scratch->walk;

	if (!state->chunk) {
		if (state->chunk_end)
			walker->scratch->head.marks &= ~RECORD_INCOMPLETE;
		return STEP_END;
	}
	__u32 words = java_peek(walker, state->chunk + layout->field_chunk_end, remote);

	if (layout->field_chunk_arguments)
		words -= java_peek(walker, state->chunk + layout->field_chunk_arguments, remote);
	walk->sp = (__u32)java_peek(walker, state->chunk + layout->field_chunk_sp, remote);
	if (walk->sp < words) {
		state->chunk_end = state->chunk + layout->chunk_bytes + words * sizeof(__u64);
		walk->sp = state->chunk + layout->chunk_bytes + walk->sp * sizeof(__u64);
		walk->ip = java_peek(walker, walk->sp - sizeof(__u64), remote);
		walk->fp_at = walk->sp - 2 * sizeof(__u64);
		walk_leave_stack(walk);
		state->phase = JAVA_NEXT;
	}
	state->chunk = java_reference_at(walker, state->chunk + layout->field_chunk_parent, remote);
	return STEP_AGAIN;
}
