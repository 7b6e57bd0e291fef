/* The harness of the live tests, which run the real programs on the real kernel. docs/testing.md shows a whole test.
 *
 * Each test starts in an empty scratch directory, its working directory, with TRACERD_SOCKET pointing into it.
 * Whatever a helper returns belongs to the test: when it ends, pass or fail, its processes and all their descendants
 * are killed and reaped, its memory is freed and its directory removed. A helper that cannot do its job fails the test.
 */
#pragma once

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>
#include <unistd.h>

#include <cmocka.h>
#include <jansson.h>

#include "lib/trace/reader.h"

/* The test program (live.c) */

/* Ends the file: LIVE_MAIN(LIVE_TEST(a), LIVE_TEST(b)). Its arguments are globs of the tests to run, or --list. */
#define LIVE_TEST(function) cmocka_unit_test_setup_teardown(function, live_setup, live_teardown)
#define LIVE_MAIN(...)                                                  \
	int main(int argc, char **argv)                                 \
	{                                                               \
		const struct CMUnitTest tests[] = {__VA_ARGS__};        \
                                                                        \
		return live_main(argc, argv, tests, ARRAY_SIZE(tests)); \
	}
int live_main(int argc, char **argv, const struct CMUnitTest *tests, size_t count);
int live_setup(void **state);
int live_teardown(void **state);

void live_fail(const char *format, ...) _printf_(1, 2) __attribute__((noreturn));
void live_skip(const char *format, ...) _printf_(1, 2) __attribute__((noreturn));
/* Fails with a message unless the condition holds. */
#define check(condition, ...) ((condition) ? (void)0 : live_fail(__VA_ARGS__))
#define assert_contains(text, part) check(strstr(text, part), "\"%s\" is missing from:\n%s", part, text)
#define assert_lacks(text, part) check(!strstr(text, part), "\"%s\" should not be in:\n%s", part, text)

/* Skips the test and says why; with CI=true, fails it. The helpers that record call it themselves. */
void require_bpf(void);
/* Whether that check of `tracectl doctor` passes. */
bool kernel_has(const char *name);
/* Skips unless the program is on PATH; with CI=true, fails. */
void require_program(const char *name);
/* Skips with this reason unless the file can be read; with CI=true, fails. */
void require_file(const char *path, const char *why_absent);
/* Skips outside a QEMU guest (TRACERD_TEST_GUEST=1): for tests that trace the whole machine or change it. */
void require_guest(void);
bool in_guest(void);
/* Skips unless TRACERD_TEST_FULL=1, as in `make test-full`: for slow tests. */
void require_full(void);
bool in_full_run(void);

/* Runs when the test ends, last first, after its processes are gone. Returns `pointer`. */
void *at_test_end(void (*destructor)(void *), void *pointer);
char *fmt(const char *format, ...) _printf_(1, 2) __attribute__((returns_nonnull));

/* Absolute paths, found from the test program's own. */
const char *build_path(const char *relative);
const char *source_path(const char *relative);
const char *scratch_path(const char *relative);
#define TRACECTL build_path("tracectl")
#define TRACERD build_path("tracerd")
#define WORKLOAD(name) build_path(fmt("tests/workloads/%s", name))

char *file_text(const char *path);
void file_write(const char *path, const char *text);
size_t count_lines(const char *text);

/* TRACERD_TEST_TIME_SCALE, 1 unless set. It stretches every time limit here; use it on your own. */
unsigned time_scale(void);
/* The CLOCK_MONOTONIC time at which a wait that begins now fails: 60 s on, times the scale. */
uint64_t wait_deadline(void);
/* For states that nothing announces. */
#define WAIT_UNTIL(condition)                                     \
	for (uint64_t deadline_ = wait_deadline(); !(condition);) \
	wait_step(deadline_, #condition)
void wait_step(uint64_t deadline_ns, const char *what);

/* Processes (process.c) */

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})
/* Both lists in one. Either may be NULL. */
const char *const *argv_join(const char *const *first, const char *const *second);

struct process {
	pid_t pid; /* also its process group */
	const char *command;
	char *out, *err; /* all that it has written so far; any helper that waits may move them */
	size_t out_size, err_size;
	int status;              /* once it has been waited for: the exit code, or 128 + the signal */
	uint64_t peak_rss_bytes; /* likewise known at its end */
};

/* In the background, with a pipe as its input. For another environment, run it through env(1). */
struct process *spawn(const char *const *argv);
/* Closes its input, waits for its end and returns its status. */
int process_wait(struct process *process);
/* The same, and fails unless the status is 0. */
struct process *process_wait_ok(struct process *process);
/* Sends the signal, then waits. */
int process_end(struct process *process, int signal);
bool process_is_running(struct process *process);
void process_send(struct process *process, const char *text);
/* Waits until the text is anywhere in its standard output or error. */
void process_expect(struct process *process, const char *text);
/* Waits for the end of a process that the test did not start directly, such as a worker. */
void wait_gone(pid_t pid);
/* The live children of a process; returns how many there are. */
size_t children_of(pid_t parent, pid_t *found, size_t limit);
/* Lets time pass, while the output of processes is still read. Not scaled. */
void pass_time(unsigned ms);

