/* What the instructions of a Go function do, in terms that fit any processor. Addresses are the file's own. */
#pragma once

#include "lib/elf/go.h"

/* An address as the code works it out: a base and `offset`; then, if it `is_loaded`, the pointer there and `field`.
 * The base is 0 if it `is_fixed`, and otherwise not known. */
struct go_operand {
	bool is_fixed, is_loaded;
	uint64_t offset, field;
};

enum go_stack_change {
	GO_STACK_STAYS,   /* or moves as the function table says */
	GO_STACK_SHIFTED, /* by arithmetic */
	GO_STACK_SET,
};

struct go_instruction {
	uint64_t address, end;
	uint64_t target; /* of a direct call or jump, or 0 */
	bool is_call, goes_on, is_atomic;
	bool writes_frame_pointer;
	bool takes_address; /* of `variable`, and does not access it */
	enum go_stack_change stack;
	uint64_t variable;         /* the fixed address that it names, or 0 */
	struct go_operand subject; /* the memory that an atomic one changes, or a call's first argument */
};

typedef VEC(struct go_instruction) go_code;

/* Up to the first bytes that are no instruction; none for a very large function. The caller frees it. */
go_code go_code_of(const struct go_table *table, const struct go_function *function);
void go_code_free(go_code *code);

/* Where a thread has its current goroutine, from its thread pointer: `offset`, and the word at `slot` if that is not 0.
 */
struct go_thread_slot {
	uint64_t offset, slot;
};

/* From a function that reads it. */
bool go_find_thread_slot(const struct go_table *table, const struct go_function *function,
			 struct go_thread_slot *found);
