/* report deadlock: threads that wait for ever, and lock orders that could make them. */
#include "cli/report/cycles.h"
#include "cli/report/lock_order.h"
#include "proto/events.h"

#define FRAMES 6
#define BEHIND_SHOWN 12

struct deadlock {
	struct report report;
	struct cycles cycles;
	struct lock_order order;
};

static void on_wait_change(void *context, const struct lock_wait *wait, uint32_t entry_type)
{
	cycles_wait_change(&((struct deadlock *)context)->cycles, wait, entry_type);
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	cycles_entry(&((struct deadlock *)context)->cycles, entry, thread);
}

static void on_later_entry(void *context, const struct entry *entry)
{
	cycles_later_entry(&((struct deadlock *)context)->cycles, entry);
}

static void on_thread_end(void *context, const struct thread *thread)
{
	cycles_thread_end(&((struct deadlock *)context)->cycles, thread);
}

static void on_acquire(void *context, const struct hold *taken, const struct hold *held, size_t held_count)
{
	order_acquire(&((struct deadlock *)context)->order, taken, held, held_count);
}

static void start(struct report *report)
{
	struct deadlock *deadlock = (struct deadlock *)report;

	deadlock->cycles.report = deadlock->order.report = report;
}

static char *cycle_title(const struct cycle *cycle)
{
	size_t count = cycle->members.count, mutexes = 0, locks = 0;

	if (cycle->dead_owner && !cycle->seen_to_exit)
		return xasprintf(
			"Deadlock: %zu thread%s for %s, whose holder %u has exited or was left behind by a fork.",
			count, count == 1 ? " waits" : "s wait", cycle->members.items[0].object->name,
			cycle->dead_owner);
	if (cycle->dead_owner)
		return xasprintf("Deadlock: thread %u exited while holding %s, and %zu thread%s for it.",
				 cycle->dead_owner, cycle->members.items[0].object->name, count,
				 count == 1 ? " waits" : "s wait");
	for (size_t i = 0; i < count; i++) {
		mutexes += cycle->members.items[i].kind == LOCK_MUTEX;
		locks += cycle->members.items[i].kind != LOCK_JOIN;
	}
	if (count == 1 && locks == 1)
		return xasprintf("Deadlock: a thread waits for %s, which it holds itself.",
				 cycle->members.items[0].object->name);
	if (locks == 0)
		return xasprintf("Deadlock: %zu threads join each other.", count);
	return xasprintf("Deadlock: %zu thread%s, %zu %s%s.", count, PLURAL(count), locks,
			 mutexes < locks ? "lock" : "mutex",
			 locks == 1        ? ""
			 : mutexes < locks ? "s"
					   : "es");
}

static char *inversion_title(const struct inversion *inversion)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	out_text(&text, "Lock-order inversion, which has not hung yet: ");
	for (size_t i = 0; i < inversion->length; i++)
		out_printf(&text, "%s -> ", inversion->edges[i]->held->name);
	out_printf(&text, "%s.", inversion->edges[0]->held->name);
	return out_take(&text);
}

static char *row_title(const struct deadlock *deadlock, size_t row)
{
	size_t cycles = deadlock->cycles.found.count;

	return row < cycles ? cycle_title(&deadlock->cycles.found.items[row])
			    : inversion_title(&deadlock->order.inversions.items[row - cycles]);
}

/* No thread is left to wake the others, though a timeout, a signal or another process still can. */
static bool is_standstill(const struct cycles *cycles)
{
	return cycles->found.count == 0 && cycles->live_threads > 0 &&
	       cycles->sleepers.count + cycles->queued_threads == cycles->live_threads;
}

/* A thread has waited long for something that may be a lock, and whose holder is unknown. */
static bool has_blind_spot(const struct cycles *cycles)
{
	VEC_FOREACH(sleeper, &cycles->sleepers)
		if (sleeper->kind == LOCK_FUTEX)
			return true;
	VEC_FOREACH(long_wait, &cycles->long_waits)
		if (!long_wait->longest.holder_tid)
			return true;
	return false;
}

