/* HotSpot: walks the frames in its code cache, and leaves the others to the native rules.
 *
 * An interpreted frame has a frame pointer. Any other code is in a blob, which the code cache's map of segments leads
 * to, and whose header gives the size of its frame. That size is wrong while a frame is built or taken down, and most
 * stubs have none. So the innermost frames may need a look at the instructions, or a search for the return address. */
#pragma once

#include "bpf/runtimes/java_chunks.h"
#include "bpf/runtimes/java_waits.h"

#define JAVA_FREE_SEGMENT 0xff
#define JAVA_LARGEST_FRAME (1 << 20)
#define JAVA_SEARCH_BYTES 512
#define JAVA_LARGEST_STUB_FRAME 2048
/* A stub may have called a stub. The frames further out have all made proper calls. */
#define JAVA_UNSURE_FRAMES 3
/* A return address that a search has found is believed once it has led to this many frames. */
#define JAVA_PROVING_FRAMES 4

static __always_inline bool java_is_code(const struct java_layout *layout, __u64 address)
{
	return address - layout->code_start < layout->code_bytes;
}

static __always_inline bool java_is_interpreter(const struct java_layout *layout, __u64 address)
{
	return address - layout->interpreter_start < layout->interpreter_bytes;
}

static __always_inline __u32 java_blob_field(const struct walker *walker, __u64 offset)
{
	opaque(offset);
	return *(__u32 *)((char *)walker->scratch->walk.buffer + (offset & 0xff));
}

/* Where in the blob a part of it is, by the field at that offset. */
static __always_inline __u32 java_blob_part(const struct walker *walker, __u64 offset)
{
	return java_blob_field(walker, offset) -
	       java_layout_of(walker)->blob_has_addresses * (__u32)java_walk_of(walker)->blob;
}

/* Ends the walk with the bare address. */
static __always_inline enum runtime_step java_give_up(struct walker *walker)
{
	walk_record(walker->scratch, walker->scratch->walk.ip);
	return STEP_END;
}

static __always_inline bool java_record(struct walker *walker, __u64 first, __u64 second)
{
	struct java_walk *state = java_walk_of(walker);

	state->has_seen_method |= (first & JAVA_FRAME_MASK) != JAVA_STUB;
	if (++state->frames == state->proven_at)
		walker->scratch->walk.trusted = 0;
	return walk_record_pair(walker->scratch, TAG_FRAME, first, second);
}

static __always_inline enum runtime_step java_move(struct walker *walker, __u64 ip, __u64 sp)
{
	walker->scratch->walk.ip = ip;
	walker->scratch->walk.sp = sp;
	walker->scratch->walk.at_ip = false;
	return java_go_to(walker, JAVA_NEXT);
}

static __always_inline enum runtime_step java_begin_search(struct walker *walker, __u64 from)
{
	struct java_walk *state = java_walk_of(walker);

	if (state->frames > JAVA_UNSURE_FRAMES || state->chunk_end)
		return STEP_END;
	state->slot = from;
	state->search_end = from + JAVA_SEARCH_BYTES;
	state->proven_at = state->frames + JAVA_PROVING_FRAMES;
	walker->scratch->walk.trusted = walker->scratch->walk.trusted ?: walker->scratch->head.frames;
	return java_go_to(walker, JAVA_SEARCH);
}

/* Tries one word of the stack. A stub has its return address on top, or under one register, or by a frame pointer.
 * The JVM's own code calls some of the first kind too. */
static __always_inline enum runtime_step java_search(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct java_walk *state = java_walk_of(walker);
	struct walk *walk = &walker->scratch->walk;

	state->candidate = java_peek(walker, state->slot, remote);
	if ((java_is_code(layout, state->candidate) || state->slot == walk->sp) &&
	    (java_is_interpreter(layout, state->candidate) ||
	     hotspot_ends_with_call(java_peek(walker, state->candidate - sizeof(__u64), remote)))) {
		if (state->slot != walk->sp)
			walk->fp_at = state->slot - sizeof(__u64);
		return java_move(walker, state->candidate, state->slot + sizeof(__u64));
	}
	if (state->slot == walk->sp + sizeof(__u64) && walk->fp - state->slot < JAVA_LARGEST_STUB_FRAME)
		state->slot = walk->fp;
	else if (state->slot >= state->search_end)
		return STEP_END;
	state->slot += sizeof(__u64);
	return STEP_AGAIN;
}

