/* report syscalls: counts, errors and time of each syscall, and its slowest calls. */
#include "proto/syscalls.h"
#include "cli/decode/syscall_text.h"
#include "cli/report/syscall_table.h"

#define FRAMES 4
#define ERRORS_SHOWN 3

static uint64_t cpu_ns(const struct syscall_sum *sum)
{
	uint64_t total_ns = estimate_value(&sum->total_ns);

	return total_ns - MIN(total_ns, sum->blocked_ns + sum->runnable_ns);
}

/* With sampled waits in it, the rest of a call's time is the difference of two estimates, and mostly their error. */
static bool knows_cpu_time(const struct syscall_sum *sum)
{
	return sum->sampled_wait_ns.samples == 0;
}

static bool has_split(const struct report *report)
{
	return ((const struct syscalls *)report)->has_split;
}

static int commonest_first(const void *a, const void *b)
{
	const struct syscall_sum *x = *(struct syscall_sum *const *)a, *y = *(struct syscall_sum *const *)b;

	return COMPARE(estimate_value(&y->count), estimate_value(&x->count)) ?: strcmp(x->name, y->name);
}

static int longest_first(const void *a, const void *b)
{
	const struct syscall_sum *x = *(struct syscall_sum *const *)a, *y = *(struct syscall_sum *const *)b;

	return COMPARE(estimate_value(&y->total_ns), estimate_value(&x->total_ns)) ?: commonest_first(a, b);
}

static int commonest_error_first(const void *a, const void *b)
{
	const struct error_count *x = a, *y = b;

	return COMPARE(estimate_value(&y->count), estimate_value(&x->count)) ?: COMPARE(x->code, y->code);
}

static bool names_syscalls(const struct report *report)
{
	return report->input->options->syscalls.count > 0;
}

static bool is_asked_for(const struct report *report, const struct syscall_sum *sum)
{
	VEC_FOREACH(name, &report->input->options->syscalls)
		if (streq(*name, sum->name))
			return true;
	return !names_syscalls(report);
}

static void add_up(struct syscalls *syscalls, struct syscall_sum *sum)
{
	const struct coverage_view *view = &syscalls->report.covered;

	estimate_settle(&sum->count, view);
	estimate_settle(&sum->errors, view);
	estimate_settle(&sum->interrupted, view);
	estimate_settle(&sum->call_ns, view);
	VEC_FOREACH(error, &sum->by_error)
		estimate_settle(&error->count, view);
	vec_sort(&sum->by_error, commonest_error_first);
	estimate_merge(&syscalls->all_calls, &sum->count);
	if (is_asked_for(&syscalls->report, sum)) {
		vec_push(&syscalls->rows, sum);
		estimate_merge(&syscalls->count, &sum->count);
		estimate_merge(&syscalls->errors, &sum->errors);
	}
	sum->total_ns = sum->sampled_wait_ns.sampled > sum->call_ns.sampled ? sum->sampled_wait_ns : sum->call_ns;
	sum->total_ns.exact = sum->call_ns.exact + (double)sum->exact_wait_ns;
}

static struct range count_range(const struct syscalls *syscalls, const struct estimate *count)
{
	return estimate_part(count, &syscalls->all_calls, &syscalls->report.covered);
}

static struct range time_range(const struct report *report, const struct syscall_sum *sum)
{
	return estimate_total(&sum->total_ns, &report->covered);
}

static void find(struct syscalls *syscalls)
{
	struct report *report = &syscalls->report;
	const struct syscall_sum *longest = syscalls->rows.items[0], *costliest = longest;
	struct range time = time_range(report, longest), errors = count_range(syscalls, &syscalls->errors);
	_free_ char *failed = xstrdup(errors.value == 0 && !errors.is_exact ? "none of the sampled ones"
									    : range_text(errors, format_count).text);
	_free_ char *took =
		xasprintf(time.is_exact ? "%s (%s)" : "%s, %s", longest->name, range_text(time, format_duration).text);

	VEC_FOREACH(sum, &syscalls->rows)
		if (cpu_ns(*sum) > cpu_ns(costliest))
			costliest = *sum;
	report->fact = xasprintf("%s call%s, %s failed",
				 range_text(count_range(syscalls, &syscalls->count), format_count).text,
				 PLURAL(estimate_value(&syscalls->count)), failed);
	if (!report_is_timed(report))
		report_find(report, "%s.", report->fact);
	else if (!estimate_is_firm(&longest->total_ns))
		report_find(report, "%s. Too few calls were sampled to say where most time went.", report->fact);
	else if (has_split(report) && knows_cpu_time(costliest) && estimate_is_firm(&costliest->call_ns))
		report_find(report, "%s. Most time went to %s, and most CPU time to %s (%s%s).", report->fact, took,
			    costliest->name, costliest->total_ns.sampled > 0 ? "about " : "",
			    format_duration(cpu_ns(costliest)).text);
	else
		report_find(report, "%s. Most time went to %s.", report->fact, took);
}

