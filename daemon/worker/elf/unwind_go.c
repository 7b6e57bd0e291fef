#include "daemon/worker/elf/unwind_go.h"

#include "bpf/abi/runtimes/go.h"
#include "daemon/worker/arch/go_code.h"
#include "daemon/worker/arch/unwind_sources.h"

/* The runtime has some twenty functions that switch stacks. */
#define MAX_DECODED_FUNCTIONS 256

struct builder {
	const struct go_table *table;
	struct unwind_ranges *ranges;
	size_t steps_left, decodings_left;
};

/* The runtime's functions that change the stack pointer for that of another stack, and their rule while it is changed.
 * After mcall the goroutine may be running elsewhere, so the scheduler's stack ends there. */
static const struct switcher {
	const char *name;
	enum go_switch kind; /* with none, the frame is the outermost */
} switchers[] = {
	{.name = "runtime.systemstack", .kind = GO_FROM_GOROUTINE},
	{.name = "runtime.asmcgocall", .kind = GO_FROM_GOROUTINE},
	{.name = "runtime.morestack", .kind = GO_FROM_PROLOGUE},
	{.name = "runtime.cgocallback", .kind = GO_FROM_C},
	{.name = "runtime.mcall"},
	{.name = "runtime.clone"},
	{.name = "gogo"},
};

static const struct switcher *switcher_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(switchers); i++)
		if (streq(switchers[i].name, name))
			return &switchers[i];
	return NULL;
}

bool go_function_interrupts(const char *name)
{
	return streq(name, "runtime.asyncPreempt") || streq(name, "runtime.sigpanic");
}

static bool fits_rule(int32_t frame_bytes)
{
	return frame_bytes >= 0 && frame_bytes % 8 == 0 && (uint32_t)frame_bytes < UNWIND_MAX_OFFSET;
}

static void add_plain_rows(struct builder *builder, const struct go_function *function)
{
	struct go_steps steps = go_steps_of(builder->table, function, function->frame_sizes);
	bool interrupts = go_function_interrupts(function->name), is_called_by_c = streq(function->name, "crosscall2");

	for (; builder->steps_left && go_steps_next(&steps) && fits_rule(steps.value); builder->steps_left--)
		unwind_ranges_add_row(builder->ranges, steps.start,
				      interrupts ? GO_SWITCH_RULE(GO_INTERRUPTED, steps.value)
						 : unwind_rule_for_go(steps.value, is_called_by_c));
	unwind_ranges_add_row(builder->ranges, steps.end, UNWIND_NONE);
}

/* What the instructions so far have done, in the order of their addresses. */
struct stack_state {
	bool is_away;        /* the stack pointer is not where the table says */
	unsigned departures; /* how often that has come about */
	int32_t body_bytes;  /* the size of the frame that the frame pointer was set for, or 0 */
	bool has_frame_pointer, has_lost_frame_pointer;
};

static void follow(struct stack_state *state, const struct go_instruction *instruction, int32_t frame_bytes,
		   int32_t next_frame_bytes)
{
	if (instruction->stack != GO_STACK_STAYS && next_frame_bytes == frame_bytes) {
		state->departures += !state->is_away;
		state->is_away = !state->is_away || instruction->stack == GO_STACK_SHIFTED;
	}
	if (instruction->writes_frame_pointer) {
		state->has_lost_frame_pointer |= state->is_away;
		state->has_frame_pointer = !state->body_bytes && frame_bytes > 0;
		state->body_bytes = state->body_bytes ?: frame_bytes;
	}
	/* What follows a return is a part of the body again. */
	if (!instruction->goes_on)
		state->has_frame_pointer = state->body_bytes > 0 && next_frame_bytes >= state->body_bytes;
}

static unsigned rule_in(const struct stack_state *state, const struct switcher *switcher, int32_t frame_bytes)
{
	if (switcher && state->is_away && state->departures == 1)
		return switcher->kind ? GO_SWITCH_RULE(switcher->kind, frame_bytes) : UNWIND_OUTERMOST;
	if (switcher ? !state->is_away : state->departures == 0)
		return unwind_rule_for_go(frame_bytes, false);
	/* Other functions switch on some paths only, such as those that call the vDSO. */
	if (state->has_frame_pointer)
		return state->has_lost_frame_pointer ? UNWIND_NONE : GO_SWITCH_RULE(GO_FRAME_POINTER, 0);
	return state->body_bytes > 0 && !state->is_away ? unwind_rule_for_go(frame_bytes, false) : UNWIND_NONE;
}

static void add_switching_rows(struct builder *builder, const struct go_function *function)
{
	_cleanup_(go_code_free) go_code code = {};
	struct go_steps steps = go_steps_of(builder->table, function, function->frame_sizes);
	const struct switcher *switcher = switcher_named(function->name);
	struct stack_state state = {};
	uint64_t end = function->start;

	if (builder->decodings_left > 0 && go_steps_next(&steps)) {
		builder->decodings_left--;
		code = go_code_of(builder->table, function);
	}
	VEC_FOREACH(instruction, &code) {
		int32_t frame_bytes = steps.value;

		if (!fits_rule(frame_bytes))
			break;
		unwind_ranges_add_row(builder->ranges, instruction->address, rule_in(&state, switcher, frame_bytes));
		end = instruction->end;
		if (end >= steps.end && !go_steps_next(&steps))
			break;
		follow(&state, instruction, frame_bytes, steps.value);
	}
	unwind_ranges_add_row(builder->ranges, end, UNWIND_NONE);
}

static bool returns_from_signal(const struct go_function *function)
{
	return streq(function->name, "runtime.sigreturn") || streq(function->name, "runtime.sigreturn__sigaction");
}

/* A goroutine that is preempted in its prologue gets to the scheduler through morestack, and is then gone. To Go the
 * signal handler is outermost too, but the kernel has saved what it interrupted. */
static bool is_outermost(const struct go_table *table, const struct go_function *function)
{
	if (function->flags & GO_FLAG_TOP_FRAME)
		return !streq(function->name, "runtime.sigtramp");
	return function->start == table->file->layout.entry || streq(function->name, "runtime.goschedImpl") ||
	       streq(function->name, "runtime.preemptPark");
}

bool unwind_add_go(struct elf_file *file, struct unwind_ranges *ranges)
{
	struct builder builder = {.table = go_table_of(file),
				  .ranges = ranges,
				  .steps_left = UNWIND_MAX_ROWS,
				  .decodings_left = MAX_DECODED_FUNCTIONS};
	struct go_function function, next;

	for (uint64_t i = 0; builder.table && go_function_at(builder.table, i, &function); i++) {
		/* A handler returns to the first byte of that code, and the walk looks up the byte before. */
		bool takes_byte = returns_from_signal(&function);
		bool gives_byte = go_function_at(builder.table, i + 1, &next) && returns_from_signal(&next);

		if (!unwind_ranges_begin(ranges, function.start - takes_byte, function.size + takes_byte - gives_byte,
					 false))
			continue;
		if (takes_byte)
			unwind_ranges_add_row(ranges, function.start - 1, UNWIND_SIGNAL);
		else if (is_outermost(builder.table, &function))
			unwind_ranges_add_row(ranges, function.start, UNWIND_OUTERMOST);
		else if (function.flags & GO_FLAG_WRITES_SP)
			add_switching_rows(&builder, &function);
		else
			add_plain_rows(&builder, &function);
	}
	return builder.table;
}
