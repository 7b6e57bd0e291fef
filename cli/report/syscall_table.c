#include "cli/report/syscall_table.h"

#include "cli/decode/syscall_text.h"
#include "proto/syscalls.h"

static struct syscall_sum *get_sum(struct syscalls *syscalls, uint64_t number, struct syscall_abi abi)
{
	struct syscall_sum **sum = map_put(&syscalls->by_number, number << 1 | abi.compat, NULL);

	if (!*sum) {
		const char *name = syscall_name(number, abi);

		*sum = xcalloc(1, sizeof(**sum));
		(*sum)->name = name ? xstrdup(name) : xasprintf("syscall_%jd", (intmax_t)number);
		(*sum)->compat = abi.compat;
		vec_push(&syscalls->all, *sum);
	}
	return *sum;
}

static void count_exit(struct estimate *count, const struct call *call)
{
	estimate_add_call(count, 1, (double)call->exit_weight, call->burst, call->thread->tid);
}

static void count_result(struct syscall_sum *sum, const struct call *call)
{
	int code = syscall_error(call->exit->as.SYSCALL_EXIT.result);

	/* What a signal handler returns to is the result of the call that it interrupted. */
	if (code == 0 || streq(sum->name, "rt_sigreturn") || streq(sum->name, "sigreturn"))
		return;
	if (syscall_error_is_restart(code)) {
		count_exit(&sum->interrupted, call);
		return;
	}
	count_exit(&sum->errors, call);
	size_t at = 0;

	while (at < sum->by_error.count && sum->by_error.items[at].code != code)
		at++;
	if (at == sum->by_error.count)
		vec_push(&sum->by_error, (struct error_count){.code = code});
	count_exit(&sum->by_error.items[at].count, call);
}

static bool is_among_slowest(const struct syscall_sum *sum, uint64_t ns)
{
	return !sum->slowest[SLOWEST_CALLS - 1].text || ns > sum->slowest[SLOWEST_CALLS - 1].duration_ns;
}

/* Takes the call's text. */
static void keep_slow_call(struct syscall_sum *sum, struct slow_call call)
{
	size_t at = SLOWEST_CALLS - 1;

	free(sum->slowest[at].text);
	for (; at > 0 && (!sum->slowest[at - 1].text || sum->slowest[at - 1].duration_ns < call.duration_ns); at--)
		sum->slowest[at] = sum->slowest[at - 1];
	sum->slowest[at] = call;
}

static void add_duration(struct syscall_sum *sum, const struct call *call)
{
	uint64_t ns = span_ns(&call->span);

	/* The wait of a call in a burst has come by itself. */
	if (!call->entry || (call->burst && call->blocked_ns > 0))
		return;
	if (call->span.flags == 0)
		histogram_add_weighted(&sum->durations, ns, call->weight);
	if ((call->span.flags & (SPAN_BROKEN | SPAN_SAMPLED)) || !is_among_slowest(sum, ns))
		return;
	struct out text = OUT_TO_MEMORY;

	syscall_print_call(&text, call->entry);
	keep_slow_call(sum, (struct slow_call){.thread = call->thread,
					       .time_ns = call->entry->time_ns,
					       .duration_ns = ns,
					       .unfinished = !call->exit,
					       .text = out_take(&text),
					       .stack = call->entry->stack});
}

static void add_time(struct syscall_sum *sum, const struct call *call)
{
	uint64_t ns = span_ns(&call->span);

	sum->runnable_ns += (uint64_t)((double)call->runnable_ns * call->time_weight);
	if (!call->burst) {
		estimate_add(&sum->call_ns, (double)ns, call->time_weight);
		sum->blocked_ns += call->blocked_ns * call->weight;
		return;
	}
	estimate_add_call(&sum->call_ns, (double)(ns - MIN(ns, call->blocked_ns)), call->time_weight, call->burst,
			  call->thread->tid);
}

void syscalls_add_call(void *context, const struct call *call)
{
	struct syscalls *syscalls = context;
	const struct entry *known = call->entry ?: call->exit;

	if (!report_wants(&syscalls->report, call->thread))
		return;
	if (!call->entry && !(call->span.flags & SPAN_SAMPLED)) {
		/* A new thread's first event is its side of the clone, which its creator has counted. */
		syscalls->unpaired += call->exit->as.SYSCALL_EXIT.result != 0 ||
				      call->thread->start_ns <= syscalls->report.input->summary->from_ns;
		return;
	}
	/* rt_sigreturn leaves with the number -1. */
	if (!call->entry && (int64_t)known->as.SYSCALL_EXIT.number < 0)
		return;
	struct syscall_sum *sum = get_sum(syscalls, known->as.SYSCALL_ENTRY.number, entry_syscall_abi(known));

	if (call->entry)
		estimate_add_call(&sum->count, 1, (double)call->weight, call->burst, call->thread->tid);
	if (call->exit)
		count_result(sum, call);
	else if (call->span.flags & SPAN_UNFINISHED)
		sum->unfinished += call->weight;
	add_time(sum, call);
	if (!syscalls->report.input->findings_only)
		add_duration(sum, call);
}

void syscalls_add_wait(void *context, const struct syscall_wait *wait)
{
	struct syscalls *syscalls = context;
	const struct interval *interval = wait->interval;
	uint64_t ns = span_ns(&wait->span);

	if (!report_wants(&syscalls->report, interval->thread))
		return;
	struct syscall_sum *sum = get_sum(syscalls, wait->syscall, wait->abi);
	bool is_blocked = interval->activity == ACTIVITY_BLOCKED;

	*(is_blocked ? &sum->blocked_ns : &sum->runnable_ns) += ns * interval->weight;
	if (interval->weight > 1) {
		estimate_add(&sum->sampled_wait_ns, (double)ns, interval->weight);
		return;
	}
	sum->exact_wait_ns += ns;
	sum->exact_waits += is_blocked;
	if (!is_blocked || syscalls->report.input->findings_only)
		return;
	if (wait->span.flags == 0)
		histogram_add(&sum->durations, ns);
	if (!(wait->span.flags & SPAN_BROKEN) && is_among_slowest(sum, ns))
		keep_slow_call(sum, (struct slow_call){.thread = interval->thread,
						       .time_ns = wait->span.begin_ns,
						       .duration_ns = ns,
						       .unfinished = wait->span.flags & SPAN_UNFINISHED,
						       .is_wait = true,
						       .text = xasprintf("%s(...)", sum->name),
						       .stack = interval->stack});
}

void syscalls_start(struct report *report)
{
	((struct syscalls *)report)->by_number = MAP_OF(struct syscall_sum *);
}

void syscalls_free(struct report *report)
{
	struct syscalls *syscalls = (struct syscalls *)report;

	VEC_FOREACH(sum, &syscalls->all) {
		for (size_t i = 0; i < SLOWEST_CALLS; i++)
			free((*sum)->slowest[i].text);
		histogram_free(&(*sum)->durations);
		vec_free(&(*sum)->by_error);
		free((*sum)->name);
		free(*sum);
	}
	vec_free(&syscalls->all);
	vec_free(&syscalls->rows);
	map_free(&syscalls->by_number);
}
