/* Stacks through Debian's own binaries, which have neither frame pointers nor symbols: whole, and as eu-stack has them.
 */
#include "tests/harness/live.h"

#define ZONES ARGV("--zones", "sched,lockwait,heap")

struct mapping {
	uint32_t image;
	uint64_t low;
};

static void assert_complete_stacks(const char *capture)
{
	const struct trace_summary *summary = summary_of(capture);

	check(summary->stacks >= 100 && summary->incomplete_stacks * 100 <= summary->stacks,
	      "%ju of %ju stacks are incomplete", (uintmax_t)summary->incomplete_stacks, (uintmax_t)summary->stacks);
}

/* The addresses of a thread's frames in eu-stack's output. */
static const char *their_stack(const char *output, uint32_t tid)
{
	const char *line = strstr(output, fmt("TID %u:\n", tid)), *text = "";

	check(line, "eu-stack does not show thread %u:\n%s", tid, output);
	while ((line = strchr(line, '\n')) && *++line == '#')
		text = fmt("%s %jx", text, (uintmax_t)strtoull(strchr(line, ' '), NULL, 16));
	return text;
}

static const char *our_stack(const struct dictionary *dictionary, uint32_t id, const struct mapping *mappings,
			     size_t count)
{
	const struct stack *stack = dictionary_stack(dictionary, id);
	const char *text = "";

	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct location *location = dictionary_location(dictionary, stack->frames[i]);
		uint64_t address = location->offset;

		for (size_t at = 0; at < count; at++)
			if (mappings[at].image == location->image)
				address = location->offset + mappings[at].low -
					  dictionary_image(dictionary, location->image)->base;
		text = fmt("%s %jx", text, (uintmax_t)address);
	}
	return text;
}

/* Compares each block of each thread with where eu-stack finds it. Returns how many differ. A server's timers wake some
 * of its threads all the time, so one look can catch such a thread elsewhere. */
static size_t compare_once(const char *capture, pid_t pid)
{
	struct mapping mappings[256];
	size_t count = 0, compared = 0, different = 0;

	attach(capture, ARGV("--zones", "sched,lockwait"), pid);
	detach(capture);
	const char *theirs = run_ok(ARGV("eu-stack", "-q", "-p", fmt("%d", pid)))->out;
	struct reader *reader = capture_open(capture);

	ENTRY_FOREACH(entry, reader) {
		if (entry->type == EV_SYNC_IMAGE && count < ARRAY_SIZE(mappings))
			mappings[count++] = (struct mapping){entry->as.SYNC_IMAGE.image, entry->as.SYNC_IMAGE.low};
	}
	reader = capture_open(capture);
	ENTRY_FOREACH(entry, reader) {
		if ((entry->type != EV_SYNC_THREAD && entry->type != EV_SWITCH_OUT) || !entry->stack)
			continue;
		const char *ours = our_stack(reader_dictionary(reader), entry->stack, mappings, count);

		compared++;
		if (!streq(ours, their_stack(theirs, entry->tid))) {
			print_message("thread %u\n  ours:    %s\n  eu-stack:%s\n", entry->tid, ours,
				      their_stack(theirs, entry->tid));
			different++;
		}
	}
	assert_true(compared >= 2);
	return different;
}

static void assert_same_as_eu_stack(pid_t pid)
{
	require_program("eu-stack");
	for (int attempt = 0; attempt < 5; attempt++)
		if (compare_once(fmt("look%d", attempt), pid) == 0)
			return;
	live_fail("the stacks differ from eu-stack's");
}

static void memcached_stacks(void **state)
{
	struct server *server = memcached_start(NULL);

	attach("capture", ZONES, server->process->pid);
	memcached_exercise(server, 2000);
	detach("capture");
	assert_complete_stacks("capture");
	assert_same_as_eu_stack(server->process->pid);
}

static void redis_stacks(void **state)
{
	struct server *server = redis_start(NULL);

	attach("capture", ZONES, server->process->pid);
	redis_exercise(server, 2000);
	detach("capture");
	assert_complete_stacks("capture");
	assert_same_as_eu_stack(server->process->pid);
}

static void pigz_stacks(void **state)
{
	require_program("pigz");
	shell_ok("seq 1500000 > input");
	record_launched("capture", ZONES, ARGV("pigz", "-k", "-p", "4", "-b", "32", "input"));
	assert_complete_stacks("capture");

	/* Nobody reads its output, so all of its threads come to rest. */
	shell_ok("mkfifo full");
	struct process *pigz = spawn(ARGV("sh", "-c", "exec pigz -c -p 4 input 1<> full"));

	WAIT_UNTIL(shell("test $(grep -l -E '^(1|202) ' /proc/%d/task/*/syscall | wc -l) = 6", pigz->pid)->status == 0);
	assert_same_as_eu_stack(pigz->pid);
}

LIVE_MAIN(LIVE_TEST(memcached_stacks), LIVE_TEST(redis_stacks), LIVE_TEST(pigz_stacks))
