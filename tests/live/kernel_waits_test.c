/* The kernel's reasons for a wait: the disk, memory, a quota, another task on the CPU, and its own locks. */
#include <linux/magic.h>
#include <sys/vfs.h>

#include "tests/harness/cgroups.h"
#include "tests/harness/resources.h"

#define ZONES "--zones", "sched,lockwait"
#define LIMIT_BYTES (8 * MIB)

static struct process *record_mode(const char *mode, const struct cgroup *group)
{
	return record_attached("capture", ARGV(ZONES, "--children", "none"),
			       argv_join(group ? cgroup_wrapper(group) : NULL, ARGV(WORKLOAD("kernel_waits"), mode)));
}

static void require_disk(void)
{
	struct statfs system;

	if (statfs(".", &system) == 0 && (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC))
		live_skip("the scratch directory is not on a disk");
}

static uint64_t count_waits(enum resource_kind kind, enum wait_action action, const char *name)
{
	uint64_t count = 0;

	WAIT_FOREACH(wait, "capture")
		count += wait->resource->is.kind == kind && wait->is.action == action &&
			 (!name || streq(wait->resource->name, name));
	return count;
}

static void assert_all_name(enum resource_kind kind, enum wait_action action, const char *name)
{
	check(count_waits(kind, action, name) > 0, "nothing waits for %s", name);
	assert_int_equal(count_waits(kind, action, name), count_waits(kind, action, NULL));
}

static void a_sync_names_its_file(void **state)
{
	require_disk();
	record_mode("sync", NULL);
	assert_all_name(RESOURCE_FILE, ACTION_SYNC, scratch_path("data"));
}

static void a_read_from_the_disk_names_its_file(void **state)
{
	require_disk();
	record_mode("direct", NULL);
	assert_all_name(RESOURCE_FILE, ACTION_READ, scratch_path("data"));
	WAIT_FOREACH(wait, "capture")
		assert_null(wait->limit);
}

static bool names_group(const struct recorded_resource *resource, const struct cgroup *group)
{
	const char *slash = strrchr(resource->name, '/');

	return slash && streq(slash + 1, group->name);
}

static void a_major_fault_names_its_mapping_and_the_limit(void **state)
{
	require_disk();
	const struct cgroup *group = cgroup_new("memory");
	uint64_t limited = 0;

	cgroup_limit_memory(group, LIMIT_BYTES / 2);
	record_mode("fault", group);
	assert_true(count_waits(RESOURCE_MAPPING, ACTION_FAULT, scratch_path("data")) > 0);
	assert_int_equal(count_waits(RESOURCE_MAPPING, ACTION_FAULT, "an unknown mapping"), 0);
	WAIT_FOREACH(wait, "capture")
		limited += wait->limit && wait->limit->is.amount == LIMIT_BYTES / 2 && names_group(wait->limit, group);
	assert_true(limited > 0);
}

static void memory_high_is_named(void **state)
{
	const struct cgroup *group = cgroup_new("memory");
	uint64_t held_back = 0;

	if (!group->is_v2)
		live_skip("memory.high needs the memory controller on cgroup v2");
	file_write(fmt("%s/memory.high", group->path), fmt("%lu", LIMIT_BYTES));
	shell("echo 0 >'%s/memory.swap.max'", group->path);
	record_mode("grow", group);
	WAIT_FOREACH(wait, "capture")
		held_back += wait->is.action == ACTION_RECLAIM && wait->resource->is.traits == RESOURCE_MEMORY_HIGH &&
			     wait->resource->is.amount == LIMIT_BYTES && names_group(wait->resource, group);
	assert_true(held_back > 0);
}

static void a_throttled_thread_names_its_quota(void **state)
{
	const struct cgroup *group = cgroup_new("cpu");
	uint64_t throttled = 0;

	cgroup_limit_cpu(group, 5000, 50000);
	record_mode("spin", group);
	WAIT_FOREACH(wait, "capture") {
		if (wait->resource->is.kind != RESOURCE_QUOTA)
			continue;
		assert_true(names_group(wait->resource, group));
		assert_int_equal(wait->resource->is.amount, 5 * NS_PER_MS);
		assert_int_equal(wait->resource->is.period, 50 * NS_PER_MS);
		throttled++;
	}
	assert_true(throttled >= 2);
}

static void whoever_has_the_cpu_is_named_though_untraced(void **state)
{
	struct process *workload = record_mode("rival", NULL);
	uint64_t by_rival = 0;

	WAIT_FOREACH(wait, "capture")
		by_rival += wait->resource->is.kind == RESOURCE_CPU &&
			    wait->is.holder_pid == truth(workload, "rival") && streq(wait->holder_name, "rival");
	assert_true(by_rival > 0);
	assert_int_equal(count_waits(RESOURCE_QUOTA, ACTION_RUN, NULL), 0);
}

static void a_kernel_lock_names_its_file_and_holder(void **state)
{
	struct process *workload = record_mode("inode", NULL);
	const char *name = fmt("the inode lock of %s", scratch_path("data"));
	uint64_t with_holder = 0;

	WAIT_FOREACH(wait, "capture") {
		if (!streq(wait->resource->name, name) || !wait->is.holder)
			continue;
		assert_int_equal(wait->is.holder_pid, workload->pid);
		assert_int_not_equal(wait->is.holder, wait->tid);
		with_holder++;
	}
	assert_true(with_holder > 0);
}

static void a_mutex_that_processes_share_is_one_lock(void **state)
{
	record_launched("capture", ARGV(ZONES), ARGV(WORKLOAD("kernel_waits"), "shared"));
	json_t *report = tracectl_json("report", "locks", "capture");

	assert_int_equal(summary_of("capture")->counts[EV_SHARED_FUTEX], 2);
	assert_int_equal(json_array_size(json_at(report, "rows")), 1);
	assert_contains(tracectl_ok("report", "locks", "capture")->out, "data+0x0");
}

LIVE_MAIN(LIVE_TEST(a_sync_names_its_file), LIVE_TEST(a_read_from_the_disk_names_its_file),
	  LIVE_TEST(a_major_fault_names_its_mapping_and_the_limit), LIVE_TEST(memory_high_is_named),
	  LIVE_TEST(a_throttled_thread_names_its_quota), LIVE_TEST(whoever_has_the_cpu_is_named_though_untraced),
	  LIVE_TEST(a_kernel_lock_names_its_file_and_holder), LIVE_TEST(a_mutex_that_processes_share_is_one_lock))
