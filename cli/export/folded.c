/* tracectl export folded: a line per stack, "group;outer;inner amount", heaviest first, for flame graph tools. */
#include <assert.h>

#include "cli/export/callpath.h"
#include "cli/export/pass.h"
#include "cli/export/profile.h"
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

/* The samples that read the same. */
struct line {
	uint64_t amount;
	uint32_t sample; /* the first of them */
};

typedef VEC(struct line) line_list;

static line_list lines_of(const struct profile *profile, struct names *names)
{
	_cleanup_(id_map_free) struct id_map numbers = {0};
	line_list lines = {0};

	VEC_FOREACH(sample, &profile->samples) {
		uint64_t hash = hash_mix(0, sample->group);
		struct callpath path;

		if (sample->amount == 0)
			continue;
		callpath_of(names, sample->stack, sample->call_site, &path);
		for (uint32_t i = 0; i < path.depth; i++)
			hash = hash_text(hash + (path.frames[i]->kind == FRAME_KIND_KERNEL), path.frames[i]->label);
		uint32_t id = id_map_intern(&numbers, hash, lines.count + 1);

		assert(id > 0);
		if (id > lines.count)
			vec_push(&lines, (struct line){.sample = sample - profile->samples.items});
		lines.items[id - 1].amount += sample->amount;
	}
	return lines;
}

static void write_stack(struct export_job *job, const struct profile *profile, const struct sample *sample)
{
	struct callpath path;

	callpath_of(job->source.names, sample->stack, sample->call_site, &path);
	write_name(job->out, profile->groups.all.items[sample->group]);
	while (path.depth-- > 0) {
		out_char(job->out, ';');
		write_name(job->out, path.frames[path.depth]->label);
		out_text(job->out, callpath_label_ending(path.frames[path.depth]));
	}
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
	const struct line *a = left, *b = right;

	return COMPARE(b->amount, a->amount) ?: COMPARE(a->sample, b->sample);
}

static int write_folded(struct export_job *job, struct error *error)
{
	_cleanup_(profile_free) struct profile profile = {0};
	int r = profile_read(&profile, job, error);

	if (r < 0)
		return r;
	_free_ char *caveat = caveat_frame(job, profile_coverage(&profile, job).zone);
	const char *sampling = profile_sampling_text(&profile, job);
	line_list lines = lines_of(&profile, job->source.names);

	vec_sort(&lines, heaviest_first);
	VEC_FOREACH(line, &lines) {
		out_text(job->out, caveat);
		if (sampling)
			out_printf(job->out, "[%s];", sampling);
		write_stack(job, &profile, &profile.samples.items[line->sample]);
		out_printf(job->out, " %llu\n", (unsigned long long)line->amount);
	}
	vec_free(&lines);
	return 0;
}

EXPORT_FORMAT(folded, .summary = "a profile as folded stacks, for flamegraph.pl or speedscope", .is_text = true,
	      .takes_profile = true, .write = write_folded);
