#include "cli/export/pass.h"

#include "cli/report/trust.h"
#include "lib/text/units.h"
#include "proto/events.h"

/* `entry` is the one that told of the hole, or NULL at the end of the capture. */
static char *hole_text(const struct hole *hole, const struct entry *entry)
{
	if (hole->cause == HOLE_LOSS && entry) {
		uint64_t count = entry->as.DATA_LOSS.count;

		return xasprintf("lost %s events (%s)", count ? format_count(count).text : "some",
				 arg_value_name(ARG_LOSS_CAUSE, entry->as.DATA_LOSS.cause) ?: "unknown cause");
	}
	if (hole->cause == HOLE_GAP && entry) {
		struct bytes reason = entry->data_count ? entry->data[0] : bytes_of("");

		return xasprintf("zone %s misses pid %u: %.*s", zone_name(entry->as.COVERAGE_GAP.zone), hole->pid,
				 (int)reason.size, reason.size ? (const char *)reason.data : "");
	}
	if (hole->cause == HOLE_PAUSE)
		return xstrdup("recording is paused");
	if (hole->cause == HOLE_BURSTS && hole->zones == ZONE_BIT(ZONE_HEAP))
		return xstrdup("zone heap is sampled in bursts, so the live heap is not known");
	if (hole->cause == HOLE_DAMAGE)
		return xstrdup("this part of the capture is damaged or missing");
	return xasprintf("zone %s is %s", zone_name(__builtin_ctz(hole->zones)), hole_cause_name(hole->cause));
}

static void report_holes(const struct export_job *job, const struct entry *entry, gap_handler *on_gap, void *context)
{
	VEC_FOREACH(change, coverage_changes(reader_coverage(job->source.reader))) {
		const struct trace_summary *summary = reader_summary(job->source.reader);
		const struct hole *hole = &change->hole;
		struct span span = {
			.begin_ns = MAX(hole->from_ns, MAX(job->filter.from_ns, summary->from_ns)),
			.end_ns = MIN(hole->to_ns == HOLE_OPEN ? summary->to_ns : hole->to_ns, job->filter.to_ns),
		};

		if (!change->ends || hole->cause == HOLE_SAMPLING || span.begin_ns > span.end_ns)
			continue;
		_free_ char *text = hole_text(hole, entry);

		on_gap(context, &span, hole, text);
	}
}

struct model *pass_model_new(const struct export_job *job)
{
	return model_new(reader_coverage(job->source.reader), job->filter.from_ns, job->filter.to_ns);
}

void pass_run(struct export_job *job, struct model *model, gap_handler *on_gap, void *context)
{
	for (const struct entry *entry; (entry = export_next(job));) {
		model_add(model, entry);
		if (on_gap)
			report_holes(job, entry, on_gap, context);
	}
	/* An export that is interrupted ends early, but still asks what the capture covers. */
	reader_stop(job->source.reader);
	model_finish(model, reader_summary(job->source.reader)->to_ns);
	if (on_gap)
		report_holes(job, NULL, on_gap, context);
}

struct coverage_view pass_coverage(const struct export_job *job, enum zone zone)
{
	return coverage_view(reader_coverage(job->source.reader), zone, job->filter.from_ns, job->filter.to_ns, 0);
}

struct span pass_window(const struct export_job *job)
{
	const struct trace_summary *summary = reader_summary(job->source.reader);
	uint64_t end_ns = MIN(summary->to_ns, job->filter.to_ns);

	return (struct span){MIN(MAX(summary->from_ns, job->filter.from_ns), end_ns), end_ns};
}

char *pass_trust_line(const struct export_job *job)
{
	const struct trace_summary *summary = reader_summary(job->source.reader);
	struct span window = pass_window(job);
	struct out line = OUT_TO_MEMORY;

	trust_print_line(&line, summary);
	if (window.begin_ns > summary->from_ns || window.end_ns < summary->to_ns)
		out_printf(&line, " | only from %s to %s", format_duration_exact(window.begin_ns).text,
			   format_duration_exact(window.end_ns).text);
	return out_take(&line);
}