/* Leaves a frame whose return address should be at state->slot. */
static __always_inline enum runtime_step java_return(struct walker *walker, bool remote)
{
	struct java_walk *state = java_walk_of(walker);

	if (state->chunk_end && state->slot + sizeof(__u64) >= state->chunk_end)
		return java_go_to(walker, JAVA_ENTER_CHUNK);
	__u64 ip = walk_read(walker, state->slot, remote);

	if (!java_is_code(java_layout_of(walker), ip))
		return java_begin_search(walker, state->slot + sizeof(__u64));
	if (state->depth == HOTSPOT_WHOLE || state->depth == HOTSPOT_FRAME_POINTER)
		walker->scratch->walk.fp_at = state->slot - sizeof(__u64);
	return java_move(walker, ip, state->slot + sizeof(__u64));
}

/* The thread was interrupted in a compiled method, whose header is in the buffer. */
static __always_inline enum runtime_step java_measure_frame(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct java_walk *state = java_walk_of(walker);
	struct walk *walk = &walker->scratch->walk;

	walk_copy(walker, &state->code, sizeof(state->code), walk->ip - sizeof(state->code.before), remote);
	__u64 entry = java_peek(walker, state->blob + layout->nmethod_entry, remote);
	__u64 code = state->blob + java_blob_part(walker, layout->blob_code);

	if (walk->ip <= (layout->blob_has_addresses ? entry : code + (__u16)entry))
		state->depth = HOTSPOT_RETURN_ADDRESS;
	else if (walk->ip < code + (__s16)java_blob_field(walker, layout->blob_prologue_bytes))
		state->depth = hotspot_depth_in_prologue(&state->code);
	else
		state->depth = hotspot_depth_in_body(&state->code);
	if (state->depth == HOTSPOT_RETURN_ADDRESS)
		state->slot = walk->sp;
	else if (state->depth == HOTSPOT_FRAME_POINTER)
		state->slot = walk->sp + sizeof(__u64);
	return java_go_to(walker, JAVA_RETURN);
}

/* A frame that is to be deoptimised returns to a handler, and keeps its true place among its variables. */
static __always_inline enum runtime_step java_compiled_frame(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct java_walk *state = java_walk_of(walker);
	struct walk *walk = &walker->scratch->walk;
	__u32 offset = walk->ip - state->blob;

	state->place.compiled.offset = offset | walk->at_ip * JAVA_AT_IP;
	if (offset == java_blob_part(walker, layout->nmethod_deopt[0]) ||
	    offset == java_blob_part(walker, layout->nmethod_deopt[1])) {
		__s32 saved_at = java_peek(walker, state->blob + layout->nmethod_saved_ip, remote);

		state->place.compiled.offset = java_peek(walker, walk->sp + saved_at, remote) - state->blob;
	}
	state->place.compiled.id = java_peek(walker, state->blob + layout->nmethod_id, remote);
	if (!java_record(walker, state->blob | JAVA_COMPILED, state->place.word))
		return STEP_END;
	return java_go_to(walker, walk->at_ip ? JAVA_MEASURE : JAVA_RETURN);
}

static __always_inline enum runtime_step java_stub_frame(struct walker *walker, bool remote)
{
	struct java_walk *state = java_walk_of(walker);
	struct walk *walk = &walker->scratch->walk;
	bool has_size = state->slot - walk->sp < JAVA_LARGEST_FRAME;

	/* Java code returns to a stub only where a virtual thread's other frames are in the heap. */
	if (!has_size && state->has_seen_method)
		return java_go_to(walker, JAVA_FIND_CHUNK);
	if (!java_record(walker, state->blob | JAVA_STUB, 0))
		return STEP_END;
	if (has_size && !walk->at_ip)
		return java_go_to(walker, JAVA_RETURN);
	walk_fp(walker, remote);
	return java_begin_search(walker, walk->sp);
}

