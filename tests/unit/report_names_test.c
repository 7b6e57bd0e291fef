/* Threads and syscalls by name, on the command line of the reports. */
#include "tests/unit/command.h"

#define READ 0
#define WRITE 1
#define REPORT(kind, ...) TRACECTL("report", kind, capture->path, __VA_ARGS__)

/* Thread 100 + N reads N + 1 times and writes once. The threads begin with their process's name. */
static struct synthetic *named_threads(void)
{
	static const char *const names[] = {"app", "pool-1", "pool-2", "logger", "logger", "a-very-long-nam"};
	struct synthetic *capture = synthetic_new();
	uint64_t now_ns = 0;

	synthetic_zones(capture, ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_SCHED));
	synthetic_process(capture, 0, 100, "app");
	for (uint32_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (i > 0)
			synthetic_thread(capture, now_ns, 100, 100 + i, "app");
		for (uint32_t call = 0; call <= i + 1; call++) {
			uint64_t number = call == 0 ? WRITE : READ;

			synthetic_add(capture, ENTRY(now_ns += 10, 100 + i, NAMED(SYSCALL_ENTRY, .number = number)));
			synthetic_add(capture, ENTRY(now_ns += 10, 100 + i, NAMED(SYSCALL_EXIT, .number = number)));
		}
		synthetic_add(capture, ENTRY(now_ns, 100 + i, EV_THREAD_NAME, TEXT(names[i])));
	}
	synthetic_finish(capture);
	return capture;
}

TEST(a_thread_is_chosen_by_its_last_name)
{
	static const char *const cases[][2] = {
		{"app", "\n1 call,"},         {"pool-2", "\n3 calls,"}, {"logger", "\n9 calls,"},
		{"logger/103", "\n4 calls,"}, {"pool-*", "\n5 calls,"}, {"100,pool-1,101", "\n3 calls,"},
	};
	CAPTURE(capture, named_threads());

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_holds(output_of(REPORT("syscalls", "read", "--tid", cases[i][0])), cases[i][1]);
	assert_holds(output_of(REPORT("critical-path", "--tid", "pool-1")), "pool-1/101");
	assert_null(strstr(output_of(TRACECTL("dump", capture->path, "--tid", "pool-1")), "/102"));
}

TEST(a_syscall_is_chosen_by_its_name)
{
	CAPTURE(capture, named_threads());

	assert_holds(output_of(REPORT("syscalls", "--syscall", "write")), "\n6 calls,");
	assert_holds(output_of(REPORT("syscalls", "read,write")), "The slowest calls of write");
	assert_holds(output_of(REPORT("syscalls", "fsync")), "No such syscall was seen");
}

TEST(a_wrong_name_is_refused_with_a_suggestion)
{
	CAPTURE(capture, named_threads());

	assert_refusal(REPORT("threads", "--tid", "loger"), 2, "did you mean \"logger\"");
	assert_refusal(REPORT("threads", "--tid", "a-very-long-name-indeed"), 2, "did you mean \"a-very-long-nam\"");
	assert_refusal(REPORT("threads", "--tid", "zzzzzzzz"), 2, "'report threads' lists them");
	assert_refusal(REPORT("threads", "--tid", "app,"), 2, "empty name");
	assert_refusal(REPORT("critical-path", "--tid", "logger"), 2, "2 are named \"logger\"");
	assert_refusal(REPORT("syscalls", "fdatasink"), 2, "did you mean \"fdatasync\"");
	assert_refusal(REPORT("heap", "read"), 2, "goes with 'report syscalls'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_is_chosen_by_its_last_name),
		cmocka_unit_test(a_syscall_is_chosen_by_its_name),
		cmocka_unit_test(a_wrong_name_is_refused_with_a_suggestion),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
