#include "cli/report/hangs.h"

#include "cli/model/known_frames.h"

#define FRAMES 6
#define THREADS_NAMED 4
#define FINDING_GROUPS 6
/* A wait at the end is worth a line from this length on, or if it is older than the capture. */
#define LONG_WAIT_NS (100 * NS_PER_MS)
/* A wait that began in the window is a hang from this length on, if it is also half of the window. */
#define HANG_NS NS_PER_SEC

static bool stayed_blocked(const struct blocked_thread *blocked)
{
	return blocked && (blocked->wait_ns >= LONG_WAIT_NS || blocked->longer);
}

static bool is_lock(const struct blocked_thread *blocked)
{
	return blocked->doing.class == WAIT_LOCK;
}

static bool matters(const struct blocked_thread *blocked)
{
	return wait_class_counts(blocked->doing.class);
}

static uint64_t group_key(const struct report *report, const struct blocked_thread *blocked)
{
	struct doing key = blocked->doing;
	const struct party *other = blocked->other;

	key.stack = report_site(report, key.stack, 0);
	if (is_lock(blocked) && key.cause.object)
		return hash_mix(0, key.cause.object->index);
	/* Each thread of a pool has a condition of its own. */
	if (!is_lock(blocked) && key.cause.object && !key.cause.object->has_symbol)
		key.cause.object = NULL;
	return doing_hash(other ? (uint64_t)other->pid << 32 | other->tid : 1, &key);
}

static int most_telling_first(const void *a, const void *b)
{
	const struct blocked_group *x = a, *y = b;

	if (matters(x->longest) != matters(y->longest))
		return COMPARE(matters(y->longest), matters(x->longest));
	if (x->threads.count != y->threads.count)
		return COMPARE(y->threads.count, x->threads.count);
	return COMPARE(x->threads.items[0]->doing.thread->tid, y->threads.items[0]->doing.thread->tid);
}

static bool is_harmless(const struct cycles *cycles, const struct blocked_thread *blocked)
{
	const struct thread *other = blocked->other_doing.thread;

	if (blocked->doing.class == WAIT_CHILD)
		return other && !stayed_blocked(snapshot_find(&cycles->last, other));
	return blocked->doing.class == WAIT_SLEEP;
}

static void add_to_group(struct hangs *hangs, size_t *number, const struct blocked_thread *blocked)
{
	if (*number == 0) {
		vec_push(&hangs->groups, (struct blocked_group){.longest = blocked});
		*number = hangs->groups.count;
	}
	struct blocked_group *group = &hangs->groups.items[*number - 1];

	vec_push(&group->threads, blocked);
	if (blocked->wait_ns > group->longest->wait_ns)
		group->longest = blocked;
}

void hangs_find(struct hangs *hangs, const struct report *report, const struct cycles *cycles)
{
	_cleanup_(map_free) struct map numbers = MAP_OF(size_t);
	const struct thread *thread;
	size_t can_wake = 0;

	for (size_t i = 0; (thread = model_thread_at(report->input->model, i)); i++)
		hangs->live += !thread->exited && report_wants(report, thread) && !cycles_involve(cycles, thread);
	hangs->harmless = true;
	VEC_FOREACH(blocked, &cycles->last.threads) {
		if (!report_wants(report, blocked->doing.thread) || cycles_involve(cycles, blocked->doing.thread))
			continue;
		hangs->holderless += is_lock(blocked) && !blocked->other;
		if (!stayed_blocked(blocked))
			continue;
		hangs->blocked++;
		hangs->unowned += blocked->object && blocked->doing.class == WAIT_IDLE;
		hangs->blind_spot |= is_lock(blocked) ? !blocked->other
						      : blocked->object && !blocked->doing.known &&
								blocked->doing.cause.kind == LOCK_FUTEX;
		hangs->harmless &= is_harmless(cycles, blocked);
		can_wake += !blocked->object && !matters(blocked);
		add_to_group(hangs, map_put(&numbers, group_key(report, blocked), NULL), blocked);
	}
	vec_sort(&hangs->groups, most_telling_first);
	hangs->standstill =
		cycles->found.count == 0 && hangs->live > 0 && hangs->blocked == hangs->live && can_wake == 0;
}

static void add_awaited(const struct report *report, uint32_t pid, id_list *pids)
{
	if (!pid || model_end_process(report->input->model, &(struct other_end){.pid = pid}))
		return;
	if (pids->count == 0 || !id_list_allows(pids, pid))
		vec_push(pids, pid);
}

void hangs_list_awaited(const struct hangs *hangs, const struct report *report, id_list *pids)
{
	VEC_FOREACH(group, &hangs->groups) {
		const struct blocked_thread *blocked = group->longest;

		if (!matters(blocked) && blocked->doing.class != WAIT_CHILD)
			continue;
		add_awaited(report, blocked->holder.pid, pids);
		if (blocked->doing.resource)
			VEC_FOREACH(end, &blocked->doing.resource->ends)
				add_awaited(report, end->pid, pids);
	}
}

