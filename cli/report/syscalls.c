/* report syscalls: counts, errors and time of each syscall, and its slowest calls. */
#include "proto/syscalls.h"
#include "cli/decode/syscall_text.h"
#include "cli/report/report.h"

#define SLOWEST 5
#define FRAMES 4
#define ERRORS_SHOWN 3

struct slow_call {
	const struct thread *thread;
	uint64_t time_ns, duration_ns;
	bool unfinished;
	char *text;
	uint32_t stack;
};

struct error_count {
	int code;
	uint64_t count;
};

struct syscall_sum {
	char *name;
	bool compat;
	uint64_t count, errors, interrupted, unfinished;
	uint64_t total_ns, blocked_ns, runnable_ns;
	struct histogram durations; /* of the calls that were seen whole */
	VEC(struct error_count) by_error;
	struct slow_call slowest[SLOWEST];
};

struct syscalls {
	struct report report;
	struct map by_number; /* to pointers */
	VEC(struct syscall_sum *) rows;
	uint64_t count, errors, unpaired;
	bool has_split; /* into on-CPU and blocked time, which needs every switch during the calls */
};

static struct syscall_sum *get_sum(struct syscalls *syscalls, const struct entry *entry)
{
	bool compat = entry->flags & ENTRY_COMPAT;
	struct syscall_sum **sum = map_put(&syscalls->by_number, entry->as.SYSCALL_ENTRY.number << 1 | compat, NULL);

	if (!*sum) {
		const char *name = syscall_name(entry->as.SYSCALL_ENTRY.number, entry_syscall_abi(entry));

		*sum = xcalloc(1, sizeof(**sum));
		(*sum)->name =
			name ? xstrdup(name) : xasprintf("syscall_%jd", (intmax_t)entry->as.SYSCALL_ENTRY.number);
		(*sum)->compat = compat;
		vec_push(&syscalls->rows, *sum);
	}
	return *sum;
}

static void count_result(struct syscall_sum *sum, uint64_t result, uint64_t weight)
{
	int code = syscall_error(result);

	/* What a signal handler returns to is the result of the call that it interrupted. */
	if (code == 0 || streq(sum->name, "rt_sigreturn") || streq(sum->name, "sigreturn"))
		return;
	if (syscall_error_is_restart(code)) {
		sum->interrupted += weight;
		return;
	}
	sum->errors += weight;
	VEC_FOREACH(error, &sum->by_error) {
		if (error->code == code) {
			error->count += weight;
			return;
		}
	}
	vec_push(&sum->by_error, (struct error_count){code, weight});
}

static void keep_if_slow(struct syscall_sum *sum, const struct call *call)
{
	uint64_t ns = span_ns(&call->span);
	size_t at = SLOWEST - 1;

	if (sum->slowest[at].text && ns <= sum->slowest[at].duration_ns)
		return;
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	syscall_print_call(&text, call->entry);
	free(sum->slowest[at].text);
	for (; at > 0 && (!sum->slowest[at - 1].text || sum->slowest[at - 1].duration_ns < ns); at--)
		sum->slowest[at] = sum->slowest[at - 1];
	sum->slowest[at] = (struct slow_call){call->thread, call->entry->time_ns, ns,
					      !call->exit,  out_take(&text),      call->entry->stack};
}

static void on_syscall(void *context, const struct call *call)
{
	struct syscalls *syscalls = context;
	uint64_t weight = model_weight(syscalls->report.input->model, ZONE_SYSCALL);

	if (!report_wants(&syscalls->report, call->thread))
		return;
	if (!call->entry) {
		/* A new thread's first event is its side of the clone, which its creator has counted. */
		syscalls->unpaired += call->exit->as.SYSCALL_EXIT.result != 0 ||
				      call->thread->start_ns <= syscalls->report.input->summary->from_ns;
		return;
	}
	struct syscall_sum *sum = get_sum(syscalls, call->entry);

	sum->count += weight;
	sum->total_ns += span_ns(&call->span) * weight;
	sum->blocked_ns += call->blocked_ns * weight;
	sum->runnable_ns += call->runnable_ns * weight;
	if (call->exit)
		count_result(sum, call->exit->as.SYSCALL_EXIT.result, weight);
	else
		sum->unfinished += weight;
	if (syscalls->report.input->findings_only)
		return;
	if (call->span.flags == 0)
		histogram_add(&sum->durations, span_ns(&call->span));
	if (!(call->span.flags & SPAN_BROKEN))
		keep_if_slow(sum, call);
}

