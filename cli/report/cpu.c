/* report cpu: where the samples of the profile zone fell, by function. Time in the kernel belongs to the user's
 * function that entered it, and the kernel's own functions are listed apart. So does, without --full, time in an
 * interpreter's machine code and in what is inlined from a standard library. */
#include <math.h>

#include "cli/report/leaders.h"
#include "cli/report/totals.h"

#define FRAMES 6
#define KERNEL_ROWS 5
#define MIN_CALLER_SHARE 0.05

struct cpu_function {
	const char *name, *brief;
	enum frame_role role;
	uint64_t self_ns, total_ns, samples;
	uint64_t kernel_ns; /* the part of self_ns that has kernel frames */
	uint64_t site_ns;
	uint32_t site, frame;    /* its commonest stack, and its place in that */
	uint32_t last_seen_site; /* so that recursion counts once */
};

struct cpu {
	struct report report;
	struct ledger samples; /* by site */
	VEC(struct cpu_function) rows, kernel_rows;
	uint64_t kernel_ns;
};

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct cpu *cpu = context;

	if (entry->type == EV_CPU_SAMPLE && thread && report_wants(&cpu->report, thread))
		ledger_add(
			&cpu->samples,
			&(struct ledger_key){.site = report_sample_site(&cpu->report, entry->stack, entry->location)},
			entry->as.CPU_SAMPLE.period, 1);
}

/* Functions that read the same are one, such as the instances of a template. */
static struct cpu_function *get_function(const struct cpu *cpu, struct map *functions, const struct frame_name *frame)
{
	const char *shown = cpu->report.input->options->full ? frame->function : frame->brief;
	struct cpu_function *function = map_put(functions, hash_text(0, shown), NULL);

	if (!function->name)
		*function = (struct cpu_function){.name = frame->function, .brief = shown, .role = frame->role};
	return function;
}

/* Samples that differ only in their kernel frames. */
struct user_stack {
	uint64_t ns;
	uint32_t site, self; /* the commonest of them, and the frame that it counts for */
};

/* The maps are by the hash of a name, or of the user's part of a stack. */
struct cpu_sums {
	struct map functions, kernel_functions;
	struct id_map stack_ids; /* places in `stacks`, plus one */
	VEC(struct user_stack) stacks;
};

static void add_self(struct cpu_function *function, const struct ledger_item *item, const struct user_stack *stack)
{
	function->self_ns += item->ns;
	function->samples += item->count;
	if (stack->ns > function->site_ns) {
		function->site = stack->site;
		function->frame = stack->self;
		function->site_ns = stack->ns;
	}
}

static void add_totals(struct cpu *cpu, struct cpu_sums *sums, const struct ledger_item *item, uint32_t self)
{
	struct stack_names names = site_frames(&cpu->report, item->key.site);

	for (uint32_t i = self; i < names.count; i++) {
		if (i > self && names.details[i]->role == ROLE_NONE)
			continue;
		struct cpu_function *function = get_function(cpu, &sums->functions, names.details[i]);

		if (function->last_seen_site != item->key.site)
			function->total_ns += item->ns;
		function->last_seen_site = item->key.site;
		if (!function->site) {
			function->site = item->key.site;
			function->frame = i;
		}
	}
}

/* `first` is what a new one becomes. */
static struct user_stack *user_stack_of(struct cpu_sums *sums, struct stack_names names, struct user_stack first)
{
	uint64_t hash = 0;

	for (uint32_t i = first.self; i < names.count; i++)
		hash = hash_text(hash, names.frames[i]);
	uint32_t id = id_map_intern(&sums->stack_ids, hash, sums->stacks.count + 1);

	if (id > sums->stacks.count)
		vec_push(&sums->stacks, first);
	return &sums->stacks.items[id - 1];
}

