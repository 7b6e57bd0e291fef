/* tracectl top without a terminal: what its frames say, and that it leaves nothing behind. */
#include <sys/stat.h>

#include "lib/control/target.h"
#include "tests/harness/live.h"

/* Frames are a second apart, so a cause that every frame has from this age on appears within 3 s. */
#define CAUSE_AGE_NS (2 * NS_PER_SEC)

static struct process *trouble_start(const char *mode, const char *name)
{
	return workload_start(ARGV(WORKLOAD("late_trouble"), mode, name));
}

static void trouble_begin(struct process *workload)
{
	workload_go(workload);
	process_expect(workload, "troubled");
}

/* Waits for it. The first is 0. */
static json_t *frame_at(struct process *top, size_t index)
{
	WAIT_UNTIL(count_lines(top->out) > index || !process_is_running(top));
	check(count_lines(top->out) > index, "top has ended: %s", top->err);
	const char *line = top->out;

	while (index-- > 0)
		line = strchr(line, '\n') + 1;
	return parse_json(fmt("%.*s", (int)strcspn(line, "\n"), line));
}

static json_t *find_in(json_t *array, const char *key, const char *text)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (streq(json_string_value(json_object_get(json_array_get(array, i), key)) ?: "", text))
			return json_array_get(array, i);
	return NULL;
}

static json_t *service_named(json_t *frame, const char *name)
{
	json_t *service = find_in(json_at(frame, "services"), "name", name);

	check(service, "there is no service %s in %s", name, json_dumps(json_at(frame, "services"), 0));
	return service;
}

/* On a loaded machine, a shortage of CPU may come before it. */
static json_t *finding_of(json_t *service, const char *cause)
{
	return find_in(json_at(service, "findings"), "cause", cause);
}

static json_t *first_frame_after(struct process *top, uint64_t realtime_ns)
{
	for (size_t i = 0;; i++)
		if ((uint64_t)json_int_at(frame_at(top, i), "realtime_ns") >= realtime_ns)
			return frame_at(top, i);
}

static void assert_has_cause(json_t *service, const char *cause, const char *function)
{
	json_t *finding = finding_of(service, cause);

	check(finding, "no finding has the cause %s: %s", cause, json_dumps(service, 0));
	assert_string_equal(json_text_at(finding, "function"), function);
}

static void assert_no_files(void)
{
	assert_string_equal(
		shell_ok("find . -mindepth 1 -maxdepth 1 ! -name 'control.sock*' ! -name config ! -name state")->out,
		"");
}

static void cause_that_begins_later_appears_within_three_seconds(void **state)
{
	require_bpf();
	struct process *shop = trouble_start("lock", "shop");
	struct process *top = spawn(ARGV(TRACECTL, "top", fmt("%d", shop->pid), "--json"));
	/* By then the window is full of idle time. */
	json_t *idle = frame_at(top, 2);

	assert_int_equal(json_array_size(json_at(idle, "services")), 1);
	assert_true(json_is_null(json_at(idle, "services.0.cause")));
	assert_true(json_real_value(json_at(idle, "services.0.load.lock")) < 0.01);
	trouble_begin(shop);
	json_t *service = json_at(first_frame_after(top, truth(shop, "began_ns") + CAUSE_AGE_NS), "services.0");

	assert_has_cause(service, "lock", "check_stock");
	assert_string_equal(json_text_at(finding_of(service, "lock"), "object"), "stock_lock");
	assert_int_equal(json_int_at(service, "pids.0"), shop->pid);
	assert_int_equal(json_int_at(service, "thread_count"), 5);
	/* Three threads wait, for up to all of the window. */
	double load = json_number_value(json_at(service, "load.lock"));

	check(load > 0.5 && load < 3.1, "%.2f threads waited for a lock", load);
	process_wait_ok(shop);
	process_wait_ok(top);
	assert_contains(top->err, "the target exited");
	assert_no_files();
}

static void remove_cgroup(void *path)
{
	if (rmdir(path) < 0)
		perror(path);
}

static const char *make_cgroup(const char *parent, const char *name)
{
	char *path = fmt("%s/%s", parent, name);

	check(mkdir(path, 0755) == 0, "%s: %m", path);
	return at_test_end(remove_cgroup, path);
}

static void put_in_unit(const char *group, const char *unit, pid_t pid)
{
	file_write(fmt("%s/cgroup.procs", make_cgroup(group, unit)), fmt("%d", pid));
}

/* Growth takes six readings of the counters in 10 s, which an emulator may not manage. */
static bool has_every_cause(json_t *frame)
{
	json_t *growth = json_find(service_named(frame, "orders.service"), "growth.memory.per_second");
	json_t *peer = finding_of(service_named(frame, "front.service"), "peer");

	return peer && strstr(json_dumps(peer, 0), "answer_slowly") &&
	       finding_of(service_named(frame, "shop.service"), "lock") &&
	       finding_of(service_named(frame, "books.service"), "deadlock") &&
	       (json_number_value(growth) > 0 || in_guest());
}

