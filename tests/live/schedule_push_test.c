/* A schedule with a store: its pushes, its backlog, and the process that does the pushing. */
#include "tests/harness/schedules.h"
#include "tests/harness/store.h"

#define QUICK "every = 1d\nfor = 20ms\nzones = sched\n"

static void configure_pushing(const char *name, const char *url, const char *more)
{
	configure(fmt("captures.d/%s.conf", name), fmt("comm = %s\nstore = %s\n%s", puppet_name(), url, more));
}

/* Returns the setting. Only root can read the file. */
static const char *password_in_file(const char *password)
{
	file_write("password", fmt("%s\n", password));
	shell_ok("chmod 600 password");
	unsetenv("TRACERD_STORE_PASSWORD");
	return fmt("store-password-file = %s\n", scratch_path("password"));
}

static int64_t push_count(const char *name, const char *key)
{
	return json_int_at(schedule(name), fmt("push.%s", key));
}

static bool push_fails_with(const char *name, const char *part)
{
	return strstr(json_string_value(json_at(schedule(name), "push.fault")) ?: "", part);
}

static void captures_wait_out_an_outage_and_a_restart(void **state)
{
	struct store *store = store_start();

	named_puppet_start();
	configure_pushing("night", store->url, QUICK "service = shop\nlabel = release=v1\nkeep = 3\n");
	struct process *daemon = daemon_start();
	const char *sent = run_to_end("night");

	WAIT_UNTIL(push_count("night", "pushed") == 1);
	store_stop(store);
	const char *removed = run_to_end("night"), *first = run_to_end("night"), *second = run_to_end("night");

	WAIT_UNTIL(push_fails_with("night", store->address));
	assert_int_equal(push_count("night", "backlog"), 3);
	assert_int_equal(push_count("night", "removed_unsent"), 0);
	process_end(daemon, SIGKILL);

	configure_pushing("night", store->url, QUICK "service = shop\nlabel = release=v2\nkeep = 3\n");
	daemon_start();
	assert_int_equal(push_count("night", "backlog"), 3);
	const char *third = run_to_end("night"), *list = tracectl_ok("schedule", "list")->out;

	assert_contains(list, "BACKLOG");
	assert_contains(list, "the last push failed");
	assert_contains(list, fmt("retention removed 1 unsent capture; the last was %s,", removed));

	store_resume(store);
	WAIT_UNTIL(push_count("night", "backlog") == 0);
	assert_int_equal(push_count("night", "pushed"), 4);
	assert_int_equal(push_count("night", "removed_unsent"), 1);
	assert_true(json_is_null(json_at(schedule("night"), "push.fault")));
	/* Each has the labels of the time at which it was recorded. */
	assert_string_equal(store_sql(store,
				      "SELECT service, path, has(labels.value, 'v2') FROM tracerd.captures FINAL "
				      "ORDER BY path"),
			    fmt("shop\t%1$s/%2$s\t0\nshop\t%1$s/%3$s\t0\nshop\t%1$s/%4$s\t0\nshop\t%1$s/%5$s\t1\n",
				scratch_path("state/captures"), sent, first, second, third));
}

static void snapshot_is_pushed_over_tls_once_the_password_is_right(void **state)
{
	struct store *store = store_start_tls();

	named_puppet_start();
	configure_pushing("ring", store->url,
			  fmt("ring = 1h\nzones = sched\nstore-ca-file = %s\n%s", store->ca_file,
			      password_in_file("wrong-" STORE_PASSWORD)));
	struct process *daemon = daemon_start();

	WAIT_UNTIL(is_in_state("ring", "recording"));
	tracectl_ok("snapshot", "ring");
	WAIT_UNTIL(push_fails_with("ring", "password"));
	assert_int_equal(push_count("ring", "backlog"), 1);

	password_in_file(STORE_PASSWORD);
	daemon_reload(daemon);
	WAIT_UNTIL(push_count("ring", "pushed") == 1);
	assert_string_equal(store_sql(store, "SELECT count() FROM tracerd.captures FINAL"), "1\n");
	assert_lacks(tracectl_ok("schedule", "list", "--json")->out, STORE_PASSWORD);
	process_end(daemon, SIGTERM);
	assert_lacks(daemon->err, STORE_PASSWORD);
	assert_int_equal(
		shell("grep -rq " STORE_PASSWORD " state || zstd -dc state/captures/*/*.zst | grep -q " STORE_PASSWORD)
			->status,
		1);
	assert_string_equal(shell_ok("find state/captures -perm /o=rwx")->out, "");
}

static void unreadable_capture_does_not_hold_up_the_others(void **state)
{
	struct store *store = store_start();

	named_puppet_start();
	configure_pushing("night", store->url, fmt(QUICK "%s", password_in_file(STORE_PASSWORD)));
	unlink("password");
	struct process *daemon = daemon_start();
	const char *ruined = run_to_end("night");

	run_to_end("night");
	WAIT_UNTIL(push_fails_with("night", "password: No such file"));
	shell_ok("truncate -s 0 state/captures/%s/*", ruined);
	password_in_file(STORE_PASSWORD);
	daemon_reload(daemon);
	WAIT_UNTIL(push_count("night", "backlog") == 0);
	assert_int_equal(push_count("night", "pushed"), 1);
	assert_contains(tracectl_ok("schedule", "list")->out,
			fmt("1 capture can never be pushed; the last was %s: ", ruined));
}

