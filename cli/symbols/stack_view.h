/* Which frames of a stack matter to a reader, by their roles, and the line of text that shows them. */
#pragma once

#include "cli/symbols/names.h"

/* The index of the frame that text leads with and that time is charged to: the innermost of the program's own. Failing
 * that, of a package, of a standard library that is interpreted, or the innermost outside the C library; else 0. */
uint32_t stack_lead(struct stack_names stack);
/* Whether text leaves this frame out of a stack that leads with that one. */
bool frame_is_folded(const struct frame_name *frame, const struct frame_name *lead);
/* The index of the function that a CPU sample counts for. It passes over the kernel, an interpreter's machine code and
 * what is inlined from the standard library. */
uint32_t stack_self(struct stack_names stack);
/* Where to end the frames from `first` to `end`, so as to leave out those with which Rust starts a thread. */
uint32_t stack_end_before_start(struct stack_names stack, uint32_t first, uint32_t end);
/* The innermost frame that is not folded and in which the stack differs from the other, or NULL. */
const struct frame_name *stack_difference(struct stack_names stack, struct stack_names other);
/* Equal for stacks that read the same: they differ only in folded frames and in the depth of a recursion. */
uint64_t stack_reading_hash(struct stack_names stack);

struct stack_view {
	uint32_t first, end; /* the frames to show */
	uint32_t limit;      /* how many names there is room for */
	bool prefers_names;  /* frames without a name are passed over wherever a named one follows */
};

/* "inner < (3 more) < descend x41 < outer < ...". Raw text, which the caller frees. */
char *stack_view_text(struct stack_names stack, struct stack_view view);
/* Every frame, with its whole name. */
char *stack_whole_text(struct stack_names stack);
/* One frame as stack_view_text shows it. */
char *frame_text(const struct frame_name *frame);
