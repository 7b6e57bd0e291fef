/* On each path through a lock or heap function, a call has one beginning and one end, with the result that the program
 * saw. `make test-libc` runs the tests named glibc_* on other versions. */
#include <fcntl.h>

#include "proto/events.h"
#include "tests/harness/live.h"
#include "tests/workloads/call_paths.h"

#define MOST_THREADS 4

static const enum event_type before_types[MADE_KINDS] = {
	[MADE_MALLOC] = EV_BEFORE_MALLOC,
	[MADE_REALLOC] = EV_BEFORE_REALLOC,
	[MADE_CALLOC] = EV_BEFORE_CALLOC,
	[MADE_LOCK] = EV_BEFORE_PTHREAD_MUTEX_LOCK,
	[MADE_TRYLOCK] = EV_BEFORE_PTHREAD_MUTEX_TRYLOCK,
	[MADE_UNLOCK] = EV_BEFORE_PTHREAD_MUTEX_UNLOCK,
	[MADE_RDLOCK] = EV_BEFORE_PTHREAD_RWLOCK_RDLOCK,
	[MADE_WRLOCK] = EV_BEFORE_PTHREAD_RWLOCK_WRLOCK,
	[MADE_RWUNLOCK] = EV_BEFORE_PTHREAD_RWLOCK_UNLOCK,
	[MADE_SIGNAL] = EV_BEFORE_PTHREAD_COND_SIGNAL,
	[MADE_BROADCAST] = EV_BEFORE_PTHREAD_COND_BROADCAST,
};

struct thread {
	uint32_t tid;
	bool is_compared, is_in_call;
	size_t next; /* among the calls that were made */
};

struct comparison {
	struct made_call *calls;
	size_t count, matched;
	bool has_inner_calls;
	struct thread threads[MOST_THREADS];
};

static struct thread *thread_of(struct comparison *comparison, uint32_t tid)
{
	struct thread *thread = comparison->threads;

	while (thread->tid && thread->tid != tid)
		check(++thread < comparison->threads + MOST_THREADS, "thread %u is one too many", tid);
	thread->tid = tid;
	return thread;
}

static bool is_noted(const struct entry *entry)
{
	for (unsigned kind = 0; kind < MADE_KINDS; kind++)
		if (entry->type == before_types[kind] || entry->type == before_types[kind] + 1U)
			return true;
	return false;
}

/* The C library takes locks for itself, as an allocator does, and its functions call one another. */
static bool is_made_by_workload(const struct reader *reader, const struct entry *entry)
{
	const struct location *site = dictionary_location(reader_dictionary(reader), entry->location);
	const char *name = site && site->symbol ? site->symbol : "";

	return starts_with(name, "use_") || starts_with(name, "work") || starts_with(name, "meet") ||
	       starts_with(name, "contend");
}

static void compare(struct comparison *comparison, struct thread *thread, const struct entry *entry)
{
	while (thread->next < comparison->count && comparison->calls[thread->next].tid != thread->tid)
		thread->next++;
	check(thread->next < comparison->count, "%s was never made", event_by_type(entry->type)->name);
	const struct made_call *call = &comparison->calls[thread->next];
	uint32_t type = before_types[call->kind] + thread->is_in_call;
	uint64_t result = entry->arg[entry->arg_count - 1];

	/* A function that it jumps to has the same caller. */
	if (comparison->has_inner_calls && thread->is_in_call && entry->type != type && entry->type != type - 1 &&
	    entry->arg[0] == call->first)
		return;
	check(entry->type == type && entry->arg[0] == call->first && (!thread->is_in_call || result == call->result),
	      "call %zu is %s of %#jx with the result %#jx, and the capture has %s of %#jx with %#jx", thread->next,
	      event_by_type(type)->name, (uintmax_t)call->first, (uintmax_t)call->result,
	      event_by_type(entry->type)->name, (uintmax_t)entry->arg[0], (uintmax_t)result);
	comparison->matched += thread->is_in_call;
	thread->next += thread->is_in_call;
	thread->is_in_call = !thread->is_in_call;
}

/* If `has_inner_calls`, only the calls that the workload itself makes are compared. */
static void check_capture(const char *capture, const struct process *workload, bool has_inner_calls)
{
	uint64_t marker = truth(workload, "marker");
	struct reader *reader = capture_open(capture);
	struct comparison comparison = {.has_inner_calls = has_inner_calls};
	char *bytes;
	size_t size;

	assert_lossless(capture);
	assert_int_equal(read_file_at(AT_FDCWD, "calls", 4 * MIB, &bytes, &size), 0);
	comparison.calls = at_test_end(free, bytes);
	comparison.count = size / sizeof(struct made_call);
	ENTRY_FOREACH(entry, reader) {
		if (entry->type == EV_AFTER_PTHREAD_MUTEX_INIT && entry->arg[0] == marker)
			thread_of(&comparison, entry->tid)->is_compared ^= true;
		if (!is_noted(entry) || !thread_of(&comparison, entry->tid)->is_compared ||
		    (has_inner_calls && !is_made_by_workload(reader, entry)))
			continue;
		compare(&comparison, thread_of(&comparison, entry->tid), entry);
		if (entry->type == EV_AFTER_MALLOC && !strstr(capture, "musl"))
			check(starts_with(entry_stack(reader, entry), "use_heap < work"), "a malloc has the stack %s",
			      entry_stack(reader, entry));
	}
	assert_true(comparison.count > 5000);
	assert_int_equal(comparison.matched, comparison.count);
}

static void check_calls(const char *program, const char *return_probes, bool has_inner_calls)
{
	const char *const *settings = ARGV("--zones", "pthread,heap", "--return-probes", return_probes);

	check_capture(program, record_launched(program, settings, ARGV(WORKLOAD(program))), has_inner_calls);
}

/* Such a process has other sites for the shortcuts that glibc takes while there is one thread. */
static void glibc_calls_of_a_process_that_has_threads(void **state)
{
	check_capture(
		"capture",
		record_attached("capture", ARGV("--zones", "pthread,heap"), ARGV(WORKLOAD("call_paths"), "attach")),
		false);
}

static void glibc_calls(void **state)
{
	check_calls("call_paths", "off", false);
}

static void glibc_calls_with_return_probes(void **state)
{
	check_calls("call_paths", "on", false);
}

static void glibc_calls_in_a_static_program(void **state)
{
	check_calls("call_paths-static", "off", false);
}

static void musl_calls(void **state)
{
	check_calls("call_paths-musl", "off", true);
}

static void jemalloc_calls(void **state)
{
	check_calls("call_paths-jemalloc", "off", true);
}

LIVE_MAIN(LIVE_TEST(glibc_calls), LIVE_TEST(glibc_calls_of_a_process_that_has_threads),
	  LIVE_TEST(glibc_calls_with_return_probes), LIVE_TEST(glibc_calls_in_a_static_program), LIVE_TEST(musl_calls),
	  LIVE_TEST(jemalloc_calls))
