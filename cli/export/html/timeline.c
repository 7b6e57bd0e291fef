#include "cli/export/html/timeline.h"

#include "cli/export/html/charts.h"
#include "cli/export/html/shrink.h"
#include "cli/export/pass.h"
#include "cli/export/texts.h"
#include "cli/model/cause.h"

#define MAX_REASONS 1024
#define MAX_NOTICES 200
#define REASON_LIMIT_BYTES 64
#define NOTICE_LIMIT_BYTES 120
#define CELL_FULL 63

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/* In the order of LANE_STATES in timeline.js. */
enum lane_state {
	LANE_RUNNING,
	LANE_RUNNABLE,
	LANE_CONTENDED,
	LANE_BLOCKED,
	LANE_STATE_COUNT,
};

struct cell {
	uint64_t state_ns[LANE_STATE_COUNT];
	uint64_t lead_ns; /* by how much `reason` leads the others, in a running majority vote */
	uint32_t reason;
};

struct lane {
	const struct thread *thread;
	uint64_t state_ns[LANE_STATE_COUNT];
	bool is_sampled; /* some of its waits were, so its running time is not known */
	struct cell *cells;
};

struct notice {
	struct span span;
	char *text;
};

struct notices {
	VEC(struct notice) kept;
	bool others[TIMELINE_CELLS]; /* the cells that hold those past the limit */
};

struct timeline {
	const struct model *surveyed;
	struct map lanes; /* by the thread's index */
	VEC(struct lane *) shown;
	struct span window;
	uint64_t cell_ns;
	struct texts reasons;
	const struct source *source; /* of the second pass, while it lasts */
	struct notices marks, gaps, bursts;
	struct charts *charts;
	uint64_t live_bytes, heap[TIMELINE_CELLS];
	size_t heap_cells; /* how many have their value */
};

static enum lane_state state_of(const struct interval *interval)
{
	if (interval->activity != ACTIVITY_BLOCKED)
		return interval->activity == ACTIVITY_RUNNING ? LANE_RUNNING : LANE_RUNNABLE;
	return interval->object && lock_kind_contends(interval->object->kind) ? LANE_CONTENDED : LANE_BLOCKED;
}

static void survey_interval(void *context, const struct interval *interval)
{
	struct timeline *timeline = context;

	if (interval->activity == ACTIVITY_UNKNOWN || span_ns(&interval->span) == 0)
		return;
	struct lane *lane = map_put(&timeline->lanes, interval->thread->index, NULL);

	lane->thread = interval->thread;
	lane->state_ns[state_of(interval)] += span_ns(&interval->span) * interval->weight;
	lane->is_sampled |= interval->weight > 1 || model_samples_waits(timeline->surveyed);
}

struct timeline *timeline_new(struct model *model)
{
	static const struct observer survey = {.interval = survey_interval};
	struct timeline *timeline = xcalloc(1, sizeof(*timeline));

	timeline->surveyed = model;
	timeline->lanes = MAP_OF(struct lane);
	timeline->reasons = TEXTS_EMPTY;
	texts_number(&timeline->reasons, "", NULL);
	model_observe(model, &survey, timeline);
	return timeline;
}

static void free_notices(struct notices *notices)
{
	VEC_FOREACH(notice, &notices->kept)
		free(notice->text);
	vec_free(&notices->kept);
}

void timeline_free(struct timeline *timeline)
{
	if (!timeline)
		return;
	VEC_FOREACH(lane, &timeline->shown)
		free((*lane)->cells);
	vec_free(&timeline->shown);
	map_free(&timeline->lanes);
	texts_free(&timeline->reasons);
	free_notices(&timeline->marks);
	free_notices(&timeline->gaps);
	free_notices(&timeline->bursts);
	charts_free(timeline->charts);
	free(timeline);
}

static uint64_t busy_ns(const struct lane *lane)
{
	return lane->state_ns[LANE_RUNNING] + lane->state_ns[LANE_RUNNABLE] + lane->state_ns[LANE_CONTENDED];
}

static int by_process(const void *left, const void *right)
{
	const struct thread *a = (*(struct lane *const *)left)->thread, *b = (*(struct lane *const *)right)->thread;

	return COMPARE(a->process->index, b->process->index) ?: COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->tid, b->tid);
}

static int busiest_first(const void *left, const void *right)
{
	return COMPARE(busy_ns(*(struct lane *const *)right), busy_ns(*(struct lane *const *)left))
		       ?: by_process(left, right);
}

static void choose_lanes(struct timeline *timeline)
{
	MAP_FOREACH(struct lane, lane, &timeline->lanes)
		vec_push(&timeline->shown, lane);
	vec_sort(&timeline->shown, busiest_first);
	timeline->shown.count = MIN(timeline->shown.count, TIMELINE_LANES);
	vec_sort(&timeline->shown, by_process);
	VEC_FOREACH(lane, &timeline->shown)
		(*lane)->cells = xcalloc(TIMELINE_CELLS, sizeof(struct cell));
}

