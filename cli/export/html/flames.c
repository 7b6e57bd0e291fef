#include "cli/export/html/flames.h"

#include "cli/export/html/all_time.h"
#include "cli/export/html/frames.h"
#include "cli/export/html/state.h"
#include "cli/export/pass.h"
#include "cli/report/doing.h"
#include "cli/report/growth_table.h"
#include "cli/report/trust.h"

#define ALL_TIME_BUDGET_BYTES (250 * KIB)
#define PROFILE_BUDGET_BYTES (100 * KIB)
#define MAX_GROUPS 4096

static const enum export_profile shown_profiles[] = {
	PROFILE_CPU,   PROFILE_LOCKS,    PROFILE_HEAP,        PROFILE_ALLOC,
	PROFILE_PAGES, PROFILE_MAPPINGS, PROFILE_DESCRIPTORS, PROFILE_THREADS,
};

struct flames {
	const struct report *summary;
	struct profile profiles[ARRAY_SIZE(shown_profiles)];
};

struct graph {
	const char *id, *title, *about, *unit;
	size_t budget_bytes;
	bool has_states; /* each node's tag is the state of its own time */
};

/* A node's time, with that of its callees. */
struct state_times {
	uint64_t ns[STATE_COUNT];
};

struct flames *flames_new(const struct report *summary)
{
	struct flames *flames = xcalloc(1, sizeof(*flames));
	struct profile_sources sources = {.model = summary->input->model,
					  .graph = report_wait_graph(summary),
					  .origins = summary->input->growth_table->origins};

	flames->summary = summary;
	for (size_t i = 0; i < ARRAY_SIZE(shown_profiles); i++) {
		profile_observe(&flames->profiles[i], shown_profiles[i], false, &sources);
		flames->profiles[i].group_limit = MAX_GROUPS;
	}
	return flames;
}

void flames_free(struct flames *flames)
{
	if (!flames)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(shown_profiles); i++)
		profile_free(&flames->profiles[i]);
	free(flames);
}

/* A parent is never narrower than its child, so it comes first. */
static int widest_first(const void *left, const void *right, void *context)
{
	const struct flame *flame = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(flame->nodes.items[b].total, flame->nodes.items[a].total) ?: COMPARE(a, b);
}

static struct state_times *add_up_states(const struct flame *flame)
{
	struct state_times *times = xcalloc(flame->nodes.count, sizeof(*times));

	for (size_t i = flame->nodes.count - 1; i > 0; i--) {
		const struct flame_node *node = &flame->nodes.items[i];

		times[i].ns[node->tag] += node->self;
		for (size_t state = 0; state < STATE_COUNT; state++)
			times[node->parent].ns[state] += times[i].ns[state];
	}
	return times;
}

static void write_states(struct json *json, const struct state_times *times)
{
	size_t most = 0;

	for (size_t state = 1; state < STATE_COUNT; state++)
		if (times->ns[state] > times->ns[most])
			most = state;
	json_uint(json, NULL, times->ns[STATE_RUNNING]);
	json_uint(json, NULL, most);
}

/* The node's place in the graph's table of frames, to which it is added if it is new. */
static uint32_t frame_number(struct map *numbers, struct json *table, const struct flame *flame,
			     const struct flame_node *node)
{
	struct frame_name frame = node->frame ? *node->frame : (struct frame_name){0};
	bool added;

	frame.line = node->has_many_lines ? 0 : frame.line;
	frame.file = node->has_many_files ? NULL : frame.file;
	uint64_t key = hash_mix(hash_mix(hash_mix(0, node->name), !node->frame + 2 * !frame.inline_depth), frame.line);
	uint32_t *number = map_put(numbers, hash_text(key, frame.file ?: ""), &added);

	if (!added)
		return *number;
	if (node->frame)
		frame_write(table, &frame);
	else
		frame_write_plain(table, flame->names.all.items[node->name]);
	*number = numbers->count - 1;
	return *number;
}