/* "worker/101 waits", "worker/101, worker/102 and 3 others wait" */
static void print_subject(struct out *text, const struct blocked_group *group)
{
	size_t count = group->threads.count, named = count <= THREADS_NAMED ? count : THREADS_NAMED - 1;

	for (size_t i = 0; i < named; i++)
		out_printf(text, "%s%s",
			   i == 0           ? ""
			   : i + 1 == count ? " and "
					    : ", ",
			   thread_label(group->threads.items[i]->doing.thread, 0).text);
	if (named < count)
		out_printf(text, " and %zu others", count - named);
	out_text(text, count == 1 ? " waits" : " wait");
}

/* "for first_lock in relay", "on read of TCP to 10.0.0.7:80 in fetch" */
static char *wait_text(const struct report *report, const struct blocked_thread *blocked)
{
	const struct doing *doing = &blocked->doing;
	_free_ char *site = site_text(report, doing->stack, SITE_WITHOUT_LIBC, FRAMES);
	_free_ char *what = is_lock(blocked) && !doing->known ? doing_object(report, doing) : doing_text(report, doing);
	const char *how = is_lock(blocked) ? "for " : doing->class == WAIT_STOPPED ? "while " : "on ";

	return xasprintf("%s%s%s%s", how, what, doing->stack ? " in " : "", doing->stack ? site : "");
}

static char *group_text(const struct report *report, const struct blocked_group *group)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	_free_ char *wait = wait_text(report, group->longest);

	print_subject(&text, group);
	out_printf(&text, " %s", wait);
	return out_take(&text);
}

static bool knows_other_doing(const struct blocked_thread *blocked)
{
	return blocked->other_doing.thread && blocked->other_doing.cause.activity != ACTIVITY_UNKNOWN;
}

/* "worker/101, blocked on pause in main" */
static char *other_text(const struct report *report, const struct blocked_thread *blocked)
{
	struct label other = party_label(blocked->other);

	if (!knows_other_doing(blocked))
		return xstrdup(other.text);
	_free_ char *doing = doing_with_site(report, &blocked->other_doing, "blocked on ", FRAMES);

	return xasprintf("%s, %s", other.text, doing);
}

void hangs_print(const struct hangs *hangs, const struct report *report, struct out *out)
{
	size_t idle = 0, limit = report->input->options->top ?: SIZE_MAX;

	VEC_FOREACH(group, &hangs->groups) {
		const struct blocked_thread *longest = group->longest;

		if (!matters(longest) && idle++ >= limit)
			continue;
		_free_ char *text = group_text(report, group);
		_free_ char *other = other_text(report, longest);

		print_line(out, "  %s", text);
		if (is_lock(longest))
			print_line(out, "    its holder is %s", other);
		else if (longest->other && longest->doing.cause.kind != LOCK_JOIN)
			print_line(out, "    at the other end is %s", other);
	}
	if (idle > limit)
		print_line(out, "  and threads that wait for work in %zu more place%s (--top 0)", idle - limit,
			   PLURAL(idle - limit));
}

static void write_lock(const struct report *report, struct json *json, const struct blocked_group *group)
{
	json_begin_object(json, NULL);
	json_uint(json, "count", group->threads.count);
	blocked_write(report, json, "longest", group->longest, NULL);
	json_begin_object(json, "holder");
	party_write(json, group->longest->other);
	doing_write(report, json, &group->longest->other_doing);
	json_end_object(json);
	json_begin_array(json, "threads");
	VEC_FOREACH(blocked, &group->threads)
		blocked_write(report, json, NULL, *blocked, NULL);
	json_end_array(json);
	json_end_object(json);
}

void hangs_write(const struct hangs *hangs, const struct report *report, struct json *json)
{
	json_bool(json, "standstill", hangs->standstill);
	json_begin_array(json, "still_waiting");
	VEC_FOREACH(group, &hangs->groups)
		if (is_lock(group->longest))
			write_lock(report, json, group);
	json_end_array(json);
	json_begin_array(json, "sleepers");
	VEC_FOREACH(group, &hangs->groups)
		for (size_t i = 0; !is_lock(group->longest) && i < group->threads.count; i++)
			blocked_write(report, json, NULL, group->threads.items[i], NULL);
	json_end_array(json);
}

void finding_set_wait(struct finding *finding, const struct report *report, const struct blocked_thread *blocked)
{
	finding->thread = blocked->doing.thread;
	finding->site = report_site(report, blocked->doing.stack, 0);
	finding->object = doing_object(report, &blocked->doing);
	if (blocked->other)
		finding->other = *blocked->other;
	if (knows_other_doing(blocked)) {
		finding->other_doing = doing_text(report, &blocked->other_doing);
		finding->other_site = report_site(report, blocked->other_doing.stack, 0);
	}
}

static bool is_hang(const struct report *report, const struct blocked_thread *blocked)
{
	struct span window = report_window(report);
	uint64_t window_ns = span_ns(&window);

	if (!matters(blocked) || 2 * blocked->wait_ns < window_ns)
		return false;
	/* A wait with no beginning may also be one that began in a stretch that was not recorded. */
	return blocked->wait_ns >= HANG_NS || (blocked->longer && blocked->wait_ns >= LONG_WAIT_NS);
}

