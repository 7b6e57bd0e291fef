/* Follows a stretch of waiting through the histories, to its roots. */
#include "cli/model/wait_graph_internal.h"

#define MAX_DEPTH 32
#define MAX_CHUNKS 16
#define MOST_LOCKS_A_CHUNK 512

/* How the walk came to where it is. */
struct trail {
	struct share share; /* the labels so far; its root is the last wait that was followed */
	bool has_other, has_doing;
	bool counts; /* it began at a wait that counts */
	double factor;
	unsigned depth;
	struct shares *into;
};

static void walk_history(struct wait_graph *graph, struct history *history, struct span span, struct trail trail);

static uint64_t times(uint64_t ns, double factor)
{
	return factor == 1 ? ns : (uint64_t)((double)ns * factor);
}

static struct span overlap(struct span span, uint64_t begin_ns, uint64_t end_ns)
{
	uint64_t from_ns = MAX(span.begin_ns, begin_ns);

	return (struct span){.begin_ns = from_ns, .end_ns = MAX(from_ns, MIN(span.end_ns, end_ns))};
}

static void add_share(const struct trail *trail, struct share share, double factor)
{
	share.ns = times(share.ns, trail->factor * factor);
	share.claimed_ns = times(share.claimed_ns, trail->factor * factor);
	/* All that lies beyond a sampled wait is a claim on the time of the thread that waited. */
	if (trail->share.claimed_from) {
		if (share.claimed_from)
			return;
		share.claimed_from = trail->share.claimed_from;
		share.claimed_ns = TAKE(share.ns, 0);
	}
	shares_add(trail->into, &share);
}

static void end_trail(const struct trail *trail, uint64_t ns)
{
	struct share share = trail->share;

	share.ns = ns;
	share.claimed_from = NULL;
	add_share(trail, share, 1);
}

static void tell_needed(struct wait_graph *graph, struct step *step, uint64_t ns)
{
	if (step->counts || step->doing.class == WAIT_NONE || ns <= step->needed_ns)
		return;
	VEC_FOREACH(to, &graph->subscriptions)
		if (to->observer->needed)
			to->observer->needed(to->context, &step->doing, (ns - step->needed_ns) * step->weight);
	step->needed_ns = ns;
}

/* The first step that waits gives the share its other end. For a lock, that is the step of the lock's own history. */
static void follow_step(struct wait_graph *graph, const struct step *step, struct span span, struct trail trail)
{
	bool leads_to_lock = step->next && !step->next->thread;

	if (step->doing.thread)
		trail.share.root = step->doing;
	trail.share.root_other = step->other;
	if (!trail.has_other) {
		trail.share.other = step->other;
		trail.share.wake_stack = step->wake_stack;
		trail.has_other = !leads_to_lock;
	}
	if (step->next && !step->next->on_path && trail.depth < MAX_DEPTH)
		walk_history(graph, step->next, span, trail);
	else
		end_trail(&trail, span_ns(&span));
}

static void walk_step(struct wait_graph *graph, struct step *step, struct span span, struct trail trail)
{
	span = overlap(span, step->begin_ns, step->end_ns);
	if (span_ns(&span) == 0)
		return;
	if (step->doing.thread && !trail.has_doing) {
		trail.share.doing = step->doing;
		trail.has_doing = true;
	}
	if (trail.counts)
		tell_needed(graph, step, span_ns(&span));
	follow_step(graph, step, span, trail);
	if (step->weight > 1 && !trail.share.claimed_from) {
		trail.share.claimed_from = step->doing.thread;
		trail.factor *= step->weight - 1;
		follow_step(graph, step, span, trail);
	}
}

static void walk_chunk(const struct chunk *chunk, struct span span, const struct trail *trail)
{
	span = overlap(span, chunk->begin_ns, chunk->end_ns);
	if (span_ns(&span) == 0 || chunk->ns == 0)
		return;
	trail->into->estimated |= chunk->shares.estimated || span_ns(&span) != chunk->ns;
	trail->into->is_thinned |= chunk->shares.is_thinned;
	MAP_FOREACH(struct share, item, &chunk->shares.items) {
		struct share share = *item;

		if (trail->has_other) {
			share.other = trail->share.other;
			share.wake_stack = trail->share.wake_stack;
		}
		if (trail->has_doing)
			share.doing = trail->share.doing;
		if (!share.root.thread)
			share.root = trail->share.root;
		add_share(trail, share, (double)span_ns(&span) / (double)chunk->ns);
	}
}

static void walk_samples(const struct history *history, struct span span, const struct trail *trail)
{
	size_t low = 0, high = history->samples.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (history->samples.items[middle].time_ns < span.begin_ns)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < history->samples.count && history->samples.items[low].time_ns < span.end_ns; low++) {
		const struct cpu_sample *sample = &history->samples.items[low];
		struct share share = trail->share;

		share.root = (struct doing){
			.thread = history->thread,
			.cause = {.activity = ACTIVITY_RUNNING, .syscall = NO_SYSCALL},
			.stack = sample->stack,
		};
		share.root_other = NULL;
		if (!trail->has_doing)
			share.doing = share.root;
		share.samples = 1;
		share.claimed_ns = sample->period_ns;
		share.claimed_from = history->thread;
		add_share(trail, share, 1);
	}
}