static void write_nodes(struct json *json, const struct graph *graph, struct flame *flame)
{
	_cleanup_(out_free) struct out nodes = OUT_TO_MEMORY, frames = OUT_TO_MEMORY;
	struct json nodes_json = JSON_TO(&nodes), frames_json = {.out = &frames, .for_html = true};
	_cleanup_(map_free) struct map frame_numbers = MAP_OF(uint32_t);
	_free_ struct state_times *times = graph->has_states ? add_up_states(flame) : NULL;
	_free_ uint32_t *order = xcalloc(flame->nodes.count, sizeof(*order));
	_free_ uint32_t *places = xcalloc(flame->nodes.count, sizeof(*places));
	uint32_t kept = 0;

	for (uint32_t i = 0; i < flame->nodes.count; i++)
		order[i] = i;
	qsort_r(order, flame->nodes.count, sizeof(*order), widest_first, flame);

	json_begin_array(&nodes_json, NULL);
	json_begin_array(&frames_json, NULL);
	for (; kept < flame->nodes.count && nodes.used + frames.used < graph->budget_bytes; kept++) {
		const struct flame_node *node = &flame->nodes.items[order[kept]];

		places[order[kept]] = kept;
		json_uint(&nodes_json, NULL, places[node->parent]);
		json_uint(&nodes_json, NULL, frame_number(&frame_numbers, &frames_json, flame, node));
		json_uint(&nodes_json, NULL, node->total);
		if (times)
			write_states(&nodes_json, &times[order[kept]]);
	}
	json_end_array(&nodes_json);
	json_end_array(&frames_json);

	json_uint(json, "omitted", flame->nodes.count - kept);
	json_raw(json, "frames", bytes_of(out_string(&frames)));
	json_raw(json, "nodes", bytes_of(out_string(&nodes)));
}

static void write_graph(struct json *json, const struct graph *graph, struct flame *flame)
{
	if (flame->nodes.items[0].total == 0)
		return;
	json_begin_object(json, NULL);
	json_word(json, "id", graph->id);
	json_text(json, "title", graph->title);
	json_text(json, "about", graph->about);
	json_word(json, "unit", graph->unit);
	json_bool(json, "has_states", graph->has_states);
	write_nodes(json, graph, flame);
	json_end_object(json);
}

/* `sampling` may be NULL. The caller frees it. */
static char *about_text(const char *about, const char *sampling, const struct coverage_view *view)
{
	_free_ char *recorded = trust_recorded_text(view);
	struct out text = OUT_TO_MEMORY;

	out_text(&text, about);
	if (sampling)
		out_printf(&text, " (Sampled: %s.)", sampling);
	if (coverage_is_partial(view))
		out_printf(&text, " This covers only %s.", recorded);
	return out_take(&text);
}

static void add_all_time(struct flame *flame, const void *summary)
{
	all_time_add(flame, summary, true);
}

static void add_working_time(struct flame *flame, const void *summary)
{
	all_time_add(flame, summary, false);
}

static void write_all_time(const struct report *summary, bool with_idle, struct json *json)
{
	_cleanup_(flame_free) struct flame flame = {0};
	struct coverage_view view = report_coverage(summary, ZONE_SCHED);
	_free_ char *about = about_text(
		with_idle ? "All the time of the threads, added up: running, waiting, and idle for lack of work."
			  : "The working time of the threads, added up: running and waiting. Idle time is left out.",
		coverage_is_estimated(&view) ? "short waits are estimated from samples" : NULL, &view);

	/* Without thread states, the graphs of CPU time and of lock waits have all that is known. */
	if (!summary->available || !view.is_recorded || !report_is_timed(summary))
		return;
	flame_build(&flame, with_idle ? add_all_time : add_working_time, summary);
	write_graph(json,
		    &(struct graph){.id = with_idle ? "idle" : "time",
				    .title = with_idle ? "With idle time" : "Running and waiting",
				    .about = about,
				    .unit = "nanoseconds",
				    .budget_bytes = ALL_TIME_BUDGET_BYTES,
				    .has_states = true},
		    &flame);
}

struct named_profile {
	const struct profile *profile;
	struct names *names;
};

static void add_profile(struct flame *flame, const void *context)
{
	const struct named_profile *named = context;

	flame_add_profile(flame, named->profile, named->names);
}

static void write_profile(struct profile *profile, const char *id, const struct export_job *job, struct json *json)
{
	_cleanup_(flame_free) struct flame flame = {0};
	struct coverage_view view = profile_coverage(profile, job);

	profile_settle(profile, job);
	_free_ char *about = about_text(profile->kind->about, profile_sampling_text(profile, job), &view);

	flame_build(&flame, add_profile, &(struct named_profile){.profile = profile, .names = job->source.names});
	write_graph(json,
		    &(struct graph){.id = id,
				    .title = profile->kind->title,
				    .about = about,
				    .unit = profile->kind->unit,
				    .budget_bytes = PROFILE_BUDGET_BYTES},
		    &flame);
}

void flames_write(struct flames *flames, const struct export_job *job, struct json *json, const char *key)
{
	json_begin_array(json, key);
	write_all_time(flames->summary, false, json);
	write_all_time(flames->summary, true, json);
	for (size_t i = 0; i < ARRAY_SIZE(shown_profiles); i++)
		write_profile(&flames->profiles[i], export_profile_name(shown_profiles[i]), job, json);
	json_end_array(json);
}
