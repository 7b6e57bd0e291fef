#include "cli/report/trust.h"

#include "cli/term/console.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"
#include "proto/events.h"

#define PPM 1e6

static uint64_t duration_ns(const struct trace_summary *summary)
{
	return summary->to_ns > summary->from_ns ? summary->to_ns - summary->from_ns : 0;
}

static void print_length(struct out *out, const struct trace_summary *summary)
{
	uint64_t ns = duration_ns(summary);

	if (summary->info.untimed)
		out_text(out, " | no times, only order");
	else if (ns >= NS_PER_SEC && ns < 100 * NS_PER_SEC)
		out_printf(out, " | %.1f s", (double)ns / NS_PER_SEC);
	else
		out_printf(out, " | %s", format_duration(ns).text);
}

static double recorded_share(const struct trace_summary *summary, enum zone zone)
{
	struct coverage_view view = coverage_view(summary->coverage, zone, 0, UINT64_MAX, 0);

	return coverage_seen_share(&view);
}

static void print_partial_zones(struct out *out, const struct trace_summary *summary)
{
	const char *separator = " | partly recorded: ";

	for (enum zone zone = 0; zone < ZONE_COUNT && !summary->info.untimed; zone++) {
		struct coverage_view view = coverage_view(summary->coverage, zone, 0, UINT64_MAX, 0);

		if (!view.is_recorded || !coverage_is_partial(&view))
			continue;
		out_printf(out, "%s%s %s", separator, zone_name(zone), format_percent(coverage_share(&view)).text);
		separator = ", ";
	}
}

static void print_sampled_zones(struct out *out, const struct trace_summary *summary)
{
	const char *separator = " | ";
	struct wait_sampling waits = {.rate = 1};

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		struct coverage_view view = coverage_view(summary->coverage, zone, 0, UINT64_MAX, 0);

		if (view.waits.rate > waits.rate)
			waits = view.waits;
		if (!coverage_has_bursts(&view))
			continue;
		out_printf(out, "%s%s sampled (%s)", separator, zone == ZONE_SYSCALL ? "syscalls" : zone_name(zone),
			   format_percent(coverage_seen_share(&view)).text);
		separator = ", ";
	}
	if (waits.rate > 1)
		out_printf(out, "%swaits under %s sampled (1 in %s)", separator,
			   format_duration(waits.long_wait_ns).text, format_count(waits.rate).text);
}

char *trust_sampled_text(const struct coverage_view *view)
{
	struct out text = OUT_TO_MEMORY;

	if (coverage_has_bursts(view))
		out_printf(&text, "the %s zone was sampled", zone_name(view->zone));
	else
		out_text(&text, "waits were sampled");
	if (!streq(format_duration(view->sampled_ns).text, format_duration(view->window_ns).text))
		out_printf(&text, " for %s of %s", format_duration(view->sampled_ns).text,
			   format_duration(view->window_ns).text);
	if (coverage_has_bursts(view))
		out_printf(
			&text, ", in %s burst%s that saw %s of that time", format_count(view->bursts).text,
			view->bursts == 1 ? "" : "s",
			format_percent((double)MIN(view->burst_ns, view->sampled_ns) / (double)view->sampled_ns).text);
	else
		out_printf(&text, ": the capture has every wait of %s or more, and at least one in %s of the others",
			   format_duration(view->waits.long_wait_ns).text, format_count(view->waits.rate).text);
	return out_take(&text);
}

void trust_each_sampling(const struct trace_summary *summary, trust_text_fn *each, void *context)
{
	bool has_told_of_waits = false;

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		struct coverage_view view = coverage_view(summary->coverage, zone, 0, UINT64_MAX, 0);

		if (view.sampled_ns == 0 || (has_told_of_waits && !coverage_has_bursts(&view)))
			continue;
		_free_ char *text = trust_sampled_text(&view);

		has_told_of_waits |= !coverage_has_bursts(&view);
		each(context, text);
	}
}

void trust_each_caveat(const struct trace_summary *summary, trust_text_fn *each, void *context)
{
	for (size_t i = 0; i < summary->warnings.count; i++)
		each(context, summary->warnings.items[i]);
	trust_each_sampling(summary, each, context);
}

char *trust_recorded_text(const struct coverage_view *view)
{
	return xasprintf("the %s of %s that were recorded (%s was %s for the rest)",
			 format_duration(view->recorded_ns).text, format_duration(view->window_ns).text,
			 zone_name(view->zone), hole_cause_name(view->missing));
}

void trust_print_limits(struct out *out, const struct trace_summary *summary)
{
	if (summary->cost_ppm >= 1000)
		out_printf(out, "cost %s | ", format_cost(summary->cost_ppm).text);
	else if (summary->cost_ppm > 0)
		out_text(out, "cost under 0.1% | ");
	out_printf(out, "lost %s", format_count(summary->lost).text);
	if (summary->rate > 1)
		out_printf(out, " | sampled 1 in %s", format_count(summary->rate).text);
	if (summary->stacks > 0)
		out_printf(out, " | complete stacks %s",
			   format_percent(1 - (double)summary->incomplete_stacks / (double)summary->stacks).text);
	print_sampled_zones(out, summary);
	print_partial_zones(out, summary);
	if (!summary->complete)
		out_text(out, " | incomplete");
}

void trust_print_line(struct out *out, const struct trace_summary *summary)
{
	const struct trace_info *info = &summary->info;

	out_escaped(out, info->target[0] ? info->target : info->name[0] ? info->name : "unknown target");
	print_length(out, summary);
	if (info->source[0]) {
		out_text(out, " | imported from ");
		out_escaped(out, info->source);
	}
	if (summary->allocator[0]) {
		out_text(out, " | ");
		out_escaped(out, summary->allocator);
	}
	out_text(out, " | ");
	trust_print_limits(out, summary);
}

