/* CPython: puts each run of Python frames in the place of the native call that interprets it. */
#pragma once

#include "bpf/abi/runtimes/python.h"
#include "bpf/core/walk.h"

/* From this owner on, a frame has no code. */
#define PYTHON_OWNED_BY_C 3
/* A waiter's innermost native frames have the address of its lock object somewhere. */
#define PYTHON_LOCK_SEARCH_BYTES 768
/* A longer run would use up the steps of the walk. */
#define PYTHON_MOST_FRAMES_SEARCHED 512
/* Past this many words, the interpreter's own native frames give their room to Python's. */
#define PYTHON_ROOMY_WORDS 64

enum python_phase {
	PYTHON_BEGIN,
	PYTHON_FIND_LOCK,
	PYTHON_FIND_ENTRY,
	PYTHON_NATIVE,
	PYTHON_RUN,
	PYTHON_DONE,
};

struct python_walk {
	__u64 phase;
	__u64 frame;      /* the next to record */
	__u64 mark;       /* the CFrame or entry frame of its run; 0 if that is not known */
	__u64 last_ip;    /* of the native frame that was recorded last, until that has been considered */
	__u64 search_at;  /* in the stack */
	__u64 searched;   /* frames, for entry frames */
	__u64 futex;      /* that the thread waits on */
	__u64 lock, fact; /* a pair of TAG_WAIT that is still to be recorded */
};

static __always_inline const struct python_layout *python_layout_of(const struct walker *walker)
{
	return (const void *)walker->layout->own;
}

static __always_inline struct python_walk *python_walk_of(const struct walker *walker)
{
	return (void *)walker->scratch->walk.own;
}

static __always_inline __u64 python_field(const struct walker *walker, __u64 offset)
{
	opaque(offset);
	return *(__u64 *)((char *)walker->scratch->walk.buffer + (offset & 0x7f));
}

static __always_inline bool python_read_frame(struct walker *walker, __u64 frame, bool remote)
{
	__u64 bytes = python_layout_of(walker)->at.frame_bytes;

	opaque(bytes);
	return frame && walk_copy(walker, walker->scratch->walk.buffer, bytes & 0x7f, frame, remote);
}

static __always_inline bool python_frame_has_no_code(const struct walker *walker)
{
	const struct python_offsets *at = &python_layout_of(walker)->at;

	return at->frame_owner && (__u8)python_field(walker, at->frame_owner) >= PYTHON_OWNED_BY_C;
}

static __always_inline void python_await_run(struct walker *walker)
{
	struct python_walk *state = python_walk_of(walker);

	walker->scratch->walk.has_more = state->frame != 0;
	state->phase = state->frame ? PYTHON_NATIVE : PYTHON_DONE;
	if (state->frame && python_layout_of(walker)->at.join == JOIN_BY_ENTRY_FRAME) {
		state->mark = state->frame;
		state->phase = PYTHON_FIND_ENTRY;
	}
}

static __always_inline void python_note_wait(struct walker *walker, bool remote)
{
	const struct python_layout *layout = python_layout_of(walker);
	struct python_walk *state = python_walk_of(walker);
	__u64 sp = walker->scratch->walk.sp;

	state->futex = first_argument(user_regs(walker->task));
	if (layout->gil && state->futex - layout->gil < PYTHON_GIL_BYTES) {
		state->lock = layout->gil;
		if ((__u32)walk_peek(walker, layout->gil + PYTHON_GIL_LOCKED, remote) == 1)
			state->fact = walk_peek(walker,
						walk_peek(walker, layout->gil + PYTHON_GIL_HOLDER, remote) +
							layout->at.thread_id,
						remote);
	} else if (state->futex - sp < PAGE_BYTES) {
		/* The waiter sleeps on a semaphore of its own, and has put the lock's address before it. */
		state->lock = walk_peek(walker, state->futex - sizeof(__u64), remote) - PYTHON_OBJECT_LOCK;
		state->fact = walk_peek(walker, state->lock + PYTHON_OBJECT_TYPE, remote);
	} else {
		state->search_at = sp;
		state->phase = PYTHON_FIND_LOCK;
	}
}

static __always_inline void python_begin(struct walker *walker, bool remote)
{
	const struct python_layout *layout = python_layout_of(walker);
	struct python_walk *state = python_walk_of(walker);
	__u64 descriptor = thread_pointer(walker->task), slots = descriptor;

	state->phase = PYTHON_DONE;
	if (layout->slots_pointer)
		slots = walk_peek(walker, descriptor + layout->slots_pointer, remote);
	__u64 thread = walk_peek(walker, slots + layout->state_slot, remote);

	if (!thread || walk_peek(walker, thread + layout->at.thread_id, remote) != descriptor)
		return;
	if (layout->at.join == JOIN_BY_CFRAME)
		state->mark = walk_peek(walker, thread + layout->at.thread_cframe, remote);
	state->frame = walk_peek(walker,
				 layout->at.thread_frame ? thread + layout->at.thread_frame
							 : state->mark + layout->at.cframe_frame,
				 remote);
	python_await_run(walker);
	if (state->frame && walk_is_of_wait(walker->scratch) && syscall_number(user_regs(walker->task)) == NR_FUTEX)
		python_note_wait(walker, remote);
}