static void add_notes(struct deadlock *deadlock)
{
	struct report *report = &deadlock->report;
	uint64_t holderless = deadlock->cycles.holderless;
	size_t unowned = 0;

	VEC_FOREACH(sleeper, &deadlock->cycles.sleepers)
		unowned += sleeper->kind != LOCK_JOIN;
	if (unowned > 0 && !report->deadlocked)
		report_note(report,
			    "Not checked: %s wait%s on conditions, semaphores or other futexes without a holder.",
			    format_count(unowned).text, PLURAL(unowned));
	if (holderless > 0)
		report_note(
			report,
			"%s thread%s waiting for a lock whose holder is unknown, so a cycle through it would not show.",
			format_count(holderless).text, holderless == 1 ? " is" : "s are");
	struct coverage_view orders = report_coverage(report, ZONE_PTHREAD);

	if (!orders.is_recorded && !report->deadlocked)
		report_note(report, "Not checked: lock orders that have not hung yet, which need the pthread zone.");
	else if (orders.max_weight > 1)
		report_note(report, "Not checked: lock orders, which cannot be told from sampled calls.");
	else if (coverage_has_bursts(&orders))
		report_note(report, "Not checked: lock orders in the %s of %s in which the pthread zone was sampled.",
			    format_duration(orders.sampled_ns).text, format_duration(orders.window_ns).text);
	else if (orders.is_recorded && coverage_is_partial(&orders))
		report_note(report, "Not checked: lock orders in the time that the pthread zone did not record.");
	if (deadlock->order.cut_short)
		report_note(report, "There were too many lock orders to check them all.");
}

static void conclude(struct report *report)
{
	struct deadlock *deadlock = (struct deadlock *)report;

	cycles_conclude(&deadlock->cycles);
	order_conclude(&deadlock->order);
	report->row_count = deadlock->cycles.found.count + deadlock->order.inversions.count;
	report->deadlocked = deadlock->cycles.found.count > 0;
	report->stands_out = report->row_count > 0;
	if (report->row_count > 0)
		report->finding = row_title(deadlock, 0);
	else if (!report_has_zone(report, ZONE_LOCKWAIT))
		report_find(report, "No lock-order inversion. Whether threads are stuck is not known: %s.",
			    report_zone_state(report, ZONE_LOCKWAIT).text);
	else if (!report_zone_is_whole(report, ZONE_LOCKWAIT))
		report_find(report, "No deadlock is in what was recorded, but some waits were not.");
	else if (is_standstill(&deadlock->cycles))
		report_find(
			report,
			"No cycle, but every thread waits. Only a timeout, a signal or another process can end that.");
	else if (has_blind_spot(&deadlock->cycles))
		report_find(report, "No cycle among the locks whose holders are known, but some holders are unknown.");
	else
		report_find(report, "No deadlock.");
	if (is_standstill(&deadlock->cycles))
		report->fact = xstrdup("no cycle, but at the end every thread was in a long wait");
	add_notes(deadlock);
}

static void print_member(struct report *report, struct out *out, const struct cycle *cycle, size_t at)
{
	const struct stuck_thread *member = &cycle->members.items[at];
	const struct stuck_thread *before = &cycle->members.items[(at ?: cycle->members.count) - 1];
	_free_ char *site = site_text(report, member->site, SITE_WITHOUT_LIBC, FRAMES);
	_free_ char *holds = cycle->dead_owner || before->kind == LOCK_JOIN
				     ? xstrdup("")
				     : xasprintf("holds %s, ", before->object->name);
	_free_ char *waits = member->kind == LOCK_JOIN ? xasprintf("joins %u", member->holder_tid)
						       : xasprintf("waits for %s", member->object->name);

	print_line(out, "  %s %s%s%s%s", thread_label(member->thread, 0).text, holds, waits, member->site ? " in " : "",
		   member->site ? site : "");
}

static void print_cycle(struct report *report, struct out *out, const struct cycle *cycle)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	for (size_t at = 0; at < cycle->members.count; at++)
		print_member(report, out, cycle, at);
	for (size_t at = 0; at < MIN(cycle->behind.count, BEHIND_SHOWN); at++) {
		const struct stuck_thread *stuck = &cycle->behind.items[at];

		out_printf(&text, "%s%s ", at ? ", " : "", thread_label(stuck->thread, 0).text);
		if (stuck->kind == LOCK_JOIN)
			out_printf(&text, "(joining %u)", stuck->holder_tid);
		else
			out_printf(&text, "(%s)", stuck->object->name);
	}
	if (cycle->behind.count > BEHIND_SHOWN)
		out_printf(&text, " and %zu more (--json)", cycle->behind.count - BEHIND_SHOWN);
	if (text.used)
		print_line(out, "Stuck behind it: %s", out_string(&text));
}