/* The heaviest items come first. */
static void add_stack(struct cpu *cpu, struct cpu_sums *sums, const struct ledger_item *item)
{
	struct stack_names names = site_frames(&cpu->report, item->key.site);
	uint32_t in_kernel = stack_names_in_kernel(names);
	uint32_t self = cpu->report.input->options->full ? in_kernel : stack_self(names);
	struct cpu_function *top =
		get_function(cpu, &sums->functions, names.count ? names.details[self] : &frame_unknown);
	struct user_stack alone = {.site = item->key.site, .self = self};
	struct user_stack *stack = cpu->report.input->findings_only ? &alone : user_stack_of(sums, names, alone);

	stack->ns += item->ns;
	add_self(top, item, stack);
	if (in_kernel) {
		top->kernel_ns += item->ns;
		cpu->kernel_ns += item->ns;
		add_self(get_function(cpu, &sums->kernel_functions, names.details[0]), item,
			 &(struct user_stack){.ns = item->ns, .site = item->key.site});
	}
	if (names.count == 0)
		top->total_ns += item->ns;
	add_totals(cpu, sums, item, self);
}

/* Of the functions that only call others, the program's own come first. */
static int worst_first(const void *a, const void *b)
{
	const struct cpu_function *x = a, *y = b;

	if (x->self_ns != y->self_ns)
		return COMPARE(y->self_ns, x->self_ns);
	if (x->self_ns == 0 && (x->role == ROLE_OWN) != (y->role == ROLE_OWN))
		return x->role == ROLE_OWN ? -1 : 1;
	return COMPARE(y->total_ns, x->total_ns) ?: strcmp(x->name, y->name);
}

static void make_rows(struct cpu *cpu)
{
	_free_ const struct ledger_item **stacks = ledger_order(&cpu->samples);
	struct cpu_sums sums = {.functions = MAP_OF(struct cpu_function),
				.kernel_functions = MAP_OF(struct cpu_function)};

	LEDGER_ORDER_FOREACH(item, stacks)
	add_stack(cpu, &sums, item);
	MAP_FOREACH(struct cpu_function, function, &sums.functions)
		if (function->self_ns > 0 || function->role < ROLE_STANDARD || cpu->report.input->options->full)
			vec_push(&cpu->rows, *function);
	MAP_FOREACH(struct cpu_function, function, &sums.kernel_functions)
		vec_push(&cpu->kernel_rows, *function);
	vec_sort(&cpu->rows, worst_first);
	vec_sort(&cpu->kernel_rows, worst_first);
	map_free(&sums.functions);
	map_free(&sums.kernel_functions);
	id_map_free(&sums.stack_ids);
	vec_free(&sums.stacks);
}

/* The samples that make up this much of the time. */
static struct estimate samples_of(const struct cpu *cpu, uint64_t ns)
{
	return estimate_of_ticks(ns, llround(share_of(ns, cpu->samples.ns) * (double)cpu->samples.count));
}

static struct range share_of_samples(const struct cpu *cpu, uint64_t ns)
{
	struct estimate part = samples_of(cpu, ns), all = samples_of(cpu, cpu->samples.ns);

	return estimate_share(&part, &all);
}

static void find(struct cpu *cpu)
{
	struct report *report = &cpu->report;
	const struct cpu_function *top = cpu->rows.items;
	struct estimate own = samples_of(cpu, top->self_ns);
	_free_ char *basis = xasprintf("%s sample%s, %s", format_count(cpu->samples.count).text,
				       PLURAL(cpu->samples.count), format_duration(cpu->samples.ns).text);

	if (estimate_is_firm(&own))
		report->fact = xasprintf("%s takes %s of the CPU time (%s)", top->brief,
					 range_percent(share_of_samples(cpu, top->self_ns)).text, basis);
	else
		report->fact = xasprintf("No function has enough samples to be named (%s)", basis);
	if (estimate_is_firm(&own) && 2 * top->kernel_ns > top->self_ns)
		report_find(report, "%s, %s of that in the kernel.", report->fact,
			    PERCENT(top->kernel_ns, top->self_ns));
	else
		report_find(report, "%s.", report->fact);
}

