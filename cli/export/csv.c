/* The csv export: a flat row per entry, as RFC 4180 has it, for a database or a spreadsheet. */
#include <time.h>

#include "cli/decode/entry_text.h"
#include "cli/decode/syscall_text.h"
#include "cli/export/export.h"
#include "lib/text/escape.h"
#include "proto/events.h"

#define HEADER \
	"host,capture,time_ns,utc,cpu,pid,tid,thread,zone,type,syscall,address,size,result,args,flags,stack,weight\n"

/* Where a type has the arguments that get a column; -1 if it lacks one. */
struct columns {
	int address, size, result;
};

struct csv {
	struct export_job *job;
	const struct trace_info *info;
	struct out *out;
	struct out cell;   /* the text of the next cell, escaped */
	struct out origin; /* the first two cells, which never change */
	uint64_t second;
	char second_text[32];
	struct columns columns[EVENT_TYPE_LIMIT];
};

/* Spreadsheets pass over leading spaces, and some take the full-width signs too. An apostrophe gets another, so that
 * dropping a first one always gives the text back. */
static bool needs_apostrophe(const char *text)
{
	static const char *const signs[] = {"=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"};
	const char *first = text + strspn(text, " ");

	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (first[0] == signs[i][0] && starts_with(first, signs[i]))
			return true;
	return text[0] == '\'';
}

/* Moves csv->cell into `out`. Text is always quoted: where the separator is a semicolon it would else be split. */
static void put_cell(struct csv *csv, struct out *out)
{
	const char *text = out_string(&csv->cell);

	if (csv->cell.used == 0)
		return;
	out_text(out, needs_apostrophe(text) ? "\"'" : "\"");

	char *start = out_reserve(out, 2 * csv->cell.used + 1), *at = start;
	for (; *text; text++) {
		*at++ = *text;
		if (*text == '"')
			*at++ = '"';
	}
	*at++ = '"';
	out->used += at - start;
	csv->cell.used = 0;
}

static void put_text(struct csv *csv, struct out *out, const char *text)
{
	out_escaped(&csv->cell, text);
	put_cell(csv, out);
	out_char(out, ',');
}

static void put_times(struct csv *csv, uint64_t time_ns)
{
	uint64_t real_ns = csv->info->realtime_ns + time_ns;
	char fraction[] = ".000000000Z";

	out_uint(csv->out, time_ns);
	out_char(csv->out, ',');
	if (csv->info->realtime_ns == 0 || csv->info->untimed)
		return;
	if (!csv->second_text[0] || csv->second != real_ns / NS_PER_SEC) {
		time_t seconds = (time_t)(csv->second = real_ns / NS_PER_SEC);
		struct tm utc;

		strftime(csv->second_text, sizeof(csv->second_text), "%FT%T", gmtime_r(&seconds, &utc));
	}
	for (unsigned digit = 9; digit > 0; digit--, real_ns /= 10)
		fraction[digit] = (char)('0' + real_ns % 10);
	out_text(csv->out, csv->second_text);
	out_text(csv->out, fraction);
}

static void put_arg(struct csv *csv, const struct entry *entry, int index)
{
	out_char(csv->out, ',');
	if (index < 0 || index >= entry->arg_count)
		return;
	enum arg_kind kind = event_table[entry->type].args[index].kind;
	bool is_calloc = entry->type == EV_BEFORE_CALLOC || entry->type == EV_AFTER_CALLOC;
	uint64_t value = entry->arg[index];

	if (is_calloc && kind == ARG_SIZE && __builtin_mul_overflow(entry->as.BEFORE_CALLOC.count, value, &value))
		value = UINT64_MAX;
	if (kind == ARG_ADDRESS)
		out_hex(csv->out, value);
	else if (arg_kind_is_signed(kind))
		out_int(csv->out, (int64_t)value);
	else
		out_uint(csv->out, value);
}

static void put_who(struct csv *csv, const struct entry *entry)
{
	struct out *out = csv->out;

	out_char(out, ',');
	if (entry->cpu != ENTRY_NO_CPU)
		out_uint(out, entry->cpu);
	out_char(out, ',');
	out_uint(out, entry->pid);
	out_char(out, ',');
	out_uint(out, entry->tid);
	out_char(out, ',');
	put_text(csv, out, reader_thread_name(csv->job->source.reader, entry->tid));
}

static void put_what(struct csv *csv, const struct entry *entry)
{
	const struct event *event = &event_table[entry->type];
	const struct columns *columns = &csv->columns[entry->type];
	struct out *out = csv->out;

	out_text(out, zone_name(event->zone));
	out_char(out, ',');
	out_text(out, event->name);
	out_char(out, ',');
	if (event->zone == ZONE_SYSCALL)
		syscall_print_name(out, entry->as.SYSCALL_ENTRY.number, entry_syscall_abi(entry));
	put_arg(csv, entry, columns->address);
	put_arg(csv, entry, columns->size);
	put_arg(csv, entry, columns->result);
	out_char(out, ',');
	entry_write_args(&(struct json){.out = &csv->cell, .depth = 1}, NULL, entry);
	put_cell(csv, out);
	out_char(out, ',');
	entry_print_flags(out, entry->flags, " ");
}

static void put_row(struct csv *csv, const struct entry *entry)
{
	struct names *names = csv->job->source.names;

	out_bytes(csv->out, csv->origin.data, csv->origin.used);
	put_times(csv, entry->time_ns);
	put_who(csv, entry);
	put_what(csv, entry);
	out_char(csv->out, ',');
	if (entry->stack)
		stack_names_print(&csv->cell, names_stack(names, entry->stack), 0);
	else if (entry->location)
		stack_names_print(&csv->cell, names_location(names, entry->location), 0);
	put_cell(csv, csv->out);
	out_char(csv->out, ',');
	out_uint(csv->out, coverage_entry_weight(reader_coverage(csv->job->source.reader), entry));
	out_char(csv->out, '\n');
}

static struct columns columns_of(const struct event *event)
{
	struct columns columns = {
		.address = -1, .size = event_arg_index(event, "size"), .result = event_arg_index(event, "result")};

	for (int i = 0; i < event->arg_count && columns.address < 0; i++)
		if (event->args[i].kind == ARG_ADDRESS && i != columns.result)
			columns.address = i;
	return columns;
}

/* A loss or a gap belongs to the window if any part of it does. */
static bool is_in_window(const struct filter *filter, const struct entry *entry)
{
	struct hole hole;

	if (!hole_of_entry(entry, &hole))
		return filter_has_time(filter, entry->time_ns);
	return hole.from_ns <= filter->to_ns && hole.to_ns >= filter->from_ns;
}

static int write_csv(struct export_job *job, struct error *error)
{
	struct csv csv = {.job = job,
			  .info = &reader_summary(job->source.reader)->info,
			  .out = job->out,
			  .cell = OUT_TO_MEMORY,
			  .origin = OUT_TO_MEMORY};

	(void)error;
	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		csv.columns[event->type] = columns_of(event);
	out_text(csv.out, HEADER);
	for (const struct entry *entry; (entry = export_next(job));) {
		if (csv.origin.used == 0) {
			put_text(&csv, &csv.origin, csv.info->host);
			put_text(&csv, &csv.origin, csv.info->name);
		}
		if (is_in_window(&job->filter, entry))
			put_row(&csv, entry);
	}
	out_free(&csv.cell);
	out_free(&csv.origin);
	return 0;
}

EXPORT_FORMAT(csv, .summary = "a row per entry, for a database or a spreadsheet", .is_text = true, .write = write_csv);
