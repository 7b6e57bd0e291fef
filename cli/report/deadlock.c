/* report deadlock: threads that wait for ever, and lock orders that could make them. */
#include "cli/report/goroutine_table.h"
#include "cli/report/hangs.h"
#include "cli/report/lock_order.h"

#define FRAMES 6

struct deadlock {
	struct report report;
	struct cycles cycles;
	struct hangs hangs;
	struct lock_order order;
};

static void on_acquire(void *context, const struct hold *taken, const struct hold *held, size_t held_count)
{
	order_acquire(&((struct deadlock *)context)->order, taken, held, held_count);
}

static void start(struct report *report)
{
	struct deadlock *deadlock = (struct deadlock *)report;

	deadlock->order.report = report;
	cycles_start(&deadlock->cycles, report->input->model, report_wait_graph(report), report->input->dictionary,
		     report->input->names);
}

const struct cycles *deadlock_cycles(const struct report *report)
{
	return &((const struct deadlock *)report)->cycles;
}

static char *inversion_order(const struct inversion *inversion)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	for (size_t i = 0; i < inversion->length; i++)
		out_printf(&text, "%s -> ", object_name(inversion->edges[i]->held));
	out_text(&text, object_name(inversion->edges[0]->held));
	return out_take(&text);
}

static char *row_title(const struct deadlock *deadlock, size_t row)
{
	size_t cycles = deadlock->cycles.found.count;
	_free_ char *text = row < cycles ? cycle_title(&deadlock->report, &deadlock->cycles.found.items[row])
					 : inversion_order(&deadlock->order.inversions.items[row - cycles]);

	return row < cycles ? xasprintf("Deadlock: %s", text)
			    : xasprintf("Lock-order inversion, which has not hung yet: %s.", text);
}

static void add_notes(struct deadlock *deadlock)
{
	struct report *report = &deadlock->report;
	size_t holderless = deadlock->hangs.holderless, unowned = deadlock->hangs.unowned;

	if (!report_has_zone(report, ZONE_SCHED) && !report->deadlocked)
		report_note(report, "Not checked: pipes, sockets, file locks and children, which need the sched zone.");
	if (report->awaited_pids.count > 0 && !report->deadlocked)
		report_note(report, "Not checked: process %u%s at the other end, which the capture does not have.",
			    report->awaited_pids.items[0], report->awaited_pids.count == 1 ? "" : " and others");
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
	if (deadlock->order.has_doubtful)
		report_note(report, "Not counted: opposite orders with a lock on the stack, by threads that never "
				    "lived at one time. It may be two variables with one address.");
	if (deadlock->order.has_unseen_blocks)
		report_note(report,
			    "Not counted: opposite orders with a lock that may be two with one address, since the "
			    "overhead limit hid allocations. --zones sched,lockwait,pthread,heap would tell.");
	if (deadlock->order.cut_short)
		report_note(report, "There were too many lock orders to check them all.");
}

static bool is_wanted(const struct report *report, const struct cycle *cycle)
{
	bool wanted = false;

	VEC_FOREACH(member, &cycle->members) {
		/* A holder is deduced from what all the other threads did, so none of that may be missing. */
		if (member->is_deduced && !report_zone_is_whole(report, ZONE_LOCKWAIT))
			return false;
		wanted |= report_wants(report, member->doing.thread);
	}
	VEC_FOREACH(stuck, &cycle->behind)
		wanted |= report_wants(report, stuck->doing.thread);
	return wanted;
}

static void find_without_rows(struct deadlock *deadlock)
{
	struct report *report = &deadlock->report;
	const struct hangs *hangs = &deadlock->hangs;
	_free_ char *blocked = hangs->blocked == 0 ? xstrdup("")
						   : xasprintf(" %zu of %zu thread%s stayed blocked.", hangs->blocked,
							       hangs->live, PLURAL(hangs->live));

	if (!report_has_zone(report, ZONE_LOCKWAIT))
		report_find(report, "No lock-order inversion. Whether threads are stuck is not known: %s.",
			    report_zone_state(report, ZONE_LOCKWAIT).text);
	else if (!report_zone_is_whole(report, ZONE_LOCKWAIT))
		report_find(report, "No cycle is in what was recorded, but some waits were not.%s", blocked);
	else if (hangs->standstill)
		report_find(report, "No cycle was proved, but every thread waits. Only a timeout, a signal or another "
				    "process can end that.");
	else if (hangs->blind_spot)
		report_find(report, "No cycle was proved, but some holders are unknown.%s", blocked);
	else if (!hangs->harmless)
		report_find(report, "No cycle was proved.%s", blocked);
	else
		report_find(report, "No deadlock.%s", blocked);
}

static void conclude(struct report *report)
{
	struct deadlock *deadlock = (struct deadlock *)report;

	cycles_conclude(&deadlock->cycles);
	for (size_t at = deadlock->cycles.found.count; at-- > 0;)
		if (!is_wanted(report, &deadlock->cycles.found.items[at]))
			cycles_remove(&deadlock->cycles, at);
	hangs_find(&deadlock->hangs, report, &deadlock->cycles);
	hangs_list_awaited(&deadlock->hangs, report, &report->awaited_pids);
	order_conclude(&deadlock->order);
	report->row_count = deadlock->cycles.found.count + deadlock->order.inversions.count;
	report->deadlocked = deadlock->cycles.found.count > 0;
	report->stands_out = report->row_count > 0;
	if (report->row_count > 0)
		report->finding = row_title(deadlock, 0);
	else
		find_without_rows(deadlock);
	if (deadlock->hangs.standstill)
		report->fact = xstrdup("no cycle, but at the end every thread was in a long wait");
	add_notes(deadlock);
	goroutines_note_unseen(report);
}