static void note_bursts(struct report *report)
{
	if (!coverage_has_bursts(&report->covered))
		return;
	if (has_split(report))
		report_note(report, "Blocked time comes from the sched zone, which has every long wait; WAITS counts "
				    "those that it has exactly.");
	else
		report_note(report, "A call that is longer than a burst is mostly missed, so times are lower bounds.");
}

static void conclude(struct report *report)
{
	struct syscalls *syscalls = (struct syscalls *)report;
	struct span window = report_window(report);

	syscalls->has_split = report_is_timed(report) && report_has_zone(report, ZONE_SCHED) &&
			      coverage_includes(report->input->summary->coverage, ZONE_SCHED, ZONE_SYSCALL,
						window.begin_ns, window.end_ns);
	VEC_FOREACH(sum, &syscalls->all)
		add_up(syscalls, *sum);
	vec_sort(&syscalls->rows, report_is_timed(report) ? longest_first : commonest_first);
	report->row_count = syscalls->rows.count;
	if (report->row_count > 0)
		find(syscalls);
	else
		report_find(report, "No %ssyscall was seen to begin%s.", names_syscalls(report) ? "such " : "",
			    coverage_is_estimated(&report->covered) ? " in what was sampled" : "");
	if (report->row_count > 0 && report_is_timed(report) && !has_split(report))
		report_note(report, "Time is not split into on-CPU and blocked: %s%s.",
			    report_zone_state(report, ZONE_SCHED).text,
			    report_has_zone(report, ZONE_SCHED) ? " for part of the time" : "");
	if (syscalls->unpaired > 0 && !names_syscalls(report))
		report_note(report, "Not counted: %s call%s whose beginning was not recorded.",
			    format_count(syscalls->unpaired).text, PLURAL(syscalls->unpaired));
	if (report->covered.has_losses)
		report_note(report, "Events were lost, so totals and counts are lower bounds.");
	report_note_rate(report, ZONE_SYSCALL);
	note_bursts(report);
}

static char *error_name(int code)
{
	return syscall_error_name(code) ? xstrdup(syscall_error_name(code)) : xasprintf("errno %d", code);
}

static char *errors_text(const struct syscall_sum *sum)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	for (size_t i = 0; i < MIN(sum->by_error.count, ERRORS_SHOWN); i++) {
		_free_ char *name = error_name(sum->by_error.items[i].code);

		out_printf(&text, "%s%s %s", i ? ", " : "", name,
			   format_count(estimate_value(&sum->by_error.items[i].count)).text);
	}
	if (sum->by_error.count > ERRORS_SHOWN)
		out_text(&text, ", ...");
	return out_take(&text);
}

static void print_slowest(const struct report *report, struct out *out, const struct syscall_sum *sum)
{
	_cleanup_(table_free) struct table table = table_new(">|||");

	out_printf(out, "\nThe slowest calls of %s\n", sum->name);
	table.indent = 2;
	for (const struct slow_call *call = sum->slowest; call < sum->slowest + SLOWEST_CALLS && call->text; call++) {
		table_cell(&table, format_duration(call->duration_ns).text);
		table_cellf(&table, "at %.3f s", (double)call->time_ns / NS_PER_SEC);
		table_cell(&table, thread_label(call->thread, 0).text);
		_free_ char *site = site_text(report, call->stack, SITE_WITHOUT_LIBC, FRAMES);

		table_cellf(&table, "%s%s%s%s%s", call->text, call->is_wait ? " blocked" : "",
			    call->unfinished ? " (unfinished)" : "", call->stack ? " in " : "",
			    call->stack ? site : "");
	}
	table_print(&table, out);
}

static void print(struct report *report, struct out *out)
{
	struct syscalls *syscalls = (struct syscalls *)report;
	bool has_waits = has_split(report) && coverage_has_bursts(&report->covered);
	_free_ char *titles = xasprintf("SYSCALL|>CALLS|>TIME%s%s|>P50|>P99|>MAX|ERRORS",
					has_split(report) ? "|>ON CPU|>BLOCKED" : "", has_waits ? "|>WAITS" : "");
	_cleanup_(table_free) struct table table = table_new(titles);

	if (report->row_count == 0)
		return;
	for (size_t i = 0; i < report_shown(report); i++) {
		const struct syscall_sum *sum = syscalls->rows.items[i];

		table_cellf(&table, "%s%s", sum->name, sum->compat ? " (32-bit)" : "");
		table_cell(&table, range_text(count_range(syscalls, &sum->count), format_count).text);
		table_cell(&table,
			   report_is_timed(report) ? range_text(time_range(report, sum), format_duration).text : "-");
		if (has_split(report)) {
			table_cell(&table, knows_cpu_time(sum) ? format_duration(cpu_ns(sum)).text : "-");
			table_cell(&table, format_duration(sum->blocked_ns).text);
		}
		if (has_waits)
			table_cell(&table, format_count(sum->exact_waits).text);
		percentiles_cells(report, &table, &sum->durations);
		table_take(&table, errors_text(sum));
	}
	out_char(out, '\n');
	table_print(&table, out);
	for (size_t i = 0; i < (names_syscalls(report) ? report_shown(report) : 1); i++)
		if (report_is_timed(report) && syscalls->rows.items[i]->slowest[0].text)
			print_slowest(report, out, syscalls->rows.items[i]);
}

