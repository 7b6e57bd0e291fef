/* The user zone: the calls of include/tracerd.h, and other programs' USDT probes. */
#include <inttypes.h>

#include "proto/events.h"
#include "tests/harness/live.h"

/* A line for each: type, arguments, the start of the text and its length, the payload's size, and flags. */
static const char *user_events(const char *capture)
{
	const char *list = "";

	assert_lossless(capture);
	ENTRY_FOREACH(entry, capture_open(capture)) {
		const struct event *event = event_by_type(entry->type);

		if (event->zone != ZONE_USER)
			continue;
		list = fmt("%s%s", list, event->name);
		for (unsigned i = 0; i < entry->arg_count; i++)
			list = fmt("%s %" PRId64, list, (int64_t)entry->arg[i]);
		if (event->string_count)
			list = fmt("%s %.14s/%zu", list, entry_text(entry, 0), strlen(entry_text(entry, 0)));
		assert_in_range(entry->data_count, 0, 1);
		if (entry->payload.size)
			list = fmt("%s +%zu", list, entry->payload.size);
		if (entry->flags & ~ENTRY_LATE)
			list = fmt("%s %s", list, entry_flag_name(entry->flags & ~ENTRY_LATE));
		list = fmt("%s\n", list);
	}
	return list;
}

static const char *annotations(const char *few, const char *many)
{
	return fmt("USER_SPAN_BEGIN request/7\n"
		   "USER_COUNTER -5 queue/5\n"
		   "USER_VALUE 468 -81985529216486896\n"
		   "USER_DATA 7 9 %d 3%s\n"
		   "USER_DATA 8 0 %d 100%s\n"
		   "USER_MESSAGE 100%% \033[done/11\n"
		   "USER_MESSAGE xxxxxxxxxxxxxx/255 data-truncated\n"
		   "USER_MARK on a cold page/14\n"
		   "USER_MARK /0 data-unreadable\n"
		   "USER_SPAN_END request/7\n",
		   ELEMENT_INT16, few, ELEMENT_DOUBLE, many);
}

static void semaphores_are_up_only_while_recording(void **state)
{
	struct process *program = workload_start(ARGV(WORKLOAD("user_events")));
	struct process *daemon = daemon_start();
	pid_t worker;

	assert_refused(tracectl("start", "--zones", "user", "--usdt", "shop:sail", fmt("%d", program->pid)), 1,
		       "matches no USDT probe");
	attach("capture", ARGV("--zones", "user", "--usdt", "shop:*"), program->pid);
	workload_go(program);
	process_expect(program, "annotated");
	detach("capture");
	WAIT_UNTIL(children_of(daemon->pid, &worker, 1) == 0);
	process_wait_ok(program);
	assert_string_equal(user_events("capture"), fmt("%sUSDT_PROBE 2 -3 31 77 shop:sale/9\n", annotations("", "")));
	assert_int_equal(truth(program, "before"), 0);
	assert_int_equal(truth(program, "during"), 1);
	assert_int_equal(truth(program, "after"), 0);
	assert_lacks(tracectl_ok("dump", "capture")->out, "\033");
}

static void arrays_are_recorded_at_level_data(void **state)
{
	record_launched("capture", ARGV("--zones", "user", "--level", "data"), ARGV(WORKLOAD("user_events-cxx")));
	assert_string_equal(user_events("capture"), annotations(" +6", " +256 data-truncated"));
	ENTRY_FOREACH(entry, capture_open("capture"))
		if (entry->type == EV_USER_DATA && entry->as.USER_DATA.id == 7)
			assert_memory_equal(entry->payload.data, ((int16_t[]){1, -2, 3}), 6);
}

static void semaphores_that_may_stay_down_get_a_warning(void **state)
{
	file_write("guarded.c", "#define _SDT_HAS_SEMAPHORES 1\n#include <sys/sdt.h>\n"
				"__attribute__((section(\".probes\"))) volatile unsigned short a_b_semaphore;\n"
				"int main(void) { if (a_b_semaphore) STAP_PROBE(a, b); return 0; }\n");
	require_program("ld.lld");
	shell_ok("gcc -fuse-ld=lld guarded.c -o shared; gcc -fuse-ld=lld -z separate-loadable-segments guarded.c -o "
		 "apart");
	record_launched("one", ARGV("--zones", "user", "--usdt", "a:b"), ARGV("./shared"));
	assert_contains(warnings_of(summary_of("one")), "stay silent");
	record_launched("two", ARGV("--zones", "user", "--usdt", "a:b"), ARGV("./apart"));
	assert_string_equal(warnings_of(summary_of("two")), "");
	assert_string_equal(user_events("two"), "USDT_PROBE a:b/3\n");
}

static void debians_python_fires_its_probes(void **state)
{
	unsigned calls = 0;

	require_program("/usr/bin/python3");
	file_write("script.py", "import sys\nfor i in range(100):\n    import errno\n    del sys.modules['errno']\n");
	record_launched("capture",
			ARGV("--zones", "user", "--usdt", "python:import__find__load__done", "--level", "data"),
			ARGV("/usr/bin/python3", "-IS", "script.py"));
	assert_lossless("capture");
	ENTRY_FOREACH(entry, capture_open("capture"))
		calls += entry->type == EV_USDT_PROBE && entry->as.USDT_PROBE.arg1 == 1 &&
			 strstr(entry_text(entry, 1), "errno\t");
	assert_int_equal(calls, 100);
}

static void header_suits_strict_and_other_builds(void **state)
{
	file_write("use.c", "#include <tracerd.h>\n"
			    "void f(int n) { tracerd_counter(\"n\", n); tracerd_printf(\"%d\", n); }\n");
	file_write("main.c", "#include <tracerd.h>\nint main(void) { tracerd_mark(\"m\"); return 0; }\n");
	require_program("gcc");
	for (const char *const *flags = ARGV("-std=c99", "-O2 -flto", "-O2 -fPIC -shared", "-DTRACERD_DISABLE"); *flags;
	     flags++) {
		shell_ok("gcc -Wall -Wextra -Wpedantic -Werror -I%s %s use.c main.c", source_path("include"), *flags);
		assert_int_equal(!strstr(shell_ok("readelf -n a.out")->out, "Provider: tracerd"),
				 !!strstr(*flags, "DISABLE"));
	}
}

LIVE_MAIN(LIVE_TEST(semaphores_are_up_only_while_recording), LIVE_TEST(arrays_are_recorded_at_level_data),
	  LIVE_TEST(semaphores_that_may_stay_down_get_a_warning), LIVE_TEST(debians_python_fires_its_probes),
	  LIVE_TEST(header_suits_strict_and_other_builds))