static void start(struct report *report)
{
	((struct syscalls *)report)->by_number = MAP_OF(struct syscall_sum *);
}

static uint64_t cpu_ns(const struct syscall_sum *sum)
{
	return sum->total_ns - MIN(sum->total_ns, sum->blocked_ns + sum->runnable_ns);
}

static bool has_split(const struct report *report)
{
	return ((const struct syscalls *)report)->has_split;
}

static int longest_first(const void *a, const void *b)
{
	const struct syscall_sum *x = *(struct syscall_sum *const *)a, *y = *(struct syscall_sum *const *)b;

	return COMPARE(y->total_ns, x->total_ns) ?: COMPARE(y->count, x->count) ?: strcmp(x->name, y->name);
}

static int commonest_first(const void *a, const void *b)
{
	const struct syscall_sum *x = *(struct syscall_sum *const *)a, *y = *(struct syscall_sum *const *)b;

	return COMPARE(y->count, x->count) ?: strcmp(x->name, y->name);
}

static int commonest_error_first(const void *a, const void *b)
{
	const struct error_count *x = a, *y = b;

	return COMPARE(y->count, x->count) ?: COMPARE(x->code, y->code);
}

static void find(struct syscalls *syscalls)
{
	struct report *report = &syscalls->report;
	const struct syscall_sum *longest = syscalls->rows.items[0], *costliest = longest;

	VEC_FOREACH(sum, &syscalls->rows) {
		vec_sort(&(*sum)->by_error, commonest_error_first);
		syscalls->count += (*sum)->count;
		syscalls->errors += (*sum)->errors;
		if (cpu_ns(*sum) > cpu_ns(costliest))
			costliest = *sum;
	}
	report->fact = xasprintf("%s call%s, %s failed", format_count(syscalls->count).text, PLURAL(syscalls->count),
				 format_count(syscalls->errors).text);
	if (!report_is_timed(report))
		report_find(report, "%s.", report->fact);
	else if (has_split(report))
		report_find(report, "%s. Most time went to %s (%s), and most CPU time to %s (%s).", report->fact,
			    longest->name, format_duration(longest->total_ns).text, costliest->name,
			    format_duration(cpu_ns(costliest)).text);
	else
		report_find(report, "%s. Most time went to %s (%s).", report->fact, longest->name,
			    format_duration(longest->total_ns).text);
}

static void conclude(struct report *report)
{
	struct syscalls *syscalls = (struct syscalls *)report;
	struct span window = report_window(report);

	syscalls->has_split = report_is_timed(report) && report_has_zone(report, ZONE_SCHED) &&
			      coverage_includes(report->input->summary->coverage, ZONE_SCHED, ZONE_SYSCALL,
						window.begin_ns, window.end_ns);
	vec_sort(&syscalls->rows, report_is_timed(report) ? longest_first : commonest_first);
	report->row_count = syscalls->rows.count;
	if (report->row_count > 0)
		find(syscalls);
	else
		report_find(report, "No syscall was seen to begin.");
	if (report->row_count > 0 && report_is_timed(report) && !has_split(report))
		report_note(report, "Time is not split into on-CPU and blocked: %s%s.",
			    report_zone_state(report, ZONE_SCHED).text,
			    report_has_zone(report, ZONE_SCHED) ? " for part of the time" : "");
	if (syscalls->unpaired > 0)
		report_note(report, "Not counted: %s call%s whose beginning was not recorded.",
			    format_count(syscalls->unpaired).text, PLURAL(syscalls->unpaired));
	if (report->covered.has_losses)
		report_note(report, "Events were lost, so totals and counts are lower bounds.");
	report_note_rate(report, ZONE_SYSCALL);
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

		out_printf(&text, "%s%s %s", i ? ", " : "", name, format_count(sum->by_error.items[i].count).text);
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
	for (const struct slow_call *call = sum->slowest; call < sum->slowest + SLOWEST && call->text; call++) {
		table_cell(&table, format_duration(call->duration_ns).text);
		table_cellf(&table, "at %.3f s", (double)call->time_ns / NS_PER_SEC);
		table_cell(&table, thread_label(call->thread, 0).text);
		_free_ char *site = site_text(report, call->stack, SITE_WITHOUT_LIBC, FRAMES);

		table_cellf(&table, "%s%s%s%s", call->text, call->unfinished ? " (unfinished)" : "",
			    call->stack ? " in " : "", call->stack ? site : "");
	}
	table_print(&table, out);
}

