/* Sorts a thread's syscalls into those that got something done and those that came back with nothing. */
#include "cli/diagnosis/evidence.h"
#include "proto/syscalls.h"

enum call_sort {
	CALL_USEFUL,      /* unless it fails */
	CALL_FETCHES,     /* a result of 0 means that there was nothing */
	CALL_ONLY_WAITS,  /* whatever its result: the work, if there is any, shows in other calls */
	CALL_BOOKKEEPING, /* loops make these on every turn, with or without work */
};

/* Each list has a space on both sides of every name. */
static const char *const calls_by_sort[] = {
	[CALL_FETCHES] = " read readv pread64 preadv recvfrom recvmsg recvmmsg wait4 waitpid io_getevents "
			 "io_pgetevents futex ",
	[CALL_ONLY_WAITS] = " poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2 sched_yield nanosleep "
			    "clock_nanosleep waitid ",
	[CALL_BOOKKEEPING] = " clock_gettime gettimeofday time getpid gettid getppid getrusage rt_sigprocmask "
			     "epoll_ctl timerfd_settime ioctl lseek fstat newfstatat statx stat access ",
};

static enum call_sort sort_of(struct evidence *evidence, uint64_t number, struct syscall_abi abi)
{
	bool added;

	evidence->call_sorts.value_size = sizeof(enum call_sort);
	enum call_sort *sort = map_put(&evidence->call_sorts, number << 1 | abi.compat, &added);

	if (!added || !syscall_name(number, abi))
		return *sort;
	_free_ char *word = xasprintf(" %s ", syscall_name(number, abi));

	for (size_t i = 0; i < ARRAY_SIZE(calls_by_sort); i++)
		if (calls_by_sort[i] && strstr(calls_by_sort[i], word))
			*sort = i;
	return *sort;
}

void calls_see_exit(struct evidence *evidence, struct thread_evidence *thread, const struct entry *entry)
{
	const struct coverage *coverage = evidence->report->input->summary->coverage;
	uint64_t number = entry->as.SYSCALL_EXIT.number, result = entry->as.SYSCALL_EXIT.result;
	struct syscall_abi abi = entry_syscall_abi(entry);

	if (number >= SYSCALL_LIMIT)
		return;
	enum call_sort sort = sort_of(evidence, number, abi);
	uint64_t weight = coverage_entry_weight(coverage, entry);
	int error = syscall_error(result);

	if (!error && sort != CALL_ONLY_WAITS && (sort != CALL_FETCHES || result != 0)) {
		thread->useful_calls += sort == CALL_BOOKKEEPING ? 0 : weight;
		return;
	}
	struct call_tally *tally =
		map_put(&thread->empty_by_call, number << 32 | (uint64_t)error << 1 | abi.compat, NULL);

	*tally = (struct call_tally){.number = number, .abi = abi, .error = error, .count = tally->count + weight};
	estimate_add_call(&thread->empty_calls, 1, (double)weight,
			  entry->flags & ENTRY_IN_BURST ? coverage_burst(coverage, ZONE_SYSCALL) : NULL, entry->tid);
}
