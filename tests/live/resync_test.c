/* tracectl mark --resync. */
#include "tests/harness/live.h"

static void a_resync_on_demand_lists_what_is_alive(void **state)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("burn"), "1"));
	unsigned resyncs = 0, processes = 0, threads = 0, programs = 0, marks = 0;

	attach("capture", ARGV("--zones", "sched"), workload->pid);
	tracectl_ok("mark", "capture", "before");
	tracectl_ok("mark", "capture", "--resync");
	detach("capture");
	assert_int_equal(assert_lossless("capture")->slices, 2);
	ENTRY_FOREACH(entry, capture_open("capture/slice-000002.pb.zst")) {
		resyncs += entry->type == EV_SYNC_END;
		processes += entry->type == EV_SYNC_PROCESS && entry->as.SYNC_PROCESS.pid == (uint64_t)workload->pid;
		threads += entry->type == EV_SYNC_THREAD && entry->tid == (uint32_t)workload->pid;
		programs += entry->type == EV_SYNC_IMAGE && strstr(entry_text(entry, 0), "/workloads/burn");
		if (entry->type == EV_MARK) {
			assert_string_equal(entry_text(entry, 0), "resync");
			assert_int_equal(resyncs, 1);
			marks++;
		}
	}
	assert_true(resyncs == 1 && processes == 1 && threads == 1 && programs == 1 && marks == 1);
}

LIVE_MAIN(LIVE_TEST(a_resync_on_demand_lists_what_is_alive))
