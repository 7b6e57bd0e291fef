/* What a Java thread waits for. It sleeps on a futex of its own, so only the JVM's record of it can tell. */
#pragma once

#include "bpf/runtimes/java_walk.h"

static __always_inline bool java_is_waiting(struct walker *walker)
{
	java_walk_of(walker)->has_seen_wait = true;
	if (!walk_is_of_wait(walker->scratch) || !walker->scratch->head.frames)
		return false;
	__u64 call = syscall_number(user_regs(walker->task));

	return call == NR_FUTEX || call == NR_RESTART_SYSCALL;
}

static __always_inline enum runtime_step java_find_lock(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct java_walk *state = java_walk_of(walker);
	struct java_wait *wait = &state->wait;

	java_find_thread(walker, remote);
	wait->monitor = java_peek(walker, state->thread + layout->thread_monitor, remote);
	if (wait->monitor)
		wait->owner = java_peek(walker, wait->monitor + layout->monitor_owner, remote);
	wait->object = java_root_at(
		walker, wait->monitor ? wait->monitor + layout->monitor_object : state->thread + layout->thread_object,
		remote);
	return java_go_to(walker, wait->monitor ? JAVA_RECORD_WAIT : JAVA_FIND_BLOCKER);
}

/* The thread's object is checked, since a collector may have moved it. Whether the blocker is of a class that has an
 * owner is for the worker to say. */
static __always_inline enum runtime_step java_find_blocker(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct java_walk *state = java_walk_of(walker);
	struct java_wait *wait = &state->wait;

	if (java_peek(walker, wait->object + layout->field_java_thread, remote) != state->thread)
		return java_go_to(walker, JAVA_NEXT);
	wait->object = java_reference_at(walker, wait->object + layout->field_blocker, remote);
	if (!wait->object)
		return java_go_to(walker, JAVA_NEXT);
	wait->owner = java_reference_at(walker, wait->object + layout->field_owner, remote);
	if (wait->owner)
		wait->owner = java_peek(walker, wait->owner + layout->field_java_thread, remote);
	return java_go_to(walker, JAVA_RECORD_WAIT);
}

static __always_inline enum runtime_step java_record_wait(struct walker *walker, bool remote)
{
	const struct java_heap *heap = &java_layout_of(walker)->heap;
	struct java_wait *wait = &java_walk_of(walker)->wait;

	wait->class_bits = java_class_bits(heap, java_peek(walker, wait->object + heap->class_at, remote));
	walk_record_pair(walker->scratch, TAG_WAIT, wait->object, wait->class_bits);
	walk_record_pair(walker->scratch, TAG_WAIT, wait->monitor, wait->owner);
	return java_go_to(walker, JAVA_NEXT);
}
