#include "cli/top/print.h"

#include "cli/client/show.h"
#include "cli/top/columns.h"

#define DETAIL_INDENT 5
#define JSON_THREADS 50
#define JSON_STACKS 3

static void print_table(const struct top_frame *frame, const row_list *rows, struct out *out)
{
	_cleanup_(out_free) struct out titles = OUT_TO_MEMORY;

	for (enum column column = 0; column < COLUMN_COUNT; column++)
		out_printf(&titles, "%s%s%s", column ? "|" : "", columns[column].width ? ">" : "",
			   columns[column].title);
	_cleanup_(table_free) struct table table = table_new(out_string(&titles));

	VEC_FOREACH(row, rows) {
		const struct finding *finding = first_finding((*row)->service);

		for (enum column column = 0; column < COLUMN_FINDING; column++)
			table_take(&table, column_text(frame, (*row)->service, *row, column));
		table_cell(&table, finding ? finding_cause_title(finding->cause) : "none");
	}
	table_print(&table, out);
}

static void print_finding(const struct row *row, const struct finding *finding, struct out *out)
{
	_cleanup_(table_free) struct table details = table_new("|");
	_free_ char *sentence = finding_sentence(finding);

	print_line(out, "%s: %s", row->name, sentence);
	VEC_FOREACH(detail, &finding->details) {
		table_cell(&details, detail->label);
		table_cell(&details, detail->text);
	}
	details.indent = DETAIL_INDENT;
	table_print(&details, out);
}

void top_frame_print(const struct top_frame *frame, const char *target, struct out *out)
{
	row_list rows = sorted_services(frame, COLUMN_FINDING);

	if (frame->number > 1)
		out_char(out, '\n');
	print_line(out, "%s | %s | last %s, in %% of one thread | %s", format_local_time(frame->realtime_ns, "%T").text,
		   target, format_duration(frame->window_ns).text, frame->limits);
	print_table(frame, &rows, out);
	VEC_FOREACH(row, &rows)
		if (first_finding((*row)->service))
			print_finding(*row, first_finding((*row)->service), out);
	VEC_FOREACH(warning, &frame->warnings)
		print_line(out, "Warning: %s", *warning);
	vec_free(&rows);
}

static void write_time(const struct top_frame *frame, const struct row *row, struct json *json)
{
	json_uint(json, "useful_ns", time_useful_ns(&row->time));
	json_uint(json, "idle_ns", row->time.idle_ns);
	json_begin_object(json, "load");
	for (enum column column = 0; column < COLUMN_COUNT; column++)
		if (columns[column].key)
			json_double(json, columns[column].key, column_load(frame, row, column));
	json_end_object(json);
}

static void write_growth(const struct service_row *service, struct json *json)
{
	static const char *const keys[GAUGE_COUNT] = {[GAUGE_MEMORY] = "memory",
						      [GAUGE_MAPPINGS] = "mappings",
						      [GAUGE_DESCRIPTORS] = "descriptors",
						      [GAUGE_THREADS] = "threads"};

	if (!service->has_levels) {
		json_none(json, "growth");
		return;
	}
	json_begin_object(json, "growth");
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		if (!keys[gauge])
			continue;
		json_begin_object(json, keys[gauge]);
		json_uint(json, "level", service->levels[gauge].value);
		json_double(json, "per_second", service->levels[gauge].per_second);
		json_word(json, "trend", trend_shape_name(service->levels[gauge].shape));
		json_end_object(json);
	}
	json_end_object(json);
}

static void write_stay(const struct service_row *service, const struct stay *stay, struct json *json)
{
	const struct place *place = &service->places.items[stay->place];

	json_begin_object(json, NULL);
	json_uint(json, "ns", stay->ns);
	json_text(json, "class", place->class == WAIT_NONE ? "running" : wait_class_name(place->class));
	json_text(json, "doing", place->doing);
	json_begin_array(json, "stack");
	VEC_FOREACH(name, &place->frames)
		json_text(json, NULL, *name);
	json_end_array(json);
	json_end_object(json);
}

static void write_threads(const struct top_frame *frame, const struct service_row *service, struct json *json)
{
	row_list rows = sorted_threads(service, COLUMN_FINDING);

	json_uint(json, "thread_count", rows.count);
	json_begin_array(json, "threads");
	for (size_t i = 0; i < MIN(rows.count, JSON_THREADS); i++) {
		const struct row *row = rows.items[i];

		json_begin_object(json, NULL);
		json_uint(json, "tid", row->tid);
		json_uint(json, "pid", row->pid);
		json_text(json, "thread", row->thread_name);
		write_time(frame, row, json);
		json_begin_array(json, "stacks");
		for (size_t k = 0; k < MIN(row->stays.count, JSON_STACKS); k++)
			write_stay(service, &row->stays.items[k], json);
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
	vec_free(&rows);
}

static void write_service(const struct top_frame *frame, const struct service_row *service, struct json *json)
{
	const struct finding *first = first_finding(service);
	_free_ char *sentence = first ? finding_sentence(first) : NULL;

	json_begin_object(json, NULL);
	json_text(json, "name", service->row.name);
	json_text(json, "cgroup", service->cgroup);
	json_begin_array(json, "pids");
	VEC_FOREACH(pid, &service->pids)
		json_uint(json, NULL, *pid);
	json_end_array(json);
	write_time(frame, &service->row, json);
	write_growth(service, json);
	json_text(json, "cause", first ? finding_cause_name(first->cause) : NULL);
	json_text(json, "finding", sentence);
	json_begin_array(json, "findings");
	VEC_FOREACH(shown, &service->findings)
		json_raw(json, NULL, bytes_of(shown->json));
	json_end_array(json);
	json_begin_array(json, "notes");
	VEC_FOREACH(note, &service->notes)
		json_text(json, NULL, *note);
	json_end_array(json);
	write_threads(frame, service, json);
	json_end_object(json);
}

void top_frame_write(const struct top_frame *frame, struct json *json)
{
	row_list rows = sorted_services(frame, COLUMN_FINDING);

	json_begin_object(json, NULL);
	json_uint(json, "frame", frame->number);
	json_uint(json, "realtime_ns", frame->realtime_ns);
	json_uint(json, "window_ns", frame->window_ns);
	json_raw(json, "capture", bytes_of(frame->capture_json));
	json_begin_array(json, "services");
	VEC_FOREACH(row, &rows)
		write_service(frame, (*row)->service, json);
	json_end_array(json);
	json_end_object(json);
	vec_free(&rows);
}
