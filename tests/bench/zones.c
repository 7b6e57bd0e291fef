/* What each zone adds for one of its events, with its default stacks: the figures of proto/zones.def. */
#include "proto/events.h"
#include "tests/bench/bench.h"

#define ROUNDS 9
#define TURN_MS 250

static const struct row {
	const char *job, *threads;
	const char *settings[4];
	enum event_type type; /* the cost is for each of these */
	const char *unit;
} rows[] = {
	{"signal", "1", {"--zones", "process"}, EV_SIGNAL_RECEIVED, "a signal"},
	{"switch", "2", {"--zones", "sched"}, EV_SWITCH_OUT, "a switch with its wake-up"},
	{"switch", "2", {"--zones", "lockwait"}, EV_LOCK_WAIT_BEGIN, "a blocked wait"},
	{"syscall", "1", {"--zones", "syscall"}, EV_SYSCALL_EXIT, "a syscall"},
	{"lock", "1", {"--zones", "pthread"}, EV_AFTER_PTHREAD_MUTEX_LOCK, "a lock and its unlock"},
	{"heap", "1", {"--zones", "heap"}, EV_AFTER_MALLOC, "a malloc with 16 frames and its free"},
	{"map", "1", {"--zones", "vm"}, EV_VM_MAP, "an mmap and its munmap"},
	{"map", "1", {"--zones", "growth"}, EV_MAPPING_MADE, "an mmap and its munmap"},
	{"fault", "1", {"--zones", "fault"}, EV_PAGE_FAULT, "a page fault and a TLB flush"},
	{"datagram", "1", {"--zones", "irq"}, EV_SOFTIRQ_ENTRY, "a soft interrupt"},
	{"store", "1", {"--zones", "profile", "--frequency", "20000"}, EV_CPU_SAMPLE, "a sample"},
	{"store", "1", {"--zones", "function", "--function", "store_word"}, EV_FUNCTION_EXIT, "a call"},
	{"store", "1", {"--zones", "memory", "--memory", "store_word"}, EV_AFTER_MEM_WRITE, "a store and a load"},
	{"mark", "1", {"--zones", "user"}, EV_USER_MARK, "a mark"},
};

/* Returns the time of an operation. With a daemon it is traced, and `events` is how many each gave. */
static double take_turn(const struct row *row, const struct process *daemon, double *events)
{
	struct process *work =
		workload_start(ARGV(PROGRAM("work"), row->job, fmt("%u", scaled_ms(TURN_MS)), row->threads));

	if (daemon)
		attach("turn", ARGV(row->settings[0], row->settings[1], row->settings[2], row->settings[3]), work->pid);
	workload_go(work);
	process_expect(work, "done\n");
	double operations = truth(work, "operations");

	if (daemon) {
		detach("turn");
		WAIT_UNTIL(children_of(daemon->pid, NULL, 0) == 0);
		*events = assert_lossless("turn")->counts[row->type] / operations;
		check(*events > 0, "zone %s gave no %s", row->settings[1], event_by_type(row->type)->name);
		shell_ok("rm -r turn");
	}
	process_wait_ok(work);
	return truth(work, "elapsed_ns") / operations;
}

void bench_zones(void **state)
{
	const struct process *daemon = daemon_start();

	printf("  %-10s %10s %7s\n", "zone", "added ns", "spread");
	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		struct samples added = {0};

		for (unsigned round = 0; round < scaled_rounds(ROUNDS); round++) {
			double events = 0, untraced_ns = take_turn(row, NULL, NULL);
			double traced_ns = take_turn(row, daemon, &events);

			sample_add(&added, (traced_ns - untraced_ns) / events);
		}
		printf("  %-10s %10.0f %6.0f%%  for %s\n", row->settings[1], median(&added), 100 * spread(&added),
		       row->unit);
	}
}
