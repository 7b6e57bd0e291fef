/* Each pthread and heap call gives one pair of entries, with the arguments and result that the program saw. */
#include <inttypes.h>
#include <sys/syscall.h>

#include "proto/events.h"
#include "tests/harness/live.h"

#define ZONES ARGV("--zones", "syscall,pthread,heap")

static const char *expected_calls(const struct process *workload, const char *section)
{
	const char *line = strstr(workload->out, fmt("section %s\n", section)), *text = "";

	assert_non_null(line);
	while ((line = strchr(line, '\n')) && !starts_with(++line, "section "))
		if (starts_with(line, "expect "))
			text = fmt("%s%.*s\n", text, (int)strcspn(line, "\n"), line);
	return text;
}

static const char *entry_line(const struct entry *entry)
{
	const char *line = fmt("expect %s", event_by_type(entry->type)->name);

	for (unsigned i = 0; i < entry->arg_count; i++)
		line = fmt("%s %" PRIx64, line, entry->arg[i]);
	return line;
}

static bool is_call(const struct entry *entry)
{
	enum zone zone = event_by_type(entry->type)->zone;

	return zone == ZONE_PTHREAD || zone == ZONE_HEAP;
}

/* pthread_create and pthread_join allocate and lock for themselves: only what is outside them is compared. */
static const char *recorded_calls(const struct process *workload, unsigned section)
{
	uint64_t pid = truth(workload, "pid");
	unsigned markers = 0;
	bool inside_libc = false;
	const char *text = "";

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->tid != pid)
			continue;
		markers += entry->type == EV_SYSCALL_ENTRY && entry->as.SYSCALL_ENTRY.number == SYS_getppid;
		if (entry->type == EV_AFTER_PTHREAD_CREATE || entry->type == EV_AFTER_PTHREAD_JOIN)
			inside_libc = false;
		if (markers == 2 * section + 1 && is_call(entry) && !inside_libc)
			text = fmt("%s%s\n", text, entry_line(entry));
		if (entry->type == EV_BEFORE_PTHREAD_CREATE || entry->type == EV_BEFORE_PTHREAD_JOIN)
			inside_libc = true;
	}
	return text;
}

static void check_calls(const struct process *workload)
{
	static const char *const sections[] = {"mutexes",     "conditions",  "threads",
					       "other_locks", "allocations", "nested_allocations"};
	const char *differences = "";

	assert_lossless("capture");
	for (unsigned i = 0; i < ARRAY_SIZE(sections); i++) {
		const char *expected = expected_calls(workload, sections[i]), *recorded = recorded_calls(workload, i);

		assert_true(count_lines(expected) >= 10);
		if (!streq(expected, recorded))
			differences =
				fmt("%s%s were:\n%sbut recorded as:\n%s", differences, sections[i], expected, recorded);
	}
	check(!*differences, "%s", differences);
}

static void launched(void **state)
{
	struct process *workload = record_launched("capture", ZONES, ARGV(WORKLOAD("every_call")));
	const struct trace_summary *summary = summary_of("capture");

	check_calls(workload);
	for (unsigned type = EV_BEFORE_PTHREAD_CREATE; type <= EV_AFTER_PTHREAD_BARRIER_WAIT; type++)
		check(summary->counts[type] > 0, "no %s", event_by_type(type)->name);
	for (unsigned type = EV_BEFORE_MALLOC; type <= EV_AFTER_VALLOC; type++)
		check(summary->counts[type] > 0, "no %s", event_by_type(type)->name);
	assert_int_equal(summary->counts[EV_MAIN], 1);
	assert_int_equal(summary->counts[EV_THREAD_MAIN], 1);
	assert_int_equal(count_with_arg("capture", THREAD_MAIN, routine, truth(workload, "routine")), 1);
}

static void attached(void **state)
{
	check_calls(record_attached("capture", ZONES, ARGV(WORKLOAD("every_call"))));
}

static void with_return_probes(void **state)
{
	check_calls(record_launched("capture", argv_join(ZONES, ARGV("--return-probes", "on")),
				    ARGV(WORKLOAD("every_call"))));
}

static void calls_are_located_in_their_caller(void **state)
{
	struct reader *reader;
	unsigned found = 0;

	record_launched("capture", ZONES, ARGV(WORKLOAD("every_call")));
	reader = capture_open("capture");
	ENTRY_FOREACH(entry, reader) {
		const struct location *location = dictionary_location(reader_dictionary(reader), entry->location);

		if (entry->type != EV_BEFORE_PTHREAD_COND_SIGNAL || entry->tid == entry->pid)
			continue;
		assert_non_null(location);
		assert_non_null(location->symbol);
		assert_string_equal(location->symbol, "signaller");
		found++;
	}
	assert_int_equal(found, 1);
}

LIVE_MAIN(LIVE_TEST(launched), LIVE_TEST(attached), LIVE_TEST(with_return_probes),
	  LIVE_TEST(calls_are_located_in_their_caller))
