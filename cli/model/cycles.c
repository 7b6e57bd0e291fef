#include "cli/model/cycles.h"

/* The threads of a process that is killed leave their waits within this time of each other and of the signal. */
#define SAME_MOMENT_NS NS_PER_SEC
/* The end of a shorter wait for a resource is not worth a look. */
#define LONG_WAIT_NS (100 * NS_PER_MS)

static struct blocked_thread *next_of(const struct snapshot *snapshot, const struct blocked_thread *stuck)
{
	return stuck->need == NEEDS_THE_DEAD ? NULL : snapshot_find(snapshot, stuck->other->thread);
}

/* Where the chain from a stuck thread ends: in a cycle, at its lowest thread id, or at a lock whose holder is gone. */
static const struct blocked_thread *find_root(const struct snapshot *snapshot, const struct blocked_thread *stuck)
{
	/* One walker goes twice as fast as the other. If there is a cycle, they meet in it. */
	const struct blocked_thread *ahead = stuck;

	do {
		for (int step = 0; step < 2; step++) {
			if (!next_of(snapshot, ahead))
				return ahead;
			ahead = next_of(snapshot, ahead);
		}
		stuck = next_of(snapshot, stuck);
	} while (stuck != ahead);
	const struct blocked_thread *root = stuck;

	for (const struct blocked_thread *at = next_of(snapshot, stuck); at != stuck; at = next_of(snapshot, at))
		if (at->doing.thread->tid < root->doing.thread->tid)
			root = at;
	return root;
}

static bool is_in(const blocked_list *list, const struct thread *thread)
{
	VEC_FOREACH(blocked, list)
		if (blocked->doing.thread == thread)
			return true;
	return false;
}

static bool involves(const struct cycle *cycle, const struct thread *thread)
{
	return is_in(&cycle->members, thread) || is_in(&cycle->behind, thread);
}

bool cycles_involve(const struct cycles *cycles, const struct thread *thread)
{
	VEC_FOREACH(cycle, &cycles->found)
		if (involves(cycle, thread))
			return true;
	return false;
}

static struct cycle describe(const struct cycles *cycles, const struct snapshot *snapshot,
			     const struct blocked_thread *root)
{
	const struct model *model = cycles->blockers.model;
	struct cycle cycle = {.seen_ns = model_now(model)};
	bool dead = root->need == NEEDS_THE_DEAD;

	if (dead)
		cycle.seen_to_exit = model_thread_exited(model, root->doing.thread->process, root->dead_owner);
	for (const struct blocked_thread *at = root; !dead && (at != root || cycle.members.count == 0);
	     at = next_of(snapshot, at))
		vec_push(&cycle.members, *at);
	VEC_FOREACH(blocked, &snapshot->threads) {
		if (!blocked->stuck || (!dead && is_in(&cycle.members, blocked->doing.thread)))
			continue;
		const struct blocked_thread *its_root = find_root(snapshot, blocked);

		if (dead && its_root == blocked && blocked->object == root->object)
			vec_push(&cycle.members, *blocked);
		else if (dead ? its_root->object == root->object : its_root == root)
			vec_push(&cycle.behind, *blocked);
	}
	return cycle;
}

void cycles_remove(struct cycles *cycles, size_t at)
{
	vec_free(&cycles->found.items[at].members);
	vec_free(&cycles->found.items[at].behind);
	vec_remove(&cycles->found, at);
}

/* A thread that is released, or waits anew, was not stuck for good. If it is again, that is found again. */
static void clear_thread(struct cycles *cycles, const struct thread *thread)
{
	for (size_t at = cycles->found.count; at-- > 0;)
		if (is_in(&cycles->found.items[at].members, thread))
			cycles_remove(cycles, at);
}

