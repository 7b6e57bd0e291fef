#include "cli/fleet/present.h"

#include <math.h>
#include <stdio.h>

#include "cli/client/show.h"
#include "cli/report/compare.h"
#include "cli/report/growth_table.h"

struct formatted format_time(uint64_t seconds)
{
	return format_local_time(seconds * NS_PER_SEC, FORMAT_MINUTE);
}

void write_time(struct json *json, const char *key, uint64_t seconds)
{
	json_text(json, key, seconds ? format_local_time(seconds * NS_PER_SEC, FORMAT_ISO_TIME).text : NULL);
}

char *view_heading(const struct fleet_view *view)
{
	struct out text = OUT_TO_MEMORY;
	struct formatted first = format_time(view->first_start), last = format_time(view->last_start);

	if (view->service_count == 1)
		out_text(&text, view->service);
	else
		out_printf(&text, "%s services", format_count(view->service_count).text);
	out_printf(&text, " | %s capture%s of %s host%s | %s", format_count(view->capture_count).text,
		   PLURAL(view->capture_count), format_count(view->host_count).text, PLURAL(view->host_count),
		   first.text);
	if (!streq(first.text, last.text))
		out_printf(&text, " to %s", last.text);
	out_printf(&text, " | %s recorded", format_duration((uint64_t)view->recorded_ns).text);
	return out_take(&text);
}

static void note_some(word_list *notes, const char *prefix, uint64_t count, uint64_t of, const char *what)
{
	if (count > 0)
		vec_push(notes, xasprintf("%s%s of %s capture%s %s.", prefix, format_count(count).text,
					  format_count(of).text, PLURAL(of), what));
}

void view_add_notes(const struct fleet_view *view, const char *prefix, word_list *notes)
{
	note_some(notes, prefix, view->selected_count - view->capture_count, view->selected_count,
		  "did not record this, so the figures leave that out");
	note_some(notes, prefix, view->partial_count, view->capture_count,
		  view->kind->needs_zones ? "recorded this only in part; rates are of the recorded time"
					  : "lacked a zone for some or all of the time, so rows may be missing");
	note_some(notes, prefix, view->lossy_count, view->capture_count, "lost events, so figures are lower bounds");
	if (view->kind->least_count == 0)
		note_some(notes, prefix, view->sampled_count, view->capture_count,
			  "sampled to limit the overhead, so figures are estimates");
	if (view->service_count > 1)
		vec_push(notes, xasprintf("%sRates are means over %s services; --service picks one.", prefix,
					  format_count(view->service_count).text));
}

bool view_counter(const struct fleet_view *view, const char *name, double *mean)
{
	VEC_FOREACH(counter, &view->counters) {
		if (streq(counter->name, name)) {
			*mean = counter->mean;
			return true;
		}
	}
	return false;
}

void view_write(const struct fleet_view *view, struct json *json)
{
	json_text(json, "service", view->service_count == 1 ? view->service : NULL);
	json_uint(json, "service_count", view->service_count);
	json_uint(json, "host_count", view->host_count);
	json_uint(json, "capture_count", view->capture_count);
	json_uint(json, "captures_left_out", view->selected_count - view->capture_count);
	json_uint(json, "captures_partial", view->partial_count);
	json_uint(json, "captures_with_losses", view->lossy_count);
	json_uint(json, "captures_sampled", view->sampled_count);
	write_time(json, "first_capture", view->first_start);
	write_time(json, "last_capture", view->last_start);
	json_uint(json, "recorded_ns", (uint64_t)view->recorded_ns);
	json_begin_array(json, "builds");
	VEC_FOREACH(build, &view->builds) {
		json_begin_object(json, NULL);
		json_text(json, "program", build->program);
		json_text(json, "build_id", build->id);
		json_uint(json, "host_count", build->host_count);
		json_uint(json, "capture_count", build->capture_count);
		write_time(json, "first_seen", build->first_seen);
		write_time(json, "last_seen", build->last_seen);
		json_end_object(json);
	}
	json_end_array(json);
	json_begin_object(json, "counters");
	VEC_FOREACH(counter, &view->counters) {
		json_key(json, counter->name);
		json_double(json, NULL, counter->mean);
	}
	json_end_object(json);
}

double row_rate(const struct fleet_view *view, const struct fleet_row *row)
{
	return row->figures[TOTAL_VALUE] / view->recorded_ns;
}

static bool counts_objects(const struct fleet_kind *kind, const struct fleet_row *row)
{
	return kind->unit == FLEET_GROWTH &&
	       (streq(row->texts[TOTAL_KIND], "descriptors") || streq(row->texts[TOTAL_KIND], "threads"));
}

double row_amount(const struct fleet_kind *kind, const struct fleet_row *row, double rate)
{
	if (kind->unit == FLEET_SHARE)
		return rate;
	return rate * NS_PER_SEC / (counts_objects(kind, row) ? GROWTH_BYTES_PER_OBJECT : 1);
}

struct range_text row_amount_text(const struct fleet_kind *kind, const struct fleet_row *row, double rate)
{
	double amount = fmin(fabs(row_amount(kind, row, rate)), (double)INT64_MAX);
	struct range_text text;

