/* The time from the end of a 5 s `tracectl why` until it has printed its answer and exited. */
#include <sys/stat.h>
#include <time.h>

#include "tests/bench/bench.h"

#define WHY_NS (5 * NS_PER_SEC)
#define DWARF_BYTES 500e6
#define ROUNDS 3

/* With no daemon running, so the time includes the end of a private one. Returns the last answer. */
static const char *time_why(const char *what, pid_t pid, double goal_s)
{
	struct samples seconds = {0};
	const char *answer = "";

	for (unsigned round = 0; round < scaled_rounds(ROUNDS); round++) {
		const char *capture = fmt("why-%d-%u", pid, round);

		answer = run_ok(ARGV("env", "-u", "TRACERD_SOCKET", TRACECTL, "why", fmt("%d", pid), "-o", capture))
				 ->out;
		uint64_t answered_ns = clock_ns(CLOCK_BOOTTIME);
		const struct trace_summary *summary = summary_of(capture);

		assert_true(summary->complete);
		assert_lacks(answer, "DWARF");
		sample_add(&seconds, (double)(answered_ns - summary->info.boottime_ns - MIN(summary->to_ns, WHY_NS)) /
					     NS_PER_SEC);
	}
	goal_at_most(fmt("from the end of why to its answer, %s (spread %.0f%%)", what, 100 * spread(&seconds)),
		     median(&seconds), goal_s, "s");
	return answer;
}

void bench_answer(void **state)
{
	time_why("on loaded redis-server", loaded_redis().server->process->pid, 0.5);
}

static double dwarf_bytes(const char *path)
{
	return strtod(shell_ok("size -A %s | awk '/^[.]debug/ { sum += $2 } END { print sum }'", path)->out, NULL);
}

static void link_copies(const char *program, unsigned copies)
{
	shell_ok("c++ -fuse-ld=gold -o %s $(yes %s | head -n %u)", program, PROGRAM("dwarf_unit.o"), copies);
}

void bench_answer_dwarf(void **state)
{
	require_bpf();
	/* Strings are merged, so a further copy adds less than the first. */
	link_copies("one", 1);
	link_copies("two", 2);
	link_copies("large", 1 + (unsigned)(DWARF_BYTES / (dwarf_bytes("two") - dwarf_bytes("one"))));
	struct process *large = spawn(ARGV("./large"));

	process_expect(large, "ready");
	assert_contains(time_why(fmt("with %.0f MB of DWARF", dwarf_bytes("large") / 1e6), large->pid, 2),
			"dwarf_unit.cc:");
}
