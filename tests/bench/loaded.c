/* Debian's servers under full load, and exact readings of what they have done. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#include "tests/bench/bench.h"

#define WARM_UP_MS 500

static cpu_set_t allowed_cpus(void)
{
	cpu_set_t allowed;

	check(sched_getaffinity(0, sizeof(allowed), &allowed) == 0, "sched_getaffinity: %m");
	return allowed;
}

/* The highest CPU below that one which this process may use. */
static int cpu_below(int cpu)
{
	cpu_set_t allowed = allowed_cpus();

	while (--cpu >= 0)
		if (CPU_ISSET(cpu, &allowed))
			return cpu;
	live_skip("a server and its client need a CPU each");
}

static const char *const *on_cpu(int cpu, const char *const *command)
{
	return argv_join(ARGV("taskset", "-c", fmt("%d", cpu)), command);
}

static struct loaded loaded_new(const char *name)
{
	require_bpf();
	return (struct loaded){.name = name, .group = cgroup_new("cpuacct"), .cpu = cpu_below(CPU_SETSIZE)};
}

static const char *const *wrapper(const struct loaded *loaded)
{
	return on_cpu(loaded->cpu, cgroup_wrapper(loaded->group));
}

static void unmap_totals(void *totals)
{
	munmap(totals, sizeof(struct load_totals));
}

static void put_under_load(struct loaded *loaded, const char *protocol)
{
	/* In memory, so that writing the pages back never holds up the client. */
	_close_ int fd = memfd_create("totals", MFD_CLOEXEC);
	const char *path = fmt("/proc/%d/fd/%d", getpid(), fd);
	void *totals;

	loaded->load = workload_start(
		on_cpu(cpu_below(loaded->cpu), ARGV(PROGRAM("load"), protocol, loaded->server->socket, path)));
	totals = mmap(NULL, sizeof(struct load_totals), PROT_READ, MAP_SHARED, fd, 0);
	check(totals != MAP_FAILED, "cannot map the client's totals: %m");
	loaded->totals = at_test_end(unmap_totals, totals);
	loaded->gauge = gauge_start(loaded->cpu);
	pass_time(scaled_ms(WARM_UP_MS));
}

static struct loaded redis_under(const char *name, const char *protocol)
{
	struct loaded loaded = loaded_new(name);

	loaded.server = redis_start(wrapper(&loaded));
	put_under_load(&loaded, protocol);
	return loaded;
}

struct loaded loaded_redis(void)
{
	return redis_under("redis-server", "redis");
}

struct loaded loaded_redis_growing(void)
{
	return redis_under("growing redis-server", "redis-growing");
}

struct loaded loaded_memcached(void)
{
	struct loaded loaded = loaded_new("memcached");

	loaded.server = memcached_start(wrapper(&loaded));
	put_under_load(&loaded, "memcached");
	return loaded;
}

struct loaded loaded_nginx(void)
{
	struct loaded loaded = loaded_new("nginx");

	file_write("value", LOAD_VALUE);
	loaded.server = nginx_start(wrapper(&loaded), "", "");
	put_under_load(&loaded, "nginx");
	return loaded;
}

struct loaded loaded_postgres(void)
{
	struct loaded loaded = loaded_new("PostgreSQL");

	loaded.server = postgres_start(wrapper(&loaded), NULL);
	postgres_sql(loaded.server,
		     fmt("create table items (key int primary key, value text);"
			 "insert into items select generate_series(0, %d), '" LOAD_VALUE "'; analyze items",
			 LOAD_KEYS));
	put_under_load(&loaded, "postgres");
	return loaded;
}

struct loaded loaded_program(const char *name, const char *const *command)
{
	struct loaded loaded = loaded_new(name);

	loaded.server = at_test_end(free, xcalloc(1, sizeof(*loaded.server)));
	loaded.server->socket = "program.sock";
	loaded.server->process = workload_start(
		argv_join(argv_join(wrapper(&loaded), command), ARGV(loaded.server->socket, LOAD_VALUE)));
	loaded.is_program = true;
	put_under_load(&loaded, "nginx");
	return loaded;
}

void loaded_stop(const struct loaded *loaded)
{
	process_wait_ok(loaded->load);
	if (loaded->is_program)
		process_end(loaded->server->process, SIGKILL);
	else
		assert_int_equal(server_stop(loaded->server), 0);
}

/* The kernel brings a running thread's CPU time up to date only at each tick, which is 1% of a short window. So this
 * reads from the server's own CPU: while it runs there, the server does not, and both totals stand still. */
struct usage usage_now(const struct loaded *loaded)
{
	cpu_set_t allowed = allowed_cpus(), servers;
	struct usage usage;

	CPU_ZERO(&servers);
	CPU_SET(loaded->cpu, &servers);
	check(sched_setaffinity(0, sizeof(servers), &servers) == 0, "sched_setaffinity: %m");
	/* A reading during which the server ran is taken again. */
	do {
		usage.cpu_ns = cgroup_cpu_time_ns(loaded->group);
		usage.load = *loaded->totals;
	} while (usage.cpu_ns != cgroup_cpu_time_ns(loaded->group));
	usage.speeds = gauge_read(loaded->gauge);
	check(sched_setaffinity(0, sizeof(allowed), &allowed) == 0, "sched_setaffinity: %m");
	return usage;
}
