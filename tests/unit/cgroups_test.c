/* Which cgroups the counters zone reads for a process, from files laid out as the kernel's are. */
#include "daemon/worker/counters/cgroups.h"

#include <stdio.h>

#include "tests/harness/synthetic.h"

static void put(const char *directory, const char *name, const char *text)
{
	_free_ char *path = xasprintf("%s/%s", directory, name);
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	assert_true(fputs(text, file) >= 0);
	assert_int_equal(fclose(file), 0);
}

/* On cgroup v2 both controllers have the same path. */
static void a_quota_and_a_memory_limit_of_one_cgroup_are_both_read(void **state)
{
	_cleanup_(synthetic_freep) struct synthetic *capture = synthetic_new();
	_free_ char *mountinfo = xasprintf("30 20 0:26 / %s rw - cgroup2 cgroup2 rw\n", capture->scratch);
	_cleanup_(cgroups_free) struct cgroups cgroups;
	record_list records = {};
	uint64_t quota_ns = 0, limit_bytes = 0;

	put(capture->scratch, "cpu.max", "10000 100000\n");
	put(capture->scratch, "cpu.stat", "nr_periods 7\n");
	put(capture->scratch, "memory.max", "1048576\n");
	put(capture->scratch, "memory.events", "max 3\n");
	cgroups_init(&cgroups, mountinfo);
	uint64_t cpu_id = cgroups_read(&cgroups, CONTROLLER_CPU, "0::/\n", &records);
	uint64_t memory_id = cgroups_read(&cgroups, CONTROLLER_MEMORY, "0::/\n", &records);

	RECORD_FOREACH(record, &records) {
		const union record_args *args = record_args(record);

		if (record->type == EV_CGROUP_CPU && args->CGROUP_CPU.id == cpu_id)
			quota_ns = args->CGROUP_CPU.quota;
		if (record->type == EV_CGROUP_MEMORY && args->CGROUP_MEMORY.id == memory_id)
			limit_bytes = args->CGROUP_MEMORY.limit;
	}
	vec_free(&records);
	assert_int_equal(quota_ns, 10 * NS_PER_MS);
	assert_int_equal(limit_bytes, MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_quota_and_a_memory_limit_of_one_cgroup_are_both_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
