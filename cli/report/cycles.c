#include "cli/report/cycles.h"

/* The threads of a process that is killed leave their waits within this time of each other and of the signal. */
#define SAME_MOMENT_NS NS_PER_SEC
/* A holder that exited as lately as this may have gone with its whole process. */
#define EXIT_GRACE_NS (100 * NS_PER_MS)
/* A wait at the end is worth a line from this length on, or if it is older than the capture. */
#define LONG_WAIT_NS (100 * NS_PER_MS)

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
static const struct lock_wait *next_wait(const struct cycles *cycles, const struct lock_wait *wait)
{
	uint32_t holder = wait->object->waking ? 0 : wait->object->holder_tid;

	return holder ? blocked_wait(model_thread(cycles->report->input->model, holder)) : NULL;
}

static uint32_t dead_owner_of(const struct cycles *cycles, const struct lock_wait *wait)
{
	const struct thread *holder = wait->holder;

	if (wait->kind == LOCK_JOIN || wait->object->waking)
		return 0;
	if (holder && holder->exited && wait->object->holder_tid == holder->tid &&
	    model_now(cycles->report->input->model) >= holder->end_ns + EXIT_GRACE_NS)
		return holder->tid;
	return wait->object->holder_tid ? 0 : wait->dead_owner;
}

/* Where the chain from this wait ends: in a cycle, at its lowest thread id; at a dead owner; or NULL. */
static const struct lock_wait *find_root(const struct cycles *cycles, const struct lock_wait *wait)
{
	for (size_t steps = 0; steps <= cycles->waiting.count; steps++) {
		const struct lock_wait *next = next_wait(cycles, wait);

		if (!next)
			return dead_owner_of(cycles, wait) ? wait : NULL;
		wait = next;
	}
	const struct lock_wait *root = wait;

	for (const struct lock_wait *at = next_wait(cycles, wait); at != wait; at = next_wait(cycles, at))
		if (at->thread->tid < root->thread->tid)
			root = at;
	return root;
}

static struct stuck_thread stuck_of(const struct cycles *cycles, const struct lock_wait *wait)
{
	uint64_t now_ns = model_now(cycles->report->input->model);

	return (struct stuck_thread){
		.thread = wait->thread,
		.object = wait->object,
		.kind = wait->kind,
		.holder_tid = wait->object->holder_tid,
		.site = report_site(cycles->report, wait->stack, 0),
		.wait_ns = now_ns - MIN(now_ns, wait->span.begin_ns),
		.longer = wait->span.flags & (SPAN_NO_BEGIN | SPAN_CLIPPED),
	};
}

static bool is_member(const struct cycle *cycle, const struct thread *thread)
{
	for (size_t i = 0; i < cycle->members.count; i++)
		if (cycle->members.items[i].thread == thread)
			return true;
	return false;
}

static int by_tid(const void *a, const void *b)
{
	return COMPARE(((const struct stuck_thread *)a)->thread->tid, ((const struct stuck_thread *)b)->thread->tid);
}

static struct cycle describe(const struct cycles *cycles, const struct lock_wait *root)
{
	struct cycle cycle = {.seen_ns = model_now(cycles->report->input->model)};

	if (next_wait(cycles, root)) {
		const struct lock_wait *at = root;

		do
			vec_push(&cycle.members, stuck_of(cycles, at));
		while ((at = next_wait(cycles, at)) != root);
	} else {
		cycle.dead_owner = dead_owner_of(cycles, root);
		cycle.seen_to_exit =
			model_thread_exited(cycles->report->input->model, root->thread->process, cycle.dead_owner);
	}
	MAP_FOREACH(const struct thread *, thread, &cycles->waiting) {
		const struct lock_wait *wait = blocked_wait(*thread);

		if (!wait || is_member(&cycle, *thread))
			continue;
		const struct lock_wait *its_root = find_root(cycles, wait);

		if (cycle.dead_owner && wait->object == root->object)
			vec_push(&cycle.members, stuck_of(cycles, wait));
		else if (its_root && its_root->object == root->object)
			vec_push(&cycle.behind, stuck_of(cycles, wait));
	}
	if (cycle.dead_owner)
		vec_sort(&cycle.members, by_tid);
	vec_sort(&cycle.behind, by_tid);
	return cycle;
}

static void remove_cycle(struct cycles *cycles, size_t at)
{
	vec_free(&cycles->found.items[at].members);
	vec_free(&cycles->found.items[at].behind);
	vec_remove(&cycles->found, at);
}