static size_t cell_at(const struct timeline *timeline, uint64_t time_ns)
{
	uint64_t from_ns = timeline->window.begin_ns;

	return MIN((MAX(time_ns, from_ns) - from_ns) / timeline->cell_ns, TIMELINE_CELLS - 1);
}

static uint64_t cell_begin_ns(const struct timeline *timeline, size_t cell)
{
	return timeline->window.begin_ns + cell * timeline->cell_ns;
}

static uint32_t reason_of(struct timeline *timeline, const struct interval *interval)
{
	struct cause cause = cause_of(interval);
	_free_ char *text = cause_text(&cause, interval->stack, reader_dictionary(timeline->source->reader),
				       timeline->source->names);

	if (timeline->reasons.all.count < MAX_REASONS)
		return texts_number(&timeline->reasons, text, NULL);
	return texts_find(&timeline->reasons, text, 0);
}

static void vote(struct cell *cell, uint32_t reason, uint64_t ns)
{
	if (cell->reason == reason) {
		cell->lead_ns += ns;
	} else if (cell->lead_ns >= ns) {
		cell->lead_ns -= ns;
	} else {
		cell->lead_ns = ns - cell->lead_ns;
		cell->reason = reason;
	}
}

static void fill_interval(void *context, const struct interval *interval)
{
	struct timeline *timeline = context;
	struct lane *lane = map_get(&timeline->lanes, interval->thread->index);

	if (!lane || !lane->cells || interval->activity == ACTIVITY_UNKNOWN)
		return;
	bool is_blocked = interval->activity == ACTIVITY_BLOCKED;
	uint32_t reason = is_blocked ? reason_of(timeline, interval) : 0;
	size_t last = cell_at(timeline, interval->span.end_ns);

	for (size_t cell = cell_at(timeline, interval->span.begin_ns); cell <= last; cell++) {
		uint64_t begin_ns = MAX(interval->span.begin_ns, cell_begin_ns(timeline, cell));
		uint64_t end_ns = MIN(interval->span.end_ns, cell_begin_ns(timeline, cell + 1));

		if (end_ns <= begin_ns)
			continue;
		lane->cells[cell].state_ns[state_of(interval)] += end_ns - begin_ns;
		if (is_blocked)
			vote(&lane->cells[cell], reason, end_ns - begin_ns);
	}
}

static void change_heap(struct timeline *timeline, int64_t bytes, uint64_t time_ns)
{
	size_t cell = cell_at(timeline, time_ns);

	while (timeline->heap_cells <= cell)
		timeline->heap[timeline->heap_cells++] = timeline->live_bytes;
	timeline->live_bytes += bytes;
	timeline->heap[cell] = MAX(timeline->heap[cell], timeline->live_bytes);
}

static void fill_block_begin(void *context, const struct block *block)
{
	change_heap(context, block->size * block->weight, block->time_ns);
}

static void fill_block_end(void *context, const struct block *block, enum block_fate fate, uint64_t time_ns)
{
	if (fate != BLOCK_LIVE)
		change_heap(context, -(block->size * block->weight), time_ns);
}

static void add_notice(struct timeline *timeline, struct notices *notices, const struct span *span, const char *text)
{
	if (notices->kept.count < MAX_NOTICES) {
		vec_push(&notices->kept, (struct notice){*span, xstrdup(text)});
		return;
	}
	for (size_t cell = cell_at(timeline, span->begin_ns); cell <= cell_at(timeline, span->end_ns); cell++)
		notices->others[cell] = true;
}

static void fill_mark(void *context, const struct entry *entry, const struct thread *thread)
{
	struct timeline *timeline = context;
	struct span moment = {.begin_ns = entry->time_ns, .end_ns = entry->time_ns};

	(void)thread;
	if (entry->type == EV_OOM_KILL) {
		struct oom_kill kill = oom_kill_of(entry);

		add_notice(timeline, &timeline->marks, &moment, oom_kill_text(&kill).text);
	}
	if (entry->type != EV_MARK && entry->type != EV_USER_MARK)
		return;
	bool has_text = entry->data_count > 0 && entry->data[0].size > 0;
	_free_ char *text = has_text ? xstrndup(entry->data[0].data, entry->data[0].size) : xstrdup("mark");

	add_notice(timeline, &timeline->marks, &moment, text);
}

static void fill_gap(void *context, const struct span *span, const struct hole *hole, const char *text)
{
	struct timeline *timeline = context;

	add_notice(timeline, hole->cause == HOLE_BURSTS ? &timeline->bursts : &timeline->gaps, span, text);
}