/* Each unit has a trouble of its own, or none. */
static json_t *check_services_apart(bool of_whole_machine)
{
	require_bpf();
	if (!cgroup_root())
		live_skip("cgroup v2 is not mounted");
	const char *group = make_cgroup(cgroup_root(), fmt("tracerd-test-%d", getpid()));
	struct process *troubled[] = {trouble_start("lock", "shop"), trouble_start("deadlock", "books"),
				      trouble_start("leak", "orders"), trouble_start("peer", "front"),
				      trouble_start("none", "calm")};
	const char *units[] = {"shop.service", "books.service", "orders.service", "front.service", "calm.service"};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		put_in_unit(group, units[i], troubled[i]->pid);
	put_in_unit(group, "backend.service", (pid_t)truth(troubled[3], "backend"));
	struct process *top =
		spawn(argv_join(ARGV(TRACECTL, "top", "--json"), of_whole_machine ? NULL : ARGV("--cgroup", group)));
	size_t index = 0;

	frame_at(top, 0);
	for (size_t i = 0; i < ARRAY_SIZE(troubled); i++)
		trouble_begin(troubled[i]);
	while (!has_every_cause(frame_at(top, index)))
		check(++index < 30 * time_scale(), "a cause is missing: %s", json_dumps(frame_at(top, index), 0));
	json_t *frame = frame_at(top, index), *calm = service_named(frame, "calm.service");

	assert_has_cause(service_named(frame, "shop.service"), "lock", "check_stock");
	assert_has_cause(service_named(frame, "books.service"), "deadlock", "lock_both");
	assert_has_cause(service_named(frame, "front.service"), "peer", "ask_backend");
	assert_string_equal(json_text_at(frame, "services.0.name"), "books.service");
	assert_int_equal(json_array_size(json_at(service_named(frame, "front.service"), "pids")), 1);
	assert_string_equal(json_text_at(calm, "cgroup"), fmt("%s/calm.service", group + strlen(cgroup_root())));
	assert_int_equal(json_array_size(json_at(calm, "findings")), 0);
	if (!in_guest())
		assert_string_equal(json_text_at(calm, "growth.memory.trend"), "level");
	assert_int_equal(process_end(top, SIGINT), 0);
	return frame;
}

static void cgroup_is_shown_by_service(void **state)
{
	assert_int_equal(json_array_size(json_at(check_services_apart(false), "services")), 6);
}

static void whole_machine_is_shown_by_service(void **state)
{
	require_guest();
	json_t *frame = check_services_apart(true), *services = json_at(frame, "services");
	size_t with_init = 0;

	assert_true(json_array_size(json_at(service_named(frame, "[kernel threads]"), "pids")) > 10);
	/* The first process belongs to no unit, and so goes by its name. */
	for (size_t i = 0; i < json_array_size(services); i++) {
		json_t *service = json_array_get(services, i), *pids = json_at(service, "pids");

		for (size_t k = 0; k < json_array_size(pids); k++)
			with_init += json_integer_value(json_array_get(pids, k)) == 1 &&
				     json_is_null(json_at(service, "cgroup"));
	}
	assert_int_equal(with_init, 1);
}

static void daemon_keeps_nothing_of_it(void **state)
{
	daemon_start();
	struct process *first = trouble_start("none", "first"), *second = trouble_start("none", "second\033[2J");
	const char *pids = fmt("%d,%d", first->pid, second->pid);
	const char *text = tracectl_ok("top", pids, "--frames", "1")->out;

	assert_contains(text, "RUN  NOCPU  THROT  LOCK  DISK  PEER");
	assert_contains(text, fmt("\nfirst/%d ", first->pid));
	assert_contains(text, fmt("\nsecond\\x1b[2J/%d ", second->pid));
	assert_lacks(text, "\033");
	assert_int_equal(json_array_size(tracectl_json("status")), 0);

	struct process *top = spawn(ARGV(TRACECTL, "top", pids, "--json"));

	frame_at(top, 0);
	assert_refused(tracectl("snapshot", json_text_at(tracectl_json("status"), "0.name")), 1, "name one with -o");
	process_end(top, SIGKILL);
	WAIT_UNTIL(json_array_size(tracectl_json("status")) == 0);
	assert_int_equal(json_array_size(tracectl_json("list")), 0);
	assert_string_equal(shell_ok("find state -type f")->out, "");
	assert_no_files();
}

static void mistakes_are_refused(void **state)
{
	assert_refused(tracectl("top", "4194303", "--frames", "0"), 2, "--frames");
	assert_refused(tracectl("top", "4194303", "--frames", "many"), 2, "many");
	assert_refused(tracectl("top", "4194303", "--zones", "heap"), 2, "--zones");
	assert_refused(tracectl("top", "no-such-program"), 1, "no process or running unit");
	assert_refused(tracectl("top", "4194303"), 1, "no such process");
}

LIVE_MAIN(LIVE_TEST(cause_that_begins_later_appears_within_three_seconds), LIVE_TEST(cgroup_is_shown_by_service),
	  LIVE_TEST(whole_machine_is_shown_by_service), LIVE_TEST(daemon_keeps_nothing_of_it),
	  LIVE_TEST(mistakes_are_refused))