/* The first look has the threads that have left their waits since. */
static struct cycle *seen_just_now(struct cycles *cycles, const struct thread *thread)
{
	VEC_FOREACH(cycle, &cycles->found)
		if (model_now(cycles->blockers.model) <= cycle->seen_ns + SAME_MOMENT_NS && involves(cycle, thread))
			return cycle;
	return NULL;
}

static struct cycle *cycle_of(struct cycles *cycles, const struct snapshot *snapshot,
			      const struct blocked_thread *stuck)
{
	const struct blocked_thread *root = find_root(snapshot, stuck);
	struct cycle *cycle = seen_just_now(cycles, root->doing.thread);

	if (cycle)
		return cycle;
	clear_thread(cycles, root->doing.thread);
	vec_push(&cycles->found, describe(cycles, snapshot, root));
	return &cycles->found.items[cycles->found.count - 1];
}

/* The thread's wait is ending with no release. It has `lasted` if the thread ends in it. */
static void examine(struct cycles *cycles, const struct thread *thread, bool lasted)
{
	if (cycles->ended || !blockers_may_be_stuck(&cycles->blockers, thread))
		return;
	struct cycle *cycle = seen_just_now(cycles, thread);

	if (!cycle) {
		_cleanup_(snapshot_free) struct snapshot snapshot = blockers_snapshot(&cycles->blockers);
		const struct blocked_thread *blocked = snapshot_find(&snapshot, thread);

		if (!blocked || !blocked->stuck)
			return;
		cycle = cycle_of(cycles, &snapshot, blocked);
	}
	cycle->lasted |= lasted;
}

static void on_ending(void *context)
{
	struct cycles *cycles = context;

	cycles->ended = true;
	cycles->last = blockers_snapshot(&cycles->blockers);
	/* What has lasted is described as it is now, and not as it was when some timeout came by. */
	VEC_FOREACH(blocked, &cycles->last.threads)
		if (blocked->stuck)
			clear_thread(cycles, blocked->doing.thread);
	VEC_FOREACH(blocked, &cycles->last.threads)
		if (blocked->stuck)
			cycle_of(cycles, &cycles->last, blocked)->lasted = true;
}

static void on_wait_change(void *context, const struct lock_wait *wait, uint32_t entry_type)
{
	struct cycles *cycles = context;

	if (entry_type == EV_LOCK_WAIT_BEGIN || entry_type == EV_LOCK_WAKE)
		clear_thread(cycles, wait->thread);
	if (entry_type == EV_LOCK_WAIT_END && !wait->woken && !(wait->span.flags & SPAN_BROKEN) &&
	    wait->span.end_ns >= model_window(cycles->blockers.model).begin_ns)
		examine(cycles, wait->thread, wait->span.flags & SPAN_UNFINISHED);
	libc_holders_wait_change(&cycles->blockers.libc, wait, entry_type);
}

static void on_interval(void *context, const struct interval *interval)
{
	struct cycles *cycles = context;

	libc_holders_interval(&cycles->blockers.libc, interval);
	if (interval->activity == ACTIVITY_BLOCKED && interval->reason.resource && !interval->object &&
	    !(interval->span.flags & SPAN_BROKEN) && span_ns(&interval->span) >= LONG_WAIT_NS)
		examine(cycles, interval->thread, false);
}

static bool is_kill(const struct entry *entry)
{
	return entry->type == EV_PROGRAM_EXIT && entry->as.PROGRAM_EXIT.signal != 0;
}

static bool ends_by(const struct blocked_thread *member, const struct entry *entry)
{
	if (is_kill(entry))
		return entry->as.PROGRAM_EXIT.pid == member->doing.thread->process->pid;
	return entry->type == EV_SIGNAL_RECEIVED && entry->tid == member->doing.thread->tid;
}

