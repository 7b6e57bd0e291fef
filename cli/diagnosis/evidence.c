#include "cli/diagnosis/evidence.h"

#include "cli/diagnosis/stall_log.h"
#include "cli/report/growth_table.h"

bool evidence_is_target(const struct evidence *evidence, const struct thread *thread)
{
	return thread && report_is_about(evidence->report, thread->process) && report_wants(evidence->report, thread);
}

struct thread_evidence *evidence_of(const struct evidence *evidence, const struct thread *thread)
{
	return thread && thread->index < evidence->threads.count ? evidence->threads.items[thread->index] : NULL;
}

static struct thread_evidence *get_thread(struct evidence *evidence, const struct thread *thread)
{
	while (evidence->threads.count <= thread->index)
		vec_push(&evidence->threads, NULL);
	struct thread_evidence **known = &evidence->threads.items[thread->index];

	if (!*known) {
		*known = xcalloc(1, sizeof(**known));
		(*known)->thread = thread;
		(*known)->empty_by_call = MAP_OF(struct call_tally);
	}
	return *known;
}

static struct stall_log *stall_log_of(struct evidence *evidence, const struct thread *thread)
{
	struct thread_evidence *known = get_thread(evidence, thread);

	if (!known->stalls)
		known->stalls = stall_log_new(evidence->report);
	return known->stalls;
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct evidence *evidence = context;

	if (entry->type == EV_CPU_SAMPLE && thread && thread->process->peer_of)
		profile_add(map_put(&evidence->peer_samples, thread->index, NULL),
			    report_sample_site(evidence->report, entry->stack, entry->location),
			    entry->as.CPU_SAMPLE.period, 1);
	if (entry->type == EV_COLLECTOR_PAUSE && thread && report_is_about(evidence->report, thread->process))
		pauses_see(evidence, thread, entry);
	if ((entry->type != EV_SYSCALL_EXIT && entry->type != EV_CPU_SAMPLE) || !evidence_is_target(evidence, thread))
		return;
	struct thread_evidence *known = get_thread(evidence, thread);

	if (entry->type == EV_SYSCALL_EXIT) {
		calls_see_exit(evidence, known, entry);
		return;
	}
	profile_add(&known->samples, report_sample_site(evidence->report, entry->stack, entry->location),
		    entry->as.CPU_SAMPLE.period, 1);
	if (entry->as.CPU_SAMPLE.in_kernel)
		known->kernel_samples_ns += entry->as.CPU_SAMPLE.period;
	stall_log_sample(stall_log_of(evidence, thread), entry);
}

static void on_thread_end(void *context, const struct thread *thread)
{
	struct evidence *evidence = context;

	if (!evidence_is_target(evidence, thread) ||
	    thread->end_ns < model_window(evidence->report->input->model).begin_ns)
		return;
	stall_log_finish(get_thread(evidence, thread)->stalls);
}

static void on_reply_wait(void *context, const struct reply_wait *wait)
{
	struct evidence *evidence = context;

	/* What is older than the capture and has no reply may be a subscription, and what was sent again a stream. */
	bool may_need_no_reply =
		wait->state == REPLY_PENDING && (wait->span.flags & SPAN_NO_BEGIN || wait->flags & WAIT_SENT_AGAIN);

	if (!evidence_is_target(evidence, wait->thread) || !wait->resource)
		return;
	struct upstream *upstream = map_put(&evidence->upstreams, hash_text(0, wait->resource->name), NULL);

	if (!upstream->resource)
		upstream->resource = wait->resource;
	if (!(wait->flags & WAIT_SENT_AGAIN))
		upstream->longest_silence_ns = MAX(upstream->longest_silence_ns, wait->length_ns);
	if (may_need_no_reply)
		return;
	if (wait->length_ns >= upstream->max_ns) {
		upstream->resource = wait->resource;
		upstream->thread = wait->thread;
		upstream->max_ns = wait->length_ns;
	}
	upstream->ns += wait->stands_for_ns;
	if (wait->flags & (WAIT_NAGLE | WAIT_PEER_NAGLE))
		upstream->nagle_ns += wait->stands_for_ns;
	upstream->count++;
	upstream->total_length_ns += wait->length_ns;
}

static void on_wait(void *context, const struct wait *wait)
{
	struct evidence *evidence = context;
	uint64_t ns = span_ns(&wait->span);

	if (!evidence_is_target(evidence, wait->doing.thread))
		return;
	stall_log_wait(stall_log_of(evidence, wait->doing.thread), wait);
	handoffs_see_wait(get_thread(evidence, wait->doing.thread), &wait->doing);
	if (wait->doing.class == WAIT_PEER && ns >= SLOW_REPLY_NS) {
		uint64_t *slow_ns =
			map_put(&evidence->slow_replies, report_site(evidence->report, wait->doing.stack, 0), NULL);

		*slow_ns += ns * wait->weight;
	}
}

void evidence_start(struct evidence *evidence, struct report *report)
{
	static const struct observer observer = {
		.entry = on_entry,
		.entry_zones = ZONE_BIT(ZONE_PROFILE) | ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_SCHED),
		.thread_end = on_thread_end,
		.reply_wait = on_reply_wait,
	};
	static const struct wait_observer wait_observer = {.wait = on_wait};

	evidence->report = report;
	evidence->upstreams = MAP_OF(struct upstream);
	evidence->pauses = MAP_OF(struct pauses);
	evidence->slow_replies = MAP_OF(uint64_t);
	evidence->recounted = MAP_OF(enum wait_class);
	evidence->peer_samples = MAP_OF(struct ledger);
	growth_table_want(report);
	wait_table_want(report);
	goroutine_table_start(&evidence->goroutines, report);
	wait_graph_observe(report_wait_graph(report), &wait_observer, evidence);
	model_observe(report->input->model, &observer, evidence);
}

