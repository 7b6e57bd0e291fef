#include "cli/report/knots.h"

/* The threads of a process that is killed leave their waits within this time of each other and of the signal. */
#define SAME_MOMENT_NS NS_PER_SEC
/* A holder that exited as lately as this may have gone with its whole process. */
#define EXIT_GRACE_NS (100 * NS_PER_MS)
/* A wait at the end is worth a line from this length on, or if it is older than the capture. */
#define JAM_NS (100 * NS_PER_MS)

static bool has_holder(enum lock_kind kind)
{
	return lock_kind_contends(kind) || kind == LOCK_JOIN;
}

static const struct lock_wait *blocked_wait(const struct thread *thread)
{
	const struct lock_wait *wait = thread ? model_open_wait(thread) : NULL;

	return wait && !wait->woken && has_holder(wait->kind) ? wait : NULL;
}

/* The wait of the thread that this one waits for. */
static const struct lock_wait *next_wait(const struct knots *knots, const struct lock_wait *wait)
{
	uint32_t holder = wait->object->waking ? 0 : wait->object->holder_tid;

	return holder ? blocked_wait(model_thread(knots->report->input->model, holder)) : NULL;
}

static uint32_t dead_owner_of(const struct knots *knots, const struct lock_wait *wait)
{
	const struct thread *holder = wait->holder;

	if (wait->kind == LOCK_JOIN || wait->object->waking)
		return 0;
	if (holder && holder->exited && wait->object->holder_tid == holder->tid &&
	    model_now(knots->report->input->model) >= holder->end_ns + EXIT_GRACE_NS)
		return holder->tid;
	return wait->object->holder_tid ? 0 : wait->dead_owner;
}

/* Where the chain from this wait ends: in a cycle, at its lowest thread id; at a dead owner; or NULL. */
static const struct lock_wait *find_root(const struct knots *knots, const struct lock_wait *wait)
{
	for (size_t steps = 0; steps <= knots->waiting.count; steps++) {
		const struct lock_wait *next = next_wait(knots, wait);

		if (!next)
			return dead_owner_of(knots, wait) ? wait : NULL;
		wait = next;
	}
	const struct lock_wait *root = wait;

	for (const struct lock_wait *at = next_wait(knots, wait); at != wait; at = next_wait(knots, at))
		if (at->thread->tid < root->thread->tid)
			root = at;
	return root;
}

static struct stuck_thread stuck_of(const struct knots *knots, const struct lock_wait *wait)
{
	uint64_t now_ns = model_now(knots->report->input->model);

	return (struct stuck_thread){
		.thread = wait->thread,
		.object = wait->object,
		.kind = wait->kind,
		.holder_tid = wait->object->holder_tid,
		.site = report_site(knots->report, wait->stack, 0),
		.wait_ns = now_ns - MIN(now_ns, wait->span.begin_ns),
		.longer = wait->span.flags & (SPAN_NO_BEGIN | SPAN_CLIPPED),
	};
}

static bool is_member(const struct knot *knot, const struct thread *thread)
{
	for (size_t i = 0; i < knot->members.count; i++)
		if (knot->members.items[i].thread == thread)
			return true;
	return false;
}

static int by_tid(const void *a, const void *b)
{
	return COMPARE(((const struct stuck_thread *)a)->thread->tid, ((const struct stuck_thread *)b)->thread->tid);
}

static struct knot describe(const struct knots *knots, const struct lock_wait *root)
{
	struct knot knot = {.seen_ns = model_now(knots->report->input->model)};

	if (next_wait(knots, root)) {
		const struct lock_wait *at = root;

		do
			vec_push(&knot.members, stuck_of(knots, at));
		while ((at = next_wait(knots, at)) != root);
	} else {
		knot.dead_owner = dead_owner_of(knots, root);
		knot.seen_to_exit =
			model_thread_exited(knots->report->input->model, root->thread->process, knot.dead_owner);
	}
	MAP_FOREACH(const struct thread *, thread, &knots->waiting) {
		const struct lock_wait *wait = blocked_wait(*thread);

		if (!wait || is_member(&knot, *thread))
			continue;
		const struct lock_wait *its_root = find_root(knots, wait);

		if (knot.dead_owner && wait->object == root->object)
			vec_push(&knot.members, stuck_of(knots, wait));
		else if (its_root && its_root->object == root->object)
			vec_push(&knot.behind, stuck_of(knots, wait));
	}
	if (knot.dead_owner)
		vec_sort(&knot.members, by_tid);
	vec_sort(&knot.behind, by_tid);
	return knot;
}

