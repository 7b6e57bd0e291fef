/* With rings that are too small, every event is either recorded or counted as lost, and the loss is shown. */
#include <inttypes.h>
#include <sys/syscall.h>

#include "lib/base/map.h"
#include "proto/events.h"
#include "tests/harness/live.h"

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

static void check_numbered_call(const struct entry *entry, struct map *next_rounds)
{
	uint64_t round = entry->as.SYSCALL_ENTRY.arg2, *next = map_put(next_rounds, entry->tid, NULL);
	const char *path = entry_text(entry, 0);

	assert_true(round >= *next);
	*next = round + 1;
	assert_int_equal(strlen(path), round % 100 ? 1 + round % 50 : 2999);
	assert_int_equal(strspn(path, (char[]){'a' + round % 26, '\0'}), strlen(path));
}

/* As on a machine with more CPUs than rings: the worker is told that one is online. The ring goes round many times. */
static void cpus_that_share_a_ring_spoil_no_record(void **state)
{
	struct map next_rounds = MAP_OF(uint64_t);
	uint64_t recorded = 0;

	require_bpf();
	file_write("online", "0\n");
	file_write("script", "set -e; mount --bind online /sys/devices/system/cpu/online\n"
			     "echo cpus=$(getconf _NPROCESSORS_ONLN)\n"
			     "\"$1\" record -o capture --zones syscall --buffer-size 256K -- \"$2\" $3\n");
	struct process *run = run_ok(ARGV("unshare", "--mount", "sh", "script", TRACECTL, WORKLOAD("numbered_calls"),
					  fmt("%u", in_guest() ? 2000 : 50000)));

	assert_int_equal(truth(run, "cpus"), 1);
	ENTRY_FOREACH(entry, capture_open("capture")) {
		if ((entry->type != EV_SYSCALL_ENTRY && entry->type != EV_SYSCALL_EXIT) ||
		    entry->as.SYSCALL_ENTRY.number != SYS_readlinkat)
			continue;
		if (entry->type == EV_SYSCALL_ENTRY)
			check_numbered_call(entry, &next_rounds);
		recorded++;
	}
	map_free(&next_rounds);
	assert_true(recorded > 2000);
	/* The program's other syscalls may be among the lost. */
	assert_in_range(recorded + summary_of("capture")->lost, 2 * truth(run, "calls"), 2 * truth(run, "calls") + 200);
}

LIVE_MAIN(LIVE_TEST(syscalls), LIVE_TEST(locks_and_allocations), LIVE_TEST(cpus_that_share_a_ring_spoil_no_record))
