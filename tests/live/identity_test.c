/* The ids, processor, cgroup, unit and container in the header of a real capture. */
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

static const char *make_cgroup(const char *parent, const char *name)
{
	char *path = fmt("%s/%s", parent, name);

	if (mkdir(path, 0755) < 0)
		live_skip("cannot make a cgroup: %m");
	return at_test_end(remove_cgroup, path);
}

static void a_container_is_named_and_can_be_chosen(void **state)
{
	require_bpf();
	const char *prefix = fmt("%08x", (unsigned)getpid()), *id = fmt("%sa%055d", prefix, 1),
		   *other = fmt("%sb%055d", prefix, 2);
	const char *pod = make_cgroup(cgroup_root() ?: "/nowhere",
				      fmt("kubepods-burstable-pod%s_1111_2222_3333_444444444444.slice", prefix));
	const char *group = make_cgroup(make_cgroup(pod, fmt("crio-%s.scope", id)), "container");
	const char *sidecar_group = make_cgroup(pod, fmt("cri-containerd-%s.scope", other));
	const char *monitor_group = make_cgroup(pod, fmt("crio-conmon-%s.scope", id));
	struct process *inside = puppet_start(NULL), *sidecar = puppet_start(NULL), *monitor = puppet_start(NULL);

	file_write(fmt("%s/cgroup.procs", group), pid_of(inside));
	file_write(fmt("%s/cgroup.procs", sidecar_group), pid_of(sidecar));
	file_write(fmt("%s/cgroup.procs", monitor_group), pid_of(monitor));
	assert_string_equal(json_text_at(info_of_process("by-pid", inside->pid), "container"), id);

	tracectl_ok("record", "--container", fmt("cri-o://%sA", prefix), "--zones", "sched", "--for", "1ms", "-o",
		    "chosen");
	json_t *info = tracectl_json("info", "chosen");

	assert_string_equal(json_text_at(info, "container"), id);
	assert_string_equal(json_text_at(info, "pod"), fmt("%s-1111-2222-3333-444444444444", prefix));
	assert_string_equal(json_text_at(info, "target"), fmt("container %.12s", id));
	assert_int_equal(summary_of("chosen")->counts[EV_SYNC_PROCESS], 1);
	assert_int_equal(count_with_arg("chosen", SYNC_PROCESS, pid, inside->pid), 1);

	tracectl_ok("record", "-p", fmt("%d,%d", inside->pid, sidecar->pid), "--zones", "sched", "--for", "1ms", "-o",
		    "both");
	assert_true(json_is_null(json_at(tracectl_json("info", "both"), "container")));
	assert_true(json_equal(json_at(tracectl_json("info", "both"), "pod"), json_at(info, "pod")));

	assert_refused(tracectl("start", "--container", prefix), 1, "two containers");
	assert_refused(tracectl("start", "--container", fmt("%sc", prefix)), 1, "no container");
	assert_refused(tracectl("start", "--container", "shop"), 2, "not a container's id");
}

LIVE_MAIN(LIVE_TEST(a_container_is_named_and_can_be_chosen),
	  LIVE_TEST(captures_have_their_own_ids_and_share_the_machines), LIVE_TEST(each_snapshot_has_its_own_id),
	  LIVE_TEST(the_targets_cgroup_and_unit_are_named))
