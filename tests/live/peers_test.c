/* --peers: a default capture also samples the processes that its target waits for. */
#include "proto/events.h"
#include "tests/harness/puppet.h"

#define EXCHANGE WORKLOAD("exchange")
#define SAID "was sampled too, because"

struct pair {
	struct process *server, *client;
};

static struct pair pair_start(const char *work_us, const char *pause_us)
{
	struct process *server = workload_start(ARGV(EXCHANGE, "server", "socket", work_us));

	return (struct pair){.server = server, .client = workload_start(ARGV(EXCHANGE, "client", "socket", pause_us))};
}

/* Entries of the process in these zones. */
static uint64_t entries_of(const char *capture, pid_t pid, uint32_t zones)
{
	uint64_t count = 0;

	ENTRY_FOREACH(entry, capture_open(capture))
		count += entry->pid == (uint32_t)pid && (zones & ZONE_BIT(event_table[entry->type].zone));
	return count;
}

static uint64_t peer_count(const char *capture, pid_t of)
{
	return count_with_arg(capture, SYNC_PROCESS, peer_of, of);
}

static void await_samples_of(const char *capture, pid_t pid)
{
	WAIT_UNTIL(entries_of(capture, pid, ZONE_BIT(ZONE_PROFILE)) >= 20);
}

static void a_slow_server_is_sampled_and_not_probed(void **state)
{
	struct pair pair = pair_start("20000", "0");
	struct reader *reader;
	uint64_t in_work = 0;

	attach("capture", NULL, pair.client->pid);
	await_samples_of("capture", pair.server->pid);
	/* A uprobe gives its file a private copy of the page. */
	assert_string_equal(
		shell_ok("awk '/^[0-9a-f]+-/ {code = $2 ~ /x/ && $6 ~ /libc/} code && /^Anonymous/ {print $2}' "
			 "/proc/%d/smaps",
			 pair.server->pid)
			->out,
		"0\n");
	process_end(pair.client, SIGKILL);
	await_end("capture", "complete");
	assert_true(process_is_running(pair.server));

	ENTRY_FOREACH(entry, reader = capture_open("capture"))
		in_work += entry->type == EV_CPU_SAMPLE && strstr(entry_stack(reader, entry), "prepare_answer < ");
	assert_true(in_work > 0);
	assert_int_equal(peer_count("capture", pair.client->pid), 1);
	assert_int_equal(summary_of("capture")->counts[EV_PROGRAM_START], 0);
	assert_true(entries_of("capture", pair.server->pid, ZONE_BIT(ZONE_COUNTERS)) > 0);
	assert_true(entries_of("capture", pair.server->pid, ZONE_BIT(ZONE_SCHED)) > 0);
	assert_int_equal(entries_of("capture", pair.server->pid, ZONES_UPROBE | ZONE_BIT(ZONE_SYSCALL)), 0);
	assert_contains(
		warnings_of(summary_of("capture")),
		fmt("exchange/%d " SAID " exchange/%d waits for it; --peers off", pair.server->pid, pair.client->pid));
}

static void many_short_waits_count_too(void **state)
{
	struct pair pair = pair_start("100", "0");

	attach("capture", NULL, pair.client->pid);
	await_samples_of("capture", pair.server->pid);
	detach("capture");
	assert_int_equal(peer_count("capture", pair.client->pid), 1);
}

static void only_a_default_capture_or_the_flag_takes_peers(void **state)
{
	struct pair pair = pair_start("20000", "0");

	attach("off", ARGV("--peers", "off"), pair.client->pid);
	attach("named", ARGV("--zones", "sched,profile"), pair.client->pid);
	attach("on", ARGV("--zones", "profile", "--peers", "on"), pair.client->pid);
	await_samples_of("on", pair.server->pid);
	tracectl_ok("stop", "--all");
	assert_int_equal(summary_of("off")->counts[EV_SYNC_PROCESS], 1);
	assert_int_equal(summary_of("named")->counts[EV_SYNC_PROCESS], 1);
}

static void assert_no_peer_of(const struct process *target, const char *capture)
{
	tracectl_ok("record", "-p", pid_of(target), "--for", "1200ms", "-o", capture);
	assert_int_equal(summary_of(capture)->counts[EV_SYNC_PROCESS], 1);
	assert_lacks(warnings_of(summary_of(capture)), SAID);
}

static void a_client_or_a_quick_server_is_no_peer(void **state)
{
	require_bpf();
	struct pair pair = pair_start("10", "200000");

	assert_no_peer_of(pair.server, "server");
	assert_no_peer_of(pair.client, "client");
	assert_no_peer_of(puppet_start(NULL), "fed");
}

static void a_busy_parent_that_feeds_the_target_is_a_peer(void **state)
{
	const char *script = "mkfifo pipe; cat pipe & exec 3>pipe; echo consumer=$!; echo ready; while :; do :; done";
	struct process *producer = workload_start(ARGV("sh", "-c", script));
	pid_t consumer = (pid_t)truth(producer, "consumer");

	attach("capture", NULL, consumer);
	await_samples_of("capture", producer->pid);
	detach("capture");
	assert_int_equal(peer_count("capture", consumer), 1);
}

static void no_more_than_four_are_taken(void **state)
{
	const char *const *command = ARGV(EXCHANGE, "client", "socket0", "0");

	for (int i = 0; i < 6; i++) {
		struct process *server = workload_start(ARGV(EXCHANGE, "server", fmt("socket%d", i), "0"));

		kill(server->pid, SIGSTOP);
		command = i ? argv_join(command, ARGV(fmt("socket%d", i))) : command;
	}
	struct process *client = workload_start(command);

	attach("capture", NULL, client->pid);
	WAIT_UNTIL(strstr(warnings_of(summary_of("capture")), "more processes than the 4"));
	detach("capture");
	assert_int_equal(peer_count("capture", client->pid), 4);
}

LIVE_MAIN(LIVE_TEST(a_slow_server_is_sampled_and_not_probed), LIVE_TEST(many_short_waits_count_too),
	  LIVE_TEST(only_a_default_capture_or_the_flag_takes_peers), LIVE_TEST(a_client_or_a_quick_server_is_no_peer),
	  LIVE_TEST(a_busy_parent_that_feeds_the_target_is_a_peer), LIVE_TEST(no_more_than_four_are_taken))