static size_t first_step_after(const struct history *history, uint64_t time_ns)
{
	size_t low = 0, high = history->steps.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (history->steps.items[middle].end_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Until a thread exists, what it will do waits for its creator. */
static void walk_before_birth(struct wait_graph *graph, struct history *history, struct span span, struct trail trail)
{
	struct step unborn = {.end_ns = history->thread->start_ns, .next = history->creator};

	if (!history->creator)
		unborn.doing = (struct doing){.thread = history->thread, .cause.syscall = NO_SYSCALL};
	walk_step(graph, &unborn, span, trail);
}

static void walk_history(struct wait_graph *graph, struct history *history, struct span span, struct trail trail)
{
	history->on_path = true;
	trail.depth++;
	if (history->thread && span.begin_ns < history->thread->start_ns)
		walk_before_birth(graph, history, span, trail);
	VEC_FOREACH(chunk, &history->chunks)
		walk_chunk(chunk, span, &trail);
	for (size_t i = first_step_after(history, span.begin_ns);
	     i < history->steps.count && history->steps.items[i].begin_ns < span.end_ns; i++)
		walk_step(graph, &history->steps.items[i], span, trail);
	if (span.end_ns > history->end_ns) {
		struct step open = history_open_step(graph, history);

		walk_step(graph, &open, span, trail);
		history->open_needed_ns = open.needed_ns;
	}
	walk_samples(history, span, &trail);
	history->on_path = false;
}

void wait_graph_explain(struct wait_graph *graph, const struct wait *wait, struct shares *shares)
{
	struct history *own = graph->threads.items[wait->doing.thread->index];

	if (span_ns(&wait->span) == 0)
		return;
	own->on_path = true;
	follow_step(graph, &graph->current, wait->span,
		    (struct trail){.counts = wait->counts, .factor = wait->weight, .into = shares});
	own->on_path = false;
}

void wait_graph_explain_thread(struct wait_graph *graph, const struct thread *thread, struct span span,
			       struct shares *shares)
{
	if (thread->index < graph->threads.count && graph->threads.items[thread->index])
		walk_history(graph, graph->threads.items[thread->index], span,
			     (struct trail){.has_other = true, .factor = 1, .into = shares});
}

/* The older two chunks are, the longer they may be together. */
static void merge_two_chunks(struct history *history)
{
	struct chunk *chunks = history->chunks.items;
	size_t best = 0;
	double least = 2;

	for (size_t i = 0; i + 1 < history->chunks.count; i++) {
		double part = (double)(chunks[i + 1].end_ns - chunks[i].begin_ns) /
			      (double)(history->end_ns - chunks[i].begin_ns);

		if (part < least) {
			least = part;
			best = i;
		}
	}
	shares_add_all(&chunks[best].shares, &chunks[best + 1].shares, 1);
	shares_thin_locks(&chunks[best].shares, MOST_LOCKS_A_CHUNK);
	shares_free(&chunks[best + 1].shares);
	chunks[best].end_ns = chunks[best + 1].end_ns;
	chunks[best].ns += chunks[best + 1].ns;
	vec_remove(&history->chunks, best + 1);
}

void history_fold(struct wait_graph *graph, struct history *history, size_t count)
{
	struct step *steps = history->steps.items;
	size_t first = MIN(first_step_after(history, graph->horizon_ns), count);
	struct chunk chunk = {.end_ns = steps[count - 1].end_ns};
	struct trail trail = {.has_other = history->thread != NULL, .factor = 1, .into = &chunk.shares};
	size_t samples = 0;

	chunk.begin_ns = first < count ? steps[first].begin_ns : chunk.end_ns;
	history->on_path = true;
	for (size_t i = first; i < count; i++) {
		chunk.ns += steps[i].end_ns - steps[i].begin_ns;
		walk_step(graph, &steps[i], (struct span){.end_ns = chunk.end_ns}, trail);
	}
	history->on_path = false;
	walk_samples(history, (struct span){.begin_ns = chunk.begin_ns, .end_ns = chunk.end_ns}, &trail);
	while (samples < history->samples.count && history->samples.items[samples].time_ns < chunk.end_ns)
		samples++;
	history->samples.count -= samples;
	if (samples > 0)
		memmove(history->samples.items, history->samples.items + samples,
			history->samples.count * sizeof(struct cpu_sample));
	history->steps.count -= count;
	memmove(steps, steps + count, history->steps.count * sizeof(*steps));
	shares_thin_locks(&chunk.shares, MOST_LOCKS_A_CHUNK);
	if (chunk.ns > 0)
		vec_push(&history->chunks, chunk);
	while (history->chunks.count > 0 && history->chunks.items[0].end_ns <= graph->horizon_ns) {
		shares_free(&history->chunks.items[0].shares);
		vec_remove(&history->chunks, 0);
	}
	if (history->chunks.count > MAX_CHUNKS)
		merge_two_chunks(history);
}

void history_free(struct history *history)
{
	if (!history)
		return;
	VEC_FOREACH(chunk, &history->chunks)
		shares_free(&chunk->shares);
	vec_free(&history->chunks);
	vec_free(&history->steps);
	vec_free(&history->samples);
	free(history);
}
