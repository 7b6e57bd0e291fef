#include "lib/trace/stall.h"

#include <math.h>

/* A run counts as one draw for each 10 ms, the usual distance of samples. At that rate a chance of one in a million
 * comes up about once in three hours of a busy thread. */
#define DRAW_NS (10 * NS_PER_MS)
#define MAX_CHANCE 1e-6
/* A thread that shares its CPU misses some ticks. With longer gaps, or fewer samples than this share of the ticks, it
 * has probably waited for work in between without that being recorded. */
#define MAX_GAP_NS (8 * DRAW_NS)
#define MIN_DENSITY 0.2
/* While waits are sampled, most short preemptions are not told. One that is shows that there may be many. */
#define MAX_GAP_IF_PREEMPTED_NS (3 * MAX_GAP_NS)
/* A loop is quick if it has turned this often, several times for each stall, and in a small part of a stall's time. A
 * worker whose every job is long has no stalls. */
#define MIN_TURNS 10
#define MIN_TURNS_PER_STALL 3
#define MIN_TIMES_A_TURN 10
/* Without turns, only time can tell the usual from the unusual: the thread has been watched for a while, and stalls are
 * clearly the smaller part of that. */
#define MIN_HISTORY_NS (500 * NS_PER_MS)
#define MAX_STALLED_SHARE 0.45
/* What is known of a thread is halved whenever it covers this long, so that "usual" follows a changing load. */
#define MEMORY_NS (120 * NS_PER_SEC)

struct function {
	uint64_t total_ns, ordinary_ns; /* of its finished runs: all, and those outside stalls */
	bool is_loop;                   /* the thread waits for work under it */

	uint64_t last_observation; /* 0 outside a run */
	uint64_t run_begin_ns, run_ns, run_preempted_ns;
	bool run_is_stall;
};

/* Code outside any file is known by its names alone, and one sample may have a function inlined that the next has as a
 * frame. So there each inlined function counts too. */
static uint32_t count_functions(const struct location *location)
{
	if (!location || location->kind == FRAME_KIND_KERNEL)
		return 0;
	return location->image ? 1 : 1 + location->inlined_count;
}

/* Without a symbol, a return address stands for its function. */
static uint64_t function_key(const struct location *location, uint32_t index)
{
	struct inlined_frame outer = {.function = location->symbol, .file = location->file};
	const struct inlined_frame *frame = index > 0 ? &location->inlined[index - 1] : &outer;

	if (!location->image && frame->function)
		return hash_text(hash_text(0, frame->function), frame->file ?: "");
	return hash_mix(location->image, location->offset - (location->symbol ? location->symbol_offset : 0));
}

static struct function *get_function(struct stall_watch *watch, uint64_t key)
{
	watch->functions.value_size = sizeof(struct function);
	return map_put(&watch->functions, key, NULL);
}

/* Ends the runs of the functions that the latest observation did not have. */
static void end_runs(struct stall_watch *watch)
{
	size_t kept = 0;
	bool stalled = false;

	VEC_FOREACH(key, &watch->open_runs) {
		struct function *function = get_function(watch, *key);

		if (function->last_observation == watch->observations) {
			watch->open_runs.items[kept++] = *key;
			stalled |= function->run_is_stall;
			continue;
		}
		function->total_ns += function->run_ns;
		if (!watch->stalled)
			function->ordinary_ns += function->run_ns;
		function->last_observation = 0;
	}
	watch->open_runs.count = kept;
	if (watch->stalled && !stalled) {
		watch->stalled = false;
		watch->stalled_ns += watch->stall.own_ns;
		watch->stalls++;
	}
}

void stall_interrupt(struct stall_watch *watch)
{
	watch->observations++;
	end_runs(watch);
}

