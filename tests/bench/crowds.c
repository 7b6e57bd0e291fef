/* The peak memory of the readers, on a million locks and on a million stacks. */
#include "tests/harness/crowds.h"

#include "tests/bench/bench.h"

#define MILLION (1000 * scaled_ms(1000))
#define GOAL_MB 250
#define PAGE_GOAL_MB 400

/* "@" in the arguments stands for the capture. */
static void measure(const char *what, const char *capture, const char *arguments, double goal_mb)
{
	/* A child of this process would inherit its peak of memory. */
	shell_ok("rm -rf out @; ln -s %s @ && exec time -f '%%M %%U %%S' -o used.txt %s %s >/dev/null", capture,
		 TRACECTL, arguments);
	char *at = file_text("used.txt");
	double peak_mb = strtod(at, &at) * KIB / MIB, user_s = strtod(at, &at), system_s = strtod(at, &at);

	goal_at_most(fmt("%s: %s (%.1f s)", what, arguments, user_s + system_s), peak_mb, goal_mb, "MB");
}

static void free_capture(void *capture)
{
	synthetic_free(capture);
}

static const char *made_up(enum crowd_kind kind)
{
	struct synthetic *capture = crowd_write(&(struct crowd){.kind = kind, .size = MILLION});

	at_test_end(free_capture, capture);
	return capture->path;
}

static void measure_locks(const char *what, const char *capture)
{
	measure(what, capture, "report summary @", GOAL_MB);
	measure(what, capture, "report locks @", GOAL_MB);
}

static const char *recorded_locks(const char *zones)
{
	struct process *work = workload_start(ARGV(PROGRAM("many_locks"), fmt("%u", MILLION)));

	daemon_start();
	attach("capture", ARGV("--zones", zones), work->pid);
	workload_go(work);
	process_expect(work, "done\n");
	detach("capture");
	assert_true(summary_of("capture")->counts[EV_LOCK_WAIT_BEGIN] > MILLION / 2);
	return "capture";
}

void bench_million_locks(void **state)
{
	measure_locks("a million locks", recorded_locks("sched,lockwait"));
}

void bench_million_locks_held(void **state)
{
	measure_locks("a million locks, with pthread", made_up(CROWD_OF_HELD_LOCKS));
}

void bench_million_locks_page(void **state)
{
	measure("a million locks", made_up(CROWD_OF_LOCKS), "export html @ -o out", PAGE_GOAL_MB);
}

void bench_million_stacks_heap(void **state)
{
	const char *what = "a million stacks that allocate", *capture = made_up(CROWD_OF_ALLOCATIONS);

	measure(what, capture, "report summary @", GOAL_MB);
	measure(what, capture, "report heap @", GOAL_MB);
	measure(what, capture, "diff heap @ @", GOAL_MB);
}

void bench_million_stacks_exports(void **state)
{
	const char *what = "a million stacks that allocate", *capture = made_up(CROWD_OF_ALLOCATIONS);

	measure(what, capture, "export folded @ --profile alloc -o out", GOAL_MB);
	measure(what, capture, "export pprof @ --profile alloc -o out", GOAL_MB);
	measure(what, capture, "export html @ -o out", PAGE_GOAL_MB);
}

void bench_million_stacks_cpu(void **state)
{
	const char *what = "a million stacks that run", *capture = made_up(CROWD_OF_SAMPLES);

	measure(what, capture, "report summary @", GOAL_MB);
	measure(what, capture, "report cpu @", GOAL_MB);
}

void bench_million_stacks_waits(void **state)
{
	const char *what = "a million stacks that wait", *capture = made_up(CROWD_OF_WAITERS);

	measure(what, capture, "report summary @", GOAL_MB);
	measure(what, capture, "report waits @", GOAL_MB);
}