static void remove_knot(struct knots *knots, size_t at)
{
	vec_free(&knots->found.items[at].members);
	vec_free(&knots->found.items[at].behind);
	vec_remove(&knots->found, at);
}

/* A thread that is released, or waits anew, was not stuck for good. If it is again, that is found again. */
static void acquit(struct knots *knots, const struct thread *thread)
{
	for (size_t at = knots->found.count; at-- > 0;)
		if (is_member(&knots->found.items[at], thread))
			remove_knot(knots, at);
}

static struct knot *knot_at(struct knots *knots, const struct lock_wait *root)
{
	uint64_t now_ns = model_now(knots->report->input->model);

	for (size_t at = knots->found.count; at-- > 0;) {
		struct knot *knot = &knots->found.items[at];

		if (!is_member(knot, root->thread))
			continue;
		/* The first look has the threads that have left their waits since. */
		if (now_ns <= knot->seen_ns + SAME_MOMENT_NS)
			return knot;
		remove_knot(knots, at);
	}
	vec_push(&knots->found, describe(knots, root));
	return &knots->found.items[knots->found.count - 1];
}

static bool is_long(const struct stuck_thread *stuck)
{
	return stuck->wait_ns >= JAM_NS || stuck->longer;
}

static void add_to_jam(struct knots *knots, const struct lock_wait *wait)
{
	struct stuck_thread stuck = stuck_of(knots, wait);

	knots->holderless += !stuck.holder_tid;
	if (!is_long(&stuck) || !report_wants(knots->report, wait->thread))
		return;
	knots->jam_by_object.value_size = sizeof(size_t);
	size_t *number = map_put(&knots->jam_by_object, wait->object->index, NULL);

	if (*number == 0) {
		const struct thread *holder = model_thread(knots->report->input->model, stuck.holder_tid);
		const struct interval *doing = holder ? model_open_interval(holder) : NULL;
		struct jam jam = {stuck};

		if (doing)
			jam.holder = ledger_key_of(holder, doing, report_site(knots->report, doing->stack, 0));
		vec_push(&knots->jams, jam);
		*number = knots->jams.count;
	}
	struct jam *jam = &knots->jams.items[*number - 1];

	jam->waiters++;
	knots->jammed_threads++;
	if (stuck.wait_ns > jam->longest.wait_ns)
		jam->longest = stuck;
}

/* The waits at the end are closed one by one, and a knot comes apart with the first of its own. */
static bool is_in_a_knot(const struct knots *knots, const struct thread *thread)
{
	for (const struct knot *knot = knots->found.items; knot < knots->found.items + knots->found.count; knot++) {
		for (size_t i = 0; i < knot->behind.count; i++)
			if (knot->behind.items[i].thread == thread)
				return true;
		if (is_member(knot, thread))
			return true;
	}
	return false;
}

static void examine(struct knots *knots, const struct lock_wait *wait)
{
	const struct lock_wait *root = find_root(knots, wait);
	bool lasted = wait->span.flags & SPAN_UNFINISHED;

	if (root) {
		knot_at(knots, root)->lasted |= lasted;
	} else if (lasted && wait->kind != LOCK_JOIN && !is_in_a_knot(knots, wait->thread)) {
		add_to_jam(knots, wait);
	}
}

static void add_sleeper(struct knots *knots, const struct lock_wait *wait)
{
	struct stuck_thread stuck = stuck_of(knots, wait);

	if (is_long(&stuck) && report_wants(knots->report, wait->thread))
		vec_push(&knots->sleepers, stuck);
}

void knots_thread_end(struct knots *knots, const struct thread *thread)
{
	knots->live_threads += !thread->exited && report_wants(knots->report, thread);
}