/* The last hanging thread in the chain from this one. In a circle that is not proved, the one with the lowest id. */
static const struct blocked_thread *root_of(const struct report *report, const struct cycles *cycles,
					    const struct blocked_thread *blocked)
{
	size_t count = cycles->last.threads.count;
	const struct blocked_thread *lowest = NULL;

	for (size_t steps = 0; steps < 2 * count; steps++) {
		const struct blocked_thread *next = snapshot_find(&cycles->last, blocked->other_doing.thread);

		if (!next || !is_hang(report, next))
			return blocked;
		blocked = next;
		if (steps >= count && (!lowest || blocked < lowest))
			lowest = blocked;
	}
	return lowest ?: blocked;
}

/* One cause: the groups whose chains end in the same wait. Locks that name no holder are one cause in each process,
 * because their waiters may well hold each other's; so are a database's locks of one kind. */
struct hang {
	uint64_t key;
	const struct blocked_thread *root;
	VEC(const struct blocked_group *) groups;
	size_t threads;
	uint64_t ns;
};

static uint64_t hang_key(const struct report *report, const struct blocked_thread *root)
{
	const struct known_frame *known = root->doing.known;

	if (!is_lock(root) || root->other)
		return group_key(report, root);
	return known && known->parks ? hash_text(0, known->name) : root->doing.thread->process->index;
}

static void add_hang(const struct report *report, const struct hang *hang, finding_list *findings)
{
	const struct blocked_thread *root = hang->root;
	_free_ char *what = doing_text(report, &root->doing);
	_free_ char *site = site_text(report, root->doing.stack, SITE_WITHOUT_LIBC, FRAMES);
	_free_ char *who = hang->threads == 1 ? xasprintf("%s has", thread_label(root->doing.thread, 0).text)
					      : xasprintf("%zu threads have", hang->threads);
	bool nameless = is_lock(root) && !root->other && root->doing.cause.object && hang->groups.count > 1;
	struct finding *finding = finding_add(
		findings, CAUSE_HANG, report->kind->name, "%s been blocked for %s%s, %s%s.", who,
		root->longer ? "at least " : "", format_duration(root->wait_ns).text,
		root->doing.class == WAIT_STOPPED ? "" : "on ", nameless ? "locks that name no holder" : what);

	finding_set_wait(finding, report, root);
	finding->ns = hang->ns;
	for (size_t i = 0; hang->groups.count > 1 && i < MIN(hang->groups.count, FINDING_GROUPS); i++) {
		_free_ char *text = group_text(report, hang->groups.items[i]);

		finding_detail(finding, i == 0 ? "threads" : "", "%s", text);
	}
	if (hang->groups.count == 1 && root->doing.stack)
		finding_detail(finding, "waiting in", "%s", site);
	if (root->other) {
		_free_ char *other = other_text(report, root);

		finding_detail(finding, is_lock(root) ? "held by" : "other end", "%s", other);
	}
	if (root->doing.flags & WAIT_INFERRED)
		finding_detail(finding, "not certain", "on a Unix socket, a wait for events or jobs looks the same");
}

static int most_threads_first(const void *a, const void *b)
{
	const struct hang *x = a, *y = b;

	return x->ns != y->ns ? COMPARE(y->ns, x->ns) : COMPARE(x->key, y->key);
}

/* What hangs in a peer can explain a hang of the target. By itself it is the peer's own affair. */
static bool target_hangs(const struct hangs *hangs, const struct report *report)
{
	VEC_FOREACH(group, &hangs->groups)
		VEC_FOREACH(blocked, &group->threads)
			if (is_hang(report, *blocked) && report_is_about(report, (*blocked)->doing.thread->process))
				return true;
	return false;
}

void hangs_diagnose(const struct hangs *hangs, const struct report *report, const struct cycles *cycles,
		    finding_list *findings)
{
	_cleanup_(map_free) struct map by_key = MAP_OF(struct hang);
	VEC(struct hang) sorted = {0};

	if (!target_hangs(hangs, report))
		return;
	VEC_FOREACH(group, &hangs->groups) {
		if (!is_hang(report, group->longest))
			continue;
		const struct blocked_thread *root = root_of(report, cycles, group->longest);
		struct hang *hang = map_put(&by_key, hang_key(report, root), NULL);

		hang->key = hang_key(report, root);
		hang->root = hang->root ?: root;
		vec_push(&hang->groups, group);
		VEC_FOREACH(blocked, &group->threads) {
			hang->threads += is_hang(report, *blocked);
			hang->ns += (*blocked)->wait_ns;
		}
	}
	MAP_FOREACH(struct hang, hang, &by_key)
		vec_push(&sorted, *hang);
	vec_sort(&sorted, most_threads_first);
	VEC_FOREACH(hang, &sorted) {
		add_hang(report, hang, findings);
		vec_free(&hang->groups);
	}
	vec_free(&sorted);
}

void hangs_free(struct hangs *hangs)
{
	VEC_FOREACH(group, &hangs->groups)
		vec_free(&group->threads);
	vec_free(&hangs->groups);
}