/* Takes one step back in the map of segments, each byte of which says how far the blob begins before, at least. */
static __always_inline enum runtime_step java_find_blob(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct java_walk *state = java_walk_of(walker);
	__u8 *back = (__u8 *)&state->word;

	if (!walk_copy(walker, back, 1, state->segment, remote) || *back == JAVA_FREE_SEGMENT)
		return java_give_up(walker);
	state->segment -= *back;
	state->blob -= (__u64)*back << layout->segment_shift;
	if (*back)
		return STEP_AGAIN;
	if (!walk_copy(walker, walker->scratch->walk.buffer, JAVA_BLOB_BYTES, state->blob, remote))
		return java_give_up(walker);
	__s64 words = (__s32)java_blob_field(walker, layout->blob_frame_words);

	state->slot = walker->scratch->walk.sp + (words - 1) * sizeof(__u64);
	state->depth = HOTSPOT_WHOLE;
	bool is_method = (__u16)java_blob_field(walker, layout->blob_header_bytes) == layout->nmethod_bytes;

	return java_go_to(walker, is_method ? JAVA_IN_METHOD : JAVA_IN_STUB);
}

static __always_inline enum runtime_step java_begin_blob(struct walker *walker)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct java_walk *state = java_walk_of(walker);

	for (int i = 0; i < JAVA_CODE_HEAPS; i++) {
		const struct java_code_heap *heap = &layout->code[i];
		__u64 offset = walker->scratch->walk.ip - heap->start, segment = offset >> layout->segment_shift;

		if (offset >= heap->bytes)
			continue;
		state->segment = heap->segment_map + segment;
		state->blob = heap->start + (segment << layout->segment_shift) + layout->block_bytes;
		return java_go_to(walker, JAVA_FIND_BLOB);
	}
	return java_give_up(walker);
}

/* The interpreter was interrupted before it had begun the method's frame. It takes the return address off the stack to
 * make room for the variables. */
static __always_inline enum runtime_step java_entering_frame(struct walker *walker, bool remote)
{
	struct pt_regs *regs = user_regs(walker->task);
	__u64 ip = java_peek(walker, walker->scratch->walk.sp, remote);

	if (!java_is_code(java_layout_of(walker), ip))
		ip = hotspot_return_address_of(regs);
	if (!java_record(walker, JAVA_STUB, 0) || !java_is_code(java_layout_of(walker), ip))
		return STEP_END;
	return java_move(walker, ip, hotspot_caller_sp_of(regs));
}

/* The method that runs has its place in a register, and its frame has only the place of its last call. */
static __always_inline enum runtime_step java_interpreted_frame(struct walker *walker, bool remote)
{
	struct java_walk *state = java_walk_of(walker);
	struct walk *walk = &walker->scratch->walk;
	struct hotspot_frame *frame = (void *)walk->buffer;
	__u64 start = walk->fp - __builtin_offsetof(struct hotspot_frame, caller_fp);

	if (walk->fp - walk->sp >= JAVA_LARGEST_FRAME || !walk_copy(walker, frame, sizeof(*frame), start, remote))
		return java_give_up(walker);
	if (state->chunk_end)
		frame->caller_sp = walk->fp + frame->caller_sp * sizeof(__u64);
	else if (walk->fp == walk->sp)
		frame->caller_sp = state->entering_sp;
	if (!state->chunk_end && frame->caller_sp - walk->fp >= JAVA_LARGEST_FRAME)
		return java_give_up(walker);
	__s64 beyond = state->bytecode - frame->bytecode;

	state->place.interpreted.saved = frame->bytecode;
	state->place.interpreted.beyond = beyond == (__s16)beyond ? beyond : 0;
	state->place.interpreted.salt = frame->mirror >> 3;
	state->bytecode = 0;
	if (start < walk->sp) /* it is not whole yet */
		frame->method = JAVA_STUB;
	if (!java_record(walker, frame->method, state->place.word))
		return STEP_END;
	if (state->chunk_end && walk->fp + (frame->locals + 1) * sizeof(__u64) >= state->chunk_end)
		return java_go_to(walker, JAVA_ENTER_CHUNK);
	walk->fp_at = state->chunk_end ? walk->fp : 0;
	walk->fp = frame->caller_fp;
	return java_move(walker, frame->return_address, frame->caller_sp);
}