/* A wait for a child or a pipe ends with a signal in the ordinary way, so there the process must have been killed. */
static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct cycles *cycles = context;

	if (entry->type == EV_CPU_SAMPLE && thread)
		libc_holders_sample(&cycles->blockers.libc, thread, entry);
	if (!is_kill(entry) && entry->type != EV_SIGNAL_RECEIVED)
		return;
	VEC_FOREACH(cycle, &cycles->found)
		VEC_FOREACH(member, &cycle->members)
			if (entry->time_ns <= cycle->seen_ns + SAME_MOMENT_NS && (member->object || is_kill(entry)))
				cycle->signalled |= ends_by(member, entry);
}

static bool waits_again(const struct blocked_thread *member, const struct entry *entry)
{
	return member->object && entry->type == EV_LOCK_WAIT_BEGIN &&
	       entry->as.LOCK_WAIT_BEGIN.object == member->object->address;
}

/* A thread that a signal takes out of its wait has not got out. */
static void follow(struct cycle *cycle, struct blocked_thread *member, const struct entry *entry)
{
	bool own = entry->tid == member->doing.thread->tid;

	if (own && entry->type == EV_LOCK_WAKE)
		cycle->lasted = false;
	else if (own && entry->type == (member->object ? EV_LOCK_WAIT_END : EV_WAKEUP))
		member->left_ns = member->left_ns ?: entry->time_ns;
	else if (ends_by(member, entry) ? entry->time_ns <= member->left_ns + SAME_MOMENT_NS
					: own && waits_again(member, entry))
		member->left_ns = 0;
}

static void on_later_entry(void *context, const struct entry *entry)
{
	struct cycles *cycles = context;

	VEC_FOREACH(cycle, &cycles->found)
		VEC_FOREACH(member, &cycle->members)
			follow(cycle, member, entry);
}

static void on_thread_begin(void *context, const struct thread *thread)
{
	blockers_thread_begin(&((struct cycles *)context)->blockers, thread);
}

static void on_thread_end(void *context, const struct thread *thread)
{
	blockers_thread_end(&((struct cycles *)context)->blockers, thread);
}

void cycles_start(struct cycles *cycles, struct model *model, struct wait_graph *graph,
		  const struct dictionary *dictionary, struct names *names)
{
	static const struct observer observer = {
		.entry = on_entry,
		.entry_zones = ZONE_BIT(ZONE_PROCESS) | ZONE_BIT(ZONE_PROFILE),
		.later_entry = on_later_entry,
		.ending = on_ending,
		.thread_begin = on_thread_begin,
		.thread_end = on_thread_end,
		.interval = on_interval,
		.lock_wait_change = on_wait_change,
	};

	cycles->blockers = (struct blockers){
		.model = model,
		.graph = graph,
		.libc = {.model = model, .dictionary = dictionary, .names = names},
	};
	model_observe(model, &observer, cycles);
}

static bool is_certain(const struct cycle *cycle)
{
	bool exited = true, got_out = false;

	VEC_FOREACH(member, &cycle->members) {
		exited &= member->doing.thread->exited;
		got_out |= member->left_ns != 0;
	}
	return !got_out && (cycle->lasted || (cycle->signalled && exited));
}

static int largest_first(const void *a, const void *b)
{
	const struct cycle *x = a, *y = b;
	size_t x_size = x->members.count + x->behind.count, y_size = y->members.count + y->behind.count;

	if (x_size != y_size)
		return COMPARE(y_size, x_size);
	return COMPARE(x->members.items[0].doing.thread->tid, y->members.items[0].doing.thread->tid);
}

void cycles_conclude(struct cycles *cycles)
{
	for (size_t at = cycles->found.count; at-- > 0;)
		if (!is_certain(&cycles->found.items[at]))
			cycles_remove(cycles, at);
	vec_sort(&cycles->found, largest_first);
}

void cycles_free(struct cycles *cycles)
{
	while (cycles->found.count > 0)
		cycles_remove(cycles, cycles->found.count - 1);
	vec_free(&cycles->found);
	snapshot_free(&cycles->last);
	blockers_free(&cycles->blockers);
}
