/* How many children a second a launched command can start with the default zones, while no call is missed. */
#include "tests/bench/bench.h"

#define ROUNDS 3
#define GOAL_PER_SECOND 300

struct starter {
	const char *name;
	/* The command prints elapsed_ns. */
	const char *const *command;
	unsigned children, programs; /* of a round; the second are the children that call exec */
};

static const char *timed(const char *script)
{
	return fmt("began=$(date +%%s%%N); %s; echo elapsed_ns=$(($(date +%%s%%N) - began))", script);
}

static void measure(struct starter starter)
{
	struct samples per_second = {0};
	double untraced = starter.children * 1e9 / truth(run_ok(starter.command), "elapsed_ns");

	for (unsigned round = 0; round < scaled_rounds(ROUNDS); round++) {
		const char *capture = fmt("%s-%u", starter.name, round);
		struct process *process = record_launched(capture, NULL, starter.command);
		const struct trace_summary *summary = assert_lossless(capture);

		assert_int_equal(summary->counts[EV_COVERAGE_GAP], 0);
		assert_true(summary->counts[EV_PROGRAM_START] > starter.children);
		assert_true(summary->counts[EV_PROCESS_EXEC] > starter.programs);
		assert_int_equal(summary->counts[EV_MAIN], summary->counts[EV_PROCESS_EXEC]);
		sample_add(&per_second, starter.children * 1e9 / truth(process, "elapsed_ns"));
	}
	printf("  %s: %.0f children a second (spread %.0f%%), and %.0f untraced\n", starter.name, median(&per_second),
	       100 * spread(&per_second), untraced);
	goal_at_least(fmt("%s: children under --children exact", starter.name), median(&per_second), GOAL_PER_SECOND,
		      "/s");
}

/* The kernel visits each of these for each probe that goes in or comes out. */
static void print_users_of_libc(void)
{
	printf("  %ju processes map the C library\n",
	       truth(shell_ok("echo count=$(grep -ls '%s' /proc/[0-9]*/maps | wc -l)", libc_path()), "count"));
}

void bench_children(void **state)
{
	unsigned triples = scaled_rounds(100), runs = scaled_rounds(100);

	require_program("make");
	print_users_of_libc();
	file_write("Makefile", fmt("jobs := $(shell seq %u)\nall: $(jobs)\n$(jobs):\n\t@/bin/true\n", runs));
	measure((struct starter){.name = "spawn",
				 .command = ARGV(PROGRAM("spawn"), fmt("%u", 3 * triples)),
				 .children = 2 * 3 * triples,
				 .programs = 2 * 2 * triples});
	measure((struct starter){.name = "shell",
				 .command =
					 ARGV("sh", "-c", timed(fmt("for i in $(seq %u); do /bin/true; done", runs))),
				 .children = runs,
				 .programs = runs});
	measure((struct starter){.name = "make",
				 .command = ARGV("sh", "-c", timed("env -u MAKEFLAGS make -j2")),
				 .children = runs,
				 .programs = runs});
}