static void forget_half(struct stall_watch *watch)
{
	struct map kept = MAP_OF(struct function);

	MAP_FOREACH(struct function, function, &watch->functions) {
		function->total_ns /= 2;
		function->ordinary_ns /= 2;
		if (function->last_observation)
			function->run_ns = MIN(function->run_ns, watch->total_ns / 2);
		if (function->total_ns >= DRAW_NS || function->is_loop || function->last_observation)
			*(struct function *)map_put(&kept, map_key(function), NULL) = *function;
	}
	map_free(&watch->functions);
	watch->functions = kept;
	watch->total_ns /= 2;
	watch->stalled_ns /= 2;
	watch->idle_ns /= 2;
	watch->turns /= 2;
	watch->stalls /= 2;
}

static uint64_t less(uint64_t ns, uint64_t part_ns)
{
	return ns - MIN(ns, part_ns);
}

bool stall_watch_has_turns(const struct stall_watch *watch)
{
	return watch->turns >= MIN_TURNS && watch->turns >= MIN_TURNS_PER_STALL * (watch->stalls + 1);
}

uint64_t stall_watch_turn_ns(const struct stall_watch *watch)
{
	return less(watch->total_ns, watch->stalled_ns + watch->idle_ns) / MAX(watch->turns, 1);
}

static bool is_otherwise_quick(const struct stall_watch *watch, const struct function *function)
{
	uint64_t ordinary_ns = less(watch->total_ns, watch->stalled_ns + function->run_ns);
	uint64_t busy_ns = less(ordinary_ns, watch->idle_ns);

	if (stall_watch_has_turns(watch) && function->run_ns >= MIN_TIMES_A_TURN * (busy_ns / watch->turns))
		return true;
	double limit_ns = MAX_STALLED_SHARE * (double)less(watch->total_ns, watch->idle_ns);

	return busy_ns >= MIN_HISTORY_NS && (double)(function->total_ns + function->run_ns) <= limit_ns &&
	       (double)(watch->stalled_ns + function->run_ns) <= limit_ns;
}

static bool is_stall(const struct stall_watch *watch, const struct function *function)
{
	if (function->is_loop || function->run_ns < watch->min_ns)
		return false;
	uint64_t wall_ns = less(watch->last_ns - function->run_begin_ns, function->run_preempted_ns);
	uint64_t ordinary_ns = less(watch->total_ns, watch->stalled_ns + function->run_ns);

	/* A run that fills its turn is compared with the idle time too. One in the midst of a rush of work is not. */
	if (watch->turn_ns > function->run_ns + 2 * DRAW_NS)
		ordinary_ns = less(ordinary_ns, watch->idle_ns);
	/* One draw is added for and one against, so that little history proves little. */
	double share = (double)(function->ordinary_ns + DRAW_NS) / (double)(ordinary_ns + 2 * DRAW_NS);

	if ((double)function->run_ns < MIN_DENSITY * (double)wall_ns)
		return false;
	return pow(share, (double)function->run_ns / DRAW_NS) <= MAX_CHANCE && is_otherwise_quick(watch, function);
}

static void extend_run(struct stall_watch *watch, uint64_t key, uint64_t begin_ns, uint64_t ns)
{
	struct function *function = get_function(watch, key);

	if (function->last_observation == watch->observations)
		return;
	if (function->last_observation) {
		function->run_ns += ns;
		function->run_preempted_ns += watch->preempted_ns;
	} else {
		function->run_begin_ns = begin_ns;
		function->run_ns = ns;
		function->run_preempted_ns = 0;
		function->run_is_stall = false;
		vec_push(&watch->open_runs, key);
	}
	function->last_observation = watch->observations;
}

static bool judge_runs(struct stall_watch *watch, uint64_t ns)
{
	bool was_stalled = watch->stalled;

	if (was_stalled)
		watch->stall.own_ns += ns;
	VEC_FOREACH(key, &watch->open_runs) {
		struct function *function = get_function(watch, *key);

		if (function->run_is_stall || !is_stall(watch, function))
			continue;
		function->run_is_stall = true;
		if (!watch->stalled)
			watch->stall = (struct stall){.begin_ns = function->run_begin_ns, .own_ns = function->run_ns};
		watch->stalled = true;
	}
	if (watch->stalled)
		watch->stall.end_ns = watch->last_ns;
	return watch->stalled && !was_stalled;
}

