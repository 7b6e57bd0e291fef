/* Where the target's time went. The summary says that whether or not it has a finding. */
#include "cli/diagnosis/diagnosis.h"

/* A thread with less useful time than this share of the busiest one's is idle, for the count of threads. */
#define WORKING_SHARE 0.02
#define MIN_SHOWN_SHARE 0.005
/* Fewer samples do not say where the time goes. */
#define MIN_SAMPLES 20
#define FUNCTIONS_SHOWN 3
/* A target is flat out if some thread has less idle time than this. */
#define FLAT_OUT_IDLE_SHARE 0.1
#define MIN_SHARED_LOAD 0.2

static const char *const class_texts[WAIT_CLASS_COUNT] = {
	[WAIT_LOCK] = "waiting for a lock",
	[WAIT_DISK] = "waiting for a disk",
	[WAIT_PAGING] = "paging",
	[WAIT_PEER] = "waiting for a peer",
	[WAIT_SLEEP] = "sleeping",
	[WAIT_CHILD] = "waiting for a child",
	[WAIT_THROTTLED] = "throttled",
	[WAIT_NO_CPU] = "waiting for a CPU",
	[WAIT_KERNEL] = "blocked in the kernel",
	[WAIT_STOPPED] = "stopped",
};

static int longest_first(const void *a, const void *b)
{
	const struct time_line *x = a, *y = b;

	return x->ns != y->ns ? COMPARE(y->ns, x->ns) : strcmp(x->key, y->key);
}

static void add_lines(struct overview *overview, const struct evidence *evidence)
{
	struct time_spent time = evidence->time;

	time.waiting_ns[WAIT_PEER] += evidence->request_ns;
	if (time.running_ns > 0)
		vec_push(&overview->lines,
			 (struct time_line){.key = "running", .text = "running", .ns = time.running_ns});
	for (size_t i = 0; i < WAIT_CLASS_COUNT; i++)
		if (class_texts[i] && time.waiting_ns[i] > 0)
			vec_push(&overview->lines, (struct time_line){.key = wait_class_name(i),
								      .text = class_texts[i],
								      .ns = time.waiting_ns[i]});
	vec_sort(&overview->lines, longest_first);
}

static char *running_text(const struct evidence *evidence)
{
	_cleanup_(ledger_free) struct ledger profile = {0};
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	THREADS_FOREACH(known, evidence)
	VEC_FOREACH(item, &known->samples.items)
		profile_add(&profile, item->key.site, item->ns, item->count);
	if (profile.count < MIN_SAMPLES)
		return NULL;
	_cleanup_(hot_function_list_free) hot_function_list functions = profile_by_function(evidence->report, &profile);

	for (size_t i = 0; i < MIN(functions.count, FUNCTIONS_SHOWN); i++) {
		_free_ char *name = hot_function_name(evidence->report, &functions.items[i]);

		out_printf(&text, "%s%s in %s", i ? ", " : "", PERCENT(functions.items[i].ns, profile.ns), name);
	}
	return functions.count > 0 ? out_take(&text) : NULL;
}

/* Of one thread, or of any if that is NULL. */
static const struct wait_row *longest_row(const struct evidence *evidence, bool counts, const struct thread *thread)
{
	VEC_FOREACH(row, &evidence->waits->rows)
		if ((*row)->counts == counts && !(*row)->fold && (*row)->doing.cause.activity == ACTIVITY_BLOCKED &&
		    (*row)->doing.class != WAIT_STOPPED && evidence_is_target(evidence, (*row)->doing.thread) &&
		    (!thread || threads_have(&(*row)->threads, thread)))
			return *row;
	return NULL;
}

static char *waiting_text(const struct evidence *evidence)
{
	const struct wait_row *row = longest_row(evidence, true, NULL);

	if (!row || share_of(row->ns, evidence->useful_ns) < MIN_SHOWN_SHARE || !estimate_is_firm(&row->time))
		return NULL;
	_free_ char *doing = doing_phrase(evidence->report, &row->doing);

	return xasprintf("%s %s", PERCENT(row->ns, evidence->useful_ns), doing);
}

static char *describe_flat_out(const struct thread_evidence *busiest)
{
	struct label name = thread_label(busiest->thread, 0);
	uint64_t useful_ns = time_useful_ns(&busiest->time);

	for (size_t i = 0; i < WAIT_CLASS_COUNT; i++)
		if (class_texts[i] && busiest->time.waiting_ns[i] > useful_ns / 2)
			return xasprintf("%s had no time to spare, and spent %s of it %s.", name.text,
					 PERCENT(busiest->time.waiting_ns[i], useful_ns), class_texts[i]);
	return xasprintf("%s had no time to spare, %s.", name.text,
			 busiest->samples.count >= MIN_SAMPLES ? "but no one function or wait dominates"
							       : "and there are too few CPU samples to say on what");
}

