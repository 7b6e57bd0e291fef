/* Waits that look idle and are not: for a result from another thread, for a slot in a pool, for room in a queue, or for
 * input from a process that cannot go faster. The wait graph sets them aside and does not follow them. They are told
 * apart here by who waits and who wakes. */
#include "cli/diagnosis/costs.h"

/* Less than this could not be a finding, and is not examined. */
#define MIN_LOAD 0.05
#define MIN_WAITS 3
/* How far out the function that fills a queue is looked for. */
#define QUEUE_FRAMES 2
/* A producer that is this busy sets the pace. It is sampled only from a little after the capture begins. */
#define SATURATED_SHARE 0.8

void handoffs_see_wait(struct thread_evidence *thread, const struct doing *doing)
{
	uint32_t traits = doing->resource ? doing->resource->traits : 0;

	/* Nothing may be known of a wait that began before the capture, or in a gap. */
	if (doing->class != WAIT_IDLE || doing->cause.object ||
	    (!doing->resource && doing->cause.syscall == NO_SYSCALL))
		return;
	if (traits & RESOURCE_ACCEPTED && !(doing->flags & WAIT_POLLED))
		thread->serves_connection = true;
	else
		thread->takes_outside_work = true;
}

/* A thread that has a connection of its own gets its work from there. If it is handed its connections instead, then by
 * a thread that waits for them outside the process. */
static bool is_within_request(const struct evidence *evidence, const struct wait_row *row)
{
	uint64_t by_helpers_ns = 0, serving_ns = 0;

	VEC_FOREACH(item, &row->threads.items) {
		const struct thread_evidence *waiter = evidence_of(evidence, item->key.thread);

		serving_ns += waiter && waiter->serves_connection && !waiter->takes_outside_work ? item->ns : 0;
	}
	VEC_FOREACH(share, &row->shares) {
		const struct thread_evidence *waker = share->other ? evidence_of(evidence, share->other->thread) : NULL;

		by_helpers_ns += waker && !waker->takes_outside_work ? share->ns : 0;
	}
	/* While waits are sampled, the short ones for a connection are seen in only some of a pool's threads. */
	return serving_ns > row->ns / 5 && by_helpers_ns > row->ns / 2;
}

/* Only the function's name tells a producer from a consumer. */
static bool is_for_room(const struct report *report, const struct wait_row *row)
{
	static const char *const words[] = {"push", "put", "submit", "enqueue", NULL};
	static const char *const look_alikes[] = {"input", "output", "compute", NULL};
	struct stack_names names = site_frames(report, row->doing.stack);

	for (uint32_t i = stack_lead(names), calls = 0; i < names.count && calls < QUEUE_FRAMES; i++) {
		const struct frame_name *frame = names.details[i];

		if ((frame->inline_depth == 0 || frame_is_own(names, i)) && name_has_any(frame->function, words) &&
		    !name_has_any(frame->function, look_alikes))
			return true;
		calls += frame->inline_depth == 0;
	}
	return false;
}

static const struct ledger *samples_of(const struct evidence *evidence, const struct thread *thread)
{
	static const struct ledger none;
	const struct thread_evidence *known = evidence_of(evidence, thread);

	return known ? &known->samples : map_get(&evidence->peer_samples, thread->index) ?: &none;
}

static bool is_saturated_peer(const struct evidence *evidence, const struct thread *thread)
{
	if (!thread || !thread->process->peer_of || thread->index >= evidence->waits->threads.count)
		return false;
	const struct thread_time *time = &evidence->waits->threads.items[thread->index];
	uint64_t busy_ns = samples_of(evidence, thread)->ns;

	for (size_t i = 0; i < WAIT_CLASS_COUNT; i++)
		busy_ns += time->counted_ns[i];
	return share_of(busy_ns, thread->end_ns - thread->start_ns) >= SATURATED_SHARE;
}

static bool is_for_slow_producer(const struct evidence *evidence, const struct wait_row *row)
{
	const struct resource *resource = row->doing.resource;
	uint64_t ns = 0;

	if (!resource || row->doing.flags & WAIT_AMONG_OTHERS ||
	    resource->traits & (RESOURCE_ACCEPTED | RESOURCE_LISTENING))
		return false;
	VEC_FOREACH(share, &row->shares)
		if (share->other && is_saturated_peer(evidence, share->other->thread))
			ns += share->ns;
	return ns > row->ns / 2;
}

bool handoff_counts(const struct evidence *evidence, const struct wait_row *row)
{
	if (row->doing.class != WAIT_IDLE || row->fold || row->count < MIN_WAITS ||
	    evidence_load(evidence, row->ns) < MIN_LOAD || row_time_ended_by(row, NULL) <= row->ns / 2)
		return false;
	if (!row->doing.cause.object)
		return is_for_slow_producer(evidence, row);
	return is_within_request(evidence, row) || is_for_room(evidence->report, row);
}

uint64_t row_time_ended_by(const struct wait_row *row, const struct ledger *threads)
{
	uint64_t ns = 0;

	VEC_FOREACH(share, &row->shares)
		if (share->other && (!threads || threads_have(threads, share->other->thread)))
			ns += share->ns;
	return ns;
}

static void add_part(share_list *shares, const struct share *waker, struct doing doing, uint64_t ns, uint64_t of_ns)
{
	doing.thread = waker->other->thread;
	vec_push(shares, (struct share){.other = waker->other,
					.doing = doing,
					.root = doing,
					.ns = (uint64_t)((double)waker->ns * share_of(ns, of_ns))});
}

/* The wait is divided as the waker's own time is, apart from its waiting for work. */
static void divide(const struct evidence *evidence, const struct share *waker, share_list *shares)
{
	const struct ledger *samples = samples_of(evidence, waker->other->thread);
	_cleanup_(share_list_free) share_list parts = {0};
	uint64_t total_ns = samples->ns;

	VEC_FOREACH(row, &evidence->waits->rows) {
		uint64_t ns =
			(*row)->doing.class == WAIT_IDLE ? 0 : threads_time(&(*row)->threads, waker->other->thread);

		if (ns > 0)
			vec_push(&parts, (struct share){.doing = (*row)->doing, .ns = ns});
		total_ns += ns;
	}
	VEC_FOREACH(part, &parts)
		add_part(shares, waker, part->doing, part->ns, total_ns);
	VEC_FOREACH(item, &samples->items)
		add_part(shares, waker,
			 (struct doing){.cause = {.activity = ACTIVITY_RUNNING, .syscall = NO_SYSCALL},
					.stack = item->key.site},
			 item->ns, total_ns);
}

struct wait_row handoff_row(const struct evidence *evidence, const struct wait_row *row)
{
	struct wait_row counted = *row;

	/* Threads that wake each other take turns at something. */
	counted.doing.class = row_time_ended_by(row, &row->threads) > row->ns / 2 ? WAIT_LOCK : WAIT_PEER;
	counted.shares = (share_list){0};
	VEC_FOREACH(share, &row->shares)
		if (share->other && share->other->thread)
			divide(evidence, share, &counted.shares);
	return counted;
}