void knots_wait_change(struct knots *knots, const struct lock_wait *wait, uint32_t entry_type)
{
	if (entry_type == EV_LOCK_WAIT_BEGIN || entry_type == EV_LOCK_WAKE)
		acquit(knots, wait->thread);
	if (entry_type == EV_LOCK_WAIT_END && !wait->woken && !lock_kind_contends(wait->kind) &&
	    (wait->span.flags & (SPAN_UNFINISHED | SPAN_BROKEN)) == SPAN_UNFINISHED)
		add_sleeper(knots, wait);
	if (!has_holder(wait->kind))
		return;
	knots->waiting.value_size = sizeof(const struct thread *);
	if (entry_type == EV_LOCK_WAIT_BEGIN)
		*(const struct thread **)map_put(&knots->waiting, wait->thread->index, NULL) = wait->thread;
	if (entry_type != EV_LOCK_WAIT_END)
		return;
	if (!wait->woken && !(wait->span.flags & SPAN_BROKEN) &&
	    wait->span.end_ns >= knots->report->input->options->filter.from_ns)
		examine(knots, wait);
	map_remove(&knots->waiting, wait->thread->index);
}

static bool is_kill(const struct entry *entry)
{
	return entry->type == EV_PROGRAM_EXIT && entry->arg[2] != 0;
}

void knots_entry(struct knots *knots, const struct entry *entry, const struct thread *thread)
{
	bool killed = is_kill(entry);

	if (!killed && entry->type != EV_SIGNAL_RECEIVED)
		return;
	VEC_FOREACH(knot, &knots->found)
		if (entry->time_ns <= knot->seen_ns + SAME_MOMENT_NS)
			knot->signalled |= killed ? knot->members.items[0].thread->process->pid == entry->arg[0]
						  : is_member(knot, thread);
}

/* A thread that a signal takes out of its wait has not got out. */
static void follow(struct knot *knot, struct stuck_thread *member, const struct entry *entry)
{
	bool own = entry->tid == member->thread->tid;
	bool signalled = is_kill(entry) ? entry->arg[0] == member->thread->process->pid
					: own && entry->type == EV_SIGNAL_RECEIVED;

	if (own && entry->type == EV_LOCK_WAKE)
		knot->lasted = false;
	else if (own && entry->type == EV_LOCK_WAIT_END)
		member->left_ns = member->left_ns ?: entry->time_ns;
	else if (signalled ? entry->time_ns <= member->left_ns + SAME_MOMENT_NS
			   : own && entry->type == EV_LOCK_WAIT_BEGIN && entry->arg[0] == member->object->address)
		member->left_ns = 0;
}

void knots_later_entry(struct knots *knots, const struct entry *entry)
{
	VEC_FOREACH(knot, &knots->found)
		VEC_FOREACH(member, &knot->members)
			follow(knot, member, entry);
}

static bool is_certain(const struct knots *knots, struct knot *knot)
{
	bool wanted = false, exited = true, got_out = false;

	VEC_FOREACH(member, &knot->members) {
		wanted |= report_wants(knots->report, member->thread);
		exited &= member->thread->exited;
		got_out |= member->left_ns != 0;
	}
	VEC_FOREACH(stuck, &knot->behind)
		wanted |= report_wants(knots->report, stuck->thread);
	return wanted && !got_out && (knot->lasted || (knot->signalled && exited));
}

static int largest_first(const void *a, const void *b)
{
	const struct knot *x = a, *y = b;

	return COMPARE(y->members.count + y->behind.count, x->members.count + x->behind.count)
		       ?: by_tid(x->members.items, y->members.items);
}

static int most_waiters_first(const void *a, const void *b)
{
	const struct jam *x = a, *y = b;

	return COMPARE(y->waiters, x->waiters) ?: by_tid(&x->longest, &y->longest);
}

void knots_conclude(struct knots *knots)
{
	for (size_t at = knots->found.count; at-- > 0;)
		if (!is_certain(knots, &knots->found.items[at]))
			remove_knot(knots, at);
	vec_sort(&knots->found, largest_first);
	vec_sort(&knots->jams, most_waiters_first);
	size_t kept = 0;

	VEC_FOREACH(sleeper, &knots->sleepers)
		if (!sleeper->thread->exited)
			knots->sleepers.items[kept++] = *sleeper;
	knots->sleepers.count = kept;
	vec_sort(&knots->sleepers, by_tid);
}

void knots_free(struct knots *knots)
{
	while (knots->found.count > 0)
		remove_knot(knots, knots->found.count - 1);
	vec_free(&knots->found);
	vec_free(&knots->jams);
	vec_free(&knots->sleepers);
	map_free(&knots->jam_by_object);
	map_free(&knots->waiting);
}
