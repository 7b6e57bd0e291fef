/* The worker's reading of cgroup v2, from a tree of files in the kernel's formats; and its sums for a process. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/worker/counters/cgroups.h"
#include "daemon/worker/stream/usage.h"
#include "lib/base/directory.h"

static char root[] = "/tmp/tracerd cgroups.XXXXXX";

static void put(const char *name, const char *text)
{
	_free_ char *path = xasprintf("%s/%s", root, name);

	if (!text) {
		assert_int_equal(mkdir(path, 0700), 0);
		return;
	}
	_close_ int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	assert_int_equal(write_all(fd, text, strlen(text)), 0);
}

static int make_tree(void **state)
{
	assert_non_null(mkdtemp(root));
	put("pod", NULL);
	put("pod/cpu.max", "200000 100000\n");
	put("pod/cpu.stat", "usage_usec 9\nnr_periods 70\nnr_throttled 30\nthrottled_usec 1500\n");
	put("pod/memory.max", "max\n");
	put("pod/memory.high", "1048576\n");
	put("pod/memory.current", "4096\n");
	put("pod/memory.events", "low 1\nhigh 2\nmax 3\noom 4\noom_kill 5\noom_group_kill 6\n");
	put("pod/free", NULL);
	put("pod/free/cpu.max", "max 100000\n");
	put("pod/free/app", NULL);
	put("pod/free/app/cpu.max", "5000 50000\n");
	put("pod/free/app/cpu.stat", "nr_periods 7\nnr_throttled 0\nthrottled_usec 0\n");
	put("other", NULL);
	put("other/memory.current", "8192\n");
	put("other/memory.events", "max 0\n");
	return 0;
}

static int remove_tree(void **state)
{
	directory_clear(AT_FDCWD, root);
	return rmdir(root);
}

static struct cgroups mounted(const char *seen_root)
{
	_free_ char *mountinfo =
		xasprintf("22 1 0:5 / /proc rw - proc proc rw\n"
			  "30 1 0:26 %s /tmp/tracerd\\040%s rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
			  seen_root, strchr(root, ' ') + 1);
	struct cgroups cgroups;

	cgroups_init(&cgroups, mountinfo);
	return cgroups;
}

static const struct record *record_at(const record_list *records, unsigned index)
{
	RECORD_FOREACH(record, records)
		if (index-- == 0)
			return record;
	return NULL;
}

static void each_quota_above_a_process_is_read_once(void **state)
{
	_cleanup_(cgroups_free) struct cgroups cgroups = mounted("/");
	record_list records = {};
	uint64_t id = cgroups_read(&cgroups, CONTROLLER_CPU, "3:pids:/x\n0::/pod/free/app\n", &records);
	struct args_of_CGROUP_CPU outer = record_args(record_at(&records, 0))->CGROUP_CPU;
	struct args_of_CGROUP_CPU inner = record_args(record_at(&records, 1))->CGROUP_CPU;

	assert_true(outer.above == 0 && outer.quota == 200 * NS_PER_MS && outer.period == 100 * NS_PER_MS);
	assert_true(outer.periods == 70 && outer.throttled_periods == 30 && outer.throttled == 1500 * NS_PER_US);
	assert_true(inner.id == id && inner.above == outer.id && inner.quota == 5 * NS_PER_MS);
	assert_string_equal((const char *)record_data(record_at(&records, 1)).data, "/pod/free/app");
	assert_int_equal(cgroups_read(&cgroups, CONTROLLER_CPU, "0::/pod/free\n", &records), outer.id);
	assert_int_equal(cgroups_read(&cgroups, CONTROLLER_CPU, "0::/other\n", &records), 0);
	assert_null(record_at(&records, 2));
	cgroups_next_round(&cgroups);
	cgroups_read(&cgroups, CONTROLLER_CPU, "0::/pod\n", &records);
	assert_non_null(record_at(&records, 2));
	vec_free(&records);
}

static void memory_is_that_of_the_limit_or_else_its_own(void **state)
{
	_cleanup_(cgroups_free) struct cgroups cgroups = mounted("/");
	record_list records = {};

	cgroups_read(&cgroups, CONTROLLER_MEMORY, "0::/pod/free/app\n", &records);
	cgroups_read(&cgroups, CONTROLLER_MEMORY, "0::/other\n", &records);

	struct args_of_CGROUP_MEMORY pod = record_args(record_at(&records, 0))->CGROUP_MEMORY;
	struct args_of_CGROUP_MEMORY other = record_args(record_at(&records, 1))->CGROUP_MEMORY;

	assert_true(pod.used == 4096 && pod.limit == 0 && pod.high == MIB);
	assert_true(pod.high_hits == 2 && pod.limit_hits == 3 && pod.oom_kills == 5);
	assert_true(other.used == 8192 && other.limit == 0 && other.high == 0);
	assert_null(record_at(&records, 2));
	vec_free(&records);
}

static void only_what_the_mount_shows_is_read(void **state)
{
	static const char *const outside[] = {"0::/pod\n", "0::/host2/pod\n", "0::/host/../pod\n", "0::/\n", "", "0:"};
	_cleanup_(cgroups_free) struct cgroups cgroups = mounted("/host");
	record_list records = {};

	for (size_t i = 0; i < ARRAY_SIZE(outside); i++)
		assert_int_equal(cgroups_read(&cgroups, CONTROLLER_CPU, outside[i], &records), 0);
	assert_int_not_equal(cgroups_read(&cgroups, CONTROLLER_CPU, "0::/host/pod\n", &records), 0);
	vec_free(&records);
}

static void cpu_time_is_split_by_the_latest_ticks_and_never_falls(void **state)
{
	struct process_usage usage = {};

	usage_add_process(&usage, &(struct usage_args){.cpu_ns = 1000, .user_ticked_ns = 300, .system_ticked_ns = 100});
	assert_true(usage.totals.user == 750 && usage.totals.system == 250);
	usage_add_process(&usage, &(struct usage_args){.cpu_ns = 1400, .user_ticked_ns = 300, .system_ticked_ns = 300});
	assert_true(usage.totals.user == 750 && usage.totals.system == 650);
	usage_add_process(&usage, &(struct usage_args){.cpu_ns = 900, .user_ticked_ns = 200, .system_ticked_ns = 300});
	assert_true(usage.totals.user == 750 && usage.totals.system == 650);
	usage_add_process(&usage, &(struct usage_args){.cpu_ns = 1500, .user_ticked_ns = 300, .system_ticked_ns = 300});
	assert_true(usage.totals.user == 800 && usage.totals.system == 700);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_quota_above_a_process_is_read_once),
		cmocka_unit_test(memory_is_that_of_the_limit_or_else_its_own),
		cmocka_unit_test(only_what_the_mount_shows_is_read),
		cmocka_unit_test(cpu_time_is_split_by_the_latest_ticks_and_never_falls),
	};

	return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
