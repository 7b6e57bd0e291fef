/* V8, as node has it: puts JavaScript functions in the place of V8's frames, and leaves out those of its stubs.
 *
 * V8 runs two kinds of code that have no unwind rules: its builtins, which are part of the program and include the
 * interpreter, and what it compiles. Both chain their frames by frame pointers. */
#pragma once

#include "bpf/abi/runtimes/node.h"
#include "bpf/arch/v8_arch.h"
#include "bpf/core/walk.h"

#define NODE_MOST_MARKER 128

struct node_walk {
	__u64 shared_map;      /* the map of a SharedFunctionInfo, once one has been seen */
	__u64 left_callee;     /* the walk has just left code without a frame, so its ip is a guess */
	__u64 bytecode_offset; /* from a register, for the frame at hand */
	__u64 context, function;
	union node_frame frame;
};

static __always_inline const struct node_layout *node_layout_of(const struct walker *walker)
{
	return (const void *)walker->layout->own;
}

static __always_inline struct node_walk *node_walk_of(const struct walker *walker)
{
	return (void *)walker->scratch->walk.own;
}

/* Leaves the first words of the buffer alone. 0 if it cannot be read. */
static __always_inline __u64 node_peek(struct walker *walker, __u64 address, bool remote)
{
	__u64 *word = &walker->scratch->walk.buffer[V8_SHARED_WORDS];

	walk_copy(walker, word, sizeof(*word), address, remote);
	return *word;
}

static __always_inline __u16 node_type_in(struct walker *walker, __u64 map, bool remote)
{
	return node_peek(walker, map - V8_POINTER_TAG + V8_MAP_TYPE, remote);
}

static __always_inline __u64 node_shared_word(const struct walker *walker, __u64 index)
{
	opaque(index);
	return walker->scratch->walk.buffer[index % V8_SHARED_WORDS];
}

/* Fills in the frame's function. False if the frame has none, or the collector is moving it. */
static __always_inline bool node_find_function(struct walker *walker, bool remote)
{
	const struct node_layout *layout = node_layout_of(walker);
	struct node_walk *state = node_walk_of(walker);
	__u64 *words = walker->scratch->walk.buffer;
	__u64 shared = node_peek(walker, state->function - V8_POINTER_TAG + layout->function_shared, remote);

	state->frame.shared = shared / sizeof(__u64);
	if (!walk_copy(walker, words, V8_SHARED_WORDS * sizeof(*words), shared - V8_POINTER_TAG, remote))
		return false;
	if (words[0] != state->shared_map && node_type_in(walker, words[0], remote) != layout->shared_type)
		return false;
	state->shared_map = words[0];
	state->frame.shared_check = node_shared_check(node_shared_word(walker, layout->shared_script),
						      node_shared_word(walker, layout->shared_ids));
	return V8_IS_POINTER(words[0]);
}

/* Whether the thread was interrupted in code that has no frame, so that the frame at hand is its caller's. For a
 * builtin that is assumed, and the worker finds out if the caller's address is none. */
static __always_inline bool node_lacks_frame(struct walker *walker, bool is_builtin, bool remote)
{
	struct node_walk *state = node_walk_of(walker);
	struct walk *walk = &walker->scratch->walk;
	struct pt_regs *regs = user_regs(walker->task);

	if (is_builtin) {
		if (ip_of(regs) == walk->ip &&
		    v8_bytecode(regs) == walk_read(walker, walk->fp - V8_FRAME_BYTECODE, remote))
			state->bytecode_offset = v8_bytecode_offset(regs);
		return true;
	}
	if (walk->ip - v8_called_code(regs) < V8_PROLOGUE_BYTES)
		return v8_called_function(regs) != state->function;
	return v8_is_returning(node_peek(walker, walk->ip, remote));
}

static __always_inline void node_leave_callee(struct walker *walker, bool remote)
{
	struct walk *walk = &walker->scratch->walk;

	walk->ip = walk_read(walker, walk->sp, remote);
	if (walk->ip == walk->fp)
		walk->ip = walk_read(walker, walk->sp + sizeof(__u64), remote);
	walk->at_ip = false;
	node_walk_of(walker)->left_callee = true;
}