static void conclude(struct report *report)
{
	struct cpu *cpu = (struct cpu *)report;

	make_rows(cpu);
	report->row_count = cpu->rows.count;
	if (report->row_count == 0) {
		report_find(report, "No sample found a thread running.");
		return;
	}
	find(cpu);
	if (report->input->findings_only)
		ledger_free(&cpu->samples);
	if (report->input->summary->incomplete_stacks > 0)
		report_note(report, "Some stacks are incomplete, so the totals of outer functions are lower bounds.");
}

static void print_kernel(struct cpu *cpu, struct out *out)
{
	_cleanup_(table_free) struct table table = table_new(">SELF|>TIME|>SAMPLES|KERNEL FUNCTION|MOST OFTEN UNDER");

	for (size_t i = 0; i < MIN(cpu->kernel_rows.count, KERNEL_ROWS); i++) {
		const struct cpu_function *function = &cpu->kernel_rows.items[i];

		table_cell(&table, PERCENT(function->self_ns, cpu->samples.ns));
		table_cell(&table, format_duration(function->self_ns).text);
		table_cell(&table, format_count(function->samples).text);
		table_cell(&table, function->name);
		table_take(&table, site_text(&cpu->report, function->site, SITE_WHOLE_TOP, FRAMES / 2));
	}
	out_printf(out, "\nThe kernel ran for %s of that time:\n", PERCENT(cpu->kernel_ns, cpu->samples.ns));
	table_print(&table, out);
}

static void add_row(struct cpu *cpu, struct table *table, const struct cpu_function *function)
{
	table_cell(table, range_percent(share_of_samples(cpu, function->self_ns)).text);
	table_cell(table, range_percent(share_of_samples(cpu, function->total_ns)).text);
	table_cell(table, format_duration(function->self_ns).text);
	table_cell(table, format_count(function->samples).text);
	table_take(table, function->samples && function->site
				  ? site_text_at(&cpu->report, function->site, function->frame, FRAMES)
				  : xstrdup(function->brief));
}

/* Of two with the same time, the inner one says more. */
static int most_total_first(const void *a, const void *b)
{
	const struct cpu_function *x = a, *y = b;

	return COMPARE(y->total_ns, x->total_ns) ?: COMPARE(x->frame, y->frame) ?: strcmp(x->name, y->name);
}

/* The functions on top may all be a library's. */
static void print_callers(struct cpu *cpu, struct out *out)
{
	_cleanup_(table_free) struct table table = table_new(">SELF|>TOTAL|>TIME|>SAMPLES|FUNCTION");
	VEC(struct cpu_function) callers = {0};

	for (size_t i = report_shown(&cpu->report); i < cpu->rows.count; i++) {
		const struct cpu_function *function = &cpu->rows.items[i];

		if (function->role == ROLE_OWN && share_of(function->total_ns, cpu->samples.ns) >= MIN_CALLER_SHARE)
			vec_push(&callers, *function);
	}
	vec_sort(&callers, most_total_first);
	for (size_t i = 0; i < MIN(callers.count, cpu->report.input->options->top); i++)
		add_row(cpu, &table, &callers.items[i]);
	if (callers.count > 0) {
		out_text(out, "\nOther functions of the program's own, by total time:\n");
		table_print(&table, out);
	}
	vec_free(&callers);
}

static void print(struct report *report, struct out *out)
{
	struct cpu *cpu = (struct cpu *)report;
	_cleanup_(table_free) struct table table =
		table_new(">SELF|>TOTAL|>TIME|>SAMPLES|FUNCTION AND ITS COMMONEST CALLERS");

	if (report->row_count == 0)
		return;
	for (size_t i = 0; i < report_shown(report); i++)
		add_row(cpu, &table, &cpu->rows.items[i]);
	out_char(out, '\n');
	table_print(&table, out);
	print_callers(cpu, out);
	if (cpu->kernel_ns)
		print_kernel(cpu, out);
}