int timeline_fill(struct timeline *timeline, const struct export_job *job, struct error *error)
{
	static const struct observer filler = {
		.entry = fill_mark,
		.entry_zones = ZONE_BIT(ZONE_PROCESS) | ZONE_BIT(ZONE_USER),
		.interval = fill_interval,
		.block_begin = fill_block_begin,
		.block_end = fill_block_end,
	};
	struct export_job again = {.filter = job->filter, .out = job->out};

	timeline->window = pass_window(job);
	timeline->cell_ns = span_ns(&timeline->window) / TIMELINE_CELLS + 1;
	choose_lanes(timeline);

	/* A capture that is still being recorded has grown since the first pass. */
	again.filter.to_ns = timeline->window.end_ns;
	int r = source_open(&again.source, NULL, job->source.path, NULL, error);

	if (r == 0) {
		_cleanup_(model_freep) struct model *model = pass_model_new(&again);

		again.source.quiet = job->source.quiet;
		timeline->source = &again.source;
		model_observe(model, &filler, timeline);
		timeline->charts = charts_new(timeline->surveyed, timeline->window, model);
		pass_run(&again, model, fill_gap, timeline);
		if (timeline->heap_cells > 0)
			change_heap(timeline, 0, timeline->window.end_ns);
	}
	timeline->source = NULL;
	source_close(&again.source);
	return r;
}

/* Shares are rounded as they add up, so that a cell that is covered is exactly full. */
static void write_cell(struct out *out, const struct cell *cell, uint64_t cell_ns)
{
	uint64_t sum_ns = 0;
	unsigned drawn = 0;

	for (int state = 0; state < LANE_STATE_COUNT; state++) {
		sum_ns += cell->state_ns[state];

		unsigned height = MIN((double)sum_ns / cell_ns * CELL_FULL + 0.5, CELL_FULL);

		out_char(out, digits[height - drawn]);
		drawn = height;
	}
	out_char(out, digits[cell->reason / 64]);
	out_char(out, digits[cell->reason % 64]);
}

static void write_lane(const struct timeline *timeline, struct json *json, const struct lane *lane)
{
	_cleanup_(out_free) struct out cells = OUT_TO_MEMORY;
	_free_ char *name = xasprintf("%s/%u", lane->thread->name, lane->thread->tid);

	for (size_t cell = 0; cell <= cell_at(timeline, timeline->window.end_ns); cell++)
		write_cell(&cells, &lane->cells[cell], timeline->cell_ns);
	json_begin_object(json, NULL);
	json_text(json, "name", name);
	json_uint(json, "running_ns", lane->state_ns[LANE_RUNNING]);
	json_uint(json, "runnable_ns", lane->state_ns[LANE_RUNNABLE]);
	json_uint(json, "contended_ns", lane->state_ns[LANE_CONTENDED]);
	json_uint(json, "blocked_ns", lane->state_ns[LANE_BLOCKED]);
	json_bool(json, "sampled", lane->is_sampled);
	json_text(json, "cells", out_string(&cells));
	json_end_object(json);
}

static void write_notice(struct json *json, uint64_t from_ns, uint64_t to_ns, const char *text)
{
	json_begin_object(json, NULL);
	json_uint(json, "from_ns", from_ns);
	json_uint(json, "to_ns", to_ns);
	json_short_string(json, "text", text, NOTICE_LIMIT_BYTES);
	json_end_object(json);
}

static void write_notices(const struct timeline *timeline, struct json *json, const char *key,
			  const struct notices *notices, const char *others)
{
	json_begin_array(json, key);
	VEC_FOREACH(notice, &notices->kept)
		write_notice(json, notice->span.begin_ns, notice->span.end_ns, notice->text);
	for (size_t first = 0, end; first < TIMELINE_CELLS; first = end + 1) {
		for (end = first; end < TIMELINE_CELLS && notices->others[end];)
			end++;
		if (end > first)
			write_notice(json, cell_begin_ns(timeline, first), cell_begin_ns(timeline, end), others);
	}
	json_end_array(json);
}

void timeline_write(const struct timeline *timeline, struct json *json, const char *key)
{
	json_begin_object(json, key);
	json_uint(json, "from_ns", timeline->window.begin_ns);
	json_uint(json, "to_ns", timeline->window.end_ns);
	json_uint(json, "cell_ns", timeline->cell_ns);
	json_uint(json, "threads", timeline->lanes.count);
	json_text(json, "digits", digits);
	json_begin_array(json, "lanes");
	VEC_FOREACH(lane, &timeline->shown)
		write_lane(timeline, json, *lane);
	json_end_array(json);
	json_begin_array(json, "reasons");
	VEC_FOREACH(reason, &timeline->reasons.all)
		json_short_string(json, NULL, *reason, REASON_LIMIT_BYTES);
	json_end_array(json);
	json_begin_array(json, "heap");
	for (size_t cell = 0; cell < timeline->heap_cells; cell++)
		json_uint(json, NULL, timeline->heap[cell]);
	json_end_array(json);
	charts_write(timeline->charts, json);
	write_notices(timeline, json, "marks", &timeline->marks, "marks");
	write_notices(timeline, json, "gaps", &timeline->gaps, "events missing");
	write_notices(timeline, json, "bursts", &timeline->bursts, "calls are sampled");
	json_end_object(json);
}
