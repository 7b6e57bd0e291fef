/* tracectl top in a terminal emulator. */
#include <time.h>

#include "tests/harness/terminal.h"

/* It would clear the screen, set the window's title and begin a line, and it has wide characters. */
#define HOSTILE_NAME "\033[2J\033]0;\n日本"
#define HOSTILE_SHOWN "\\x1b[2J\\x1b]0;\\n日本"

/* The shell notes the terminal's modes before and after, and the process id. */
static void start_top(const char *environment, const char *target)
{
	require_bpf();
	terminal_start(80, 24,
		       fmt("ulimit -c 0; trap : INT; stty -g >before; echo the prompt; "
			   "%s sh -c 'echo $$ >pid; exec \"$0\" top %s' '%s'; "
			   "status=$?; stty -g >after; echo \"status $status.\"; read line",
			   environment, target, TRACECTL));
}

static void assert_restored(int status)
{
	assert_contains(terminal_expect(fmt("status %d.", status)), "the prompt");
	assert_string_equal(terminal_state("#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}"), "0 1 0");
	assert_string_equal(file_text("after"), file_text("before"));
}

/* The selected row's name is repeated above its finding, so only the first counts. */
static bool comes_before(const char *shown, const char *first, const char *second)
{
	return strstr(shown, first) && strstr(shown, second) && strstr(shown, first) < strstr(shown, second);
}

static void check_pause_and_save(void)
{
	terminal_press("p");
	const char *paused = terminal_expect("p go on");

	pass_time(1500);
	assert_string_equal(terminal_text(false), paused);
	terminal_press("w");
	terminal_expect("Saved ");
	json_t *summary = parse_json(shell_ok("'%s' report summary *.trace --json", TRACECTL)->out);

	assert_true(json_is_true(json_at(summary, "capture.complete")));
	assert_contains(json_dumps(json_at(summary, "rows"), 0), "stock_lock");
	/* It ends with the frame on the screen, and not with the key. */
	time_t end = (json_int_at(summary, "capture.realtime_ns") + json_int_at(summary, "capture.to_ns")) /
		     (int64_t)NS_PER_SEC;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "PAUSED %T", localtime(&end));
	assert_contains(paused, stamp);
	terminal_press("p");
	WAIT_UNTIL(!strstr(terminal_text(false), stamp + strlen("PAUSED ")));
}

static void keys_sort_open_pause_and_save(void **state)
{
	struct process *shop = workload_start(ARGV(WORKLOAD("late_trouble"), "lock", "shop"));
	struct process *odd = workload_start(ARGV(WORKLOAD("late_trouble"), "none", HOSTILE_NAME));

	start_top("NO_COLOR=", fmt("%d %d", shop->pid, odd->pid));
	terminal_expect("No problem found");
	workload_go(shop);
	assert_true(comes_before(terminal_expect("waiting in  check_stock"), "\nshop/", "\n\\x1b"));
	assert_contains(terminal_text(true), "\033[35m");
	terminal_press("s");
	assert_true(comes_before(terminal_expect("by name"), "\n\\x1b", "\nshop/"));
	terminal_expect(HOSTILE_SHOWN);

	terminal_press("Down Enter");
	terminal_expect("mutex stock_lock");
	terminal_press("s Down");
	terminal_press("Enter");
	assert_contains(terminal_expect("Stacks of clerk/"), "  check_stock\n");
	terminal_press("Escape");
	terminal_expect("all threads");
	terminal_press("Left");
	assert_lacks(terminal_expect("SERVICE"), "MEMORY");

	terminal_resize(12, 3);
	WAIT_UNTIL(strstr(terminal_text(false), "q quit  ? h~"));
	terminal_resize(140, 30);
	assert_contains(terminal_expect("MEMORY"), "q quit");
	check_pause_and_save();
	terminal_press("q");
	terminal_expect("A capture is in shop-");
	assert_string_equal(terminal_state("#{alternate_on}"), "0");
}

static void start_on_idle_process(const char *environment)
{
	struct process *calm = workload_start(ARGV(WORKLOAD("late_trouble"), "none", "calm日"));

	start_top(environment, fmt("%d", calm->pid));
	terminal_expect("q quit");
	assert_string_equal(terminal_state("#{alternate_on} #{cursor_flag}"), "1 0");
}

static void no_color_and_no_utf8_then_ctrl_c(void **state)
{
	start_on_idle_process("NO_COLOR=1 LC_ALL=C");
	assert_contains(terminal_expect("all threads"), "calm\\u65e5");
	const char *styled = terminal_text(true);

	/* tmux says that it is back to the default colours, which are 39 and 49, after each attribute. */
	for (int colour = 0; colour <= 8; colour++) {
		assert_lacks(styled, fmt("\033[3%d", colour));
		assert_lacks(styled, fmt("\033[4%d", colour));
	}
	terminal_press("C-c");
	assert_restored(0);
}

static void crash_restores_the_terminal(void **state)
{
	start_on_idle_process("");
	shell_ok("kill -SEGV $(cat pid)");
	assert_restored(128 + SIGSEGV);
}

static void dumb_terminal_gets_text(void **state)
{
	require_full();
	struct process *calm = workload_start(ARGV(WORKLOAD("late_trouble"), "none", "calm"));

	start_top("TERM=dumb", fmt("%d --frames 1", calm->pid));
	assert_restored(0);
	assert_contains(terminal_text(false), "SERVICE");
}

LIVE_MAIN(LIVE_TEST(keys_sort_open_pause_and_save), LIVE_TEST(no_color_and_no_utf8_then_ctrl_c),
	  LIVE_TEST(crash_restores_the_terminal), LIVE_TEST(dumb_terminal_gets_text))
