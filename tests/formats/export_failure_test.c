/* An export that cannot finish says why, exits with 1 and leaves nothing behind. */
#include "tests/harness/scenes.h"

static const char *contended_capture(unsigned locks)
{
	struct synthetic *capture = scene_new("app");

	for (uint64_t i = 1; i <= locks; i++) {
		scene_wait(capture, 1000 * i, SCENE_PID, 64 * i, 0, "take<main");
		scene_release(capture, 1000 * i + 500, SCENE_PID, 64 * i, 0, "give<main");
	}
	return synthetic_finish(capture);
}

static void assert_nothing_left(const struct process *export, const char *why)
{
	assert_int_equal(export->status, 1);
	assert_contains(export->err, why);
	assert_contains(export->err, "out is removed");
	assert_int_equal(access("out", F_OK), -1);
}

static void running_out_of_memory(void **state)
{
	const char *capture = contended_capture(100000);

	for (const char *const *format = ARGV("html", "folded --profile locks"); *format; format++)
		assert_nothing_left(shell("ulimit -d 16000 && exec %s export %s %s -o out", TRACECTL, *format, capture),
				    "tracectl: the export ran out of memory");
}

/* strace sends the signal at a syscall that only the writing of the output makes. */
static struct process *export_with_signal(const char *format, const char *signal)
{
	bool is_directory = streq(format, "ctf");

	require_program("strace");
	return run(argv_join(argv_join(ARGV("strace", "-f", "-o", "/dev/null", "-e",
					    fmt("inject=%s:signal=%s", is_directory ? "mkdirat" : "write", signal)),
				       is_directory ? NULL : ARGV("-P", scratch_path("out"))),
			     ARGV("sh", "-c", "ulimit -c 0 && exec \"$@\"", "sh", TRACECTL, "export", format,
				  contended_capture(10), "-o", "out")));
}

static void being_killed_or_crashing(void **state)
{
	assert_nothing_left(export_with_signal("html", "KILL"), "was killed, probably for lack of memory");
	assert_nothing_left(export_with_signal("ctf", "KILL"), "was killed, probably for lack of memory");
	assert_nothing_left(export_with_signal("html", "SEGV"), "ended with SIGSEGV");

	assert_int_equal(export_with_signal("html", "INT")->status, 128 + SIGINT);
	assert_int_equal(access("out", F_OK), -1);
}

static void running_out_of_room(void **state)
{
	assert_refused(shell("ulimit -f 20 && exec %s export html %s -o out", TRACECTL, contended_capture(10)), 1,
		       "cannot write out");
	assert_int_equal(access("out", F_OK), -1);
}

LIVE_MAIN(LIVE_TEST(running_out_of_memory), LIVE_TEST(being_killed_or_crashing), LIVE_TEST(running_out_of_room))
