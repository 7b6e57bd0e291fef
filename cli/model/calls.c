/* Pairs entries with exits: syscalls, library calls and functions. In doubt a call is unfinished and its exit unpaired.
 */
#include "cli/model/internal.h"

#define EMIT_CALL(model, callback, call, flags)        \
	do {                                           \
		if (close_call(model, call, flags))    \
			NOTIFY(model, callback, call); \
	} while (0)

static bool close_call(const struct model *model, struct call *call, uint32_t flags)
{
	call_weigh(model, call);
	return span_close(model, &call->span, flags);
}

/* An exit in a burst is of a call that was in progress when the burst began, unless `earliest_ns` is later. */
static struct call unpaired(const struct model *model, const struct task *task, const struct entry *exit,
			    uint64_t earliest_ns)
{
	const struct burst *burst = model_burst_of(model, exit);
	struct call call = {.span = {.begin_ns = model->at_ns, .flags = SPAN_NO_BEGIN},
			    .thread = &task->record->thread,
			    .exit = exit};

	if (exit->flags & ENTRY_IN_BURST)
		call.span.flags |= SPAN_SAMPLED;
	if (burst && model->at_ns <= burst->to_ns)
		call.span.begin_ns = MIN(model->at_ns, MAX(MAX(burst->from_ns, earliest_ns), call.thread->start_ns));
	return call;
}

/* Adds the part of the open interval that lies within the syscall. */
void syscall_charge(const struct model *model, struct task *task)
{
	uint64_t begin_ns = MAX(MAX(task->interval.span.begin_ns, task->syscall.span.begin_ns), model->from_ns);

	if (model->at_ns <= begin_ns)
		return;
	if (task->syscall_entry.flags & ENTRY_IN_BURST) {
		task->syscall.runnable_ns +=
			task->interval.preempted && task->interval.weight <= 1 ? model->at_ns - begin_ns : 0;
		return;
	}
	task->charged_ns = model->at_ns;
	if (task->interval.activity == ACTIVITY_BLOCKED)
		task->syscall.blocked_ns += model->at_ns - begin_ns;
	else if (task->interval.activity == ACTIVITY_RUNNABLE && !task->guessed)
		task->syscall.runnable_ns += model->at_ns - begin_ns;
}

void syscall_see_interval(struct model *model, struct task *task, const struct interval *interval)
{
	uint64_t others_ns = span_ns(&interval->span) * (interval->weight - 1);

	bursts_see_interval(model, task, interval);
	if (!task->in_syscall || (task->syscall_entry.flags & ENTRY_IN_BURST))
		return;
	/* The wait itself is charged already, but not those that it stands for. */
	if (interval->activity == ACTIVITY_BLOCKED)
		task->syscall.blocked_ns += others_ns;
	else if (interval->activity == ACTIVITY_RUNNABLE)
		task->syscall.runnable_ns += others_ns;
}

static void end_syscall(struct model *model, struct task *task, const struct entry *exit, uint32_t flags)
{
	task->in_syscall = false;
	if (!(model->wants & WANT_SYSCALLS))
		return;
	if (!exit)
		syscall_charge(model, task);
	task->syscall.exit = exit;
	if (!close_call(model, &task->syscall, flags))
		return;
	if (task->syscall.burst)
		task->syscall.blocked_ns = bursts_take_wait_ns(model, task);
	NOTIFY(model, syscall, &task->syscall);
}

void syscall_close(struct model *model, struct task *task, uint32_t flags)
{
	if (task->in_syscall)
		end_syscall(model, task, NULL, flags);
}

/* The reader's strings last only until its next entry. */
static void keep_syscall_entry(struct task *task, const struct entry *entry)
{
	struct entry *kept = &task->syscall_entry;
	size_t size = 0;

	*kept = *entry;
	kept->payload = (struct bytes){0};
	for (unsigned i = 0; i < entry->data_count; i++)
		size += entry->data[i].size;
	if (size == 0)
		return;
	vec_reserve(&task->syscall_strings, size);
	uint8_t *to = task->syscall_strings.items;

	for (unsigned i = 0; i < entry->data_count; i++) {
		kept->data[i].data = to;
		if (entry->data[i].size > 0)
			to = mempcpy(to, entry->data[i].data, entry->data[i].size);
	}
}