static void print_inversion(struct report *report, struct out *out, const struct inversion *inversion)
{
	for (size_t i = 0; i < inversion->length; i++) {
		const struct order_edge *edge = inversion->edges[i];
		_free_ char *site = site_text(report, edge->site, SITE_WHOLE_TOP, FRAMES);

		print_line(out, "  %s held %s and took %s in %s (%s time%s)", thread_label(edge->thread, 0).text,
			   edge->held->name, edge->taken->name, site, format_count(edge->count).text,
			   PLURAL(edge->count));
	}
}

static void print_sleepers(struct deadlock *deadlock, struct out *out)
{
	struct report *report = &deadlock->report;
	size_t count = deadlock->cycles.sleepers.count, shown = MIN(count, report->input->options->top ?: count);

	for (size_t i = 0; i < shown; i++) {
		const struct stuck_thread *sleeper = &deadlock->cycles.sleepers.items[i];
		struct ledger_key key = {
			.cause = {sleeper->object, NO_SYSCALL, ACTIVITY_BLOCKED, .kind = sleeper->kind}, sleeper->site};
		_free_ char *text = cause_with_site(report, &key, "", FRAMES);

		print_line(out, "  %s waits on %s", thread_label(sleeper->thread, 0).text, text);
	}
	if (count > shown)
		print_line(out, "  and %zu more (--top 0)", count - shown);
}

static void print_long_waits(struct deadlock *deadlock, struct out *out)
{
	struct report *report = &deadlock->report;
	size_t count = deadlock->cycles.long_waits.count, shown = MIN(count, report->input->options->top ?: count);

	if (count > 0)
		out_text(out, "\nStill waiting, but not in a cycle:\n");
	for (size_t i = 0; i < shown; i++) {
		const struct long_wait *long_wait = &deadlock->cycles.long_waits.items[i];
		_free_ char *site = site_text(report, long_wait->longest.site, SITE_WITHOUT_LIBC, FRAMES);
		_free_ char *others = xasprintf(" and %ju other%s wait", (uintmax_t)long_wait->waiters - 1,
						PLURAL(long_wait->waiters - 1));
		_free_ char *doing = cause_with_site(report, &long_wait->holder, "blocked on ", FRAMES);
		bool known = long_wait->holder.cause.activity != ACTIVITY_UNKNOWN;

		print_line(out, "  %s%s for %s%s%s", thread_label(long_wait->longest.thread, 0).text,
			   long_wait->waiters > 1 ? others : " waits", long_wait->longest.object->name,
			   long_wait->longest.site ? " in " : "", long_wait->longest.site ? site : "");
		print_line(out, "    its holder is %s%s%s",
			   thread_label(long_wait->holder.thread, long_wait->longest.holder_tid).text,
			   known ? ", " : "", known ? doing : "");
	}
	if (count > shown)
		print_line(out, "  and more threads for %zu other lock%s (--top 0)", count - shown,
			   PLURAL(count - shown));
	if (count > 0 && report->row_count == 0 && report->notes.count > 0)
		out_char(out, '\n');
}

static void print(struct report *report, struct out *out)
{
	struct deadlock *deadlock = (struct deadlock *)report;
	size_t cycles = deadlock->cycles.found.count;

	for (size_t row = 0; row < report_shown(report); row++) {
		_free_ char *title = row_title(deadlock, row);

		if (row > 0) {
			out_char(out, '\n');
			print_line(out, "%s", title);
		}
		if (row < cycles)
			print_cycle(report, out, &deadlock->cycles.found.items[row]);
		else
			print_inversion(report, out, &deadlock->order.inversions.items[row - cycles]);
	}
	if (is_standstill(&deadlock->cycles))
		print_sleepers(deadlock, out);
	print_long_waits(deadlock, out);
}