static struct row_figures figures_of_row(struct report *report, size_t index)
{
	const struct cpu_function *function = &((struct cpu *)report)->rows.items[index];

	return (struct row_figures){{function->total_ns, function->kernel_ns}};
}

static void write_rows(struct report *report, struct json *json)
{
	struct cpu *cpu = (struct cpu *)report;

	json_uint(json, "samples", cpu->samples.count);
	json_uint(json, "total_ns", cpu->samples.ns);
	json_begin_array(json, "rows");
	_cleanup_(row_numbers_free) row_numbers shown = report_leaders(report, figures_of_row);

	VEC_FOREACH(index, &shown) {
		const struct cpu_function *function = &cpu->rows.items[*index];

		json_begin_object(json, NULL);
		json_text(json, "name", function->name);
		json_uint(json, "self_ns", function->self_ns);
		json_uint(json, "total_ns", function->total_ns);
		json_uint(json, "kernel_ns", function->kernel_ns);
		json_uint(json, "samples", function->samples);
		site_write(report, json, function->samples ? function->site : 0);
		json_end_object(json);
	}
	json_end_array(json);
	json_uint(json, "kernel_ns", cpu->kernel_ns);
	json_begin_array(json, "kernel_rows");
	for (size_t i = 0; i < MIN(cpu->kernel_rows.count, report->input->options->top ?: SIZE_MAX); i++) {
		const struct cpu_function *function = &cpu->kernel_rows.items[i];

		json_begin_object(json, NULL);
		json_text(json, "name", function->name);
		json_uint(json, "self_ns", function->self_ns);
		json_uint(json, "samples", function->samples);
		range_write_share(json, "self_share", share_of_samples(cpu, function->self_ns));
		range_write_share(json, "total_share", share_of_samples(cpu, function->total_ns));
		site_write(report, json, function->site);
		json_end_object(json);
	}
	json_end_array(json);
}

static void list_functions(struct report *report, struct totals *totals)
{
	struct cpu *cpu = (struct cpu *)report;

	VEC_FOREACH(function, &cpu->rows) {
		struct total total = {
			.key = hash_text(0, function->brief),
			.figures = {[TOTAL_VALUE] = function->self_ns,
				    [TOTAL_VARIANCE] = estimate_of_ticks(function->self_ns, function->samples).variance,
				    [TOTAL_COUNT] = function->samples,
				    [TOTAL_EXTRA1] = function->total_ns,
				    [TOTAL_EXTRA2] = function->kernel_ns},
			.texts = {[TOTAL_NAME] = function->name, [TOTAL_OBJECT] = function->brief},
			.site = function->samples ? function->site : 0,
		};

		totals_add(totals, &total);
	}
}

static void list_stacks(struct report *report, struct totals *totals)
{
	_free_ const struct ledger_item **stacks = ledger_order(&((struct cpu *)report)->samples);

	LEDGER_ORDER_FOREACH(item, stacks)
	{
		struct stack_names names = site_frames(report, item->key.site);
		const struct frame_name *self = names.count ? names.details[stack_self(names)] : &frame_unknown;
		struct total total = {
			.key = total_key_of_site(report, hash_text(0, self->brief), item->key.site),
			.figures = {[TOTAL_VALUE] = item->ns,
				    [TOTAL_VARIANCE] = estimate_of_ticks(item->ns, item->count).variance,
				    [TOTAL_COUNT] = item->count,
				    [TOTAL_EXTRA2] = stack_names_in_kernel(names) ? item->ns : 0},
			.texts = {[TOTAL_NAME] = self->function, [TOTAL_OBJECT] = self->brief},
			.site = item->key.site,
		};

		totals_add(totals, &total);
	}
}

static void free_cpu(struct report *report)
{
	ledger_free(&((struct cpu *)report)->samples);
	vec_free(&((struct cpu *)report)->rows);
	vec_free(&((struct cpu *)report)->kernel_rows);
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
	.totals = list_functions,
	.totals_by_stack = list_stacks,
};
REPORT(cpu_report);
