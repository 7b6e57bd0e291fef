/* report cpu: where the samples of the profile zone fell, by function. */
#include "cli/report/report.h"

#define FRAMES 6

struct cpu_function {
	const char *name;
	uint64_t self_ns, total_ns, samples;
	uint32_t site;           /* its commonest stack, with it on top */
	uint32_t last_seen_site; /* so that recursion counts once */
};

struct cpu {
	struct report report;
	struct ledger samples; /* by site */
	VEC(struct cpu_function) rows;
};

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct cpu *cpu = context;

	if (entry->type == EV_CPU_SAMPLE && thread && report_wants(&cpu->report, thread))
		ledger_add(&cpu->samples,
			   &(struct ledger_key){.site = report_site(&cpu->report, entry->stack, entry->location)},
			   entry->as.CPU_SAMPLE.period, 1);
}

static struct cpu_function *get_function(struct map *functions, const char *name)
{
	struct cpu_function *function = map_put(functions, hash_text(0, name), NULL);

	function->name = name;
	return function;
}

static void add_stack(struct cpu *cpu, struct map *functions, const struct ledger_item *item)
{
	struct stack_names names = site_frames(&cpu->report, item->key.site);
	struct cpu_function *top = get_function(functions, names.count ? names.frames[0] : FRAME_UNKNOWN);

	top->self_ns += item->ns;
	top->samples += item->count;
	top->site = top->site ?: item->key.site;
	if (names.count == 0)
		top->total_ns += item->ns;
	for (uint32_t i = 0; i < names.count; i++) {
		if (i > 0 && streq(names.frames[i], FRAME_INCOMPLETE))
			break;
		struct cpu_function *function = get_function(functions, names.frames[i]);

		if (function->last_seen_site != item->key.site)
			function->total_ns += item->ns;
		function->last_seen_site = item->key.site;
	}
}

static int worst_first(const void *a, const void *b)
{
	const struct cpu_function *x = a, *y = b;

	return COMPARE(y->self_ns, x->self_ns) ?: COMPARE(y->total_ns, x->total_ns) ?: strcmp(x->name, y->name);
}

static void conclude(struct report *report)
{
	struct cpu *cpu = (struct cpu *)report;
	_cleanup_(ledger_list_free) ledger_list stacks = ledger_sorted(&cpu->samples, SIZE_MAX);
	_cleanup_(map_free) struct map functions = MAP_OF(struct cpu_function);

	VEC_FOREACH(item, &stacks)
		add_stack(cpu, &functions, item);
	MAP_FOREACH(struct cpu_function, function, &functions)
		vec_push(&cpu->rows, *function);
	vec_sort(&cpu->rows, worst_first);
	report->row_count = cpu->rows.count;
	if (report->row_count == 0) {
		report_find(report, "No sample found a thread running.");
		return;
	}
	report->fact =
		xasprintf("%s takes %s of the CPU time (%s sample%s, %s)", cpu->rows.items[0].name,
			  PERCENT(cpu->rows.items[0].self_ns, cpu->samples.ns), format_count(cpu->samples.count).text,
			  PLURAL(cpu->samples.count), format_duration(cpu->samples.ns).text);
	report_find(report, "%s.", report->fact);
	if (report->input->summary->incomplete_stacks > 0)
		report_note(report, "Some stacks are incomplete, so the totals of outer functions are lower bounds.");
}

static void print(struct report *report, struct out *out)
{
	struct cpu *cpu = (struct cpu *)report;
	_cleanup_(table_free) struct table table =
		table_new(">SELF|>TOTAL|>TIME|>SAMPLES|FUNCTION AND ITS COMMONEST CALLERS");

	if (report->row_count == 0)
		return;
	for (size_t i = 0; i < report_shown(report); i++) {
		const struct cpu_function *function = &cpu->rows.items[i];

		table_cell(&table, PERCENT(function->self_ns, cpu->samples.ns));
		table_cell(&table, PERCENT(function->total_ns, cpu->samples.ns));
		table_cell(&table, format_duration(function->self_ns).text);
		table_cell(&table, format_count(function->samples).text);
		table_take(&table, function->site ? site_text(report, function->site, SITE_WHOLE_TOP, FRAMES)
						  : xstrdup(function->name));
	}
	out_char(out, '\n');
	table_print(&table, out);
}

static void write_rows(struct report *report, struct json *json)
{
	struct cpu *cpu = (struct cpu *)report;

	json_uint(json, "samples", cpu->samples.count);
	json_uint(json, "total_ns", cpu->samples.ns);
	json_begin_array(json, "rows");
	for (size_t i = 0; i < report_shown(report); i++) {
		const struct cpu_function *function = &cpu->rows.items[i];

		json_begin_object(json, NULL);
		json_text(json, "name", function->name);
		json_uint(json, "self_ns", function->self_ns);
		json_uint(json, "total_ns", function->total_ns);
		json_uint(json, "samples", function->samples);
		site_write(report, json, function->site);
		json_end_object(json);
	}
	json_end_array(json);
}

static void free_cpu(struct report *report)
{
	ledger_free(&((struct cpu *)report)->samples);
	vec_free(&((struct cpu *)report)->rows);
}

const struct report_kind cpu_report = {
	.name = "cpu",
	.summary = "the functions in which CPU samples fell",
	.help_order = 80,
	.summary_order = 70,
	.zones = ZONE_BIT(ZONE_PROFILE),
	.size = sizeof(struct cpu),
	.observer = {.entry = on_entry, .entry_zones = ZONE_BIT(ZONE_PROFILE)},
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_cpu,
};
REPORT(cpu_report);
