/* tracectl export folded: a line per stack, "group;outer;inner amount", heaviest first, for flame graph tools. */
#include "cli/export/flame.h"
#include "cli/export/pass.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"

static void write_name(struct out *out, const char *name)
{
	for (const char *separator; (separator = strchr(name, ';')); name = separator + 1) {
		out_escaped_bytes(out, (struct bytes){(const uint8_t *)name, separator - name});
		out_text(out, "\\x3b");
	}
	out_escaped(out, name);
}

static void write_stack(struct out *out, const struct flame *flame, const struct flame_node *node)
{
	if (node->parent) {
		write_stack(out, flame, &flame->nodes.items[node->parent]);
		out_char(out, ';');
	}
	write_name(out, flame->names.all.items[node->name]);
}

/* The format has no comments, so a profile that misses something says so in a frame under every stack. */
static char *caveat_frame(const struct export_job *job, enum zone zone)
{
	const struct trace_summary *summary = reader_summary(job->source.reader);
	struct coverage_view view = pass_coverage(job, zone);

	if (summary->lost > 0 && (summary->zones_with_losses & ZONE_BIT(zone)))
		return xasprintf("[%llu events lost];", (unsigned long long)summary->lost);
	if (coverage_is_partial(&view))
		return xasprintf("[only %s of %s recorded];", format_duration(view.recorded_ns).text,
				 format_duration(view.window_ns).text);
	if (!coverage_is_whole(&view))
		return xstrdup("[capture has gaps];");
	return xstrdup(summary->complete ? "" : "[capture is incomplete];");
}

static int heaviest_first(const void *left, const void *right)
{
	const struct flame_node *a = *(const struct flame_node *const *)left;
	const struct flame_node *b = *(const struct flame_node *const *)right;

	return COMPARE(b->self, a->self) ?: COMPARE(a, b);
}

static int write_folded(struct export_job *job, struct error *error)
{
	_cleanup_(profile_free) struct profile profile = {0};
	_cleanup_(flame_free) struct flame flame = {0};
	VEC(const struct flame_node *) leaves = {0};
	int r = profile_read(&profile, job, error);

	if (r < 0)
		return r;
	_free_ char *caveat = caveat_frame(job, profile_coverage(&profile, job).zone);
	const char *sampling = profile_sampling_text(&profile, job);

	flame_start(&flame);
	flame_add_profile(&flame, &profile, job->source.names);
	VEC_FOREACH(node, &flame.nodes)
		if (node->self > 0)
			vec_push(&leaves, node);
	vec_sort(&leaves, heaviest_first);
	VEC_FOREACH(leaf, &leaves) {
		out_text(job->out, caveat);
		if (sampling)
			out_printf(job->out, "[%s];", sampling);
		write_stack(job->out, &flame, *leaf);
		out_printf(job->out, " %llu\n", (unsigned long long)(*leaf)->self);
	}
	vec_free(&leaves);
	return 0;
}

EXPORT_FORMAT(folded, .summary = "a profile as folded stacks, for flamegraph.pl or speedscope", .is_text = true,
	      .takes_profile = true, .write = write_folded);
