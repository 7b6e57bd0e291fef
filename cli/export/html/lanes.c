#include "cli/export/html/lanes.h"

#include "cli/diagnosis/diagnosis.h"
#include "cli/export/html/lane.h"

#define MAX_LANES 600
/* The lanes share these. */
#define ALL_CELLS 150000
#define ALL_BARS 32000
#define MOST_CELLS 4096
/* Among hundreds of lanes, the most important still have this many. */
#define FIRST_LANES 8
#define BARS_OF_FIRST_LANES 1000

struct surveyed_thread {
	uint32_t index;
	uint64_t state_ns[STATE_COUNT];
	bool is_named; /* by a finding */
	bool is_peer, is_sampled;
	struct shown_thread *shown; /* NULL if it gets no lane */
};

struct shown_thread {
	struct surveyed_thread *surveyed;
	uint32_t number; /* from 1, in the order of importance */
	struct label label;
	char process[NAME_BYTES];
	uint32_t tid, pid;
	uint64_t running_ns; /* as the diagnosis has it, which knows it while waits are sampled too */
	struct lane *lane;
	struct bar hold;        /* the latest, which may yet grow */
	struct hold exact_hold; /* the latest that the pthread zone saw */
};

struct lanes {
	const struct report *report; /* of the pass in hand */
	struct map threads;          /* by index, to struct surveyed_thread */
	VEC(struct shown_thread) shown;
	struct lane_pool pool;
};

/* A thread that waits for its child to end has nothing to do, unless that wait counts. */
static enum page_state state_of_wait(const struct wait *wait)
{
	return wait->doing.class == WAIT_CHILD && !wait->counts ? STATE_IDLE : state_of_class(wait->doing.class);
}

/* STATE_COUNT if the interval is a wait, or is not known. */
static enum page_state state_of_interval(const struct lanes *lanes, const struct interval *interval)
{
	if (interval->activity == ACTIVITY_RUNNING)
		return STATE_RUNNING;
	if (interval->activity == ACTIVITY_UNKNOWN && model_samples_waits(lanes->report->input->model))
		return STATE_BUSY;
	return STATE_COUNT;
}

static struct surveyed_thread *survey(struct lanes *lanes, const struct thread *thread, enum page_state state,
				      uint64_t ns)
{
	struct surveyed_thread *surveyed = map_put(&lanes->threads, thread->index, NULL);

	surveyed->index = thread->index;
	surveyed->is_peer = thread->process->peer_of != 0;
	surveyed->state_ns[state] += ns;
	surveyed->is_sampled |= state == STATE_BUSY;
	return surveyed;
}

/* The waits that a sampled one stands for lie in the time between the recorded ones. */
static void survey_wait(void *context, const struct wait *wait)
{
	if (span_ns(&wait->span) > 0)
		survey(context, wait->doing.thread, state_of_wait(wait), span_ns(&wait->span))->is_sampled |=
			wait->weight > 1;
}

static void survey_interval(void *context, const struct interval *interval)
{
	enum page_state state = state_of_interval(context, interval);

	if (state != STATE_COUNT && span_ns(&interval->span) > 0)
		survey(context, interval->thread, state, span_ns(&interval->span));
}

struct lanes *lanes_new(const struct report *summary)
{
	static const struct wait_observer observer = {.wait = survey_wait, .interval = survey_interval};
	struct lanes *lanes = xcalloc(1, sizeof(*lanes));

	lanes->report = summary;
	lanes->threads = MAP_OF(struct surveyed_thread);
	wait_graph_observe(report_wait_graph(summary), &observer, lanes);
	return lanes;
}

void lanes_free(struct lanes *lanes)
{
	if (!lanes)
		return;
	VEC_FOREACH(shown, &lanes->shown)
		lane_free(shown->lane);
	vec_free(&lanes->shown);
	map_free(&lanes->threads);
	lane_pool_free(&lanes->pool);
	free(lanes);
}

static uint64_t working_ns(const struct surveyed_thread *thread)
{
	uint64_t ns = 0;

	for (size_t state = 0; state < STATE_COUNT; state++)
		ns += state == STATE_IDLE || state == STATE_SLEEP ? 0 : thread->state_ns[state];
	return ns;
}

static int most_important_first(const void *left, const void *right)
{
	const struct surveyed_thread *a = *(struct surveyed_thread *const *)left;
	const struct surveyed_thread *b = *(struct surveyed_thread *const *)right;

	if (a->is_named != b->is_named)
		return COMPARE(b->is_named, a->is_named);
	if (a->is_peer != b->is_peer)
		return COMPARE(a->is_peer, b->is_peer);
	return COMPARE(working_ns(b), working_ns(a)) ?: COMPARE(a->index, b->index);
}