static __always_inline enum runtime_step java_begin_interpreted(struct walker *walker, bool remote)
{
	struct java_walk *state = java_walk_of(walker);
	struct walk *walk = &walker->scratch->walk;

	state->slot = walk->fp_at;
	walk_fp(walker, remote);
	if (state->chunk_end)
		walk->fp = state->slot + walk->fp * sizeof(__u64);
	if (walker->scratch->head.frames || !walk->at_ip)
		return java_go_to(walker, JAVA_IN_INTERPRETER);
	state->bytecode = hotspot_bytecode_of(user_regs(walker->task));
	state->entering_sp = hotspot_caller_sp_of(user_regs(walker->task));
	__u64 entered_bytes = state->entering_sp - walk->sp;

	if (entered_bytes < JAVA_LARGEST_FRAME && walk->fp - walk->sp >= entered_bytes)
		return java_go_to(walker, JAVA_ENTERING);
	return java_go_to(walker, JAVA_IN_INTERPRETER);
}

/* The stub through which native code calls Java has a frame pointer, and is no frame of the result. */
static __always_inline enum runtime_step java_leave(struct walker *walker, bool remote)
{
	struct walk *walk = &walker->scratch->walk;

	if (java_walk_of(walker)->has_gap || walk_fp(walker, remote) - walk->sp >= JAVA_LARGEST_FRAME)
		return STEP_END;
	walk->fp_at = walk->fp;
	walk->ip = java_peek(walker, walk->fp + sizeof(__u64), remote);
	return java_move(walker, walk->ip, walk->fp + 2 * sizeof(__u64));
}

/* The native rules have failed short of the Java frames, but a thread notes where it has left those. */
static __always_inline enum runtime_step java_resume(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct java_walk *state = java_walk_of(walker);
	struct walk *walk = &walker->scratch->walk;

	if (state->frames || state->has_gap || !(walker->scratch->head.marks & RECORD_INCOMPLETE))
		return STEP_END;
	java_find_thread(walker, remote);
	walk->sp = java_peek(walker, state->thread + layout->thread_last_sp, remote);
	walk->fp_at = state->thread + layout->thread_last_fp;
	walk->ip = java_peek(walker, state->thread + layout->thread_last_ip, remote)
			   ?: java_peek(walker, walk->sp - sizeof(__u64), remote);
	if (!walk->sp || !java_is_code(layout, walk->ip))
		return STEP_END;
	walk_leave_stack(walk);
	walk->is_over = walk->at_ip = false;
	state->has_gap = true;
	return STEP_AGAIN;
}

static __always_inline enum runtime_step java_next(struct walker *walker, bool remote)
{
	const struct java_layout *layout = java_layout_of(walker);
	struct walk *walk = &walker->scratch->walk;

	walk->has_more = true;
	if (walk->is_over)
		return java_resume(walker, remote);
	if (!java_is_code(layout, walk->ip))
		return java_walk_of(walker)->chunk_end ? STEP_END : STEP_NATIVE;
	if (!java_walk_of(walker)->has_seen_wait && java_is_waiting(walker))
		return java_go_to(walker, JAVA_FIND_LOCK);
	if (walk->ip == layout->call_stub)
		return java_leave(walker, remote);
	return java_is_interpreter(layout, walk->ip) ? java_begin_interpreted(walker, remote) : java_begin_blob(walker);
}

static __always_inline enum runtime_step java_step(struct walker *walker, bool remote)
{
	switch (java_walk_of(walker)->phase) {
	case JAVA_NEXT:
		return java_next(walker, remote);
	case JAVA_FIND_BLOB:
		return java_find_blob(walker, remote);
	case JAVA_IN_METHOD:
		return java_compiled_frame(walker, remote);
	case JAVA_IN_STUB:
		return java_stub_frame(walker, remote);
	case JAVA_IN_INTERPRETER:
		return java_interpreted_frame(walker, remote);
	case JAVA_ENTERING:
		return java_entering_frame(walker, remote);
	case JAVA_MEASURE:
		return java_measure_frame(walker, remote);
	case JAVA_RETURN:
		return java_return(walker, remote);
	case JAVA_SEARCH:
		return java_search(walker, remote);
	case JAVA_FIND_CHUNK:
		return java_find_chunk(walker, remote);
	case JAVA_ENTER_CHUNK:
		return java_enter_chunk(walker, remote);
	case JAVA_FIND_LOCK:
		return java_find_lock(walker, remote);
	case JAVA_FIND_BLOCKER:
		return java_find_blocker(walker, remote);
	default:
		return java_record_wait(walker, remote);
	}
}
