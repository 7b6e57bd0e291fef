/* The time from request to reply of an event loop's connections, and Nagle's algorithm. */
#include "tests/harness/resources.h"

/* A look comes about every 20 ms, but a busy machine can hold it up. */
#define SLACK_NS (40 * NS_PER_MS * time_scale())

struct tally {
	uint64_t requests, pending, length_ns, stands_for_ns, with_server;
};

static struct process *finish(struct process *workload)
{
	workload_go(workload);
	process_expect(workload, "done");
	detach("capture");
	return workload;
}

static struct process *record_mode(const char *mode)
{
	require_bpf();
	struct process *workload = workload_start(ARGV(WORKLOAD("upstreams"), mode));

	attach("capture", ARGV("--zones", "sched", "--children", "none"), workload->pid);
	return finish(workload);
}

static struct process *record_sampled(const char *mode)
{
	require_bpf();
	struct process *workload = workload_start(ARGV(WORKLOAD("upstreams"), mode, "busy"));

	attach_and_sample_waits("capture", workload->pid);
	return finish(workload);
}

static struct tally tally_of(const struct process *workload, const char *server)
{
	struct tally tally = {};

	REQUEST_FOREACH(request, "capture") {
		if (!streq(request->resource->name, truth_text(workload, server)))
			continue;
		tally.requests++;
		tally.pending += request->is.state == REPLY_PENDING;
		tally.length_ns += request->is.length;
		tally.stands_for_ns += request->is.stands_for;
		tally.with_server += has_end(request->resource, truth(workload, fmt("%s_pid", server)));
	}
	return tally;
}

static void assert_near(uint64_t ns, uint64_t true_ns, uint64_t requests)
{
	assert_in_range(ns, true_ns - MIN(true_ns, requests * SLACK_NS), true_ns + requests * SLACK_NS);
}

static void assert_slow_server_shows(const struct process *workload)
{
	struct tally slow = tally_of(workload, "slow"), quick = tally_of(workload, "quick");
	uint64_t rounds = truth(workload, "rounds"), labelled = 0;

	assert_int_equal(slow.requests, rounds);
	assert_int_equal(slow.pending, 0);
	assert_int_equal(slow.with_server, rounds);
	assert_near(slow.length_ns, truth(workload, "slow_ns"), rounds);
	assert_near(slow.stands_for_ns, truth(workload, "slow_ns"), rounds);
	assert_near(quick.stands_for_ns, truth(workload, "quick_ns"), quick.requests + 1);
	WAIT_FOREACH(wait, "capture")
		labelled += streq(wait->resource->name, truth_text(workload, "slow")) &&
			    (wait->is.flags & WAIT_FOR_REPLY) && wait->wake.waker_pid == truth(workload, "slow_pid");
	assert_int_equal(labelled, rounds);
}

static void a_slow_server_shows_on_a_lasting_connection(void **state)
{
	assert_slow_server_shows(record_mode("keep"));
}

static void a_slow_server_shows_on_short_connections(void **state)
{
	assert_slow_server_shows(record_mode("short"));
}

static void a_slow_server_shows_on_unix_sockets(void **state)
{
	assert_slow_server_shows(record_mode("unix"));
}

static void a_slow_server_shows_while_waits_are_sampled(void **state)
{
	assert_slow_server_shows(record_sampled("keep"));
}

static void a_request_with_no_reply_stays_pending(void **state)
{
	struct process *workload = record_mode("never");
	struct tally slow = tally_of(workload, "slow");

	assert_int_equal(slow.requests, 1);
	assert_int_equal(slow.pending, 1);
	assert_int_equal(slow.with_server, 1);
	assert_true(slow.length_ns + SLACK_NS >= truth(workload, "slow_ns"));
}

static uint64_t waits_with(uint32_t flags)
{
	uint64_t count = 0;

	WAIT_FOREACH(wait, "capture")
		count += (wait->is.flags & flags) != 0;
	return count;
}

/* The first replies are acknowledged at once, and the server's socket has yet to be found. */
static void assert_nagle_shows(const struct process *workload)
{
	assert_in_range(waits_with(WAIT_PEER_NAGLE), truth(workload, "rounds") / 4, truth(workload, "rounds"));
	WAIT_FOREACH(wait, "capture")
		if (wait->is.flags & WAIT_PEER_NAGLE)
			assert_true(wait->is.flags & WAIT_FOR_REPLY);
}

static void the_peers_nagle_shows_in_the_reader(void **state)
{
	assert_nagle_shows(record_mode("nagle"));
}

static void nagle_shows_while_waits_are_sampled(void **state)
{
	assert_nagle_shows(record_sampled("nagle"));
}

static void a_server_that_sleeps_between_parts_is_not_nagle(void **state)
{
	struct process *workload = record_mode("nodelay");
	uint64_t by_server = 0;

	WAIT_FOREACH(wait, "capture")
		by_server += wait->wake.context == WAKE_TASK && wait->wake.waker_pid == truth(workload, "slow_pid");
	assert_true(by_server >= truth(workload, "rounds"));
	assert_int_equal(waits_with(WAIT_NAGLE | WAIT_PEER_NAGLE), 0);
}

LIVE_MAIN(LIVE_TEST(a_slow_server_shows_on_a_lasting_connection), LIVE_TEST(a_slow_server_shows_on_short_connections),
	  LIVE_TEST(a_slow_server_shows_on_unix_sockets), LIVE_TEST(a_slow_server_shows_while_waits_are_sampled),
	  LIVE_TEST(nagle_shows_while_waits_are_sampled), LIVE_TEST(a_request_with_no_reply_stays_pending),
	  LIVE_TEST(the_peers_nagle_shows_in_the_reader), LIVE_TEST(a_server_that_sleeps_between_parts_is_not_nagle))