static char *describe(const struct evidence *evidence, const struct thread_evidence *busiest, size_t threads)
{
	const struct wait_row *idle =
		longest_row(evidence, false, busiest->thread) ?: longest_row(evidence, false, NULL);
	uint64_t busiest_ns = time_useful_ns(&busiest->time);

	/* The rule for no-cpu lets this pass, and the reader will ask why. */
	if (evidence_load(evidence, evidence->time.waiting_ns[WAIT_NO_CPU]) >= MIN_SHARED_LOAD &&
	    evidence->time.waiting_ns[WAIT_NO_CPU] > evidence->time.running_ns)
		return xstrdup("It is busy, and takes short turns on its CPUs with its own threads or clients; more "
			       "CPUs would help.");
	if (evidence_load(evidence, busiest_ns) >= 1 - FLAT_OUT_IDLE_SHARE)
		return describe_flat_out(busiest);
	if (!idle || !report_has_zone(evidence->report, ZONE_SCHED))
		return xasprintf("The threads used %.2f CPUs.", evidence_load(evidence, evidence->time.running_ns));
	_free_ char *call = doing_text(evidence->report, &idle->doing);
	const char *function = site_function(evidence->report, idle->doing.stack);
	_free_ char *who =
		threads == 1 ? xstrdup("Its thread was") : xasprintf("Its %s threads were", format_count(threads).text);

	return xasprintf("%s idle for %s of the time; the busiest waits for work in %s%s%s.", who,
			 PERCENT(evidence->time.idle_ns, evidence->time.idle_ns + evidence->useful_ns), call,
			 function ? ", called by " : "", function ?: "");
}

struct overview overview_of(const struct diagnosis *diagnosis)
{
	const struct evidence *evidence = &diagnosis->evidence;
	struct overview overview = {.levels = levels_text(evidence)};
	const struct thread_evidence *busiest = NULL;

	THREADS_FOREACH(known, evidence)
	if (!busiest || time_useful_ns(&known->time) > time_useful_ns(&busiest->time))
		busiest = known;
	/* Lock waits alone do not tell how much of the time they are. */
	if (!busiest || !evidence->has_times ||
	    (evidence->time.running_ns == 0 && !report_has_zone(evidence->report, ZONE_SCHED)))
		return overview;
	THREADS_FOREACH(known, evidence)
	{
		if (share_of(time_useful_ns(&known->time), time_useful_ns(&busiest->time)) >= WORKING_SHARE ||
		    time_useful_ns(&known->time) > known->time.idle_ns)
			overview.working_threads++;
		else
			overview.idle_threads++;
	}
	add_lines(&overview, evidence);
	overview.description = describe(evidence, busiest, overview.working_threads + overview.idle_threads);
	overview.running = running_text(evidence);
	if (diagnosis->findings.count == 0)
		overview.waiting = waiting_text(evidence);
	return overview;
}

static void print_time(const struct overview *overview, const struct evidence *evidence, struct out *out)
{
	const char *separator = "  ";

	out_printf(out, "Where the time went (%s in %s working thread%s", format_duration(evidence->useful_ns).text,
		   format_count(overview->working_threads).text, PLURAL(overview->working_threads));
	if (overview->idle_threads > 0)
		out_printf(out, "; %s idle one%s", format_count(overview->idle_threads).text,
			   PLURAL(overview->idle_threads));
	if (evidence->time.idle_ns > 0)
		out_printf(out, "%s%s of waiting for work left out", overview->idle_threads > 0 ? " and " : "; ",
			   format_duration(evidence->time.idle_ns).text);
	out_text(out, ")\n");
	VEC_FOREACH(line, &overview->lines) {
		if (share_of(line->ns, evidence->useful_ns) < MIN_SHOWN_SHARE)
			break;
		out_printf(out, "%s%s %s", separator, PERCENT(line->ns, evidence->useful_ns), line->text);
		separator = "    ";
	}
	out_char(out, '\n');
	if (overview->running)
		print_line(out, "  Of the running: %s", overview->running);
	if (overview->waiting)
		print_line(out, "  The largest wait: %s", overview->waiting);
}

void overview_print(const struct overview *overview, const struct evidence *evidence, struct out *out)
{
	if (overview->lines.count > 0 || overview->levels)
		out_char(out, '\n');
	if (overview->lines.count > 0)
		print_time(overview, evidence, out);
	if (overview->levels)
		print_line(out, "%s", overview->levels);
}

void overview_write(const struct overview *overview, const struct evidence *evidence, struct json *json)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	overview_print(overview, evidence, &text);
	_free_ char *lines = out_take(&text);
	char *rest = NULL;

	json_begin_array(json, "overview");
	for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		json_text(json, NULL, line);
	json_end_array(json);
	if (!overview->description)
		return;
	json_begin_object(json, "time");
	json_uint(json, "useful_ns", evidence->useful_ns);
	json_uint(json, "idle_ns", evidence->time.idle_ns);
	json_uint(json, "working_threads", overview->working_threads);
	json_uint(json, "idle_threads", overview->idle_threads);
	json_begin_object(json, "shares");
	VEC_FOREACH(line, &overview->lines)
		json_double(json, line->key, share_of(line->ns, evidence->useful_ns));
	json_end_object(json);
	json_end_object(json);
}

void overview_free(struct overview *overview)
{
	vec_free(&overview->lines);
	free(overview->description);
	free(overview->running);
	free(overview->waiting);
	free(overview->levels);
}