/* To its end, with no input. */
struct process *run(const char *const *argv);
struct process *run_ok(const char *const *argv);
/* With five times the usual time limit: an emulated machine takes minutes to start a browser. */
struct process *run_slow(const char *const *argv);
#define shell(...) run(ARGV("sh", "-c", fmt(__VA_ARGS__)))
#define shell_ok(...) run_ok(ARGV("sh", "-c", fmt(__VA_ARGS__)))
#define tracectl(...) run(ARGV(TRACECTL, __VA_ARGS__))
#define tracectl_ok(...) run_ok(ARGV(TRACECTL, __VA_ARGS__))
/* It ended with this status, and its standard error is one message that holds `part`. */
void assert_refused(const struct process *process, int status, const char *part);

/* Workloads and recording (recording.c); the workload's side is tests/workloads/workload.h */

/* Starts it and waits until it is in workload_ready(). */
struct process *workload_start(const char *const *argv);
/* Lets it out of workload_ready() or workload_pause(). */
void workload_go(struct process *workload);
/* The last line KEY=VALUE of the standard output. Numbers are decimal or 0x hexadecimal. */
const char *truth_text(const struct process *process, const char *key);
uint64_t truth(const struct process *process, const char *key);

/* A daemon with ./control.sock, ./state and ./config, which is where tracectl looks. Returns once it listens. */
struct process *daemon_start(void);
struct process *daemon_start_with(const char *const *more_arguments);

/* `tracectl record -o DIR SETTINGS -- COMMAND`, which must succeed. `settings` may be NULL. */
struct process *record_launched(const char *dir, const char *const *settings, const char *const *command);
/* Starts a workload, attaches when it is ready, lets it run to a good end and waits until the capture is complete.
 * Name the zones, or the default overhead limit may shed some. */
struct process *record_attached(const char *dir, const char *const *settings, const char *const *command);
/* Its two halves, through the test's daemon, which is started if there is none. `dir` is the capture's name too. */
void attach(const char *dir, const char *const *settings, pid_t pid);
void detach(const char *dir);

/* Reading (reading.c) */

struct reader *capture_open(const char *path);
#define ENTRY_FOREACH(each, reader_expression)                                      \
	for (struct reader *reader_ = (reader_expression); reader_; reader_ = NULL) \
		for (const struct entry *(each); ((each) = reader_next(reader_));)
/* Reads it all. Entries by type are in ->counts[EV_...]. */
const struct trace_summary *summary_of(const char *path);
/* The same, and fails unless the capture is complete with nothing lost. */
const struct trace_summary *assert_lossless(const char *path);
/* All its warnings, one a line. */
const char *warnings_of(const struct trace_summary *summary);
/* The entries of this type whose argument has this value: count_with_arg(path, AFTER_MALLOC, size, 64). */
#define count_with_arg(path, type, name, value) count_with_arg_at(path, EV_##type, EVENT_ARG_INDEX(type, name), value)
uint64_t count_with_arg_at(const char *path, enum event_type type, unsigned arg, uint64_t value);
/* An entry's string, "" if it has none. */
const char *entry_text(const struct entry *entry, unsigned index);
/* Its stack as "inner < outer", with "?" for a frame that has no symbol. */
const char *entry_stack(const struct reader *reader, const struct entry *entry);

json_t *parse_json(const char *text);
/* An array of the objects on its lines. */
json_t *parse_json_lines(const char *text);
#define tracectl_json(...) parse_json(tracectl_ok(__VA_ARGS__, "--json")->out)
/* By a path such as "rows.0.name". json_find gives NULL where the others fail. */
json_t *json_find(json_t *root, const char *path);
json_t *json_at(json_t *root, const char *path);
int64_t json_int_at(json_t *root, const char *path);
const char *json_text_at(json_t *root, const char *path);

/* Servers (servers.c) */

struct server {
	struct process *process; /* the server, or the wrapper */
	const char *socket;      /* a Unix socket, relative to the scratch directory */
};

/* They return once it answers. `wrapper` may be NULL, or ARGV(TRACECTL, "record", "-o", "capture", "--"). */
struct server *memcached_start(const char *const *wrapper);
struct server *redis_start(const char *const *wrapper);
/* Two workers, which serve the scratch directory. `http` and `site` are more directives for those two blocks. */
struct server *nginx_start(const char *const *wrapper, const char *http, const char *site);
/* A new cluster without autovacuum, as the user postgres. `options` are more arguments for the server, or NULL. */
struct server *postgres_start(const char *const *wrapper, const char *const *options);
/* The command line of a client such as psql or pgbench, which connects to that server. */
const char *const *postgres_client(const struct server *server, const char *program, const char *const *arguments);
/* Runs statements, which must succeed, and returns their rows. */
const char *postgres_sql(const struct server *server, const char *sql);
/* Stores that many keys over a few connections, and checks that each reads back. */
void memcached_exercise(const struct server *server, unsigned keys);
void redis_exercise(const struct server *server, unsigned keys);
/* Shuts it down in good order and returns the status of `process`. */
int server_stop(struct server *server);
