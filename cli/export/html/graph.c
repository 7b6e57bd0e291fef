#include "cli/export/html/graph.h"

#include "cli/export/flame.h"
#include "cli/export/html/shrink.h"
#include "cli/export/pass.h"
#include "cli/report/trust.h"

#define NAME_LIMIT_BYTES 300

/* A parent is never narrower than its child, so it comes first. */
static int widest_first(const void *left, const void *right, void *context)
{
	const struct flame *flame = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(flame->nodes.items[b].total, flame->nodes.items[a].total) ?: COMPARE(a, b);
}

static void write_about(struct json *json, const struct profile *profile, const struct export_job *job)
{
	struct coverage_view view = pass_coverage(job, profile->kind->zone);
	const char *sampling = profile_sampling_text(profile, job);
	_free_ char *recorded = trust_recorded_text(&view);
	_cleanup_(out_free) struct out about = OUT_TO_MEMORY;

	out_text(&about, profile->kind->about);
	if (sampling)
		out_printf(&about, " (Sampled: %s.)", sampling);
	if (coverage_is_partial(&view))
		out_printf(&about, " This covers only %s.", recorded);
	json_text(json, "about", out_string(&about));
}

void graph_write(struct json *json, enum export_profile which, const struct profile *profile,
		 const struct export_job *job)
{
	_cleanup_(flame_free) struct flame flame = {0};

	flame_build(&flame, profile, &job->source);
	if (flame.nodes.items[0].total == 0)
		return;

	_cleanup_(out_free) struct out nodes = OUT_TO_MEMORY, names = OUT_TO_MEMORY;
	struct json nodes_json = JSON_TO(&nodes), names_json = {&names, .for_html = true};
	_free_ uint32_t *order = xcalloc(flame.nodes.count, sizeof(*order));
	_free_ uint32_t *node_places = xcalloc(flame.nodes.count, sizeof(*node_places));
	_free_ uint32_t *name_places = xcalloc(flame.names.all.count, sizeof(*name_places)); /* from 1 */
	uint32_t kept = 0, name_count = 0;

	for (uint32_t i = 0; i < flame.nodes.count; i++)
		order[i] = i;
	qsort_r(order, flame.nodes.count, sizeof(*order), widest_first, &flame);

	json_begin_array(&nodes_json, NULL);
	json_begin_array(&names_json, NULL);
	for (; kept < flame.nodes.count && nodes.used + names.used < GRAPH_BUDGET_BYTES; kept++) {
		const struct flame_node *node = &flame.nodes.items[order[kept]];

		if (!name_places[node->name]) {
			name_places[node->name] = ++name_count;
			json_short_string(&names_json, NULL, flame.names.all.items[node->name], NAME_LIMIT_BYTES);
		}
		node_places[order[kept]] = kept;
		json_uint(&nodes_json, NULL, node_places[node->parent]);
		json_uint(&nodes_json, NULL, name_places[node->name] - 1);
		json_uint(&nodes_json, NULL, node->total);
	}
	json_end_array(&nodes_json);
	json_end_array(&names_json);

	json_begin_object(json, NULL);
	json_text(json, "profile", export_profile_name(which));
	json_text(json, "title", profile->kind->title);
	write_about(json, profile, job);
	json_text(json, "unit", profile->kind->unit);
	json_uint(json, "omitted", flame.nodes.count - kept);
	json_raw(json, "names", bytes_of(out_string(&names)));
	json_raw(json, "nodes", bytes_of(out_string(&nodes)));
	json_end_object(json);
}