static void begin_syscall(struct model *model, struct task *task, const struct entry *entry)
{
	uint32_t flags;

	if (task->waiting)
		waits_abandon(model, task);
	syscall_close(model, task, SPAN_CUT_BY_LOSS);
	task->early_wake.seen = false;
	task->early_release.woken = false;
	task->in_syscall = true;
	task->last_syscall_ns = model->at_ns;
	task->burst_wait_ns = 0;
	task->syscall = (struct call){
		.span.begin_ns = model->at_ns, .thread = &task->record->thread, .entry = &task->syscall_entry};
	if (model->wants & WANT_SYSCALLS) {
		keep_syscall_entry(task, entry);
	} else {
		task->syscall_entry.as.SYSCALL_ENTRY.number = entry->as.SYSCALL_ENTRY.number;
		task->syscall_entry.flags = entry->flags;
		task->syscall_entry.processor = entry->processor;
	}
	if (!model_can_pair(model, entry, &flags))
		syscall_close(model, task, flags);
}

static void end_unpaired_syscall(struct model *model, struct task *task, const struct entry *exit)
{
	if (!(model->wants & WANT_SYSCALLS))
		return;
	struct call call = unpaired(model, task, exit, task->last_syscall_ns);

	if (exit->flags & ENTRY_IN_BURST)
		call.blocked_ns = bursts_take_wait_ns(model, task);
	EMIT_CALL(model, syscall, &call, 0);
}

void syscall_add(struct model *model, struct task *task, const struct entry *entry)
{
	if (entry->type == EV_SYSCALL_ENTRY) {
		begin_syscall(model, task, entry);
		return;
	}
	if (entry->type != EV_SYSCALL_EXIT)
		return;
	/* rt_sigreturn leaves with the number -1. */
	bool same = entry->as.SYSCALL_EXIT.number == task->syscall_entry.as.SYSCALL_ENTRY.number ||
		    (int64_t)entry->as.SYSCALL_EXIT.number == -1;

	if (task->in_syscall && same && !(entry->flags & ENTRY_UNPAIRED)) {
		end_syscall(model, task, entry, 0);
	} else {
		syscall_close(model, task, SPAN_CUT_BY_LOSS);
		end_unpaired_syscall(model, task, entry);
	}
	task->last_syscall_ns = model->at_ns;
}

static void pop_call(struct model *model, struct task *task, const struct entry *exit, uint32_t flags)
{
	const struct entry *entry = &task->calls.items[--task->calls.count];
	struct call call = {
		.span.begin_ns = entry->time_ns, .thread = &task->record->thread, .entry = entry, .exit = exit};

	EMIT_CALL(model, library_call, &call, flags);
}

void calls_close(struct model *model, struct task *task, uint32_t flags)
{
	while (task->calls.count > 0)
		pop_call(model, task, NULL, flags);
}

/* Ends the calls inside the open one of this type, which then is on top. Returns false if there is none. */
static bool unwind_to_call(struct model *model, struct task *task, uint32_t type)
{
	size_t depth = task->calls.count;

	while (depth > 0 && task->calls.items[depth - 1].type != type)
		depth--;
	while (depth > 0 && task->calls.count > depth)
		pop_call(model, task, NULL, SPAN_UNFINISHED);
	return depth > 0;
}

static bool repeats_inputs(const struct entry *before, const struct entry *after)
{
	/* pthread_create gives the new thread first, and a join may learn the child's id only as it returns. */
	if (before->type == EV_BEFORE_PTHREAD_CREATE || before->type == EV_BEFORE_PTHREAD_JOIN)
		return true;
	/* Whatever the type, its first input tells one call from another. */
	return memcmp(before->arg, after->arg, sizeof(*before->arg)) == 0;
}

/* None of these functions calls itself, so one that begins again was left without a return. That also bounds how
 * many are open. */
void calls_add(struct model *model, struct task *task, const struct entry *entry)
{
	if (entry->flags & ENTRY_IN_BURST) {
		struct call call = {.span.begin_ns = model->at_ns, .thread = &task->record->thread, .entry = entry};

		if (event_table[entry->type].phase == PHASE_BEGIN)
			EMIT_CALL(model, library_call, &call, SPAN_SAMPLED);
	} else if (event_table[entry->type].phase == PHASE_BEGIN) {
		uint32_t flags;

		if (unwind_to_call(model, task, entry->type))
			pop_call(model, task, NULL, SPAN_UNFINISHED);
		vec_push(&task->calls, *entry);
		task->calls.items[task->calls.count - 1].data_count = 0;
		task->calls.items[task->calls.count - 1].payload = (struct bytes){0};
		if (!model_can_pair(model, entry, &flags))
			calls_close(model, task, flags);
	} else if (event_table[entry->type].phase == PHASE_END) {
		bool open = unwind_to_call(model, task, entry->type - 1);

		if (open && repeats_inputs(&task->calls.items[task->calls.count - 1], entry) &&
		    !(entry->flags & ENTRY_UNPAIRED)) {
			pop_call(model, task, entry, 0);
			return;
		}
		struct call call = unpaired(model, task, entry, 0);

		if (open)
			pop_call(model, task, NULL, SPAN_UNFINISHED);
		EMIT_CALL(model, library_call, &call, 0);
	}
}

