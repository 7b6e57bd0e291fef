/* Stacks, threads and durations as the reports show them. */
#include <stdio.h>

#include "cli/model/known_frames.h"
#include "cli/report/report.h"
#include "cli/symbols/debuginfod.h"

/* Set in a site that is a location and not a stack. */
#define SITE_IS_LOCATION (UINT32_C(1) << 31)
#define PAGE_FRAMES 5

/* The stack that stands for the site, or 0. */
static uint32_t site_stack(uint32_t site)
{
	return site & SITE_IS_LOCATION ? 0 : site;
}

struct stack_names site_frames(const struct report *report, uint32_t site)
{
	if (site & SITE_IS_LOCATION)
		return names_location(report->input->names, site & ~SITE_IS_LOCATION);
	return names_stack(report->input->names, site);
}

static uint64_t exact_hash(struct stack_names names)
{
	uint64_t hash = 1;

	for (uint32_t i = 0; i < names.count; i++)
		hash = hash_text(hash, names.frames[i]);
	return hash;
}

/* Two kinds of wait at one line of the program stay apart. */
static uint64_t reading_hash(struct stack_names names)
{
	const struct known_frame *known = known_frame_in(names);

	return hash_text(stack_reading_hash(names), known ? known->name : "");
}

static uint32_t find_site(const struct report *report, uint32_t stack, uint32_t location, bool is_exact)
{
	uint32_t site = stack ? stack & ~SITE_IS_LOCATION : location ? location | SITE_IS_LOCATION : 0;
	uint64_t key = (uint64_t)site << 1 | is_exact;
	uint32_t first = id_map_get(&report->input->sites, key);

	if (first || !site)
		return first;
	struct stack_names names = site_frames(report, site);

	first = id_map_intern(&report->input->sites_by_name, is_exact ? exact_hash(names) : reading_hash(names), site);
	return id_map_intern(&report->input->sites, key, first);
}

uint32_t report_site(const struct report *report, uint32_t stack, uint32_t location)
{
	return find_site(report, stack, location, report->input->options->full);
}

uint32_t report_sample_site(const struct report *report, uint32_t stack, uint32_t location)
{
	return find_site(report, stack, location, true);
}

/* The first frame to show of a thread in a wait or an unlock. What the program called, such as malloc or getaddrinfo,
 * stays if it does more than wait. */
static uint32_t first_telling_frame(const struct report *report, struct stack_names names)
{
	uint32_t first = libc_frames_on_top(report->input->dictionary, names.locations);

	if (first > 0 && names.details[first - 1]->has_symbol && names.details[first - 1]->kind == FRAME_KIND_NATIVE &&
	    !libc_function_only_waits(names.details[first - 1]->function))
		first--;
	return MAX(first, known_frames_on_top(names));
}

/* The user's part of a stack, whose locations go into `room`. */
static struct stack_names below_kernel(struct stack_names names, struct stack *room)
{
	uint32_t count = stack_names_in_kernel(names);

	if (count == 0 || !names.locations)
		return names;
	*room = *names.locations;
	room->frames += count;
	room->depth -= count;
	return (struct stack_names){.frames = names.frames + count,
				    .count = names.count - count,
				    .details = names.details + count,
				    .locations = room};
}

char *site_text_at(const struct report *report, uint32_t site, uint32_t first, uint32_t limit)
{
	struct stack_names names = site_frames(report, site);
	const struct stack *stack = names.locations;
	uint32_t end = names.count;

	if (names.count == 0)
		return xstrdup("(no stack)");
	if (report->input->options->full)
		return stack_whole_text(below_kernel(names, &(struct stack){}));
	if (stack)
		end -= stack->depth - depth_without_start(report->input->dictionary, stack, first);
	end = stack_end_before_start(names, first, end);
	return stack_view_text(names, (struct stack_view){.first = first, .end = end, .limit = limit});
}

/* Past the standard library on top, but not past a package's function that the program called. */
static uint32_t past_folded(struct stack_names names, uint32_t first)
{
	uint32_t lead = stack_lead(names);

	for (uint32_t at = lead; at > first; at--) {
		const struct frame_name *frame = names.details[at - 1];

		if (frame_is_folded(frame, names.details[lead]))
			return at == lead && frame->role == ROLE_PACKAGE ? at - 1 : at;
	}
	return first;
}

/* A line that ends before its stack parts from an earlier one's gets the frame at which it does. Takes `text` over. */
static char *tell_apart(const struct report *report, uint32_t site, char *text)
{
	_free_ char *cut = text;
	uint32_t *first = map_put(&report->input->sites_by_text, hash_text(0, cut), NULL);

	*first = *first ?: site;
	const struct frame_name *frame =
		*first == site ? NULL : stack_difference(site_frames(report, site), site_frames(report, *first));
	_free_ char *name = frame ? frame_text(frame) : NULL;

	return name ? xasprintf("%s < %s", cut, name) : TAKE_PTR(cut);
}

