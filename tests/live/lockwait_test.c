/* The lockwait zone: the kind, object, name, holder and both stacks of every way to wait on a futex. */
#include "proto/events.h"
#include "tests/harness/answers.h"

static const struct scene {
	const char *scene, *kind;
	const char *name; /* NULL for a lock outside every variable of the program */
	const char *waits_in, *released_in;
	bool has_holder, hidden_object;
} scenes[] = {
	{"shared", "mutex", NULL, "want_mutex", "keep_mutex", true},
	{"heap", "mutex", NULL, "want_mutex", "keep_mutex", true},
	{"plain", "mutex", "plain_mutex", "want_mutex", "keep_mutex", true},
	{"member", "mutex", "account+0x8", "want_mutex", "keep_mutex", true},
	{"timed", "mutex", "timed_mutex", "want_mutex_timed", "keep_mutex", true},
	{"recursive", "mutex", "recursive_mutex", "want_mutex", "keep_twice", true},
	{"checked", "mutex", "checked_mutex", "want_mutex", "keep_mutex", true},
	{"robust", "mutex", "robust_mutex", "want_mutex", "keep_mutex", true},
	{"inheriting", "mutex", "inheriting_mutex", "want_mutex", "keep_mutex", true},
	{"write_read", "rwlock", "write_read_lock", "want_to_read", "keep_for_writing", true},
	{"write_write", "rwlock", "write_write_lock", "want_to_write", "keep_for_writing", true},
	{"read_write", "rwlock", "read_write_lock", "want_to_write", "keep_for_reading"},
	{"condition", "condition", "idle_condition", "want_condition", "keep_condition"},
	{"relock", "mutex", "relocked_mutex", "want_relock", "keep_relock", true},
	{"semaphore", "semaphore", "semaphore", "want_semaphore", "keep_semaphore"},
	{"timed_semaphore", "semaphore", "timed_semaphore", "want_semaphore_timed", "keep_semaphore"},
	{"barrier", "barrier", "barrier", "want_barrier", "keep_barrier"},
	{"join", "join", NULL, "want_join", "", true, true},
	{"stream", "libc-internal", NULL, "want_stream", "keep_stream", true, true},
	{"once", "libc-internal", "once", "want_once", "keep_once"},
	{"word", "futex", "bare_word", "want_word", "keep_word"},
};

static uint64_t truth_of(const struct process *workload, const struct scene *scene, const char *key)
{
	return truth(workload, fmt("%s.%s", scene->scene, key));
}

/* The waiter's last wait that the keeper ended. */
static struct entry last_wait(uint32_t waiter, uint32_t keeper)
{
	struct entry latest = {0}, found = {0};

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->tid != waiter)
			continue;
		if (entry->type == EV_LOCK_WAIT_BEGIN || entry->type == EV_SYNC_WAIT)
			latest = *entry;
		else if (entry->type == EV_LOCK_WAKE && entry->as.LOCK_WAKE.releaser == keeper)
			found = latest;
	}
	return found;
}

/* In glibc 2.17 some functions are assembly without unwind information, so stacks end there. tests/live/libc/run sets
 * the variable. */
static const char *expected_stack(const char *caller, const char *whole)
{
	if (!streq(getenv("TRACERD_TEST_GLIBC") ?: "", "2.17"))
		return whole;
	if (streq(caller, "keep_condition"))
		return "pthread_cond_signal < [incomplete]";
	if (streq(caller, "keep_barrier") || streq(caller, "want_barrier"))
		return "pthread_barrier_wait < [incomplete]";
	return whole;
}

static void check_scene(const struct process *workload, json_t *report, const struct scene *scene, bool stacks)
{
	uint32_t keeper = truth_of(workload, scene, "keeper");
	struct entry wait = last_wait(truth_of(workload, scene, "waiter"), keeper);

	check(wait.type, "%s: no wait was ended by the keeper", scene->scene);
	json_t *row = row_with(report, "address", fmt("%#jx", (uintmax_t)wait.as.LOCK_WAIT_BEGIN.object));

	check(scene->hidden_object || wait.as.LOCK_WAIT_BEGIN.object == truth_of(workload, scene, "object"),
	      "%s: the object is %s", scene->scene, json_text_at(row, "name"));
	check(streq(json_text_at(row, "kind"), scene->kind), "%s: a %s", scene->scene, json_text_at(row, "kind"));
	check(wait.as.LOCK_WAIT_BEGIN.holder == (scene->has_holder ? keeper : 0) && !wait.as.LOCK_WAIT_BEGIN.dead_owner,
	      "%s: the holder is %ju, the dead owner %ju", scene->scene, (uintmax_t)wait.as.LOCK_WAIT_BEGIN.holder,
	      (uintmax_t)wait.as.LOCK_WAIT_BEGIN.dead_owner);
	if (scene->name)
		assert_string_equal(json_text_at(row, "name"), scene->name);
	assert_int_equal(json_int_at(row, "holders.0.tid"), keeper);
	if (stacks) {
		assert_contains(joined(json_at(row, "waiters.0.stack")),
				expected_stack(scene->waits_in, fmt("%s < waiter", scene->waits_in)));
		assert_contains(joined(json_at(row, "holders.0.stack")),
				expected_stack(scene->released_in, scene->released_in));
	} else {
		assert_string_equal(joined(json_at(row, "waiters.0.stack")), "");
	}
}