static void pop_function(struct model *model, struct task *task, const struct entry *exit, uint32_t flags)
{
	const struct open_function *open = &task->functions.items[--task->functions.count];
	const struct thread *thread = &task->record->thread;
	struct entry entry = {
		.time_ns = open->begin_ns,
		.type = EV_FUNCTION_ENTRY,
		.tid = thread->tid,
		.pid = thread->process->pid,
		.cpu = open->cpu,
		.location = open->location,
		.stack = open->stack,
		.flags = open->weight ? ENTRY_IN_BURST : 0,
		.weight = open->weight,
		.arg_count = 1,
		.as.FUNCTION_ENTRY = {.frame = open->frame},
	};
	struct call call = {.span.begin_ns = open->begin_ns,
			    .thread = thread,
			    .entry = &entry,
			    .exit = exit,
			    .depth = task->functions.count,
			    .child_ns = open->child_ns};

	EMIT_CALL(model, function, &call, flags);
	if (call.span.end_ns < model->from_ns)
		return;
	if (call.depth > 0)
		task->functions.items[call.depth - 1].child_ns += span_ns(&call.span);
	else
		task->outermost_ns += span_ns(&call.span);
}

void functions_close(struct model *model, struct task *task, uint32_t flags)
{
	while (task->functions.count > 0)
		pop_function(model, task, NULL, flags);
}

/* Stacks grow down, so functions with a lower frame have been left, by longjmp or an exception. Several share a
 * frame if they were inlined or tail-called. Returns the depth of the one at this location, counted from 1, or 0. */
static size_t unwind_to_frame(struct model *model, struct task *task, uint64_t frame, uint32_t location)
{
	while (task->functions.count > 0 && task->functions.items[task->functions.count - 1].frame < frame)
		pop_function(model, task, NULL, SPAN_UNFINISHED);
	for (size_t depth = task->functions.count; depth > 0 && task->functions.items[depth - 1].frame == frame;
	     depth--)
		if (!location || task->functions.items[depth - 1].location == location)
			return depth;
	return 0;
}

/* One that was open when the burst began has called all that has ended in the burst so far. */
static void end_unpaired_function(struct model *model, struct task *task, const struct entry *exit)
{
	struct call call = unpaired(model, task, exit, task->functions.count > 0 ? model->at_ns : 0);

	call.depth = task->functions.count;
	if (!close_call(model, &call, 0))
		return;
	if (call.burst && call.depth == 0)
		call.child_ns = TAKE(task->outermost_ns, span_ns(&call.span));
	NOTIFY(model, function, &call);
}

void functions_add(struct model *model, struct task *task, const struct entry *entry)
{
	size_t depth = unwind_to_frame(model, task, entry->as.FUNCTION_ENTRY.frame, entry->location);

	if (entry->type == EV_FUNCTION_ENTRY) {
		uint32_t weight = entry->flags & ENTRY_IN_BURST ? MAX(entry->weight, 1) : 0, flags;

		while (depth > 0 && task->functions.count >= depth)
			pop_function(model, task, NULL, SPAN_UNFINISHED);
		if (task->functions.count == MAX_OPEN_FUNCTIONS)
			functions_close(model, task, SPAN_CUT_BY_LOSS);
		vec_push(&task->functions, (struct open_function){.frame = entry->as.FUNCTION_ENTRY.frame,
								  .begin_ns = model->at_ns,
								  .weight = weight,
								  .location = entry->location,
								  .stack = entry->stack,
								  .cpu = entry->cpu});
		if (!model_can_pair(model, entry, &flags))
			functions_close(model, task, flags);
		return;
	}
	depth = depth ?: unwind_to_frame(model, task, entry->as.FUNCTION_ENTRY.frame, 0);
	if (depth == 0) {
		end_unpaired_function(model, task, entry);
		return;
	}
	while (task->functions.count > depth)
		pop_function(model, task, NULL, SPAN_UNFINISHED);
	if (entry->as.FUNCTION_EXIT.end == FUNCTION_ABANDONED)
		pop_function(model, task, NULL, SPAN_UNFINISHED);
	else
		pop_function(model, task, entry, 0);
}
