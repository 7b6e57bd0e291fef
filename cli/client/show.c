#include "cli/client/show.h"

#include <math.h>
#include <time.h>
#include <unistd.h>

#include "cli/term/console.h"
#include "lib/text/escape.h"
#include "lib/text/json.h"
#include "proto/events.h"

#define PPM 1e6

/* Hands the text to the stream, in its order with what else the verb prints. */
static void emit(FILE *stream, struct out *text)
{
	if (stream == stdout) {
		out_bytes(console_out(), text->data, text->used);
	} else {
		out_flush(console_out());
		write_all(fileno(stream), text->data, text->used);
	}
	out_free(text);
}

static const char *name_of(const Control__Zone *zone)
{
	return zone_name(zone->zone) ?: "unknown";
}

struct formatted format_local_time(uint64_t time_ns, const char *format)
{
	time_t seconds = (time_t)(time_ns / NS_PER_SEC);
	struct formatted formatted = {""};
	struct tm local = {0};

	localtime_r(&seconds, &local);
	strftime(formatted.text, sizeof(formatted.text), format, &local);
	return formatted;
}

char *format_target(const Control__Capture *capture)
{
	char *text = xstrdup(capture->target), *space = strrchr(text, ' ');

	if (capture->n_pids == 1 && space)
		*space = '/';
	return text;
}

static void write_scope(struct out *text, const Control__Capture *capture)
{
	if (capture->n_pids == 1)
		out_printf(text, "pid %u", capture->pids[0]);
	else
		out_escaped(text, capture->target);
	if (capture->n_pids && capture->processes > capture->n_pids)
		out_printf(text, " and %zu more", capture->processes - capture->n_pids);
	if (!capture->n_pids)
		out_printf(text, capture->processes ? ", %u process%s" : ", no process yet", capture->processes,
			   capture->processes == 1 ? "" : "es");
	if (capture->threads)
		out_printf(text, ", %u thread%s", capture->threads, capture->threads == 1 ? "" : "s");
}

void show_started(FILE *out, const Control__Capture *capture)
{
	struct out text = OUT_TO_MEMORY;

	out_printf(&text, "%s ", capture->state == CONTROL__STATE__STATE_PAUSED ? "paused" : "recording");
	out_escaped(&text, capture->name);
	out_text(&text, " (");
	write_scope(&text, capture);
	out_char(&text, ')');
	if (capture->for_ns)
		out_printf(&text, " for %s", format_duration(capture->for_ns).text);
	if (capture->ring_ns)
		out_printf(&text, ", keeping the last %s in memory", format_duration(capture->ring_ns).text);
	if (capture->max_overhead_ppm)
		out_printf(&text, ", overhead limit %s", format_percent_exact(capture->max_overhead_ppm).text);
	out_char(&text, '\n');
	emit(out, &text);
	show_zones(out, capture);
}

static bool is_over_the_limit(const Control__Capture *capture, const Control__Zone *zone)
{
	return zone->cost_ppm > capture->max_overhead_ppm;
}

/* "LABEL a, b", if any zone is in that state. */
static bool write_zones_in(struct out *text, const Control__Capture *capture, enum zone_state state, const char *label)
{
	bool any = false;

	for (size_t i = 0; i < capture->n_zones; i++) {
		const Control__Zone *zone = capture->zones[i];

		if (zone->state != state || (zone->zone == ZONE_PROCESS && capture->n_zones > 1))
			continue;
		out_printf(text, "%s%s", any ? ", " : label, name_of(zone));
		if (state != ZONE_ON && is_over_the_limit(capture, zone))
			out_printf(text, " (%s in full)", format_cost(zone->cost_ppm).text);
		any = true;
	}
	return any;
}

/* A line for each zone whose state its own cost does not explain. */
static void write_reasons(struct out *text, const Control__Capture *capture)
{
	for (size_t i = 0; i < capture->n_zones; i++) {
		const Control__Zone *zone = capture->zones[i];
		bool is_cut = zone->state == ZONE_SAMPLED || zone->state == ZONE_SHED;

		if (zone->state == ZONE_UNAVAILABLE)
			out_printf(text, "unavailable  %s: ", name_of(zone));
		else if (is_cut && !is_over_the_limit(capture, zone))
			out_printf(text, "%s is %s: ", name_of(zone), zone->state == ZONE_SHED ? "shed" : "sampled");
		else
			continue;
		out_escaped(text, zone->reason);
		out_char(text, '\n');
	}
}

void show_zones(FILE *out, const Control__Capture *capture)
{
	struct out text = OUT_TO_MEMORY;

	if (write_zones_in(&text, capture, ZONE_ON, "on    "))
		out_char(&text, '\n');
	if (write_zones_in(&text, capture, ZONE_SAMPLED, "sampled  "))
		out_char(&text, '\n');
	if (write_zones_in(&text, capture, ZONE_SHED, "shed  "))
		out_text(&text, capture->limit_is_default
					? "; naming them in --zones keeps them, and removes the limit\n"
					: "; raise --max-overhead to keep them\n");
	write_reasons(&text, capture);
	emit(out, &text);
}