static void write_slowest(const struct report *report, struct json *json, const struct syscall_sum *sum)
{
	json_begin_array(json, "slowest");
	for (const struct slow_call *call = sum->slowest; call < sum->slowest + SLOWEST_CALLS && call->text; call++) {
		json_begin_object(json, NULL);
		thread_write(json, call->thread, 0);
		json_uint(json, "time_ns", call->time_ns);
		json_uint(json, "duration_ns", call->duration_ns);
		json_bool(json, "unfinished", call->unfinished);
		if (call->is_wait)
			json_bool(json, "wait", true);
		json_text(json, "call", call->text);
		if (call->stack)
			site_write(report, json, call->stack);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_counts(const struct syscalls *syscalls, struct json *json, const struct estimate *count,
			 const struct estimate *errors)
{
	range_write_total(json, "count", count_range(syscalls, count));
	range_write_total(json, "errors", count_range(syscalls, errors));
	if (syscalls->all_calls.samples > 0)
		json_uint(json, "samples", count->samples);
}

static void write_row(struct report *report, struct json *json, const struct syscall_sum *sum)
{
	json_begin_object(json, NULL);
	json_text(json, "name", sum->name);
	if (sum->compat)
		json_bool(json, "compat", true);
	write_counts((struct syscalls *)report, json, &sum->count, &sum->errors);
	json_begin_object(json, "errors_by_name");
	for (size_t i = 0; i < sum->by_error.count; i++) {
		const struct error_count *error = &sum->by_error.items[i];
		_free_ char *name = error_name(error->code);

		json_uint(json, name, estimate_value(&error->count));
	}
	json_end_object(json);
	json_uint(json, "interrupted", estimate_value(&sum->interrupted));
	json_uint(json, "unfinished", sum->unfinished);
	report_write_ns(report, json, "total_ns", estimate_value(&sum->total_ns));
	if (report_is_timed(report))
		range_write(json, "total_ns", time_range(report, sum));
	if (has_split(report) && coverage_has_bursts(&report->covered))
		json_uint(json, "waits", sum->exact_waits);
	if (has_split(report)) {
		if (knows_cpu_time(sum))
			json_uint(json, "cpu_ns", cpu_ns(sum));
		else
			json_none(json, "cpu_ns");
		json_uint(json, "blocked_ns", sum->blocked_ns);
		json_uint(json, "runnable_ns", sum->runnable_ns);
	}
	percentiles_write(report, json, "", &sum->durations);
	if (report_is_timed(report))
		write_slowest(report, json, sum);
	json_end_object(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct syscalls *syscalls = (struct syscalls *)report;

	write_counts(syscalls, json, &syscalls->count, &syscalls->errors);
	json_uint(json, "unpaired", syscalls->unpaired);
	json_begin_array(json, "rows");
	for (size_t i = 0; i < report_shown(report); i++)
		write_row(report, json, syscalls->rows.items[i]);
	json_end_array(json);
}

static void measure(struct report *report, report_measure_fn *each, void *context)
{
	VEC_FOREACH(sum, &((struct syscalls *)report)->rows)
		each(context, (*sum)->name, 0, (struct estimate[]){(*sum)->count, (*sum)->total_ns, (*sum)->errors});
}

const struct report_kind syscalls_report = {
	.name = "syscalls",
	.summary = "counts, errors, on-CPU and blocked time of each syscall, and the slowest calls",
	.help_order = 60,
	.summary_order = 60,
	.takes_syscalls = true,
	.zones = ZONE_BIT(ZONE_SYSCALL),
	.size = sizeof(struct syscalls),
	.observer = {.syscall = syscalls_add_call, .syscall_wait = syscalls_add_wait},
	.start = syscalls_start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = syscalls_free,
	.measures = {{"count", "CALLS", format_count},
		     {"total_ns", "TIME", format_duration},
		     {"errors", "ERRORS", format_count}},
	.measure = measure,
};
REPORT(syscalls_report);
