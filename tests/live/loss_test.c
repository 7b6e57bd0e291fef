/* With rings that are too small, every event is either recorded or counted as lost, and the loss is shown. */
#include <inttypes.h>

#include "proto/events.h"
#include "tests/live/live.h"

/* Leaves out what the worker writes itself, which differs between the two runs. */
static uint64_t kernel_events(const struct trace_summary *summary)
{
	uint64_t count =
		summary->counts[EV_THREAD_START] + summary->counts[EV_THREAD_EXIT] + summary->counts[EV_PROGRAM_EXIT];

	for (unsigned type = 0; type < EVENT_TYPE_LIMIT; type++)
		if (summary->counts[type] > 0 && event_by_type(type)->zone != ZONE_PROCESS)
			count += summary->counts[type];
	return count;
}

static void check_loss_is_shown(uint64_t lost)
{
	json_t *losses = parse_json_lines(tracectl_ok("dump", "small", "--type", "DATA_LOSS", "--json")->out), *loss;
	json_t *info = tracectl_json("info", "small");
	uint64_t sum = 0;

	for (size_t i = 0; (loss = json_array_get(losses, i)); i++)
		sum += json_int_at(loss, "args.count");
	assert_int_equal(sum, lost);
	assert_int_equal(json_int_at(info, "lost"), lost);
	assert_true(json_array_size(json_at(info, "warnings")) > 0);
	assert_contains(tracectl_ok("dump", "small", "--type", "DATA_LOSS")->out, "DATA_LOSS");
}

/* A run with the usual rings says how many events the workload produces. */
static void check_loss(const char *zones, const char *const *command, uint64_t at_least)
{
	const struct trace_summary *small;
	uint64_t produced;

	record_launched("whole", ARGV("--zones", zones), command);
	produced = kernel_events(assert_lossless("whole"));
	assert_in_range(produced, at_least, at_least + 200);

	record_launched("small", ARGV("--zones", zones, "--buffer-size", "4K"), command);
	small = summary_of("small");
	assert_true(small->lost > 0);
	check(kernel_events(small) + small->lost == produced, "%" PRIu64 " recorded and %" PRIu64 " lost of %" PRIu64,
	      kernel_events(small), small->lost, produced);
	check_loss_is_shown(small->lost);
}

static void syscalls(void **state)
{
	check_loss("syscall", ARGV(WORKLOAD("getppid_loop"), "50000"), 50000 * 2);
}

static void locks_and_allocations(void **state)
{
	check_loss("pthread,heap", ARGV(WORKLOAD("churn"), "2", "5000"), 2 * 5000 * 8);
}

LIVE_MAIN(LIVE_TEST(syscalls), LIVE_TEST(locks_and_allocations))
