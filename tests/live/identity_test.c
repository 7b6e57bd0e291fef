/* The ids, processor, cgroup and unit in the header of a real capture. */
#include <sys/stat.h>
#include <sys/utsname.h>

#include "lib/control/target.h"
#include "tests/harness/puppet.h"

static json_t *info_of_process(const char *name, pid_t pid)
{
	attach(name, ARGV("--zones", "sched"), pid);
	detach(name);
	return tracectl_json("info", name);
}

static void captures_have_their_own_ids_and_share_the_machines(void **state)
{
	struct process *puppet = puppet_start(NULL);
	json_t *first = info_of_process("first", puppet->pid), *second = info_of_process("second", puppet->pid);
	struct utsname system;

	uname(&system);
	assert_string_equal(json_text_at(first, "architecture"), system.machine);
	assert_int_equal(strlen(json_text_at(first, "id")), 32);
	assert_string_not_equal(json_text_at(first, "id"), json_text_at(second, "id"));
	assert_true(json_equal(json_at(first, "machine_id"), json_at(second, "machine_id")));
	if (shell("grep -qE '^[0-9a-f]{32}$' /etc/machine-id")->status != 0) {
		assert_true(json_is_null(json_at(first, "machine_id")));
		return;
	}
	assert_int_equal(strlen(json_text_at(first, "machine_id")), 32);
	assert_lacks(file_text("/etc/machine-id"), json_text_at(first, "machine_id"));
}

static void each_snapshot_has_its_own_id(void **state)
{
	daemon_start();
	start_capture(pid_of(puppet_start(NULL)), "--name", "ring", "--zones", "sched", "--ring", "1h");
	tracectl_ok("snapshot", "ring", "-o", "first");
	tracectl_ok("snapshot", "ring", "-o", "second");
	assert_string_not_equal(json_text_at(tracectl_json("info", "first"), "id"),
				json_text_at(tracectl_json("info", "second"), "id"));
	assert_true(json_is_null(json_at(tracectl_json("info", "first/slice-000001.pb.zst"), "id")));
}

static void remove_cgroup(void *path)
{
	rmdir(path);
}

static void the_targets_cgroup_and_unit_are_named(void **state)
{
	require_bpf();
	const char *unit = fmt("tracerd-test-%d.service", getpid());
	char *path = fmt("%s/%s", cgroup_root() ? cgroup_root() : "/nowhere", unit);

	if (mkdir(path, 0755) < 0)
		live_skip("cannot make a cgroup: %m");
	at_test_end(remove_cgroup, path);
	struct process *inside = puppet_start(NULL), *outside = puppet_start(NULL);

	file_write(fmt("%s/cgroup.procs", path), pid_of(inside));
	json_t *by_pid = info_of_process("by-pid", inside->pid);

	assert_string_equal(json_text_at(by_pid, "cgroup"), fmt("/%s", unit));
	assert_string_equal(json_text_at(by_pid, "unit"), unit);

	tracectl_ok("record", "--cgroup", path, "--zones", "sched", "--for", "50ms", "-o", "by-cgroup");
	assert_string_equal(json_text_at(tracectl_json("info", "by-cgroup"), "unit"), unit);

	tracectl_ok("record", "-p", fmt("%d,%d", inside->pid, outside->pid), "--zones", "sched", "--for", "50ms", "-o",
		    "both");
	assert_true(json_is_null(json_at(tracectl_json("info", "both"), "cgroup")));
}

LIVE_MAIN(LIVE_TEST(captures_have_their_own_ids_and_share_the_machines), LIVE_TEST(each_snapshot_has_its_own_id),
	  LIVE_TEST(the_targets_cgroup_and_unit_are_named))