/* Tries one word of the stack. */
static __always_inline void python_find_lock(struct walker *walker, bool remote)
{
	struct python_walk *state = python_walk_of(walker);
	__u64 sp = walker->scratch->walk.sp, object = walk_read(walker, state->search_at, remote);
	bool may_be_object =
		object >= PAGE_BYTES && object % 16 == 0 && is_user_address(object) && object - sp > PAGE_BYTES;

	if (may_be_object && walk_peek(walker, object + PYTHON_OBJECT_LOCK, remote) == state->futex) {
		state->lock = object;
		state->fact = walk_peek(walker, object + PYTHON_OBJECT_TYPE, remote);
	}
	state->search_at += sizeof(__u64);
	if (state->lock || state->search_at - sp >= PYTHON_LOCK_SEARCH_BYTES) {
		walk_leave_stack(&walker->scratch->walk);
		python_await_run(walker);
	}
}

static __always_inline void python_find_entry(struct walker *walker, bool remote)
{
	struct python_walk *state = python_walk_of(walker);

	if (++state->searched > PYTHON_MOST_FRAMES_SEARCHED)
		state->mark = 0;
	if (!python_read_frame(walker, state->mark, remote) || python_frame_has_no_code(walker))
		state->phase = PYTHON_NATIVE;
	else
		state->mark = python_field(walker, python_layout_of(walker)->at.frame_previous);
}

/* Considers the native frame that the walk has just left. */
static __always_inline enum runtime_step python_follow_native(struct walker *walker)
{
	const struct python_layout *layout = python_layout_of(walker);
	struct python_walk *state = python_walk_of(walker);
	struct scratch *scratch = walker->scratch;
	bool is_interpreter = state->last_ip - layout->file_start < layout->file_bytes;
	bool is_loop = !state->mark ? state->last_ip - layout->loop_start < layout->loop_bytes
				    : is_interpreter && scratch->walk.sp - state->mark - 1 < PAGE_BYTES;
	/* Other records are about their first frame. */
	bool may_go = !scratch->walk.is_over && (scratch->head.frames > 1 || scratch->head.type == EV_CPU_SAMPLE);

	if (may_go && (is_loop || (is_interpreter && scratch->head.frames > PYTHON_ROOMY_WORDS)))
		scratch->head.frames--;
	if (!is_loop && !scratch->walk.is_over) {
		state->last_ip = scratch->walk.ip;
		return STEP_NATIVE;
	}
	state->last_ip = 0;
	state->phase = PYTHON_RUN;
	if (state->lock && scratch->head.frames)
		walk_record_pair(scratch, TAG_WAIT, state->lock, state->fact);
	state->lock = 0;
	return STEP_AGAIN;
}

/* A thread that is caught as it enters or leaves a call can have a frame that is not filled in. */
static __always_inline bool python_record_code(struct walker *walker, __u64 code, __u32 place, bool remote)
{
	const struct python_layout *layout = python_layout_of(walker);
	struct scratch *scratch = walker->scratch;

	if (!walk_copy(walker, scratch->walk.buffer, PYTHON_CODE_BYTES, code, remote) ||
	    python_field(walker, PYTHON_OBJECT_TYPE) != layout->code_type)
		return true;
	__u64 file = python_field(walker, layout->at.code_file), name = python_field(walker, layout->at.code_file + 8);
	__u64 third = layout->at.code_file + 16;

	opaque(third);
	__u64 fingerprint = python_fingerprint(file, name, *(__u64 *)((char *)scratch->walk.buffer + (third & 0xf8)));

	/* The interpreter's own trampolines have their name for a file. */
	return file == name || walk_record_pair(scratch, TAG_FRAME, code, fingerprint << 32 | place);
}

static __always_inline enum runtime_step python_record_frame(struct walker *walker, bool remote)
{
	const struct python_offsets *at = &python_layout_of(walker)->at;
	struct python_walk *state = python_walk_of(walker);
	bool ends_run = true;

	if (!python_read_frame(walker, state->frame, remote)) {
		state->frame = 0;
	} else if (python_frame_has_no_code(walker)) {
		state->frame = python_field(walker, at->frame_previous);
	} else {
		__u64 code = python_field(walker, at->frame_code) & ~7ULL; /* it may have a tag */

		state->frame = python_field(walker, at->frame_previous);
		ends_run = at->frame_is_entry ? (__u8)python_field(walker, at->frame_is_entry) : !at->frame_owner;
		if (!python_record_code(walker, code, python_field(walker, at->frame_place), remote)) {
			walker->scratch->head.marks |= RECORD_INCOMPLETE;
			return STEP_END;
		}
	}
	if (ends_run && at->join == JOIN_BY_CFRAME)
		state->mark = walk_peek(walker, state->mark + at->cframe_previous, remote);
	if (ends_run)
		python_await_run(walker);
	return STEP_AGAIN;
}

static __always_inline enum runtime_step python_step(struct walker *walker, bool remote)
{
	switch (python_walk_of(walker)->phase) {
	case PYTHON_BEGIN:
		python_begin(walker, remote);
		return STEP_AGAIN;
	case PYTHON_FIND_LOCK:
		python_find_lock(walker, remote);
		return STEP_AGAIN;
	case PYTHON_FIND_ENTRY:
		python_find_entry(walker, remote);
		return STEP_AGAIN;
	case PYTHON_NATIVE:
		return python_follow_native(walker);
	case PYTHON_RUN:
		return python_record_frame(walker, remote);
	default:
		return STEP_NATIVE;
	}
}
