/* report goroutines: a Go program's goroutines by stack and state, like its own goroutine dump, but over time. */
#include "cli/report/goroutine_table.h"

#define STACK_FRAMES 4

struct goroutines {
	struct report report;
	struct goroutine_table table;
	VEC(const struct goroutine_group *) rows;
	uint64_t count, snapshots;
};

static void start(struct report *report)
{
	goroutine_table_start(&((struct goroutines *)report)->table, report);
}

static double mean_of(const struct goroutine_group *group)
{
	return goroutines_mean(group->process, group->ns);
}

/* A mutex's holder is one goroutine, and would be lost among the rest. */
static int most_first(const void *a, const void *b)
{
	const struct goroutine_group *x = *(const struct goroutine_group *const *)a;
	const struct goroutine_group *y = *(const struct goroutine_group *const *)b;
	bool x_holds = x->holds_mutex && 2 * mean_of(x) > 1, y_holds = y->holds_mutex && 2 * mean_of(y) > 1;
	int order = COMPARE(y_holds, x_holds) ?: COMPARE(mean_of(y), mean_of(x));

	return order ?: COMPARE(x->site, y->site) ?: COMPARE(x, y);
}

static void note_sampling(struct report *report, const struct go_process *known)
{
	if (known->read < known->slots)
		report_note(
			report,
			"%s/%u has room for %s goroutines, of which a snapshot reads %s. Counts with ~ are estimates, "
			"and a rare stack may be missing.",
			known->process->name, known->process->pid, format_count(known->slots).text,
			format_count(known->read).text);
}

static void conclude(struct report *report)
{
	struct goroutines *goroutines = (struct goroutines *)report;
	double waiting = 0, per_second = 0;

	goroutine_table_conclude(&goroutines->table);
	MAP_FOREACH(struct go_process *, known, &goroutines->table.processes) {
		goroutines->count += (*known)->last;
		goroutines->snapshots += (*known)->snapshots;
		note_sampling(report, *known);
	}
	VEC_FOREACH(group, &goroutines->table.groups) {
		vec_push(&goroutines->rows, group);
		waiting += group->waits_for_mutex ? mean_of(group) : 0;
		per_second += group->trend.per_second;
	}
	vec_sort(&goroutines->rows, most_first);
	report->row_count = goroutines->rows.count;
	if (goroutines->snapshots == 0) {
		report_find(report, "No snapshot of goroutines: no Go process that can be read was recorded here.");
		return;
	}
	_free_ char *growth = per_second > 0 ? xasprintf(" Some pile up, by %.1f a second.", per_second) : NULL;

	report_find(report, "%s goroutine%s in the last of %s snapshot%s. On average %.1f waited for a mutex.%s",
		    format_count(goroutines->count).text, PLURAL(goroutines->count),
		    format_count(goroutines->snapshots).text, PLURAL(goroutines->snapshots), waiting, growth ?: "");
}

static void print_row(const struct report *report, struct table *table, const struct goroutine_group *group)
{
	_free_ char *creator = goroutine_creator_text(report, group);
	_free_ char *stack = goroutine_group_text(report, group, STACK_FRAMES);

	table_cellf(table, "%.1f", mean_of(group));
	table_cellf(table, "%s%s", group->first_seen < group->first ? "~" : "", format_count(group->first).text);
	table_cellf(table, "%s%s", group->last_seen < group->last ? "~" : "", format_count(group->last).text);
	table_cellf(table, "%u", group->process->process->pid);
	table_cellf(table, "%s%s", group->state, group->holds_mutex ? ", holds a mutex" : "");
	table_cellf(table, "%s%s%s", stack, creator ? "; started by " : "", creator ?: "");
}

static void print(struct report *report, struct out *out)
{
	struct goroutines *goroutines = (struct goroutines *)report;
	_cleanup_(table_free) struct table table = table_new(">MEAN|>FIRST|>LAST|>PID|STATE|STACK");

	if (report->row_count == 0)
		return;
	for (size_t i = 0; i < report_shown(report); i++)
		print_row(report, &table, goroutines->rows.items[i]);
	out_char(out, '\n');
	table_print(&table, out);
}

static void write_row(const struct report *report, struct json *json, const struct goroutine_group *group)
{
	struct stack_names creator = site_frames(report, group->creator);

	json_begin_object(json, NULL);
	json_uint(json, "pid", group->process->process->pid);
	json_text(json, "state", group->state);
	json_double(json, "mean", mean_of(group));
	json_uint(json, "first", group->first);
	json_uint(json, "last", group->last);
	json_bool(json, "estimated", group->first_seen < group->first || group->last_seen < group->last);
	json_word(json, "trend", trend_shape_name(group->trend.shape));
	json_double(json, "per_second", group->trend.per_second);
	json_uint(json, "stack_bytes", group->stack_bytes);
	json_bool(json, "waits_for_mutex", group->waits_for_mutex);
	json_bool(json, "holds_mutex", group->holds_mutex);
	json_text(json, "started_by", creator.count > 0 ? creator.frames[0] : NULL);
	site_write(report, json, group->site);
	json_end_object(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct goroutines *goroutines = (struct goroutines *)report;

	json_uint(json, "snapshots", goroutines->snapshots);
	json_uint(json, "goroutines", goroutines->count);
	json_begin_array(json, "rows");
	for (size_t i = 0; i < report_shown(report); i++)
		write_row(report, json, goroutines->rows.items[i]);
	json_end_array(json);
}

static void free_goroutines(struct report *report)
{
	struct goroutines *goroutines = (struct goroutines *)report;

	vec_free(&goroutines->rows);
	goroutine_table_free(&goroutines->table);
}

const struct report_kind goroutines_report = {
	.name = "goroutines",
	.summary = "a Go program's goroutines, by stack and wait reason",
	.help_order = 95,
	.takes_process = true,
	.zones = ZONE_BIT(ZONE_LOCKWAIT),
	.size = sizeof(struct goroutines),
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_goroutines,
};
REPORT(goroutines_report);