static void mark_named(struct lanes *lanes, const struct thread *thread)
{
	struct surveyed_thread *surveyed = thread ? map_get(&lanes->threads, thread->index) : NULL;

	if (surveyed)
		surveyed->is_named = true;
}

static void show(struct lanes *lanes, struct surveyed_thread *surveyed, const struct report *summary, size_t bars)
{
	const struct thread *thread = model_thread_at(summary->input->model, surveyed->index);
	const struct thread_evidence *known = evidence_of(&summary_diagnosis(summary)->evidence, thread);
	struct shown_thread shown = {.surveyed = surveyed,
				     .number = lanes->shown.count + 1,
				     .label = thread_label(thread, 0),
				     .tid = thread->tid,
				     .pid = thread->process->pid,
				     .running_ns = known && surveyed->is_sampled ? known->time.running_ns
										 : surveyed->state_ns[STATE_RUNNING],
				     .lane = lane_new(&lanes->pool, bars)};

	memcpy(shown.process, thread->process->name, sizeof(shown.process));
	vec_push(&lanes->shown, shown);
}

void lanes_choose(struct lanes *lanes, const struct report *summary, struct span window)
{
	VEC(struct surveyed_thread *) all = {0};

	VEC_FOREACH(finding, &summary_diagnosis(summary)->findings) {
		mark_named(lanes, finding->thread);
		mark_named(lanes, finding->other.thread);
	}
	MAP_FOREACH(struct surveyed_thread, thread, &lanes->threads)
		vec_push(&all, thread);
	vec_sort(&all, most_important_first);
	size_t count = MIN(all.count, MAX_LANES);

	lanes->pool.grid = grid_of(window, MIN(ALL_CELLS / MAX(count, 1), MOST_CELLS));
	for (size_t i = 0; i < count; i++)
		show(lanes, all.items[i], summary, MAX(ALL_BARS / count, i < FIRST_LANES ? BARS_OF_FIRST_LANES : 0));
	VEC_FOREACH(shown, &lanes->shown)
		shown->surveyed->shown = shown;
	vec_free(&all);
	lanes->report = NULL;
}

static struct shown_thread *shown_of(const struct lanes *lanes, const struct thread *thread)
{
	const struct surveyed_thread *surveyed = thread ? map_get(&lanes->threads, thread->index) : NULL;

	return surveyed ? surveyed->shown : NULL;
}

/* Its running is one thing, however many stacks the samples have. */
static struct doing main_doing(const share_list *shares, const struct party *other)
{
	_cleanup_(share_list_free) share_list doings = share_list_by(shares, SHARE_OTHER | SHARE_DOING);
	const struct share *waiting = NULL, *running = NULL;
	uint64_t running_ns = 0;

	VEC_FOREACH(share, &doings) {
		if (share->other != other || !share->doing.thread || share->doing.cause.activity == ACTIVITY_UNKNOWN)
			continue;
		if (share->doing.cause.activity == ACTIVITY_RUNNING) {
			running = running ?: share;
			running_ns += share->ns;
		} else {
			waiting = waiting ?: share;
		}
	}
	if (waiting && waiting->ns >= running_ns)
		return waiting->doing;
	return running ? running->doing : (struct doing){0};
}

/* Whoever ended a wait for a lock may have held it only for the last moment. */
static void find_other_end(struct lanes *lanes, const struct wait *wait, struct bar *bar)
{
	_cleanup_(shares_free) struct shares unsettled = {0};

	bar->other = wait->other;
	bar->other_ns = span_ns(&wait->span);
	if (!wait->counts)
		return;
	wait_graph_explain(report_wait_graph(lanes->report), wait, &unsettled);
	_cleanup_(share_list_free) share_list shares = report_shares(lanes->report, &unsettled);
	_cleanup_(share_list_free) share_list others = share_list_by(&shares, SHARE_OTHER);

	VEC_FOREACH(share, &others) {
		if (!share->other)
			continue;
		bar->other = share->other;
		bar->other_ns = share->ns / wait->weight;
		bar->other_doing = main_doing(&shares, share->other);
		return;
	}
}

static bool overlaps(const struct span *a, const struct span *b)
{
	return a->begin_ns < b->end_ns && b->begin_ns < a->end_ns;
}

