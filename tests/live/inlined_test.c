/* Inlined functions are frames of a capture, as gdb has them, and reading their DWARF endangers nothing. */
#include "lib/elf/brief.h"
#include "tests/harness/puppet.h"
#include "tests/workloads/marked_size.h"

#define HEAP ARGV("--zones", "heap")
#define SIZE fmt("%d", MARKED_SIZE)

static json_t *marked_stack(const char *capture)
{
	json_t *entry, *entries = parse_json_lines(
			       tracectl_ok("dump", capture, "--type", "AFTER_MALLOC", "--frames", "99", "--json")->out);

	for (size_t i = 0; (entry = json_array_get(entries, i)); i++)
		if (json_int_at(entry, "args.size") == MARKED_SIZE)
			return json_at(entry, "stack");
	live_fail("the block was not recorded");
}

/* From the caller of malloc to main. */
static char *gdb_backtrace(const char *program)
{
	require_program("gdb");
	char *text = run_ok(ARGV("gdb", "-nx", "-batch", "-iex", "set auto-load off", "-ex", "set width 0", "-ex",
				 "set print frame-arguments presence", "-ex", "set print address off", "-ex",
				 "set filename-display basename", "-ex", "set language c", "-ex", "break main", "-ex",
				 "run", "-ex", fmt("break *malloc if $rdi == %d", MARKED_SIZE), "-ex", "continue",
				 "-ex", "backtrace", "--args", program, SIZE))
			     ->out;
	char *first = strstr(text, "\n#1 ");

	check(first, "gdb has no backtrace:\n%s", text);
	return first + 1;
}

/* gdb qualifies names in its own way, and calls a closure by its number. */
static void assert_same_frame(const char *ours, char *theirs)
{
	char *place = strrchr(theirs, ' '), *name = theirs + strcspn(theirs, " ");

	assert_contains(ours, fmt(" (%s)", place + 1));
	place[-strlen(" at")] = '\0';
	*strrchr(theirs, ' ') = '\0';
	char *brief = at_test_end(free, name_brief(name + strspn(name, " ")));
	const char *last = strrchr(brief, ':') ? strrchr(brief, ':') + 1 : brief;

	if (!strchr(last, '{'))
		assert_contains(ours, last);
}

/* The capture is read after the program has gone. */
static json_t *assert_agrees_with_gdb(const char *program)
{
	char *rest = gdb_backtrace(program);
	size_t count = 0;

	shell_ok("rm -rf capture && cp '%s' copy", program);
	record_launched("capture", HEAP, ARGV("./copy", SIZE));
	shell_ok("rm copy");
	json_t *stack = marked_stack("capture");

	for (char *line; (line = strsep(&rest, "\n")) && line[0] == '#'; count++) {
		assert_same_frame(json_text_at(stack, fmt("%zu", count)), line);
		if (strstr(json_text_at(stack, fmt("%zu", count)), "inlined::main"))
			break;
	}
	check(count >= 8, "gdb shows only %zu frames", count);
	return stack;
}

static void frames_of_gcc_are_those_of_gdb(void **state)
{
	json_t *stack = assert_agrees_with_gdb(WORKLOAD("inlined"));
	const char *text = tracectl_ok("report", "heap", "capture")->out;

	assert_contains(json_text_at(stack, "0"), "(anonymous namespace)::allocate");
	assert_contains(text, " allocate (inlined.cc:");
	assert_contains(text, " < (1 more) < shop::Cache::fill (inlined.cc:");
	assert_contains(tracectl_ok("report", "heap", "capture", "--full")->out, " < std::for_each");
}

static void frames_of_clang_are_those_of_gdb(void **state)
{
	assert_agrees_with_gdb(WORKLOAD("inlined-clang"));
}

static void frames_of_rust_are_those_of_gdb(void **state)
{
	assert_agrees_with_gdb(WORKLOAD("inlined-rust"));
	assert_contains(tracectl_ok("report", "heap", "capture")->out, "  inlined::reserve (inlined.rs:5) < ");
}

