/* Why a thread was or was not running, in words. */
#pragma once

#include "cli/model/model.h"
#include "cli/symbols/names.h"

/* What lasts of an interval once its callback is over. */
struct cause {
	const struct object *object;
	int16_t syscall;
	uint8_t activity, state, kind;
	bool preempted;
	struct syscall_abi abi;
};

struct cause cause_of(const struct interval *interval);
/* Of indexes, not of pointers, so that it is the same in every run. */
uint64_t cause_hash(uint64_t hash, const struct cause *cause);
/* "running", "preempted", "mutex stats_lock", "epoll_wait". Where the syscall is unknown, the name comes from the
 * stack. Raw text, which the caller frees. */
char *cause_text(const struct cause *cause, uint32_t stack, const struct dictionary *dictionary, struct names *names);
const char *activity_name(enum activity activity);

/* How many of the innermost frames are the C library's, or 0 if all are. */
uint32_t libc_frames_on_top(const struct dictionary *dictionary, const struct stack *stack);
/* The depth without _start, start_thread and the like. The program's entry point is the frame outside libc's. */
uint32_t depth_without_start(const struct dictionary *dictionary, const struct stack *stack, uint32_t first);
