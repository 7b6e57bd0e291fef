#include "cli/export/pass.h"

#include "cli/report/trust.h"
#include "lib/text/units.h"
#include "proto/events.h"

#define PAUSE ZONE_COUNT /* beside the zones: all of them, by --level off */

struct gaps {
	const struct filter *window;
	gap_handler *handler;
	void *context;
	struct outage {
		bool was_on;
		uint64_t since_ns;
		char *text; /* NULL while nothing is missed */
	} outages[ZONE_COUNT + 1];
};

/* Takes the text. */
static void report(const struct gaps *gaps, uint64_t begin_ns, uint64_t end_ns, char *text)
{
	struct span span = {MAX(begin_ns, gaps->window->from_ns), MIN(MAX(begin_ns, end_ns), gaps->window->to_ns)};

	if (span.begin_ns <= span.end_ns)
		gaps->handler(gaps->context, &span, text);
	free(text);
}

static void end_outage(struct gaps *gaps, struct outage *outage, uint64_t time_ns)
{
	if (outage->text)
		report(gaps, outage->since_ns, time_ns, TAKE_PTR(outage->text));
}

static void add_zone_state(struct gaps *gaps, const struct entry *entry)
{
	if (entry->arg[0] >= ZONE_COUNT)
		return;

	struct outage *outage = &gaps->outages[entry->arg[0]];
	bool is_shed = entry->arg[1] == ZONE_SHED;

	/* A zone that never ran leaves no gap in what is shown; the warnings tell of it. */
	if (entry->arg[1] == ZONE_ON) {
		end_outage(gaps, outage, entry->time_ns);
		outage->was_on = true;
	} else if (outage->was_on && !outage->text) {
		outage->since_ns = entry->time_ns;
		outage->text = xasprintf("zone %s is %s", zone_name(entry->arg[0]), is_shed ? "shed" : "off");
	}
}

static void add_level(struct gaps *gaps, const struct entry *entry)
{
	struct outage *pause = &gaps->outages[PAUSE];

	if (entry->arg[0] != LEVEL_OFF) {
		end_outage(gaps, pause, entry->time_ns);
	} else if (!pause->text) {
		pause->since_ns = entry->time_ns;
		pause->text = xstrdup("recording is paused");
	}
}

static void add_entry(struct gaps *gaps, const struct entry *entry)
{
	switch (entry->type) {
	case EV_DATA_LOSS:
		report(gaps, entry->time_ns, entry->arg[2],
		       xasprintf("lost %s events (%s)", entry->arg[0] ? format_count(entry->arg[0]).text : "some",
				 arg_value_name(ARG_LOSS_CAUSE, entry->arg[1]) ?: "unknown cause"));
		break;
	case EV_COVERAGE_GAP: {
		struct bytes reason = entry->data_count ? entry->data[0] : bytes_of("");

		report(gaps, MIN(entry->arg[2], entry->time_ns), entry->time_ns,
		       xasprintf("zone %s misses pid %u: %.*s", zone_name(entry->arg[0]) ?: "?",
				 (unsigned)entry->arg[1], (int)reason.size,
				 reason.size ? (const char *)reason.data : ""));
		break;
	}
	case EV_ZONE_STATE:
		add_zone_state(gaps, entry);
		break;
	case EV_SETTINGS:
		add_level(gaps, entry);
		break;
	default:
		break;
	}
}

void pass_run(struct export_job *job, struct model *model, gap_handler *on_gap, void *context)
{
	struct gaps gaps = {&job->filter, on_gap, context};

	for (const struct entry *entry; (entry = export_next(job));) {
		model_add(model, entry);
		if (on_gap)
			add_entry(&gaps, entry);
	}

	uint64_t end_ns = reader_summary(job->source.reader)->to_ns;

	model_finish(model, end_ns);
	for (size_t i = 0; i < ARRAY_SIZE(gaps.outages); i++)
		end_outage(&gaps, &gaps.outages[i], end_ns);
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