char *site_text(const struct report *report, uint32_t site, enum site_style style, uint32_t limit)
{
	struct stack_names names = site_frames(report, site);
	uint32_t first = stack_names_in_kernel(names);

	if (names.locations && style == SITE_WITHOUT_LIBC)
		first += first_telling_frame(report, below_kernel(names, &(struct stack){}));
	return tell_apart(report, site, site_text_at(report, site, past_folded(names, first), limit));
}

void report_note_unnamed(struct report *report, const struct frame_name *frame)
{
	const struct dictionary *dictionary = report->input->dictionary;
	const struct location *location = frame ? dictionary_location(dictionary, frame->location) : NULL;
	const struct image *image = location ? dictionary_image(dictionary, location->image) : NULL;

	if (!image)
		return;
	if (!image->build_id.size)
		report_note(
			report,
			"Some frames have no names, because %s is stripped and has no build id. Record a copy that is "
			"not stripped, or give its linker map with --map FILE.",
			basename(image->path));
	else
		report_note(report,
			    "Some frames have no names, because %s is stripped. To get them from this capture, run "
			    "tracectl "
			    "report with --debug-dir DIR, where DIR has an unstripped copy or the debug file (a debug "
			    "package puts it in /usr/lib/debug), or %s.",
			    basename(image->path),
			    debug_servers_are_set() ? "add a server that has it to DEBUGINFOD_URLS"
						    : "set DEBUGINFOD_URLS to your distribution's debuginfod server");
}

void site_write(const struct report *report, struct json *json, uint32_t site)
{
	struct stack_names names = site_frames(report, site);
	uint32_t in_kernel = stack_names_in_kernel(names);

	if (report->input->options->for_page && names.count > 0) {
		_free_ char *text = site_text(report, site, SITE_WITHOUT_LIBC, PAGE_FRAMES);

		json_text(json, "stack_text", text);
	}
	if (in_kernel) {
		json_begin_array(json, "kernel_stack");
		for (uint32_t i = 0; i < in_kernel; i++)
			json_text(json, NULL, names.frames[i]);
		json_end_array(json);
	}
	struct stack user;

	names = below_kernel(names, &user);
	json_begin_array(json, "stack");
	for (uint32_t i = 0; i < names.count; i++)
		json_text(json, NULL, names.frames[i]);
	json_end_array(json);
	json_begin_array(json, "stack_kinds");
	stack_names_write_kinds(json, names, names.count);
	json_end_array(json);
}

char *report_cause_text(const struct report *report, const struct ledger_key *key)
{
	return cause_text(&key->cause, site_stack(key->site), report->input->dictionary, report->input->names);
}

char *cause_with_site(const struct report *report, const struct ledger_key *key, const char *blocked, uint32_t limit)
{
	_free_ char *cause = report_cause_text(report, key);
	_free_ char *site = site_text(report, key->site, SITE_WITHOUT_LIBC, limit);
	bool stopped = key->cause.state == THREAD_STOPPED || key->cause.state == THREAD_TRACED;

	return xasprintf("%s%s%s%s", key->cause.activity == ACTIVITY_BLOCKED && !stopped ? blocked : "", cause,
			 key->site ? " in " : "", key->site ? site : "");
}

struct label thread_label(const struct thread *thread, uint32_t tid)
{
	struct label label = {"unknown"};

	if (thread && thread->name[0])
		snprintf(label.text, sizeof(label.text), "%s/%u", thread->name, thread->tid);
	else if (thread || tid)
		snprintf(label.text, sizeof(label.text), "%u", thread ? thread->tid : tid);
	return label;
}

void thread_write(struct json *json, const struct thread *thread, uint32_t tid)
{
	if (thread || tid)
		json_uint(json, "tid", thread ? thread->tid : tid);
	else
		json_none(json, "tid");
	if (thread)
		json_uint(json, "pid", thread->process->pid);
	json_text(json, "thread", thread ? thread->name : NULL);
}

struct formatted report_duration(const struct report *report, uint64_t ns)
{
	return report_is_timed(report) ? format_duration(ns) : (struct formatted){"-"};
}

void report_write_ns(const struct report *report, struct json *json, const char *key, uint64_t ns)
{
	if (report_is_timed(report))
		json_uint(json, key, ns);
	else
		json_none(json, key);
}

static const struct {
	const char *name;
	double percent;
} percentiles[] = {{"p50", 50}, {"p99", 99}, {"max", 100}};

void percentiles_write(const struct report *report, struct json *json, const char *prefix,
		       const struct histogram *histogram)
{
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++) {
		_free_ char *key = xasprintf("%s%s_ns", prefix, percentiles[i].name);

		if (histogram->count > 0)
			report_write_ns(report, json, key, histogram_percentile(histogram, percentiles[i].percent));
		else
			json_none(json, key);
	}
}

void percentiles_cells(const struct report *report, struct table *table, const struct histogram *histogram)
{
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++) {
		struct formatted value =
			report_duration(report, histogram_percentile(histogram, percentiles[i].percent));

		table_cell(table, histogram->count > 0 ? value.text : "-");
	}
}

void table_take(struct table *table, char *text)
{
	table_cell(table, text);
	free(text);
}