/* Each waiter tells of the same hold, so those that overlap are one. */
static void add_hold(void *context, const struct doing *waiter, const struct party *holder, struct span span,
		     uint32_t release_stack)
{
	struct shown_thread *shown = shown_of(context, holder->thread);
	struct bar hold = {.span = span, .state = STATE_LOCK, .doing = *waiter, .weight = 1, .is_hold = true};

	if (!shown)
		return;
	const struct hold *exact = &shown->exact_hold;
	struct bar *last = &shown->hold;

	hold.doing.stack = release_stack;
	if (exact->object && exact->object == waiter->cause.object && overlaps(&exact->span, &span)) {
		hold.span = exact->span;
		hold.is_exact = true;
	}
	if (overlaps(&last->span, &hold.span) && last->doing.cause.object == waiter->cause.object &&
	    last->doing.resource == waiter->resource) {
		last->span.begin_ns = MIN(last->span.begin_ns, hold.span.begin_ns);
		last->span.end_ns = MAX(last->span.end_ns, hold.span.end_ns);
		last->span.flags |= hold.span.flags;
		return;
	}
	lane_add(shown->lane, last);
	*last = hold;
}

static void fill_wait(void *context, const struct wait *wait)
{
	struct shown_thread *shown = shown_of(context, wait->doing.thread);
	struct bar bar = {
		.span = wait->span, .state = state_of_wait(wait), .doing = wait->doing, .weight = wait->weight};
	bool is_released = wait->lock_wait && wait->doing.cause.object && wait->lock_wait->woken;

	/* The graph tells of a holder when it releases a futex. */
	if (wait->doing.class == WAIT_LOCK && wait->other && !is_released)
		add_hold(context, &wait->doing, wait->other, wait->span, wait->wake_stack);
	if (!shown || span_ns(&wait->span) == 0)
		return;
	if (lane_would_keep(shown->lane, &bar))
		find_other_end(context, wait, &bar);
	lane_add(shown->lane, &bar);
}

static void fill_interval(void *context, const struct interval *interval)
{
	struct shown_thread *shown = shown_of(context, interval->thread);
	enum page_state state = state_of_interval(context, interval);

	if (shown && state != STATE_COUNT)
		lane_add(shown->lane, &(struct bar){.span = interval->span, .state = state, .weight = 1});
}

static void fill_sample(void *context, const struct entry *entry, const struct thread *thread)
{
	struct shown_thread *shown = entry->type == EV_CPU_SAMPLE ? shown_of(context, thread) : NULL;

	if (shown)
		lane_add_sample(shown->lane, entry->time_ns, entry->as.CPU_SAMPLE.period, entry->stack);
}

static void note_exact_hold(void *context, const struct hold *hold)
{
	struct shown_thread *shown = shown_of(context, hold->thread);

	if (shown)
		shown->exact_hold = *hold;
}

void lanes_observe(struct lanes *lanes, const struct report *report)
{
	static const struct wait_observer waits = {.wait = fill_wait, .interval = fill_interval, .holding = add_hold};
	static const struct observer events = {
		.entry = fill_sample, .entry_zones = ZONE_BIT(ZONE_PROFILE), .hold = note_exact_hold};

	lanes->report = report;
	model_observe(report->input->model, &events, lanes);
	wait_graph_observe(report_wait_graph(report), &waits, lanes);
}

static uint32_t lane_number(const void *context, const struct thread *thread)
{
	const struct shown_thread *shown = shown_of(context, thread);

	return shown ? shown->number : 0;
}

static void write_lane(struct lanes *lanes, struct json *json, struct activities *activities,
		       struct shown_thread *shown)
{
	json_begin_object(json, NULL);
	json_text(json, "name", shown->label.text);
	json_text(json, "process", shown->process);
	json_uint(json, "tid", shown->tid);
	json_uint(json, "pid", shown->pid);
	json_bool(json, "peer", shown->surveyed->is_peer);
	json_bool(json, "sampled", shown->surveyed->is_sampled);
	json_uint(json, "running_ns", shown->running_ns);
	json_begin_array(json, "state_ns");
	for (size_t state = 0; state < STATE_COUNT; state++)
		json_uint(json, NULL, shown->surveyed->state_ns[state]);
	json_end_array(json);
	lane_add(shown->lane, &shown->hold);
	lane_write(shown->lane, json, activities, lane_number, lanes);
	json_end_object(json);
}

/* The most important lanes come first, and so they are the last to find the tables full. */
void lanes_write(struct lanes *lanes, struct json *json)
{
	_cleanup_(activities_freep) struct activities *activities = activities_new(lanes->report);

	json_uint(json, "threads", lanes->threads.count);
	json_uint(json, "cell_ns", lanes->pool.grid.cell_ns);
	json_word(json, "digits", CELL_ALPHABET);
	json_begin_array(json, "lanes");
	VEC_FOREACH(shown, &lanes->shown)
		write_lane(lanes, json, activities, shown);
	json_end_array(json);
	activities_write(activities, json);
}
