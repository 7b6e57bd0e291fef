#include "cli/report/blame.h"

/* `interval` is the holder's, and covers the time since the last call. */
static void advance(struct blame_board *board, struct blame *blame, uint64_t now_ns, const struct interval *interval)
{
	uint64_t since_ns = MAX(blame->since_ns, board->report->input->options->filter.from_ns);

	blame->since_ns = MAX(blame->since_ns, now_ns);
	if (now_ns <= since_ns || blame->waiters == 0)
		return;
	uint64_t ns = (now_ns - since_ns) * blame->waiters;

	blame->pending_ns += ns;
	if (interval && interval->activity != ACTIVITY_UNKNOWN) {
		struct ledger_key key = ledger_key_of(NULL, interval, report_site(board->report, interval->stack, 0));

		key.cause.preempted = false;
		ledger_add(&blame->pending_doing, &key, ns, 1);
	}
}

static void set_holder(struct blame_board *board, struct blame *blame, const struct thread *holder, uint32_t tid,
		       bool presumed)
{
	if (blame->holder) {
		struct blame **link = &board->by_thread.items[blame->holder->index];

		while (*link != blame)
			link = &(*link)->next_of_holder;
		*link = blame->next_of_holder;
	}
	blame->holder = holder;
	blame->holder_tid = tid;
	blame->presumed = presumed;
	if (!holder)
		return;
	while (board->by_thread.count <= holder->index)
		vec_push(&board->by_thread, NULL);
	blame->next_of_holder = board->by_thread.items[holder->index];
	board->by_thread.items[holder->index] = blame;
}

static void settle(struct blame *blame, const struct thread *holder, uint32_t tid, uint32_t site)
{
	if (blame->pending_ns > 0)
		ledger_add(&blame->holders, &(struct ledger_key){.thread = holder, .site = site, .other = tid},
			   blame->pending_ns, 1);
	blame->pending_ns = 0;
	if (holder == blame->holder)
		ledger_move(&blame->doing, &blame->pending_doing);
	ledger_free(&blame->pending_doing);
}

static void name_holder(struct blame_board *board, struct blame *blame, const struct lock_wait *wait)
{
	if (!wait->holder_tid)
		return;
	if (wait->holder_tid != blame->holder_tid) {
		if (blame->holder_tid && !blame->presumed)
			settle(blame, blame->holder, blame->holder_tid, 0);
		ledger_free(&blame->pending_doing);
	}
	set_holder(board, blame, wait->holder, wait->holder_tid, false);
}

void blame_wait_change(struct blame_board *board, struct blame *blame, const struct lock_wait *wait,
		       uint32_t entry_type)
{
	uint32_t weight = report_wants(board->report, wait->thread);

	if (entry_type == EV_LOCK_WAIT_END && wait->woken)
		return;
	advance(board, blame,
		entry_type == EV_LOCK_WAIT_END ? wait->span.end_ns : model_now(board->report->input->model),
		blame->holder ? model_open_interval(blame->holder) : NULL);
	if (entry_type == EV_LOCK_WAIT_BEGIN)
		blame->waiters += weight;
	if (entry_type == EV_LOCK_WAIT_BEGIN || entry_type == EV_LOCK_HOLDER) {
		name_holder(board, blame, wait);
		return;
	}
	blame->waiters -= weight;
	if (entry_type == EV_LOCK_WAKE) {
		settle(blame, wait->releaser, wait->releaser_tid, report_site(board->report, wait->release_stack, 0));
		set_holder(board, blame, wait->thread, wait->thread->tid, true);
	} else if (blame->waiters == 0) {
		settle(blame, blame->presumed ? NULL : blame->holder, blame->presumed ? 0 : blame->holder_tid, 0);
	}
	if (blame->waiters == 0)
		set_holder(board, blame, NULL, 0, false);
}

void blame_interval(struct blame_board *board, const struct interval *interval)
{
	if (interval->thread->index >= board->by_thread.count)
		return;
	for (struct blame *blame = board->by_thread.items[interval->thread->index]; blame;
	     blame = blame->next_of_holder)
		advance(board, blame, interval->span.end_ns, interval);
}

void blame_free(struct blame *blame)
{
	ledger_free(&blame->holders);
	ledger_free(&blame->doing);
	ledger_free(&blame->pending_doing);
}
