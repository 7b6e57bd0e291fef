/* tracerd as a contender. */
#include <inttypes.h>
#include <sys/syscall.h>

#include "tests/bench/bench.h"

#define CAPTURE "turn"
#define HEAP_STACK_FRAMES 16

static void attach_to(struct turn *turn, pid_t pid)
{
	const char *zones = turn->job->zones;

	turn->tracer = daemon_start();
	attach(CAPTURE,
	       ARGV("--zones", zones, "--stacks", turn->contender->stacks ? zones : "none", "--return-probes",
		    turn->contender->without_return_probes ? "auto" : "on"),
	       pid);
}

static void begin(struct turn *turn)
{
	attach_to(turn, turn->work->pid);
}

static void begin_elsewhere(struct turn *turn)
{
	struct process *other = workload_start(ARGV(PROGRAM("work"), "syscall", "1"));

	turn->state = other;
	attach_to(turn, other->pid);
}

/* A worker outlives `stop` while it takes out its hooks, and they must not weigh on the next turn. */
static const struct trace_summary *stop(const struct turn *turn)
{
	detach(CAPTURE);
	WAIT_UNTIL(children_of(turn->tracer->pid, NULL, 0) == 0);
	process_end(turn->tracer, SIGTERM);
	return assert_lossless(CAPTURE);
}

static void check_stacks(const struct turn *turn)
{
	struct reader *reader = capture_open(CAPTURE);
	uint64_t whole = 0;

	ENTRY_FOREACH(entry, reader) {
		const struct stack *stack = dictionary_stack(reader_dictionary(reader), entry->stack);

		if (stack && !stack->incomplete)
			whole += entry->type == EV_AFTER_MALLOC ? stack->depth == HEAP_STACK_FRAMES
								: entry->type == EV_LOCK_WAIT_BEGIN;
	}
	/* A thread that is preempted in a hand-over does not block in it. */
	check(whole >= (job_is_switches(turn->job) ? turn->operations / 4 : turn->operations),
	      "only %" PRIu64 " whole stacks for %" PRIu64 " operations", whole, turn->operations);
}

static double end(struct turn *turn)
{
	const struct trace_summary *summary = stop(turn);
	uint64_t expected = job_is_switches(turn->job) ? turn->switches : turn->operations, least = UINT64_MAX;

	for (const enum event_type *type = turn->job->types; *type; type++) {
		/* The main thread does a little before and after. */
		assert_in_range(summary->counts[*type], 0, expected + 100);
		least = MIN(least, summary->counts[*type]);
	}
	if (turn->contender->stacks)
		check_stacks(turn);
	return (double)least / expected;
}

static double end_elsewhere(struct turn *turn)
{
	process_wait_ok(turn->state);
	stop(turn);
	return count_with_arg(CAPTURE, SYSCALL_ENTRY, number, SYS_getppid) == truth(turn->state, "operations");
}

struct contender with_tracerd(const char *name)
{
	return (struct contender){.name = name, .begin = begin, .end = end};
}

struct contender with_tracerd_elsewhere(const char *name)
{
	return (struct contender){.name = name, .begin = begin_elsewhere, .end = end_elsewhere};
}
