#include "cli/export/html/timeline.h"

#include "cli/export/html/charts.h"
#include "cli/export/html/lane.h"
#include "cli/export/html/lanes.h"
#include "cli/export/html/shrink.h"
#include "cli/export/pass.h"

#define CELLS 2048
#define MAX_NOTICES 200
#define NOTICE_LIMIT_BYTES 120

struct notice {
	struct span span;
	struct hole hole; /* all zeros for a mark */
	char *text;
};

struct notices {
	VEC(struct notice) kept;
	uint32_t others[CELLS]; /* where those past the limit are: the zones of gaps, or 1 for marks */
};

struct timeline {
	struct grid grid;
	struct lanes *lanes;
	struct charts *charts;
	struct notices marks, gaps;
	uint64_t live_bytes, heap[CELLS];
	size_t heap_cells; /* how many have their value */
};

struct timeline *timeline_new(const struct report *summary)
{
	struct timeline *timeline = xcalloc(1, sizeof(*timeline));

	timeline->lanes = lanes_new(summary);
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
	lanes_free(timeline->lanes);
	charts_free(timeline->charts);
	free_notices(&timeline->marks);
	free_notices(&timeline->gaps);
	free(timeline);
}

void timeline_choose(struct timeline *timeline, const struct report *summary, struct span window)
{
	timeline->grid = grid_of(window, CELLS);
	lanes_choose(timeline->lanes, summary, window);
	timeline->charts = charts_new(summary, window);
}

static void change_heap(struct timeline *timeline, int64_t bytes, uint64_t time_ns)
{
	size_t cell = grid_cell_at(&timeline->grid, time_ns);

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

static void add_notice(struct timeline *timeline, struct notices *notices, const struct span *span,
		       const struct hole *hole, const char *text)
{
	size_t last = grid_cell_at(&timeline->grid, span->end_ns);

	if (notices->kept.count < MAX_NOTICES) {
		vec_push(&notices->kept, (struct notice){.span = *span, .hole = *hole, .text = xstrdup(text)});
		return;
	}
	for (size_t cell = grid_cell_at(&timeline->grid, span->begin_ns); cell <= last; cell++)
		notices->others[cell] |= hole->zones ?: 1;
}

static void fill_mark(void *context, const struct entry *entry, const struct thread *thread)
{
	struct timeline *timeline = context;
	struct span moment = {.begin_ns = entry->time_ns, .end_ns = entry->time_ns};
	const struct hole none = {0};

	(void)thread;
	if (entry->type == EV_OOM_KILL) {
		struct oom_kill kill = oom_kill_of(entry);

		add_notice(timeline, &timeline->marks, &moment, &none, oom_kill_text(&kill).text);
	}
	if (entry->type != EV_MARK && entry->type != EV_USER_MARK)
		return;
	bool has_text = entry->data_count > 0 && entry->data[0].size > 0;
	_free_ char *text = has_text ? xstrndup(entry->data[0].data, entry->data[0].size) : xstrdup("mark");

	add_notice(timeline, &timeline->marks, &moment, &none, text);
}

static void fill_gap(void *context, const struct span *span, const struct hole *hole, const char *text)
{
	struct timeline *timeline = context;

	add_notice(timeline, &timeline->gaps, span, hole, text);
}

static void write_notice(struct json *json, const struct span *span, const struct hole *hole, const char *text)
{
	json_begin_object(json, NULL);
	json_uint(json, "from_ns", span->begin_ns);
	json_uint(json, "to_ns", span->end_ns);
	json_short_string(json, "text", text, NOTICE_LIMIT_BYTES);
	if (hole->zones) {
		json_uint(json, "zones", hole->zones);
		json_uint(json, "pid", hole->pid);
		json_word(json, "cause", hole_cause_name(hole->cause));
		json_bool(json, "partial", hole->is_partial || hole->cause == HOLE_LOSS);
	}
	json_end_object(json);
}

static void write_notices(const struct timeline *timeline, struct json *json, const char *key,
			  const struct notices *notices)
{
	const struct grid *grid = &timeline->grid;
	bool are_gaps = notices == &timeline->gaps;

	json_begin_array(json, key);
	VEC_FOREACH(notice, &notices->kept)
		write_notice(json, &notice->span, &notice->hole, notice->text);
	for (size_t first = 0, end; first < grid->cells; first = end + 1) {
		struct hole hole = {.cause = HOLE_LOSS};

		for (end = first; end < grid->cells && notices->others[end]; end++)
			hole.zones |= are_gaps ? notices->others[end] : 0;
		if (end > first)
			write_notice(json,
				     &(struct span){.begin_ns = grid_cell_begin_ns(grid, first),
						    .end_ns = grid_cell_begin_ns(grid, end)},
				     &hole, are_gaps ? "events are missing" : "more marks");
	}
	json_end_array(json);
}

static void write_filled(struct timeline *timeline, struct json *json, const char *key)
{
	json_begin_object(json, key);
	json_uint(json, "from_ns", timeline->grid.window.begin_ns);
	json_uint(json, "to_ns", timeline->grid.window.end_ns);
	lanes_write(timeline->lanes, json);
	json_uint(json, "heap_cell_ns", timeline->grid.cell_ns);
	json_begin_array(json, "heap");
	for (size_t cell = 0; cell < timeline->heap_cells; cell++)
		json_uint(json, NULL, timeline->heap[cell]);
	json_end_array(json);
	charts_write(timeline->charts, json);
	write_notices(timeline, json, "marks", &timeline->marks);
	write_notices(timeline, json, "gaps", &timeline->gaps);
	json_end_object(json);
}

static void fill_and_write(struct timeline *timeline, struct export_job *job, struct json *json, const char *key)
{
	static const struct observer filler = {
		.entry = fill_mark,
		.entry_zones = ZONE_BIT(ZONE_PROCESS) | ZONE_BIT(ZONE_USER),
		.block_begin = fill_block_begin,
		.block_end = fill_block_end,
	};
	_cleanup_(model_freep) struct model *model = pass_model_new(job);
	const struct report_options options = {.filter = job->filter};
	_cleanup_(report_input_free) struct report_input input = report_input_of(&job->source, model, &options);
	const struct report namer = {.input = &input};

	model_observe(model, &filler, timeline);
	lanes_observe(timeline->lanes, &namer);
	charts_observe(timeline->charts, model);
	pass_run(job, model, fill_gap, timeline);
	if (timeline->heap_cells > 0)
		change_heap(timeline, 0, timeline->grid.window.end_ns);
	write_filled(timeline, json, key);
}

int timeline_write(struct timeline *timeline, const struct export_job *job, struct json *json, const char *key,
		   struct error *error)
{
	struct export_job again = {.filter = job->filter, .out = job->out};

	/* A capture that is still being recorded has grown since the first pass. */
	again.filter.to_ns = timeline->grid.window.end_ns;
	int r = source_open(&again.source, NULL, job->source.path, &job->name_options, error);

	again.source.quiet = job->source.quiet;
	if (r == 0)
		fill_and_write(timeline, &again, json, key);
	source_close(&again.source);
	return r;
}