static void print_cycle(struct report *report, struct out *out, const struct cycle *cycle)
{
	_free_ char *behind = cycle_behind_text(report, cycle);

	for (size_t at = 0; at < cycle->members.count; at++) {
		_free_ char *text = cycle_member_text(report, cycle, at);

		print_line(out, "  %s", text);
	}
	if (behind)
		print_line(out, "Stuck behind it: %s", behind);
}

static char *edge_text(const struct report *report, const struct order_edge *edge)
{
	_free_ char *site = site_text(report, edge->site, SITE_WHOLE_TOP, FRAMES);

	return xasprintf("%s held %s and took %s in %s (%s time%s)", thread_label(edge->thread, 0).text,
			 object_name(edge->held), object_name(edge->taken), site, format_count(edge->count).text,
			 PLURAL(edge->count));
}

static void print_inversion(struct report *report, struct out *out, const struct inversion *inversion)
{
	for (size_t i = 0; i < inversion->length; i++) {
		_free_ char *text = edge_text(report, inversion->edges[i]);

		print_line(out, "  %s", text);
	}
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
	if (report->row_count > 0 && deadlock->hangs.blocked > 0)
		out_text(out, "\nStill waiting, but not in a cycle:\n");
	hangs_print(&deadlock->hangs, report, out);
	if (report->row_count == 0 && deadlock->hangs.blocked > 0 && report->notes.count > 0)
		out_char(out, '\n');
}

static void write_inversion(struct report *report, struct json *json, const struct inversion *inversion)
{
	json_text(json, "kind", "inversion");
	json_begin_array(json, "threads");
	for (size_t i = 0; i < inversion->length; i++) {
		const struct order_edge *edge = inversion->edges[i];

		json_begin_object(json, NULL);
		thread_write(json, edge->thread, 0);
		json_text(json, "holds", object_name(edge->held));
		json_text(json, "takes", object_name(edge->taken));
		json_uint(json, "count", edge->count);
		site_write(report, json, edge->site);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct deadlock *deadlock = (struct deadlock *)report;
	size_t cycles = deadlock->cycles.found.count;

	json_bool(json, "deadlocked", report->deadlocked);
	hangs_write(&deadlock->hangs, report, json);
	json_begin_array(json, "rows");
	for (size_t row = 0; row < report_shown(report); row++) {
		_free_ char *title = row_title(deadlock, row);

		json_begin_object(json, NULL);
		json_text(json, "finding", title);
		if (row < cycles)
			cycle_write(report, json, &deadlock->cycles.found.items[row]);
		else
			write_inversion(report, json, &deadlock->order.inversions.items[row - cycles]);
		json_end_object(json);
	}
	json_end_array(json);
}

static void diagnose_cycle(struct report *report, const struct cycle *cycle, finding_list *findings)
{
	_free_ char *title = cycle_title(report, cycle);
	_free_ char *behind = cycle_behind_text(report, cycle);
	struct finding *finding = finding_add(findings, CAUSE_DEADLOCK, report->kind->name, "%s", title);

	finding_set_wait(finding, report, &cycle->members.items[0]);
	for (size_t at = 0; at < cycle->members.count; at++) {
		_free_ char *text = cycle_member_text(report, cycle, at);

		finding->ns += cycle->members.items[at].wait_ns;
		finding_detail(finding, at == 0 ? "threads" : "", "%s", text);
	}
	VEC_FOREACH(stuck, &cycle->behind)
		finding->ns += stuck->wait_ns;
	if (behind)
		finding_detail(finding, "behind it", "%s", behind);
}

static void diagnose_inversion(struct report *report, const struct inversion *inversion, finding_list *findings)
{
	_free_ char *order = inversion_order(inversion);
	struct finding *finding = finding_add(findings, CAUSE_LOCK_ORDER, report->kind->name,
					      "an inversion, which has not hung yet: %s.", order);

	finding->thread = inversion->edges[0]->thread;
	finding->site = inversion->edges[0]->site;
	finding->object = xstrdup(object_name(inversion->edges[0]->taken));
	for (size_t i = 0; i < inversion->length; i++) {
		_free_ char *text = edge_text(report, inversion->edges[i]);

		finding_detail(finding, i == 0 ? "threads" : "", "%s", text);
	}
}

static void diagnose(struct report *report, finding_list *findings)
{
	struct deadlock *deadlock = (struct deadlock *)report;

	VEC_FOREACH(cycle, &deadlock->cycles.found)
		diagnose_cycle(report, cycle, findings);
	hangs_diagnose(&deadlock->hangs, report, &deadlock->cycles, findings);
	VEC_FOREACH(inversion, &deadlock->order.inversions)
		diagnose_inversion(report, inversion, findings);
}

static void free_deadlock(struct report *report)
{
	cycles_free(&((struct deadlock *)report)->cycles);
	hangs_free(&((struct deadlock *)report)->hangs);
	order_free(&((struct deadlock *)report)->order);
}

const struct report_kind deadlock_report = {
	.name = "deadlock",
	.summary = "deadlocked and blocked threads, and lock orders that could deadlock; exits with 3 on a deadlock",
	.help_order = 30,
	.summary_order = 10,
	.takes_process = true,
	.zones = ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_PTHREAD),
	.size = sizeof(struct deadlock),
	.observer = {.acquire = on_acquire},
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.diagnose = diagnose,
	.free = free_deadlock,
};
REPORT(deadlock_report);
