/* Go: the native rules walk each stack, and this takes the walk on to the next where a function has switched. */
#pragma once

#include "bpf/abi/runtimes/go.h"
#include "bpf/core/walk.h"

/* Go and C can call each other to any depth, so a walk can return to each of the two stacks. */
struct go_walk {
	__u64 goroutine_sp; /* of the frame that called the C code in hand, or 0 if the goroutine has it saved */
	__u64 system_sp;    /* of the next callback's frame, or 0 likewise */
};

static __always_inline __u64 go_thread(struct walker *walker, bool remote)
{
	const struct go_layout *layout = (const void *)walker->layout->own;
	__u64 g = walk_peek(walker, thread_pointer(walker->task) + layout->g_slot, remote);

	return walk_peek(walker, g + GO_G_THREAD, remote);
}

static __always_inline __u64 go_goroutine(struct walker *walker, bool remote)
{
	const struct go_layout *layout = (const void *)walker->layout->own;

	return walk_peek(walker, go_thread(walker, remote) + layout->m_goroutine, remote);
}

/* A callback has a frame of one size on each stack. The one on the goroutine's returns into a stub, which stands for
 * the function that called C. The other begins with the saved stack pointer that the callback has replaced. */
static __always_inline __u64 go_leave_callback(struct walker *walker, __u64 frame_bytes, bool remote)
{
	struct walk *walk = &walker->scratch->walk;
	struct go_walk *state = (void *)walk->own;

	state->goroutine_sp = walk->sp + frame_bytes + RETURN_ADDRESS_BYTES;
	walk->sp = state->system_sp;
	if (!walk->sp)
		walk->sp = walk_peek(
			walker, walk_peek(walker, go_thread(walker, remote) + GO_M_SYSTEM_G, remote) + GO_G_SAVED_SP,
			remote);
	state->system_sp = walk_peek(walker, walk->sp, remote);
	return walk->sp + frame_bytes;
}

/* Where the return address of the frame in hand is, or 0. */
static __always_inline __u64 go_find_return(struct walker *walker, __u32 rule, bool remote)
{
	struct walk *walk = &walker->scratch->walk;
	struct go_walk *state = (void *)walk->own;

	switch (GO_SWITCH_OF(rule)) {
	case GO_FROM_GOROUTINE:
		if (!state->goroutine_sp)
			state->goroutine_sp = walk_peek(walker, go_goroutine(walker, remote) + GO_G_SAVED_SP, remote);
		walk->sp = state->goroutine_sp;
		state->goroutine_sp = 0;
		return walk->sp + UNWIND_OFFSET(rule);
	case GO_FROM_PROLOGUE:
		return go_goroutine(walker, remote) + GO_G_SAVED_IP;
	case GO_FROM_C:
		return go_leave_callback(walker, UNWIND_OFFSET(rule), remote);
	case GO_FRAME_POINTER:
		return (walk->fp_at ? walk_peek(walker, walk->fp_at, remote) : walk->fp) + sizeof(__u64);
	case GO_INTERRUPTED:
		return walk->sp + UNWIND_OFFSET(rule);
	default:
		return 0;
	}
}

static __always_inline enum runtime_step go_step(struct walker *walker, bool remote)
{
	struct walk *walk = &walker->scratch->walk;

	walk->has_more = true;
	if (!walk->is_over)
		return STEP_NATIVE;
	__u64 slot = go_find_return(walker, walk->rule, remote);

	if (!slot)
		return STEP_END;
	walk->ip = walk_peek(walker, slot, remote);
	if (!walk->ip)
		return STEP_END;
	walk->sp = slot + RETURN_ADDRESS_BYTES;
	if (GO_SWITCH_OF(walk->rule) == GO_FROM_PROLOGUE)
		walk->sp = walk_peek(walker, slot - GO_G_SAVED_IP + GO_G_SAVED_SP, remote);
	/* Rules and names are looked up just before a return address. */
	if (GO_SWITCH_OF(walk->rule) == GO_INTERRUPTED)
		walk->ip++;
	walk->fp = walk->fp_at = 0;
	walk->at_ip = walk->is_over = false;
	walk_leave_stack(walk);
	return STEP_NATIVE;
}