static pid_t pusher_of(const struct process *daemon)
{
	return (pid_t)strtol(shell_ok("pgrep -P %d -f 'fleet push'", daemon->pid)->out, NULL, 10);
}

static void pusher_has_no_privileges_and_ends_with_the_daemon(void **state)
{
	struct silent_store store = silent_store_open();

	named_puppet_start();
	configure_pushing("night", store.url, fmt(QUICK "keep = 1\n%s", password_in_file(STORE_PASSWORD)));
	struct process *daemon = daemon_start();

	run_to_end("night");
	assert_contains(silent_store_await_login(store), STORE_PASSWORD);
	pid_t pusher = pusher_of(daemon);
	const char *status = shell_ok("tr -s ' \\t' ' ' </proc/%d/status", pusher)->out;

	assert_lacks(status, "\nUid: 0");
	assert_lacks(status, "\nGid: 0");
	assert_contains(status, "\nGroups: \n");
	assert_contains(status, "\nCapPrm: 0000000000000000\n");
	assert_contains(status, "\nNoNewPrivs: 1\n");
	assert_lacks(shell_ok("cat /proc/%d/cmdline /proc/%d/environ | tr '\\0' ' '", pusher, pusher)->out,
		     STORE_PASSWORD);
	assert_lacks(shell("ls -l /proc/%d/fd", pusher)->out, "state/schedules");
	assert_lacks(shell_ok("cat /proc/%d/maps", daemon->pid)->out, "libcurl");

	/* A push does not outlive its capture either. */
	run_to_end("night");
	wait_gone(pusher);
	silent_store_await_login(store);
	pusher = pusher_of(daemon);
	process_end(daemon, SIGKILL);
	wait_gone(pusher);
	daemon_start();
	assert_int_equal(push_count("night", "backlog"), 1);
	assert_int_equal(push_count("night", "removed_unsent"), 1);
}

static void login_in_the_environment_reaches_the_pusher_and_no_worker(void **state)
{
	struct silent_store store = silent_store_open();

	named_puppet_start();
	configure_pushing("ring", store.url, "ring = 1h\nzones = sched\n");
	setenv("TRACERD_STORE_PASSWORD", STORE_PASSWORD, 1);
	struct process *daemon = daemon_start();

	unsetenv("TRACERD_STORE_PASSWORD");
	WAIT_UNTIL(is_in_state("ring", "recording"));
	const char *environment = shell_ok("tr '\\0' '\\n' </proc/$(pgrep -P %d)/environ", daemon->pid)->out;

	assert_contains(environment, "PATH=");
	assert_lacks(environment, STORE_PASSWORD);
	tracectl_ok("snapshot", "ring");
	assert_contains(silent_store_await_login(store), STORE_PASSWORD);
}

static void adding_and_removing_say_what_would_not_be_pushed(void **state)
{
	const char *const *add = ARGV(TRACECTL, "schedule", "add", "night", "--comm", puppet_name(), "--every", "1d",
				      "--for", "1ms", "--zones", "process", "--store", silent_store_open().url);

	named_puppet_start();
	daemon_start();
	assert_refused(run(argv_join(add, ARGV("--store-password-file", scratch_path("absent")))), 1, "cannot read");
	run_ok(add);
	run_to_end("night");
	assert_contains(tracectl_ok("schedule", "remove", "night")->err, "1 of its captures had not been pushed");
	run_ok(add);
	assert_int_equal(push_count("night", "backlog"), 1);
}

static void password_in_a_setting_is_refused_and_not_repeated(void **state)
{
	configure_pushing("login", "http://me:" STORE_PASSWORD "@127.0.0.1:1", QUICK);
	configure_pushing("query", "http://127.0.0.1:1/?password=" STORE_PASSWORD, QUICK);
	configure_pushing("key", "http://127.0.0.1:1", QUICK "store-password = " STORE_PASSWORD "\n");
	configure_pushing("path", "http://127.0.0.1:1", QUICK "store-password-file = " STORE_PASSWORD "\n");
	configure_pushing("user", "http://127.0.0.1:1", QUICK "store-user = me:" STORE_PASSWORD "\n");
	struct process *checked = run(ARGV(TRACERD, "--check", "--config-dir", "config"));

	assert_int_equal(count_lines(checked->err), 5);
	assert_lacks(checked->err, STORE_PASSWORD);
	assert_lacks(checked->out, STORE_PASSWORD);
}

LIVE_MAIN(LIVE_TEST(captures_wait_out_an_outage_and_a_restart),
	  LIVE_TEST(snapshot_is_pushed_over_tls_once_the_password_is_right),
	  LIVE_TEST(unreadable_capture_does_not_hold_up_the_others),
	  LIVE_TEST(pusher_has_no_privileges_and_ends_with_the_daemon),
	  LIVE_TEST(login_in_the_environment_reaches_the_pusher_and_no_worker),
	  LIVE_TEST(adding_and_removing_say_what_would_not_be_pushed),
	  LIVE_TEST(password_in_a_setting_is_refused_and_not_repeated))