static void dwarf_is_read_however_it_is_packed(void **state)
{
	static const char *const packings[] = {
		"objcopy --compress-debug-sections=zlib program",
		"objcopy --compress-debug-sections=zstd program",
		"cp program twin && dwz -m shared.debug -M $PWD/shared.debug program twin",
		"objcopy --only-keep-debug --compress-debug-sections=zstd program program.debug && "
		"objcopy --strip-all --add-gnu-debuglink=program.debug program",
	};

	require_program("dwz");
	record_launched("plain", HEAP, ARGV(WORKLOAD("inlined")));
	json_t *plain = marked_stack("plain");

	assert_contains(json_text_at(plain, "0"), " (inlined.cc:");
	for (size_t i = 0; i < ARRAY_SIZE(packings); i++) {
		shell_ok("rm -rf capture && cp '%s' program && %s", WORKLOAD("inlined"), packings[i]);
		record_launched("capture", HEAP, ARGV("./program"));
		check(json_equal(marked_stack("capture"), plain), "other frames after: %s", packings[i]);
	}
}

static void damaged_dwarf_costs_only_the_lines(void **state)
{
	shell_ok("echo nonsense >junk && objcopy --update-section .debug_info=junk '%s' program", WORKLOAD("inlined"));
	record_launched("capture", HEAP, ARGV("./program"));
	assert_lossless("capture");
	assert_contains(json_text_at(marked_stack("capture"), "1"), "shop::serve");
}

static pid_t find_reader(pid_t worker)
{
	const char *found = shell("pgrep -P %d -x tracerd-dwarf", worker)->out;

	return (pid_t)strtol(found, NULL, 10);
}

/* The stack of the waiting workload has started it. */
static pid_t await_reader(const char *name)
{
	pid_t worker = (pid_t)json_int_at(listed(name), "worker_pid"), reader;

	WAIT_UNTIL((reader = find_reader(worker)) > 0);
	WAIT_UNTIL(strstr(file_text(fmt("/proc/%d/status", reader)), "Seccomp:\t2"));
	return reader;
}

static void the_reader_is_confined_and_late_lines_are_stored(void **state)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("inlined")));

	attach("capture", ARGV("--zones", "heap,sched"), workload->pid);
	pid_t reader = await_reader("capture");

	assert_contains(file_text(fmt("/proc/%d/status", reader)), "CapPrm:\t0000000000000000");
	kill(reader, SIGSTOP);
	workload_go(workload);
	process_expect(workload, "served");
	/* Long enough for the frame with the block to be finished. */
	pass_time(1200);
	kill(reader, SIGCONT);
	detach("capture");
	assert_lossless("capture");
	assert_contains(json_text_at(marked_stack("capture"), "0"), "allocate (inlined.cc:");
	wait_gone(reader);
}

static void a_reader_that_hangs_holds_up_no_event(void **state)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("inlined")));

	daemon_start();
	tracectl_ok("start", "--name", "recorder", "--ring", "10m", "--zones", "heap,sched", fmt("%d", workload->pid));
	kill(await_reader("recorder"), SIGSTOP);
	workload_go(workload);
	process_expect(workload, "served");
	tracectl_ok("snapshot", "recorder", "-o", "snapshot");
	assert_contains(warnings_of(assert_lossless("snapshot")), "its DWARF took too long to read");
	assert_contains(json_text_at(marked_stack("snapshot"), "1"), "shop::serve");
	assert_contains(tracectl_ok("report", "heap", "snapshot", "--lines")->out, "shop::Cache::fill (inlined.cc:");
}

LIVE_MAIN(LIVE_TEST(frames_of_gcc_are_those_of_gdb), LIVE_TEST(frames_of_clang_are_those_of_gdb),
	  LIVE_TEST(frames_of_rust_are_those_of_gdb), LIVE_TEST(dwarf_is_read_however_it_is_packed),
	  LIVE_TEST(damaged_dwarf_costs_only_the_lines), LIVE_TEST(the_reader_is_confined_and_late_lines_are_stored),
	  LIVE_TEST(a_reader_that_hangs_holds_up_no_event))
