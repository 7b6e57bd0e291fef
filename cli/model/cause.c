#include "cli/model/cause.h"

#include "lib/base/map.h"
#include "proto/events.h"
#include "proto/syscalls.h"

struct cause cause_of(const struct interval *interval)
{
	struct cause cause = {.activity = interval->activity, .syscall = NO_SYSCALL, .preempted = interval->preempted};

	if (interval->activity != ACTIVITY_BLOCKED)
		return cause;
	cause.state = interval->state;
	cause.object = interval->object;
	if (cause.object) {
		cause.kind = cause.object->kind;
	} else if (interval->syscall < SYSCALL_LIMIT && cause.state != THREAD_STOPPED && cause.state != THREAD_TRACED) {
		cause.syscall = (int16_t)interval->syscall;
		cause.abi = interval->abi;
	}
	/* Each thread has its own word to be joined on, and its address means nothing to anyone. */
	if (cause.kind == LOCK_JOIN)
		cause.object = NULL;
	return cause;
}

uint64_t cause_hash(uint64_t hash, const struct cause *cause)
{
	uint64_t why = (uint64_t)(uint16_t)cause->syscall << 32 | (uint64_t)cause->activity << 24 | cause->state << 16 |
		       cause->kind << 8 | cause->preempted << 1 | cause->abi.compat;

	return hash_mix(hash_mix(hash, cause->object ? cause->object->index + 1 : 0), why);
}

const char *activity_name(enum activity activity)
{
	static const char *const names[ACTIVITY_COUNT] = {"unknown", "running", "runnable", "blocked"};

	return names[activity];
}

uint32_t libc_frames_on_top(const struct dictionary *dictionary, const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->depth; i++)
		if (!location_is_libc(dictionary, stack->frames[i]))
			return i;
	return 0;
}

uint32_t depth_without_start(const struct dictionary *dictionary, const struct stack *stack, uint32_t first)
{
	uint32_t depth = stack->depth;

	if (stack->incomplete)
		return depth;
	if (depth > first + 2 && location_is_libc(dictionary, stack->frames[depth - 2]))
		depth--;
	while (depth > first && location_is_libc(dictionary, stack->frames[depth - 1]))
		depth--;
	return depth > first ? depth : stack->depth;
}

/* The C library function that the program itself called, or NULL. */
static const char *called_function(uint32_t id, const struct dictionary *dictionary, struct names *names)
{
	struct stack_room room;
	const struct stack *stack = dictionary_read_stack(dictionary, id, &room);
	uint32_t count = stack ? libc_frames_on_top(dictionary, stack) : 0;
	const struct frame_name *frame = count ? names_frame(names, stack->frames[count - 1]) : NULL;

	return frame && frame->has_symbol ? frame->function : NULL;
}

static char *blocked_text(const struct cause *cause, uint32_t stack, const struct dictionary *dictionary,
			  struct names *names)
{
	if (cause->state == THREAD_STOPPED || cause->state == THREAD_TRACED)
		return xstrdup(cause->state == THREAD_STOPPED ? "stopped by a signal" : "stopped by ptrace");
	if (cause->kind == LOCK_JOIN)
		return xstrdup("pthread_join");
	if (cause->object && cause->kind == LOCK_GIL)
		return object_name_copy(cause->object);
	if (cause->object) {
		_free_ char *name = object_name_copy(cause->object);

		return xasprintf("%s %s", arg_value_name(ARG_LOCK_KIND, cause->kind), name);
	}
	const char *call = cause->syscall >= 0 ? syscall_name(cause->syscall, cause->abi) : NULL;

	call = call ?: called_function(stack, dictionary, names);
	if (cause->state == THREAD_UNINTERRUPTIBLE)
		return call ? xasprintf("%s (uninterruptible)", call) : xstrdup("uninterruptible wait");
	return xstrdup(call ?: "sleep");
}

char *cause_text(const struct cause *cause, uint32_t stack, const struct dictionary *dictionary, struct names *names)
{
	if (cause->activity == ACTIVITY_BLOCKED)
		return blocked_text(cause, stack, dictionary, names);
	if (cause->activity == ACTIVITY_RUNNABLE)
		return xstrdup(cause->preempted ? "preempted" : "waiting for a CPU");
	return xstrdup(activity_name(cause->activity));
}