	if (amount == 0)
		return (struct range_text){"0"};
	if (kind->unit == FLEET_SHARE)
		snprintf(text.text, sizeof(text.text), "%s", format_percent(amount).text);
	else if (kind->unit == FLEET_TIME)
		snprintf(text.text, sizeof(text.text), "%s/s", format_duration((uint64_t)round(amount)).text);
	else if (counts_objects(kind, row) && amount < 1)
		snprintf(text.text, sizeof(text.text), "%.2g/s", amount);
	else
		snprintf(text.text, sizeof(text.text), "%s/s", growth_amount(amount, !counts_objects(kind, row)).text);
	return text;
}

char *row_title(const struct fleet_kind *kind, const struct fleet_row *row)
{
	const char *name = row->texts[TOTAL_NAME], *object = row->texts[TOTAL_OBJECT], *place = row->place;

	if (!*row->texts[TOTAL_KIND]) /* a function, whose object is its short name */
		return xstrdup(*place ? place : *object ? object : name);
	if (kind->unit == FLEET_TIME)
		return compare_row_title(name, place);
	if (kind->unit == FLEET_SHARE)
		place = name;
	return xasprintf("%s%s%s%s%s", row->texts[TOTAL_KIND], *object ? ": " : "", object, *place ? " in " : "",
			 place);
}

static char *command_of(const struct fleet_kind *kind, const struct fleet_row *row)
{
	struct out text = OUT_TO_MEMORY;

	out_printf(&text, "tracectl report %s ", kind->report);
	out_shell_path(&text, row->open.path);
	return out_take(&text);
}

static void write_stack(const struct fleet_stack *stack, struct json *json)
{
	json_begin_array(json, "stack");
	VEC_FOREACH(frame, &stack->frames)
		json_text(json, NULL, *frame);
	json_end_array(json);
	json_begin_array(json, "stack_kinds");
	VEC_FOREACH(kind, &stack->kinds)
		json_text(json, NULL, frame_kind_name(*kind));
	json_end_array(json);
}

static void write_other_end(const struct fleet_row *row, struct json *json)
{
	if (!*row->texts[TOTAL_OTHER] && row->other_stack.frames.count == 0) {
		json_none(json, "other_end");
		return;
	}
	json_begin_object(json, "other_end");
	json_text(json, "process", *row->texts[TOTAL_OTHER] ? row->texts[TOTAL_OTHER] : NULL);
	write_stack(&row->other_stack, json);
	json_end_object(json);
}

void row_write_names(const struct fleet_kind *kind, const struct fleet_row *row, struct json *json)
{
	_free_ char *command = command_of(kind, row);

	for (enum total_text text = 0; text < TOTAL_OTHER; text++)
		if (kind->text_keys[text])
			json_text(json, kind->text_keys[text], *row->texts[text] ? row->texts[text] : NULL);
	write_stack(&row->stack, json);
	if (kind->zones & ZONES_OF_WAITS)
		write_other_end(row, json);
	json_text(json, "command", command);
	json_begin_object(json, "open");
	json_text(json, "host", row->open.host);
	json_text(json, "name", row->open.name);
	json_text(json, "path", row->open.path);
	json_text(json, "id", row->open.id);
	write_time(json, "time", row->open.start);
	json_end_object(json);
}

/* The numbers of the rows that have the capture of row `first`; NULL if an earlier one has it. */
static char *rows_with_capture(const struct fleet_row *const *rows, size_t count, size_t first)
{
	struct out numbers = OUT_TO_MEMORY;

	for (size_t i = 0; i < count; i++) {
		if (rows[i]->push != rows[first]->push)
			continue;
		if (i < first)
			return NULL;
		size_t from = i;

		while (i + 1 < count && rows[i + 1]->push == rows[first]->push)
			i++;
		out_printf(&numbers, "%s%zu", numbers.used ? "," : "", from + 1);
		if (i > from)
			out_printf(&numbers, "-%zu", i + 1);
	}
	return out_take(&numbers);
}

void print_captures_to_open(const struct fleet_kind *kind, const struct fleet_row *const *rows, size_t count,
			    struct out *out)
{
	_cleanup_(table_free) struct table table = table_new("|||");

	for (size_t i = 0; i < count; i++) {
		char *numbers = rows_with_capture(rows, count, i);

		if (!numbers)
			continue;
		table_take(&table, numbers);
		table_cell(&table, format_time(rows[i]->open.start).text);
		table_cell(&table, rows[i]->open.host);
		table_take(&table, command_of(kind, rows[i]));
	}
	out_text(out, "\nThe capture that shows each row best, to open on its host:\n");
	table.indent = 2;
	table_print(&table, out);
}

void print_notes(const word_list *notes, uint64_t hidden_rows, struct out *out)
{
	if (hidden_rows > 0 || notes->count > 0)
		out_char(out, '\n');
	if (hidden_rows > 0)
		print_line(out, "Not shown: %s more row%s (--top).", format_count(hidden_rows).text,
			   PLURAL(hidden_rows));
	VEC_FOREACH(note, notes)
		print_line(out, "%s", *note);
}

void write_notes(const word_list *notes, struct json *json)
{
	json_begin_array(json, "notes");
	VEC_FOREACH(note, notes)
		json_text(json, NULL, *note);
	json_end_array(json);
}
