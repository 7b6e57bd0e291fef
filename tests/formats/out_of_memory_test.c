/* Under any limit on its memory, a verb that reads either gives its whole answer, or says that memory ran out, exits
 * with 1 and leaves no file. The limits rise from where the program can only just be loaded until the verb succeeds. */
#include "tests/harness/crowds.h"
#include "tests/harness/live.h"

#define STEPS_A_DOUBLING (in_full_run() ? 16 : 2)

static struct process *run_within(unsigned limit_kib, const char *arguments)
{
	return shell("ulimit -c 0 && ulimit -v %u && exec %s %s", limit_kib, TRACECTL, arguments);
}

static unsigned least_limit_kib(void)
{
	static unsigned low, high = 1 << 20;

	while (high - low > 16) {
		unsigned middle = (low + high) / 2;

		*(run_within(middle, "--version")->status == 0 ? &high : &low) = middle;
	}
	return high + 64;
}

/* Of what the verb printed and wrote. It removes the output. */
static const char *fingerprint(const struct process *process)
{
	/* An imported capture has an id of its own. */
	const char *print = access("out/slice-000001.pb.zst", F_OK) == 0 ? fmt("%s dump out", TRACECTL)
									 : "find out -type f | sort | xargs -r cat";
	const char *files = shell_ok("%s | cksum; rm -rf out", print)->out;

	return fmt("%s%s%s", process->out, process->err, files);
}

static void sweep(const char *arguments, int status)
{
	struct process *unlimited = shell("exec %s %s", TRACECTL, arguments);
	const char *expected = fingerprint(unlimited);
	unsigned failures = 0;

	check(unlimited->status == status, "%s: %s", arguments, unlimited->err);
	for (unsigned more_kib = 0;; more_kib += 128 + more_kib / STEPS_A_DOUBLING) {
		unsigned limit_kib = least_limit_kib() + more_kib;
		struct process *limited = run_within(limit_kib, arguments);

		if (!strstr(limited->err, "ran out of memory")) {
			check(limited->status == status && streq(fingerprint(limited), expected),
			      "within %u KiB, %s gives another answer, with status %d:\n%s", limit_kib, arguments,
			      limited->status, limited->err);
			break;
		}
		assert_int_equal(limited->status, 1);
		check(access("out", F_OK) < 0, "within %u KiB, %s leaves its output behind", limit_kib, arguments);
		failures++;
	}
	assert_true(failures > 1);
}

static void free_capture(void *capture)
{
	synthetic_free(capture);
}

static const char *crowded(enum crowd_kind kind)
{
	struct synthetic *capture = crowd_write(&(struct crowd){.kind = kind, .size = 1000});

	at_test_end(free_capture, capture);
	return capture->path;
}

static void reports_and_listings(void **state)
{
	const char *locks = crowded(CROWD_OF_LOCKS), *stacks = crowded(CROWD_OF_ALLOCATIONS);

	sweep(fmt("info %s", locks), 0);
	sweep(fmt("dump %s", stacks), 0);
	sweep(fmt("report summary %s", locks), 0);
	sweep(fmt("report heap %s --json", stacks), 0);
	sweep(fmt("diff locks %s %s", locks, locks), 0);
}

static void exports_and_imports(void **state)
{
	const char *capture = crowded(CROWD_OF_HELD_LOCKS);

	for (const char *const *format = ARGV("html", "perfetto", "ctf", "csv", "pprof --profile locks"); *format;
	     format++)
		sweep(fmt("export %s %s -o out", *format, capture), 0);
	tracectl_ok("export", "maple", capture, "-o", "log");
	sweep("import log -o out", 0);
}

/* libelf and libdw take a failed allocation for a file without debug information. */
static void lines_from_dwarf(void **state)
{
	struct synthetic *capture = at_test_end(free_capture, synthetic_new());
	struct dictionary *dictionary = builder_dictionary(capture->builder);
	const char *id = shell_ok("readelf -n %s | sed -n 's/.*Build ID: //p'", TRACECTL)->out;
	uint64_t address = strtoull(shell_ok("nm %s | grep ' T guard_run$'", TRACECTL)->out, NULL, 16);
	uint8_t build_id[20];

	for (size_t i = 0; i < sizeof(build_id); i++)
		build_id[i] = strtoul(fmt("%.2s", id + 2 * i), NULL, 16);
	uint32_t image = dictionary_add_image(
		dictionary,
		&(struct image){.path = "/bin/tracectl", .build_id = {.data = build_id, .size = sizeof(build_id)}});
	uint32_t frame = dictionary_add_location(dictionary, &(struct location){.image = image, .offset = address});

	synthetic_zones(capture, ZONE_BIT(ZONE_PROFILE));
	synthetic_process(capture, 0, 100, "tracectl");
	synthetic_add(capture,
		      ENTRY(1000, 100, NAMED(CPU_SAMPLE, .period = 1000),
			    .stack = dictionary_add_stack(dictionary, &(struct stack){.frames = &frame, .depth = 1})));
	shell_ok("mkdir debug && cp %s debug", TRACECTL);
	const char *arguments = fmt("dump %s --lines --debug-dir debug", synthetic_finish(capture));

	assert_contains(shell_ok("%s %s", TRACECTL, arguments)->out, "guard_run");
	sweep(arguments, 0);
}

static void killed_for_memory(void **state)
{
	const char *capture = crowded(CROWD_OF_LOCKS);

	require_program("strace");
	assert_refused(run(ARGV("strace", "-f", "-o", "/dev/null", "-e", "inject=openat:signal=KILL", "-P", capture,
				TRACECTL, "report", "locks", capture)),
		       1, "the report was killed, probably for lack of memory");
}

LIVE_MAIN(LIVE_TEST(reports_and_listings), LIVE_TEST(exports_and_imports), LIVE_TEST(lines_from_dwarf),
	  LIVE_TEST(killed_for_memory))