const struct thread *longest_thread(const struct ledger *threads)
{
	_cleanup_(ledger_list_free) ledger_list longest = ledger_sorted(threads, 1);

	return longest.count > 0 ? longest.items[0].key.thread : NULL;
}

uint64_t threads_time(const struct ledger *threads, const struct thread *thread)
{
	const struct ledger_item *item = ledger_find(threads, &(struct ledger_key){.thread = thread});

	return item ? item->ns : 0;
}

uint64_t time_useful_ns(const struct time_spent *time)
{
	uint64_t ns = time->running_ns;

	for (size_t i = 0; i < WAIT_CLASS_COUNT; i++)
		ns += time->waiting_ns[i];
	return ns;
}

/* Switches give the time on a CPU and in its queue only if all of them were recorded. Otherwise the kernel's counters
 * do, and failing those the CPU samples. */
static void take_cpu_time(struct thread_evidence *known, bool has_every_switch)
{
	const struct thread_counters *counters = &known->thread->counters;
	struct time_spent *time = &known->time;

	if (has_every_switch && time->running_ns >= known->samples.ns / 2)
		return;
	if (!counters->usage.known || COUNTER_RISE(&counters->usage, cpu_time) == 0) {
		time->running_ns = MAX(time->running_ns, known->samples.ns);
		return;
	}
	uint64_t delay_ns = COUNTER_RISE(&counters->usage, run_delay);

	time->running_ns = COUNTER_RISE(&counters->usage, cpu_time);
	if (delay_ns > 0)
		time->waiting_ns[WAIT_NO_CPU] = delay_ns - MIN(delay_ns, time->waiting_ns[WAIT_THROTTLED]);
}

static void conclude_thread(struct evidence *evidence, struct thread_evidence *known, bool has_every_switch)
{
	const struct wait_table *waits = evidence->waits;
	struct time_spent *time = &known->time;

	stall_log_finish(known->stalls);
	if (known->thread->index < waits->threads.count) {
		const struct thread_time *recorded = &waits->threads.items[known->thread->index];

		time->running_ns = recorded->running_ns;
		time->idle_ns = recorded->idle_ns + recorded->needed_ns;
		memcpy(time->waiting_ns, recorded->counted_ns, sizeof(time->waiting_ns));
	}
	take_cpu_time(known, has_every_switch);
	evidence->time.running_ns += time->running_ns;
	evidence->time.idle_ns += time->idle_ns;
	for (size_t i = 0; i < WAIT_CLASS_COUNT; i++)
		evidence->time.waiting_ns[i] += time->waiting_ns[i];
}

void evidence_conclude(struct evidence *evidence)
{
	const struct report *report = evidence->report;
	struct coverage_view sched = report_coverage(report, ZONE_SCHED);
	struct coverage_view locks = report_coverage(report, ZONE_LOCKWAIT);
	struct coverage_view samples = report_coverage(report, ZONE_PROFILE);

	evidence->waits = wait_table_gather(report);
	goroutine_table_conclude(&evidence->goroutines);
	evidence->window_ns = MAX(sched.recorded_ns, MAX(locks.recorded_ns, samples.recorded_ns));
	if (report_has_zone(report, ZONE_COUNTERS))
		evidence->window_ns = MAX(evidence->window_ns, report_coverage(report, ZONE_COUNTERS).recorded_ns);
	evidence->has_times = evidence->window_ns > 0 && report_is_timed(report);
	THREADS_FOREACH(known, evidence)
	conclude_thread(evidence, known, coverage_is_whole(&sched) && sched.sampled_ns == 0);
	evidence->useful_ns = time_useful_ns(&evidence->time);
}

static void move_time(struct time_spent *time, enum wait_class class, uint64_t ns, bool counts)
{
	uint64_t *from = counts ? &time->idle_ns : &time->waiting_ns[class];
	uint64_t *to = counts ? &time->waiting_ns[class] : &time->idle_ns;

	ns = MIN(ns, *from);
	*from -= ns;
	*to += ns;
}

void evidence_recount(struct evidence *evidence, const struct wait_row *row, bool counts)
{
	VEC_FOREACH(item, &row->threads.items) {
		struct thread_evidence *known = evidence_of(evidence, item->key.thread);

		if (!known)
			continue;
		move_time(&known->time, row->doing.class, item->ns, counts);
		move_time(&evidence->time, row->doing.class, item->ns, counts);
	}
	evidence->useful_ns = time_useful_ns(&evidence->time);
}

enum wait_class evidence_class_of(const struct evidence *evidence, const struct wait_row *row)
{
	const enum wait_class *recounted = map_get(&evidence->recounted, (uintptr_t)row);

	if (recounted)
		return *recounted;
	return row->counts ? row->doing.class : WAIT_IDLE;
}

double evidence_load(const struct evidence *evidence, uint64_t ns)
{
	return evidence->window_ns ? (double)ns / (double)evidence->window_ns : 0;
}

void evidence_free(struct evidence *evidence)
{
	THREADS_FOREACH(known, evidence)
	{
		ledger_free(&known->samples);
		map_free(&known->empty_by_call);
		stall_log_free(known->stalls);
		free(known);
	}
	vec_free(&evidence->threads);
	map_free(&evidence->upstreams);
	map_free(&evidence->pauses);
	map_free(&evidence->slow_replies);
	MAP_FOREACH(struct ledger, samples, &evidence->peer_samples)
		ledger_free(samples);
	map_free(&evidence->peer_samples);
	map_free(&evidence->call_sorts);
	map_free(&evidence->recounted);
	goroutine_table_free(&evidence->goroutines);
}