/* While waits are sampled, their lengths are not told. A thread that has waited for work since it was last seen was
 * idle for whatever of that time is not accounted for. */
static void count_unseen_idleness(struct stall_watch *watch, uint64_t now_ns)
{
	if (!watch->has_unseen_idleness)
		return;
	watch->has_unseen_idleness = false;
	if (watch->last_ns == 0)
		return;
	uint64_t ns = less(now_ns, watch->last_ns + watch->preempted_ns);

	watch->total_ns += ns;
	watch->idle_ns += ns;
}

static uint64_t longest_gap_ns(struct stall_watch *watch)
{
	bool was_preempted = watch->preempted_ns > 0;

	VEC_FOREACH(key, &watch->open_runs)
		was_preempted |= get_function(watch, *key)->run_preempted_ns > 0;
	return watch->preempted_ns + (was_preempted ? MAX_GAP_IF_PREEMPTED_NS : MAX_GAP_NS);
}

static bool observe(struct stall_watch *watch, const struct dictionary *dictionary, uint32_t id, uint64_t begin_ns,
		    uint64_t end_ns)
{
	struct stack_room room;
	const struct stack *stack = dictionary_read_stack(dictionary, id, &room);
	uint64_t ns = less(end_ns, begin_ns);

	if (!stack)
		return false;
	if (begin_ns > watch->last_ns + longest_gap_ns(watch))
		stall_interrupt(watch);
	count_unseen_idleness(watch, begin_ns);
	if (watch->total_ns > MEMORY_NS)
		forget_half(watch);
	watch->observations++;
	watch->total_ns += ns;
	watch->turn_ns += ns;
	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct location *location = dictionary_location(dictionary, stack->frames[i]);

		for (uint32_t j = 0; j < count_functions(location); j++)
			extend_run(watch, function_key(location, j), begin_ns, ns);
	}
	watch->preempted_ns = 0;
	end_runs(watch);
	watch->last_ns = end_ns;
	return judge_runs(watch, ns);
}

bool stall_see_sample(struct stall_watch *watch, const struct dictionary *dictionary, uint32_t stack, uint64_t time_ns,
		      uint64_t period_ns)
{
	return observe(watch, dictionary, stack, less(time_ns, period_ns / 2), time_ns + period_ns / 2);
}

bool stall_see_wait(struct stall_watch *watch, const struct dictionary *dictionary, uint32_t stack, uint64_t begin_ns,
		    uint64_t end_ns)
{
	return observe(watch, dictionary, stack, begin_ns, end_ns);
}

void stall_see_idle(struct stall_watch *watch, const struct dictionary *dictionary, uint32_t stack, uint64_t idle_ns,
		    uint64_t turns)
{
	struct stack_room room;
	const struct stack *loop = stack == watch->idle_stack ? NULL : dictionary_read_stack(dictionary, stack, &room);

	stall_interrupt(watch);
	watch->has_unseen_idleness = idle_ns == 0 && (turns > 1 || watch->has_unseen_idleness);
	watch->turns += turns;
	watch->turn_ns = 0;
	watch->total_ns += idle_ns;
	watch->idle_ns += idle_ns;
	if (!loop)
		return;
	watch->idle_stack = stack;
	for (uint32_t i = 0; i < loop->depth; i++) {
		const struct location *location = dictionary_location(dictionary, loop->frames[i]);

		for (uint32_t j = 0; j < count_functions(location); j++)
			get_function(watch, function_key(location, j))->is_loop = true;
	}
}

void stall_see_preemption(struct stall_watch *watch, uint64_t ns)
{
	watch->preempted_ns += ns;
}

void stall_watch_free(struct stall_watch *watch)
{
	map_free(&watch->functions);
	vec_free(&watch->open_runs);
}
