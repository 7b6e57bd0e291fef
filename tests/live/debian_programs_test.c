/* Debian's own pigz, memcached and redis-server are recorded, launched and attached, and go on working. */
#include "tests/harness/live.h"

#define ZONES ARGV("--zones", "sched,lockwait,syscall,pthread,heap")
#define LAUNCHER ARGV(TRACECTL, "record", "-o", "capture", "--")
#define KEYS 300

/* Every zone saw at least that much. */
static const struct trace_summary *assert_recorded(uint64_t at_least)
{
	const struct trace_summary *summary = assert_lossless("capture");

	for (enum zone zone = ZONE_PROCESS; zone <= ZONE_HEAP; zone++)
		check(summary->zones[zone] == ZONE_ON, "zone %u was not on:\n%s", zone, warnings_of(summary));
	assert_true(summary->counts[EV_SYSCALL_ENTRY] >= at_least);
	assert_true(summary->counts[EV_SWITCH_OUT] > 0);
	assert_true(summary->counts[EV_AFTER_MALLOC] + summary->counts[EV_AFTER_CALLOC] > 0);
	return summary;
}

static void prepare_pigz(void)
{
	require_program("pigz");
	shell_ok("seq 300000 >input");
}

static void check_pigz(unsigned locked_before)
{
	const struct trace_summary *summary = assert_recorded(20);

	shell_ok("gzip -dc output.gz | cmp - input");
	assert_true(summary->counts[EV_AFTER_PTHREAD_CREATE] >= 2);
	assert_int_equal(summary->counts[EV_THREAD_MAIN], summary->counts[EV_AFTER_PTHREAD_CREATE]);
	assert_true(summary->counts[EV_AFTER_PTHREAD_COND_WAIT] > 0);
	assert_int_equal(summary->counts[EV_AFTER_PTHREAD_MUTEX_LOCK] + locked_before,
			 summary->counts[EV_AFTER_PTHREAD_MUTEX_UNLOCK]);
}

static void pigz_launched(void **state)
{
	prepare_pigz();
	record_launched("capture", NULL, ARGV("sh", "-c", "pigz -p 4 <input >output.gz"));
	check_pigz(0);
}

static void pigz_attached(void **state)
{
	struct process *pigz;

	prepare_pigz();
	pigz = spawn(ARGV("sh", "-c", "exec pigz -p 4 >output.gz"));
	WAIT_UNTIL(streq(file_text(fmt("/proc/%d/comm", pigz->pid)), "pigz\n") &&
		   starts_with(file_text(fmt("/proc/%d/syscall", pigz->pid)), "0 0x0 "));
	/* Its writing thread has taken a mutex and waits on a condition, so the capture has only that unlock. */
	WAIT_UNTIL(shell("grep -q '^202 ' /proc/%d/task/*/syscall", pigz->pid)->status == 0);
	attach("capture", ZONES, pigz->pid);
	process_send(pigz, file_text("input"));
	process_wait_ok(pigz);
	detach("capture");
	check_pigz(1);
}

static void launched(struct server *(*start)(const char *const *), void (*exercise)(const struct server *, unsigned))
{
	struct server *server;

	require_bpf();
	server = start(LAUNCHER);
	exercise(server, KEYS);
	assert_int_equal(server_stop(server), 0);
}

static void attached(struct server *server, void (*exercise)(const struct server *, unsigned))
{
	attach("capture", ZONES, server->process->pid);
	exercise(server, KEYS);
	detach("capture");
	exercise(server, KEYS);
	assert_int_equal(server_stop(server), 0);
}

static void check_memcached(void)
{
	assert_true(assert_recorded(4 * KEYS)->counts[EV_AFTER_PTHREAD_MUTEX_LOCK] >= 2 * KEYS);
}

static void check_redis(void)
{
	const struct trace_summary *summary = assert_recorded(4 * KEYS);

	assert_contains(summary->allocator, "jemalloc");
	assert_true(summary->counts[EV_AFTER_MALLOC] >= KEYS);
}

static void memcached_launched(void **state)
{
	launched(memcached_start, memcached_exercise);
	check_memcached();
}

static void memcached_attached(void **state)
{
	attached(memcached_start(NULL), memcached_exercise);
	check_memcached();
}

static void redis_launched(void **state)
{
	launched(redis_start, redis_exercise);
	check_redis();
}

static void redis_attached(void **state)
{
	attached(redis_start(NULL), redis_exercise);
	check_redis();
}

LIVE_MAIN(LIVE_TEST(pigz_launched), LIVE_TEST(pigz_attached), LIVE_TEST(memcached_launched),
	  LIVE_TEST(memcached_attached), LIVE_TEST(redis_launched), LIVE_TEST(redis_attached))