void show_slowdown(const Control__Capture *capture)
{
	_free_ char *text = capture->slows_target ? slowdown_text(capture) : NULL;

	if (text)
		warning("%s", text);
}

void show_ended(FILE *out, const Control__Capture *capture)
{
	struct out text = OUT_TO_MEMORY;

	out_escaped(&text, capture->name);
	if (capture->state != CONTROL__STATE__STATE_COMPLETE)
		out_printf(&text, " (%s)", state_name(capture->state));
	if (capture->ring_ns)
		out_printf(&text, ": %u snapshot%s saved", capture->snapshots, capture->snapshots == 1 ? "" : "s");
	else
		out_printf(&text, ": %s events, %s lost, %s", format_count(capture->events).text,
			   format_count(capture->lost).text, format_size(capture->bytes).text);
	if (*capture->path && (!capture->ring_ns || capture->snapshots)) {
		out_text(&text, " in ");
		out_escaped(&text, capture->path);
	}
	/* Whoever stopped it knows why it ended. */
	if (*capture->end_reason && !starts_with(capture->end_reason, "stopped")) {
		out_text(&text, " (");
		out_escaped(&text, capture->end_reason);
		out_char(&text, ')');
	}
	out_char(&text, '\n');
	emit(out, &text);
}

static void write_json_zones(struct json *json, const Control__Capture *capture)
{
	json_begin_object(json, "zones");
	for (size_t i = 0; i < capture->n_zones; i++)
		json_text(json, name_of(capture->zones[i]), arg_value_name(ARG_ZONE_STATE, capture->zones[i]->state));
	json_end_object(json);
	json_begin_object(json, "zone_reasons");
	for (size_t i = 0; i < capture->n_zones; i++)
		if (capture->zones[i]->state != ZONE_ON)
			json_text(json, name_of(capture->zones[i]), capture->zones[i]->reason);
	json_end_object(json);
}

static void write_json(struct json *json, const Control__Capture *capture)
{
	json_begin_object(json, NULL);
	json_text(json, "name", capture->name);
	json_text(json, "state", state_name(capture->state));
	json_text(json, "degraded", *capture->degraded ? capture->degraded : NULL);
	json_text(json, "path", *capture->path ? capture->path : NULL);
	json_text(json, "target", capture->target);
	json_begin_array(json, "pids");
	for (size_t i = 0; i < capture->n_pids; i++)
		json_uint(json, NULL, capture->pids[i]);
	json_end_array(json);
	json_uint(json, "processes", capture->processes);
	json_uint(json, "threads", capture->threads);
	json_text(json, "started", format_local_time(capture->started_ns, FORMAT_ISO_TIME).text);
	json_uint(json, "started_by", capture->started_by);
	json_uint(json, "elapsed_ns", capture->elapsed_ns);
	json_uint(json, "for_ns", capture->for_ns);
	json_uint(json, "ring_ns", capture->ring_ns);
	json_uint(json, "events", capture->events);
	json_uint(json, "lost", capture->lost);
	json_uint(json, "bytes", capture->bytes);
	json_uint(json, "snapshots", capture->snapshots);
	json_double(json, "cost_percent", capture->cost_ppm * 100.0 / PPM);
	json_double(json, "others_cost_percent", capture->others_cost_ppm * 100.0 / PPM);
	json_double(json, "max_overhead_percent",
		    capture->max_overhead_ppm ? capture->max_overhead_ppm * 100.0 / PPM : NAN);
	json_bool(json, "slows_target", capture->slows_target);
	write_json_zones(json, capture);
	json_text(json, "end_reason", *capture->end_reason ? capture->end_reason : NULL);
	json_text(json, "oom_kill", *capture->oom_kill ? capture->oom_kill : NULL);
	json_text(json, "series", *capture->series ? capture->series : NULL);
	json_bool(json, "in_store", capture->in_store);
	if (state_is_live(capture->state))
		json_uint(json, "worker_pid", capture->worker_pid);
	json_end_object(json);
}

void show_capture_json(FILE *out, const Control__Capture *capture)
{
	struct out text = OUT_TO_MEMORY;

	write_json(&JSON_TO(&text), capture);
	emit(out, &text);
}

void show_captures_json(FILE *out, Control__Capture *const *captures, size_t count)
{
	struct out text = OUT_TO_MEMORY;
	struct json json = JSON_TO(&text);

	json_begin_array(&json, NULL);
	for (size_t i = 0; i < count; i++)
		write_json(&json, captures[i]);
	json_end_array(&json);
	emit(out, &text);
}