static void check_scenes(const struct process *workload, bool stacks)
{
	json_t *all = tracectl_json("report", "locks", "capture", "--idle");
	const char *contention = tracectl_ok("report", "locks", "capture", "--json")->out;

	assert_lossless("capture");
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++)
		check_scene(workload, all, &scenes[i], stacks);
	assert_contains(contention, "relocked_mutex");
	assert_lacks(contention, "idle_condition");
	assert_int_equal(row_count(tracectl_json("report", "deadlock", "capture")), 0);
}

static void waits_are_told_apart(void **state)
{
	check_scenes(record_attached("capture", ALL_ZONES, ARGV(WORKLOAD("lock_kinds"))), true);
	json_t *report = tracectl_json("report", "locks", "capture", "--idle");

	/* A condition wait gives its mutex up, and a recursive mutex is held once however often it is taken. */
	assert_int_equal(json_int_at(row_named(report, "condition_mutex"), "hold_count"), 2);
	assert_int_equal(json_int_at(row_named(report, "recursive_mutex"), "hold_count"), 2);
}

static void in_a_static_program_and_without_stacks(void **state)
{
	check_scenes(record_attached("capture", ARGV("--zones", "lockwait", "--stacks", "none"),
				     ARGV(WORKLOAD("lock_kinds-static"))),
		     false);
}

static void futexes_of_unknown_kind_get_no_clean_bill(void **state)
{
	struct process *workload =
		record_attached("capture", ARGV("--zones", "lockwait"), ARGV(WORKLOAD("lock_kinds")));
	const char *text = tracectl_ok("report", "locks", "capture", "--tid", truth_text(workload, "word.waiter"))->out;

	assert_lacks(text, "No thread waited for a lock.");
	assert_contains(text, "Other futexes may be locks");
}

static void without_debug_symbols(void **state)
{
	require_bpf();
	check_scenes(run_ok(without_debug_files(ARGV(TRACECTL, "record", "-o", "capture", "--zones", "sched,lockwait",
						     "--", WORKLOAD("lock_kinds")))),
		     true);
}

static struct process *all_blocked(void)
{
	require_bpf();
	struct process *workload = workload_start(ARGV(WORKLOAD("lock_kinds")));

	workload_go(workload);
	process_expect(workload, "blocked");
	return workload;
}

static void waits_from_before_the_attach_are_in_the_resync(void **state)
{
	struct process *workload = all_blocked();

	daemon_start();
	tracectl_ok("start", "--name", "capture", "-o", "capture", "--zones", "lockwait", "-p",
		    fmt("%d,%s", workload->pid, truth_text(workload, "shared.keeper")));
	process_wait_ok(workload);
	detach("capture");
	check_scenes(workload, true);
	assert_true(summary_of("capture")->counts[EV_SYNC_WAIT] >= ARRAY_SIZE(scenes));
}

static void holder_in_a_process_that_is_not_traced_is_unknown(void **state)
{
	struct process *workload = all_blocked();

	attach("capture", ARGV("--zones", "lockwait", "--children", "none"), workload->pid);
	detach("capture");
	json_t *row =
		row_with(tracectl_json("report", "locks", "capture"), "address", truth_text(workload, "shared.object"));

	assert_true(json_is_null(json_at(row, "holders.0.tid")));
	assert_contains(tracectl_ok("report", "deadlock", "capture")->out, "whose holder is unknown");
}

LIVE_MAIN(LIVE_TEST(waits_are_told_apart), LIVE_TEST(in_a_static_program_and_without_stacks),
	  LIVE_TEST(futexes_of_unknown_kind_get_no_clean_bill), LIVE_TEST(without_debug_symbols),
	  LIVE_TEST(waits_from_before_the_attach_are_in_the_resync),
	  LIVE_TEST(holder_in_a_process_that_is_not_traced_is_unknown))
