/* The state of a walk through a HotSpot thread's stack. Each phase is a step of its own, which keeps the paths that the
 * verifier must follow few and short. */
#pragma once

#include "bpf/abi/runtimes/java.h"
#include "bpf/core/walk.h"

enum java_phase {
	JAVA_NEXT,
	JAVA_FIND_BLOB,
	JAVA_IN_METHOD,
	JAVA_IN_STUB,
	JAVA_IN_INTERPRETER,
	JAVA_ENTERING,
	JAVA_MEASURE,
	JAVA_RETURN,
	JAVA_SEARCH,
	JAVA_FIND_CHUNK,
	JAVA_ENTER_CHUNK,
	JAVA_FIND_LOCK,
	JAVA_FIND_BLOCKER,
	JAVA_RECORD_WAIT,
};

struct java_walk {
	__u8 phase;
	__u8 depth;   /* enum hotspot_depth, of the frame at hand */
	bool has_gap; /* native frames are missing */
	bool has_seen_wait, has_seen_method;
	__u8 proven_at;
	__u16 frames;
	__u64 word; /* the one that was read last */
	union {
		__u64 thread;
		__u64 chunk; /* the next */
	};
	__u64 chunk_end; /* 0 while the walk is in a stack */
	__u64 blob, segment;
	__u64 slot; /* of the return address */
	__u64 search_end, candidate;
	__u64 bytecode, entering_sp; /* the interpreter's registers */
	union java_place place;
	union {
		struct hotspot_code code;
		struct java_wait wait;
	};
};

_Static_assert(sizeof(struct java_walk) <= sizeof(((struct walk *)0)->own), "it fits");

static __always_inline const struct java_layout *java_layout_of(const struct walker *walker)
{
	return (const void *)walker->layout->own;
}

static __always_inline struct java_walk *java_walk_of(const struct walker *walker)
{
	return (void *)walker->scratch->walk.own;
}

static __always_inline enum runtime_step java_go_to(struct walker *walker, enum java_phase phase)
{
	java_walk_of(walker)->phase = phase;
	return STEP_AGAIN;
}

/* As walk_peek, but with no branch and no use of the BPF stack. */
static __always_inline __u64 java_peek(struct walker *walker, __u64 address, bool remote)
{
	__u64 *word = &java_walk_of(walker)->word;

	walk_copy(walker, word, sizeof(*word), address, remote);
	return *word;
}

static __always_inline void java_find_thread(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	__u64 slots = thread_pointer(walker->task);

	if (layout->slots_pointer)
		slots = java_peek(walker, slots + layout->slots_pointer, remote);
	java_walk_of(walker)->thread = java_peek(walker, slots + layout->thread_slot, remote);
}

/* The object that a field of one of the JVM's own structures refers to. */
static __always_inline __u64 java_root_at(struct walker *walker, __u64 address, bool remote)
{
	const struct java_heap *heap = &java_layout_of(walker)->heap;

	if (heap->has_handles)
		address = java_peek(walker, address, remote);
	return java_root(heap, java_peek(walker, address, remote));
}

/* The object that a field of an object refers to. */
static __always_inline __u64 java_reference_at(struct walker *walker, __u64 address, bool remote)
{
	return java_reference(&java_layout_of(walker)->heap, java_peek(walker, address, remote));
}