void trust_print_warnings(struct out *out, const struct trace_summary *summary)
{
	for (size_t i = 0; i < summary->warnings.count; i++) {
		out_text(out, "Warning: ");
		out_escaped(out, summary->warnings.items[i]);
		out_char(out, '\n');
	}
}

void trust_print(struct out *out, const struct trace_summary *summary)
{
	trust_print_line(out, summary);
	out_char(out, '\n');
	trust_print_warnings(out, summary);
}

static void warn(void *context, const char *text)
{
	(void)context;
	warning("%s", text);
}

void trust_warn(const struct trace_summary *summary)
{
	trust_each_caveat(summary, warn, NULL);
}

static void write_identity(struct json *json, const struct trace_summary *summary)
{
	const struct trace_info *info = &summary->info;

	json_text(json, "name", info->name);
	json_text(json, "target", info->target);
	json_text(json, "host", info->host);
	json_text(json, "kernel", info->kernel);
	json_text(json, "id", trace_id_is_set(info->id) ? trace_id_format(info->id).text : NULL);
	json_text(json, "machine_id",
		  trace_id_is_set(info->machine_id) ? trace_id_format(info->machine_id).text : NULL);
	json_text(json, "architecture", info->architecture[0] ? info->architecture : NULL);
	json_text(json, "cgroup", info->cgroup[0] ? info->cgroup : NULL);
	json_text(json, "unit", info->unit[0] ? info->unit : NULL);
	json_text(json, "container", info->container[0] ? info->container : NULL);
	json_text(json, "pod", info->pod[0] ? info->pod : NULL);
	json_uint(json, "cpus", info->cpu_count);
	json_text(json, "imported_from", info->source[0] ? info->source : NULL);
	json_bool(json, "timed", !info->untimed);
	json_uint(json, "realtime_ns", info->realtime_ns);
	json_uint(json, "from_ns", summary->from_ns);
	json_uint(json, "to_ns", summary->to_ns);
	json_uint(json, "duration_ns", duration_ns(summary));
}

static void write_sampling(struct json *json, const struct trace_summary *summary)
{
	json_begin_object(json, "sampling");
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		struct coverage_view view = coverage_view(summary->coverage, zone, 0, UINT64_MAX, 0);

		if (view.sampled_ns == 0)
			continue;
		json_begin_object(json, zone_name(zone));
		json_uint(json, "sampled_ns", view.sampled_ns);
		if (coverage_has_bursts(&view)) {
			json_uint(json, "bursts", view.bursts);
			json_uint(json, "burst_ns", view.burst_ns);
		} else {
			json_uint(json, "long_wait_ns", view.waits.long_wait_ns);
			json_uint(json, "wait_rate", view.waits.rate);
		}
		json_end_object(json);
	}
	json_end_object(json);
}

static void write_zones(struct json *json, const struct trace_summary *summary)
{
	json_begin_object(json, "zones");
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		if (summary->zones[zone] != ZONE_OFF)
			json_text(json, zone_name(zone), arg_value_name(ARG_ZONE_STATE, summary->zones[zone]));
	json_end_object(json);
	json_begin_object(json, "coverage");
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		if (summary->zones[zone] != ZONE_OFF)
			json_double(json, zone_name(zone), recorded_share(summary, zone));
	json_end_object(json);
	json_begin_array(json, "zones_with_gaps");
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		if (summary->zones_with_gaps & ZONE_BIT(zone))
			json_text(json, NULL, zone_name(zone));
	json_end_array(json);
}

static void write_oom_kills(struct json *json, const struct trace_summary *summary)
{
	json_begin_array(json, "oom_kills");
	VEC_FOREACH(kill, &summary->oom_kills) {
		json_begin_object(json, NULL);
		json_uint(json, "time_ns", kill->time_ns);
		json_uint(json, "pid", kill->pid);
		json_text(json, "name", kill->name);
		if (kill->limit_bytes)
			json_uint(json, "limit_bytes", kill->limit_bytes);
		else
			json_none(json, "limit_bytes");
		json_end_object(json);
	}
	json_end_array(json);
}

void trust_write_json(struct json *json, const char *key, const struct trace_summary *summary, const char *path)
{
	json_begin_object(json, key);
	json_text(json, "path", path);
	write_identity(json, summary);
	json_bool(json, "complete", summary->complete);
	json_text(json, "end_reason", summary->end_reason[0] ? summary->end_reason : NULL);
	write_oom_kills(json, summary);
	json_uint(json, "events", summary->events);
	json_uint(json, "lost", summary->lost);
	json_uint(json, "late", summary->late);
	json_uint(json, "unknown", summary->unknown);
	json_uint(json, "bytes", summary->bytes);
	json_uint(json, "slices", summary->slices);
	json_double(json, "cost_percent", summary->cost_ppm * 100.0 / PPM);
	json_uint(json, "rate", MAX(summary->rate, 1));
	json_uint(json, "stacks", summary->stacks);
	json_uint(json, "incomplete_stacks", summary->incomplete_stacks);
	json_text(json, "allocator", summary->allocator[0] ? summary->allocator : NULL);
	write_zones(json, summary);
	write_sampling(json, summary);

	json_begin_object(json, "counts");
	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		if (summary->counts[event->type] > 0)
			json_uint(json, event->name, summary->counts[event->type]);
	json_end_object(json);

	json_begin_array(json, "warnings");
	for (size_t i = 0; i < summary->warnings.count; i++)
		json_text(json, NULL, summary->warnings.items[i]);
	json_end_array(json);
	json_end_object(json);
}
