#include "cli/report/thread_times.h"

#include "proto/events.h"

static uint32_t untraced_waker_id(struct threads *threads, const struct wake *wake)
{
	uint32_t *id = map_put(&threads->untraced_waker_ids, hash_text(wake->context, wake->name), NULL);

	if (*id == 0) {
		struct untraced_waker untraced_waker = {.context = wake->context};

		memcpy(untraced_waker.name, wake->name, sizeof(untraced_waker.name));
		vec_push(&threads->untraced_wakers, untraced_waker);
		*id = threads->untraced_wakers.count;
	}
	return *id - 1;
}

static struct thread_row *get_row(struct threads *threads, const struct thread *thread)
{
	while (threads->by_thread.count <= thread->index)
		vec_push(&threads->by_thread, NULL);
	struct thread_row **row = &threads->by_thread.items[thread->index];

	if (!*row) {
		*row = xcalloc(1, sizeof(**row));
		(*row)->thread = thread;
		vec_push(&threads->rows, *row);
	}
	return *row;
}

static void add_block(struct threads *threads, struct thread_row *row, const struct interval *interval)
{
	struct ledger_key key = ledger_key_of(NULL, interval, report_site(&threads->report, interval->stack, 0));
	const struct wake *wake = &interval->wake;
	uint64_t ns = span_ns(&interval->span) * interval->weight;

	ledger_add(&row->blocks, &key, ns, interval->weight);
	if (wake->seen)
		ledger_add(&row->wakers,
			   &(struct ledger_key){.thread = wake->thread,
						.other = wake->thread ? 0 : untraced_waker_id(threads, wake)},
			   ns, interval->weight);
}

void thread_times_add_interval(void *context, const struct interval *interval)
{
	struct threads *threads = context;
	uint64_t ns = span_ns(&interval->span);

	if (!report_wants(&threads->report, interval->thread))
		return;
	struct thread_row *row = get_row(threads, interval->thread);

	estimate_add(&row->time[interval->activity], (double)ns, interval->weight);
	row->life_ns += ns;
	if (interval->activity == ACTIVITY_RUNNING && interval->cpu != ENTRY_NO_CPU)
		map_put(&threads->cpus, interval->cpu, NULL);
	if (threads->report.input->findings_only)
		return;
	if (interval->activity == ACTIVITY_BLOCKED) {
		add_block(threads, row, interval);
	} else if (interval->activity == ACTIVITY_RUNNABLE) {
		histogram_add_weighted(&row->latency, ns, interval->weight);
		row->preemptions += interval->preempted ? interval->weight : 0;
		row->preempted_ns += interval->preempted ? ns * interval->weight : 0;
	}
}

/* Between sampled waits no interval says that a thread runs, or where. */
void thread_times_add_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct threads *threads = context;

	if (!thread || !report_wants(&threads->report, thread) ||
	    model_open_interval(thread)->activity != ACTIVITY_UNKNOWN ||
	    !model_samples_waits(threads->report.input->model))
		return;
	if (entry->type == EV_CPU_SAMPLE)
		estimate_add_tick(&get_row(threads, thread)->time[ACTIVITY_RUNNING],
				  (double)entry->as.CPU_SAMPLE.period);
	if ((entry->type == EV_CPU_SAMPLE || entry->type == EV_SWITCH_IN) && entry->cpu != ENTRY_NO_CPU)
		map_put(&threads->cpus, entry->cpu, NULL);
}

void thread_times_start(struct report *report)
{
	struct threads *threads = (struct threads *)report;

	threads->untraced_waker_ids = MAP_OF(uint32_t);
	threads->cpus = MAP_OF(bool);
}

/* Readings are far apart, so they can miss much of a short life or window. */
static bool counters_cover(const struct thread_row *row)
{
	double between_ns = (double)COUNTER_SPAN_NS(&row->thread->counters.usage);

	return row->thread->counters.usage.known && between_ns >= 0.9 * (double)row->life_ns &&
	       between_ns <= 1.1 * (double)row->life_ns;
}

static enum running_source running_source_of(const struct threads *threads, const struct thread_row *row)
{
	if (!threads_are_sampled(threads))
		return RUNNING_FROM_SWITCHES;
	if (counters_cover(row))
		return RUNNING_FROM_COUNTERS;
	if (report_has_zone(&threads->report, ZONE_PROFILE))
		return RUNNING_FROM_SAMPLES;
	return row->thread->counters.usage.known ? RUNNING_FROM_COUNTERS : RUNNING_UNKNOWN;
}

/* A sample can miss a few waits just below the threshold that add up to much, so the counters are preferred. */
static void take_counted_times(struct thread_row *row)
{
	double life_ns = (double)row->life_ns, between_ns = (double)COUNTER_SPAN_NS(&row->thread->counters.usage);
	double scale = between_ns > life_ns ? life_ns / between_ns : 1;
	double running_ns = scale * (double)COUNTER_RISE(&row->thread->counters.usage, cpu_time);
	double runnable_ns = scale * (double)COUNTER_RISE(&row->thread->counters.usage, run_delay);

	row->time[ACTIVITY_RUNNING] = (struct estimate){.exact = running_ns};
	/* A kernel that does not count the delay gives 0. */
	if (!counters_cover(row) || runnable_ns == 0)
		return;
	row->time[ACTIVITY_RUNNABLE] = (struct estimate){.exact = runnable_ns};
	row->time[ACTIVITY_BLOCKED] = (struct estimate){.exact = MAX(life_ns - running_ns - runnable_ns, 0)};
	row->time[ACTIVITY_UNKNOWN] = (struct estimate){0};
}

void thread_times_settle(struct threads *threads, struct thread_row *row)
{
	const struct coverage_view *covered = &threads->report.covered;
	uint64_t known_ns = 0;

	row->running_source = running_source_of(threads, row);
	if (row->running_source == RUNNING_FROM_COUNTERS)
		take_counted_times(row);
	for (enum activity activity = ACTIVITY_RUNNING; activity < ACTIVITY_COUNT; activity++) {
		row->ns[activity] = MIN(estimate_value(&row->time[activity]), row->life_ns);
		known_ns += row->ns[activity];
	}
	/* Weights and the running time account for what lies between sampled waits, but not for holes. */
	uint64_t unknown_ns = estimate_value(&row->time[ACTIVITY_UNKNOWN]);

	if (row->running_source == RUNNING_UNKNOWN)
		unknown_ns = row->life_ns - MIN(known_ns, row->life_ns);
	else if (threads_are_sampled(threads))
		unknown_ns = MIN(unknown_ns, covered->window_ns - covered->recorded_ns + covered->lossy_ns);
	row->ns[ACTIVITY_UNKNOWN] = unknown_ns;
	for (enum activity activity = 0; activity < ACTIVITY_COUNT; activity++)
		threads->ns[activity] += row->ns[activity];
	estimate_merge(&threads->runnable, &row->time[ACTIVITY_RUNNABLE]);
	threads->running_sources |= 1U << row->running_source;
}

void thread_times_free(struct report *report)
{
	struct threads *threads = (struct threads *)report;

	VEC_FOREACH(row, &threads->rows) {
		histogram_free(&(*row)->latency);
		ledger_free(&(*row)->blocks);
		ledger_free(&(*row)->wakers);
		free(*row);
	}
	vec_free(&threads->rows);
	vec_free(&threads->by_thread);
	vec_free(&threads->untraced_wakers);
	map_free(&threads->untraced_waker_ids);
	map_free(&threads->cpus);
}
