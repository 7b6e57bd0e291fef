/* The benchmark's parts, in the order in which they run. Its arguments are globs of their names, or --list. */
#include <sys/utsname.h>

#include "tests/bench/bench.h"

#define PART(name)                                             \
	{                                                      \
#name, bench_##name, live_setup, live_teardown \
	}

static void print_machine(void)
{
	FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
	char line[256], model[128] = "unknown processor";
	struct utsname system;

	while (cpuinfo && fgets(line, sizeof(line), cpuinfo) && sscanf(line, "model name : %127[^\n]", model) != 1)
		continue;
	if (cpuinfo)
		fclose(cpuinfo);
	uname(&system);
	printf("%ld x %s, Linux %s\n", sysconf(_SC_NPROCESSORS_ONLN), model, system.release);
}

int main(int argc, char **argv)
{
	static const struct CMUnitTest parts[] = {
		PART(locks),
		PART(heap),
		PART(syscalls),
		PART(switches),
		PART(zones),
		PART(plain_redis),
		PART(plain_redis_growing),
		PART(plain_memcached),
		PART(plain_nginx),
		PART(plain_postgres),
		PART(plain_python),
		PART(plain_java),
		PART(plain_go),
		PART(plain_node),
		PART(noise),
		PART(cheap_zones),
		PART(shown_servers),
		PART(shown_loops),
		PART(shown_spawn),
		PART(children),
		PART(control),
		PART(first_sample),
		PART(many_captures),
		PART(sustained),
		PART(page),
		PART(beside_perf),
		PART(scaling),
		PART(answer),
		PART(answer_dwarf),
		PART(million_locks),
		PART(million_locks_held),
		PART(million_locks_page),
		PART(million_stacks_heap),
		PART(million_stacks_exports),
		PART(million_stacks_cpu),
		PART(million_stacks_waits),
		PART(fleet),
	};
	int status = live_main(argc, argv, parts, ARRAY_SIZE(parts));

	if (argc < 2 || !streq(argv[1], "--list")) {
		print_goals();
		print_machine();
	}
	return status;
}