static void print(struct report *report, struct out *out)
{
	struct syscalls *syscalls = (struct syscalls *)report;
	_free_ char *titles =
		xasprintf("SYSCALL|>CALLS|>TIME%s|>P50|>P99|>MAX|ERRORS", has_split(report) ? "|>ON CPU|>BLOCKED" : "");
	_cleanup_(table_free) struct table table = table_new(titles);

	if (report->row_count == 0)
		return;
	for (size_t i = 0; i < report_shown(report); i++) {
		const struct syscall_sum *sum = syscalls->rows.items[i];

		table_cellf(&table, "%s%s", sum->name, sum->compat ? " (32-bit)" : "");
		table_cell(&table, format_count(sum->count).text);
		table_cell(&table, report_duration(report, sum->total_ns).text);
		if (has_split(report)) {
			table_cell(&table, format_duration(cpu_ns(sum)).text);
			table_cell(&table, format_duration(sum->blocked_ns).text);
		}
		percentiles_cells(report, &table, &sum->durations);
		table_take(&table, errors_text(sum));
	}
	out_char(out, '\n');
	table_print(&table, out);
	if (report_is_timed(report) && syscalls->rows.items[0]->slowest[0].text)
		print_slowest(report, out, syscalls->rows.items[0]);
}

static void write_slowest(const struct report *report, struct json *json, const struct syscall_sum *sum)
{
	json_begin_array(json, "slowest");
	for (const struct slow_call *call = sum->slowest; call < sum->slowest + SLOWEST && call->text; call++) {
		json_begin_object(json, NULL);
		thread_write(json, call->thread, 0);
		json_uint(json, "time_ns", call->time_ns);
		json_uint(json, "duration_ns", call->duration_ns);
		json_bool(json, "unfinished", call->unfinished);
		json_text(json, "call", call->text);
		if (call->stack)
			site_write(report, json, call->stack);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_row(struct report *report, struct json *json, const struct syscall_sum *sum)
{
	json_begin_object(json, NULL);
	json_text(json, "name", sum->name);
	if (sum->compat)
		json_bool(json, "compat", true);
	json_uint(json, "count", sum->count);
	json_uint(json, "errors", sum->errors);
	json_begin_object(json, "errors_by_name");
	for (size_t i = 0; i < sum->by_error.count; i++) {
		const struct error_count *error = &sum->by_error.items[i];
		_free_ char *name = error_name(error->code);

		json_uint(json, name, error->count);
	}
	json_end_object(json);
	json_uint(json, "interrupted", sum->interrupted);
	json_uint(json, "unfinished", sum->unfinished);
	report_write_ns(report, json, "total_ns", sum->total_ns);
	if (has_split(report)) {
		json_uint(json, "cpu_ns", cpu_ns(sum));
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

	json_uint(json, "count", syscalls->count);
	json_uint(json, "errors", syscalls->errors);
	json_uint(json, "unpaired", syscalls->unpaired);
	json_begin_array(json, "rows");
	for (size_t i = 0; i < report_shown(report); i++)
		write_row(report, json, syscalls->rows.items[i]);
	json_end_array(json);
}

static void measure(struct report *report, report_measure_fn *each, void *context)
{
	VEC_FOREACH(sum, &((struct syscalls *)report)->rows)
		each(context, (*sum)->name, 0, (uint64_t[]){(*sum)->count, (*sum)->total_ns, (*sum)->errors});
}

static void free_syscalls(struct report *report)
{
	struct syscalls *syscalls = (struct syscalls *)report;

	VEC_FOREACH(sum, &syscalls->rows) {
		for (size_t i = 0; i < SLOWEST; i++)
			free((*sum)->slowest[i].text);
		histogram_free(&(*sum)->durations);
		vec_free(&(*sum)->by_error);
		free((*sum)->name);
		free(*sum);
	}
	vec_free(&syscalls->rows);
	map_free(&syscalls->by_number);
}

const struct report_kind syscalls_report = {
	.name = "syscalls",
	.summary = "counts, errors, on-CPU and blocked time of each syscall, and the slowest calls",
	.help_order = 60,
	.summary_order = 60,
	.zones = ZONE_BIT(ZONE_SYSCALL),
	.size = sizeof(struct syscalls),
	.observer = {.syscall = on_syscall},
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_syscalls,
	.measures = {{"count", "CALLS", format_count},
		     {"total_ns", "TIME", format_duration},
		     {"errors", "ERRORS", format_count}},
	.measure = measure,
};
REPORT(syscalls_report);
