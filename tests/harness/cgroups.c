#include "tests/harness/cgroups.h"

#include <inttypes.h>
#include <mntent.h>
#include <sys/stat.h>

/* Where the controller's hierarchy is mounted: its own of version 1, or else the unified one. NULL if neither is. */
static const char *find_hierarchy(const char *controller, bool *is_v2)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const char *own = NULL, *unified = NULL;

	check(mounts, "/proc/self/mounts: %m");
	for (const struct mntent *mount; (mount = getmntent(mounts));) {
		if (streq(mount->mnt_type, "cgroup") && hasmntopt(mount, controller))
			own = fmt("%s", mount->mnt_dir);
		else if (streq(mount->mnt_type, "cgroup2"))
			unified = fmt("%s", mount->mnt_dir);
	}
	endmntent(mounts);
	*is_v2 = !own;
	return own ? own : unified;
}

static void remove_group(void *path)
{
	if (rmdir(path) < 0)
		perror(path);
}

const struct cgroup *cgroup_new(const char *controller)
{
	static unsigned serial;
	struct cgroup *group = at_test_end(free, xcalloc(1, sizeof(*group)));
	const char *root = find_hierarchy(controller, &group->is_v2);
	char *path;

	if (!root)
		live_skip("no cgroup hierarchy has the %s controller", controller);
	/* Version 2 counts CPU time without a controller. Under systemd the others are enabled already. */
	if (group->is_v2 && !streq(controller, "cpuacct") &&
	    shell("echo +%s >%s/cgroup.subtree_control", controller, root)->status != 0)
		live_skip("the %s controller cannot be enabled in %s", controller, root);
	group->name = fmt("tracerd-test-%d-%u", getpid(), ++serial);
	path = fmt("%s/%s", root, group->name);
	check(mkdir(path, 0755) == 0, "cannot make %s: %m", path);
	group->path = at_test_end(remove_group, path);
	return group;
}

static const char *file_of(const struct cgroup *group, const char *name)
{
	return fmt("%s/%s", group->path, name);
}

const char *const *cgroup_wrapper(const struct cgroup *group)
{
	return argv_join(ARGV("sh", "-c", "echo $$ >\"$0\" && exec \"$@\"", file_of(group, "cgroup.procs")), NULL);
}

void cgroup_add(const struct cgroup *group, pid_t pid)
{
	file_write(file_of(group, "cgroup.procs"), fmt("%d", pid));
}

void cgroup_limit_cpu(const struct cgroup *group, unsigned quota_us, unsigned period_us)
{
	if (group->is_v2) {
		file_write(file_of(group, "cpu.max"), fmt("%u %u", quota_us, period_us));
		return;
	}
	file_write(file_of(group, "cpu.cfs_period_us"), fmt("%u", period_us));
	file_write(file_of(group, "cpu.cfs_quota_us"), fmt("%u", quota_us));
}

void cgroup_limit_memory(const struct cgroup *group, uint64_t bytes)
{
	file_write(file_of(group, group->is_v2 ? "memory.max" : "memory.limit_in_bytes"), fmt("%" PRIu64, bytes));
}

void cgroup_forbid_swap(const struct cgroup *group)
{
	const char *path = file_of(group, group->is_v2 ? "memory.swap.max" : "memory.swappiness");

	/* A kernel without swap lacks the file. */
	if (access(path, F_OK) == 0)
		file_write(path, "0");
}

uint64_t cgroup_cpu_time_ns(const struct cgroup *group)
{
	static const char key[] = "usage_usec ";
	const char *usage;

	if (!group->is_v2)
		return strtoull(file_text(file_of(group, "cpuacct.usage")), NULL, 10);
	usage = strstr(file_text(file_of(group, "cpu.stat")), key);
	check(usage, "%s/cpu.stat has no usage_usec", group->path);
	return strtoull(usage + strlen(key), NULL, 10) * NS_PER_US;
}