/* A thread that is released, or waits anew, was not stuck for good. If it is again, that is found again. */
static void clear_thread(struct cycles *cycles, const struct thread *thread)
{
	for (size_t at = cycles->found.count; at-- > 0;)
		if (is_member(&cycles->found.items[at], thread))
			remove_cycle(cycles, at);
}

static struct cycle *cycle_at(struct cycles *cycles, const struct lock_wait *root)
{
	uint64_t now_ns = model_now(cycles->report->input->model);

	for (size_t at = cycles->found.count; at-- > 0;) {
		struct cycle *cycle = &cycles->found.items[at];

		if (!is_member(cycle, root->thread))
			continue;
		/* The first look has the threads that have left their waits since. */
		if (now_ns <= cycle->seen_ns + SAME_MOMENT_NS)
			return cycle;
		remove_cycle(cycles, at);
	}
	vec_push(&cycles->found, describe(cycles, root));
	return &cycles->found.items[cycles->found.count - 1];
}

static bool is_long(const struct stuck_thread *stuck)
{
	return stuck->wait_ns >= LONG_WAIT_NS || stuck->longer;
}

static void add_to_long_wait(struct cycles *cycles, const struct lock_wait *wait)
{
	struct stuck_thread stuck = stuck_of(cycles, wait);

	cycles->holderless += !stuck.holder_tid;
	if (!is_long(&stuck) || !report_wants(cycles->report, wait->thread))
		return;
	cycles->long_wait_by_object.value_size = sizeof(size_t);
	size_t *number = map_put(&cycles->long_wait_by_object, wait->object->index, NULL);

	if (*number == 0) {
		const struct thread *holder = model_thread(cycles->report->input->model, stuck.holder_tid);
		const struct interval *doing = holder ? model_open_interval(holder) : NULL;
		struct long_wait long_wait = {stuck};

		if (doing)
			long_wait.holder = ledger_key_of(holder, doing, report_site(cycles->report, doing->stack, 0));
		vec_push(&cycles->long_waits, long_wait);
		*number = cycles->long_waits.count;
	}
	struct long_wait *long_wait = &cycles->long_waits.items[*number - 1];

	long_wait->waiters++;
	cycles->queued_threads++;
	if (stuck.wait_ns > long_wait->longest.wait_ns)
		long_wait->longest = stuck;
}

/* The waits at the end are closed one by one, and a cycle comes apart with the first of its own. */
static bool is_in_a_cycle(const struct cycles *cycles, const struct thread *thread)
{
	for (const struct cycle *cycle = cycles->found.items; cycle < cycles->found.items + cycles->found.count;
	     cycle++) {
		for (size_t i = 0; i < cycle->behind.count; i++)
			if (cycle->behind.items[i].thread == thread)
				return true;
		if (is_member(cycle, thread))
			return true;
	}
	return false;
}

static void examine(struct cycles *cycles, const struct lock_wait *wait)
{
	const struct lock_wait *root = find_root(cycles, wait);
	bool lasted = wait->span.flags & SPAN_UNFINISHED;

	if (root) {
		cycle_at(cycles, root)->lasted |= lasted;
	} else if (lasted && wait->kind != LOCK_JOIN && !is_in_a_cycle(cycles, wait->thread)) {
		add_to_long_wait(cycles, wait);
	}
}

static void add_sleeper(struct cycles *cycles, const struct lock_wait *wait)
{
	struct stuck_thread stuck = stuck_of(cycles, wait);

	if (is_long(&stuck) && report_wants(cycles->report, wait->thread))
		vec_push(&cycles->sleepers, stuck);
}

void cycles_thread_end(struct cycles *cycles, const struct thread *thread)
{
	cycles->live_threads += !thread->exited && report_wants(cycles->report, thread);
}

void cycles_wait_change(struct cycles *cycles, const struct lock_wait *wait, uint32_t entry_type)
{
	if (entry_type == EV_LOCK_WAIT_BEGIN || entry_type == EV_LOCK_WAKE)
		clear_thread(cycles, wait->thread);
	if (entry_type == EV_LOCK_WAIT_END && !wait->woken && !lock_kind_contends(wait->kind) &&
	    (wait->span.flags & (SPAN_UNFINISHED | SPAN_BROKEN)) == SPAN_UNFINISHED)
		add_sleeper(cycles, wait);
	if (!has_holder(wait->kind))
		return;
	cycles->waiting.value_size = sizeof(const struct thread *);
	if (entry_type == EV_LOCK_WAIT_BEGIN)
		*(const struct thread **)map_put(&cycles->waiting, wait->thread->index, NULL) = wait->thread;
	if (entry_type != EV_LOCK_WAIT_END)
		return;
	if (!wait->woken && !(wait->span.flags & SPAN_BROKEN) &&
	    wait->span.end_ns >= cycles->report->input->options->filter.from_ns)
		examine(cycles, wait);
	map_remove(&cycles->waiting, wait->thread->index);
}