static void write_stuck(struct report *report, struct json *json, const char *key, const struct stuck_thread *stuck,
			const struct stuck_thread *before)
{
	json_begin_object(json, key);
	thread_write(json, stuck->thread, 0);
	if (before && before->kind != LOCK_JOIN)
		json_text(json, "holds", before->object->name);
	json_text(json, "waits_for", stuck->object->name);
	json_hex(json, "address", stuck->object->address);
	json_text(json, "kind", arg_value_name(ARG_LOCK_KIND, stuck->kind));
	if (stuck->holder_tid)
		json_uint(json, "holder", stuck->holder_tid);
	json_uint(json, "wait_ns", stuck->wait_ns);
	json_bool(json, "began_earlier", stuck->longer);
	site_write(report, json, stuck->site);
	json_end_object(json);
}

static void write_cycle(struct report *report, struct json *json, const struct cycle *cycle)
{
	json_text(json, "kind", cycle->dead_owner ? "dead-holder" : "cycle");
	if (cycle->dead_owner)
		json_uint(json, "dead_holder", cycle->dead_owner);
	json_begin_array(json, "threads");
	for (size_t at = 0; at < cycle->members.count; at++)
		write_stuck(report, json, NULL, &cycle->members.items[at],
			    cycle->dead_owner ? NULL : &cycle->members.items[(at ?: cycle->members.count) - 1]);
	json_end_array(json);
	json_begin_array(json, "stuck_behind");
	for (size_t at = 0; at < cycle->behind.count; at++)
		write_stuck(report, json, NULL, &cycle->behind.items[at], NULL);
	json_end_array(json);
}

static void write_inversion(struct report *report, struct json *json, const struct inversion *inversion)
{
	json_text(json, "kind", "inversion");
	json_begin_array(json, "threads");
	for (size_t i = 0; i < inversion->length; i++) {
		const struct order_edge *edge = inversion->edges[i];

		json_begin_object(json, NULL);
		thread_write(json, edge->thread, 0);
		json_text(json, "holds", edge->held->name);
		json_text(json, "takes", edge->taken->name);
		json_uint(json, "count", edge->count);
		site_write(report, json, edge->site);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_long_waits(struct deadlock *deadlock, struct json *json)
{
	json_begin_array(json, "still_waiting");
	VEC_FOREACH(long_wait, &deadlock->cycles.long_waits) {
		json_begin_object(json, NULL);
		json_uint(json, "count", long_wait->waiters);
		write_stuck(&deadlock->report, json, "longest", &long_wait->longest, NULL);
		json_begin_object(json, "holder");
		thread_write(json, long_wait->holder.thread, long_wait->longest.holder_tid);
		cause_write(&deadlock->report, json, &long_wait->holder);
		site_write(&deadlock->report, json, long_wait->holder.site);
		json_end_object(json);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct deadlock *deadlock = (struct deadlock *)report;
	size_t cycles = deadlock->cycles.found.count;

	json_bool(json, "deadlocked", report->deadlocked);
	json_bool(json, "standstill", is_standstill(&deadlock->cycles));
	write_long_waits(deadlock, json);
	json_begin_array(json, "sleepers");
	VEC_FOREACH(sleeper, &deadlock->cycles.sleepers)
		write_stuck(report, json, NULL, sleeper, NULL);
	json_end_array(json);
	json_begin_array(json, "rows");
	for (size_t row = 0; row < report_shown(report); row++) {
		_free_ char *title = row_title(deadlock, row);

		json_begin_object(json, NULL);
		json_text(json, "finding", title);
		if (row < cycles)
			write_cycle(report, json, &deadlock->cycles.found.items[row]);
		else
			write_inversion(report, json, &deadlock->order.inversions.items[row - cycles]);
		json_end_object(json);
	}
	json_end_array(json);
}

static void free_deadlock(struct report *report)
{
	cycles_free(&((struct deadlock *)report)->cycles);
	order_free(&((struct deadlock *)report)->order);
}

const struct report_kind deadlock_report = {
	.name = "deadlock",
	.summary = "deadlocked threads, and lock orders that could deadlock; exits with 3 on a deadlock",
	.help_order = 30,
	.summary_order = 10,
	.takes_process = true,
	.zones = ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_PTHREAD),
	.size = sizeof(struct deadlock),
	.observer = {.lock_wait_change = on_wait_change,
		     .thread_end = on_thread_end,
		     .entry = on_entry,
		     .entry_zones = ZONE_BIT(ZONE_PROCESS),
		     .later_entry = on_later_entry,
		     .acquire = on_acquire},
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_deadlock,
};
REPORT(deadlock_report);
