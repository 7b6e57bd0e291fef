/* The pprof and folded exports: go tool pprof must find the totals of the capture. */
#include "tests/harness/synthetic.h"
#include "tests/harness/viewers.h"

#define PID 100

static void samples_keep_their_window_and_losses(void **state)
{
	struct synthetic *capture = at_test_end((void (*)(void *))synthetic_free, synthetic_new());
	uint32_t stacks[] = {synthetic_stack(capture, "hot<main"), synthetic_stack(capture, "hot<main"),
			     synthetic_stack(capture, "cold<main"), 0};

	synthetic_zones(capture, ZONE_BIT(ZONE_PROFILE));
	synthetic_process(capture, 0, PID, "app");
	for (uint64_t i = 0; i < 12; i++)
		synthetic_add(capture, ENTRY(100 * i, PID, EV_CPU_SAMPLE, ARGS(1000), .stack = stacks[i % 4]));
	synthetic_add(capture, ENTRY(1200, 0, EV_DATA_LOSS, ARGS(7, LOSS_RING_FULL, 1300)));

	export_profiles(synthetic_finish(capture), "cpu", ARGV("--from", "400ns", "--to", "1000ns"));
	assert_string_equal(file_text("profile.folded"), "[7 events lost];app;main;hot 4000\n"
							 "[7 events lost];app;main;cold 2000\n"
							 "[7 events lost];app;[no stack] 1000\n");
	assert_profiles_total("ns", "hot", 4000);
	assert_contains(pprof("-top", "profile.pb.gz"), "| lost 7 |");
	assert_contains(pprof("-comments", "profile.pb.gz"), "Warning: ");
}

LIVE_MAIN(LIVE_TEST(samples_keep_their_window_and_losses))