static bool is_kill(const struct entry *entry)
{
	return entry->type == EV_PROGRAM_EXIT && entry->as.PROGRAM_EXIT.signal != 0;
}

void cycles_entry(struct cycles *cycles, const struct entry *entry, const struct thread *thread)
{
	bool killed = is_kill(entry);

	if (!killed && entry->type != EV_SIGNAL_RECEIVED)
		return;
	VEC_FOREACH(cycle, &cycles->found)
		if (entry->time_ns <= cycle->seen_ns + SAME_MOMENT_NS)
			cycle->signalled |=
				killed ? cycle->members.items[0].thread->process->pid == entry->as.PROGRAM_EXIT.pid
				       : is_member(cycle, thread);
}

/* A thread that a signal takes out of its wait has not got out. */
static void follow(struct cycle *cycle, struct stuck_thread *member, const struct entry *entry)
{
	bool own = entry->tid == member->thread->tid;
	bool signalled = is_kill(entry) ? entry->as.PROGRAM_EXIT.pid == member->thread->process->pid
					: own && entry->type == EV_SIGNAL_RECEIVED;

	if (own && entry->type == EV_LOCK_WAKE)
		cycle->lasted = false;
	else if (own && entry->type == EV_LOCK_WAIT_END)
		member->left_ns = member->left_ns ?: entry->time_ns;
	else if (signalled ? entry->time_ns <= member->left_ns + SAME_MOMENT_NS
			   : own && entry->type == EV_LOCK_WAIT_BEGIN &&
				     entry->as.LOCK_WAIT_BEGIN.object == member->object->address)
		member->left_ns = 0;
}

void cycles_later_entry(struct cycles *cycles, const struct entry *entry)
{
	VEC_FOREACH(cycle, &cycles->found)
		VEC_FOREACH(member, &cycle->members)
			follow(cycle, member, entry);
}

static bool is_certain(const struct cycles *cycles, struct cycle *cycle)
{
	bool wanted = false, exited = true, got_out = false;

	VEC_FOREACH(member, &cycle->members) {
		wanted |= report_wants(cycles->report, member->thread);
		exited &= member->thread->exited;
		got_out |= member->left_ns != 0;
	}
	VEC_FOREACH(stuck, &cycle->behind)
		wanted |= report_wants(cycles->report, stuck->thread);
	return wanted && !got_out && (cycle->lasted || (cycle->signalled && exited));
}

static int largest_first(const void *a, const void *b)
{
	const struct cycle *x = a, *y = b;

	return COMPARE(y->members.count + y->behind.count, x->members.count + x->behind.count)
		       ?: by_tid(x->members.items, y->members.items);
}

static int most_waiters_first(const void *a, const void *b)
{
	const struct long_wait *x = a, *y = b;

	return COMPARE(y->waiters, x->waiters) ?: by_tid(&x->longest, &y->longest);
}

void cycles_conclude(struct cycles *cycles)
{
	for (size_t at = cycles->found.count; at-- > 0;)
		if (!is_certain(cycles, &cycles->found.items[at]))
			remove_cycle(cycles, at);
	vec_sort(&cycles->found, largest_first);
	vec_sort(&cycles->long_waits, most_waiters_first);
	size_t kept = 0;

	VEC_FOREACH(sleeper, &cycles->sleepers)
		if (!sleeper->thread->exited)
			cycles->sleepers.items[kept++] = *sleeper;
	cycles->sleepers.count = kept;
	vec_sort(&cycles->sleepers, by_tid);
}

void cycles_free(struct cycles *cycles)
{
	while (cycles->found.count > 0)
		remove_cycle(cycles, cycles->found.count - 1);
	vec_free(&cycles->found);
	vec_free(&cycles->long_waits);
	vec_free(&cycles->sleepers);
	map_free(&cycles->long_wait_by_object);
	map_free(&cycles->waiting);
}