static __always_inline void node_find_place(struct walker *walker, bool is_compiled, bool remote)
{
	struct node_walk *state = node_walk_of(walker);
	struct walk *walk = &walker->scratch->walk;

	if (is_compiled) {
		state->frame.is_compiled = true;
		state->frame.place = walk->ip - !walk->at_ip;
		state->frame.code_check = node_code_check(node_peek(walker, state->frame.place, remote));
	} else if (state->bytecode_offset) {
		state->frame.place = state->bytecode_offset;
	} else if (walk->sp <= walk->fp - V8_FRAME_BYTECODE_OFFSET) {
		__u64 offset = walk_read(walker, walk->fp - V8_FRAME_BYTECODE_OFFSET, remote);

		state->frame.place = V8_IS_INTEGER(offset) ? V8_INTEGER(offset) : 0;
	}
}

static __always_inline enum runtime_step node_to_caller(struct walker *walker, bool remote)
{
	struct scratch *scratch = walker->scratch;
	struct node_walk *state = node_walk_of(walker);

	state->left_callee = state->bytecode_offset = 0;
	if (walk_to_caller(walker, &scratch->walk, UNWIND_BY_FRAME_POINTER, remote))
		return STEP_AGAIN;
	if (!scratch->head.frames)
		walk_record(scratch, scratch->walk.ip);
	return STEP_END;
}

/* For a frame that has an object where a function has its context. Returns false if it is no frame of V8's. */
static __always_inline bool node_describe_frame(struct walker *walker, bool is_compiled, bool remote)
{
	const struct node_layout *layout = node_layout_of(walker);
	struct node_walk *state = node_walk_of(walker);

	state->frame.word[0] = state->frame.word[1] = 0;
	if (node_find_function(walker, remote)) {
		node_find_place(walker, is_compiled, remote);
		return true;
	}
	__u64 map = node_peek(walker, state->context - V8_POINTER_TAG, remote);
	__u16 type = node_type_in(walker, map, remote);

	/* In node 18 a regular expression has the string that it searches there. */
	state->frame.word[0] = type < V8_FIRST_NONSTRING_TYPE ? NODE_REGULAR_EXPRESSION : NODE_UNREADABLE;
	state->frame.word[1] = 0;
	if (type < V8_FIRST_NONSTRING_TYPE)
		return V8_IS_POINTER(map) && is_compiled;
	return type >= layout->first_context_type && type <= layout->last_context_type &&
	       V8_IS_POINTER(state->function);
}

static __always_inline enum runtime_step node_step(struct walker *walker, bool remote)
{
	const struct node_layout *layout = node_layout_of(walker);
	struct node_walk *state = node_walk_of(walker);
	struct scratch *scratch = walker->scratch;
	struct walk *walk = &scratch->walk;
	bool is_compiled = walk->rule == UNWIND_GUESS;

	if (!is_compiled && walk->rule != UNWIND_V8_BUILTIN && !state->left_callee)
		return STEP_NATIVE;
	__u64 fp = walk_fp(walker, remote);

	/* A frame that is still being built has only what an earlier one left there. */
	state->function = walk->sp <= fp - V8_FRAME_FUNCTION ? walk_read(walker, fp - V8_FRAME_FUNCTION, remote) : 0;
	state->context = walk->sp <= fp - V8_FRAME_CONTEXT ? walk_read(walker, walk->fp - V8_FRAME_CONTEXT, remote) : 0;
	if (state->context == layout->expression_marker) {
		state->frame.word[0] = NODE_REGULAR_EXPRESSION;
		state->frame.word[1] = 0;
	} else if (!V8_IS_POINTER(state->context)) {
		/* WebAssembly and the code of other compilers stay addresses, which a perf map may name. */
		if (is_compiled && (state->context == layout->wasm_marker || state->context > NODE_MOST_MARKER))
			return STEP_NATIVE;
		return node_to_caller(walker, remote);
	} else if (walk->at_ip && V8_IS_POINTER(state->function) && node_lacks_frame(walker, !is_compiled, remote)) {
		node_leave_callee(walker, remote);
		return STEP_AGAIN;
	} else if (!node_describe_frame(walker, is_compiled, remote)) {
		return is_compiled && !walk->at_ip && !state->left_callee ? STEP_NATIVE
									  : node_to_caller(walker, remote);
	}
	if (!walk_record_pair(scratch, TAG_FRAME, state->frame.word[0], state->frame.word[1]))
		return STEP_END;
	return node_to_caller(walker, remote);
}
