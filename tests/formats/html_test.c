/* The HTML export, as headless Chromium shows it. */
#include "tests/harness/answers.h"
#include "tests/harness/synthetic.h"
#include "tests/harness/viewers.h"

#define PID 100
#define CROWD 300

static void a_lane_tells_what_blocked_it_and_what_is_missing(void **state)
{
	struct synthetic *capture = at_test_end((void (*)(void *))synthetic_free, synthetic_new());

	synthetic_zones(capture, ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT));
	synthetic_process(capture, 0, PID, "app");
	synthetic_add(capture, ENTRY(1, PID, EV_OBJECT_NAME, ARGS(0x40), TEXT("<b>gate")));
	synthetic_add(capture, ENTRY(300000, PID, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .priority = 120)));
	synthetic_add(capture, ENTRY(300000, PID, NAMED(LOCK_WAIT_BEGIN, .object = 0x40, .kind = LOCK_MUTEX)));
	synthetic_add(capture, ENTRY(500000, 0, EV_MARK, ARGS(0), TEXT("<!--<script>")));
	synthetic_add(capture, ENTRY(600000, 0, EV_DATA_LOSS, ARGS(12, LOSS_RING_FULL, 700000)));
	capture->end_ns = 1000000;
	tracectl_ok("export", "html", synthetic_finish(capture), "-o", "page.html");

	json_t *seen = page_probe("page.html", "");

	assert_contains(json_text_at(seen, "timeline.tooltips.1"),
			"100% blocked on a lock; mostly blocked on mutex <b>gate; <!--<script>");
	assert_contains(json_text_at(seen, "text"), "events missing");
	assert_contains(json_text_at(seen, "text"), summary_of(capture->path)->warnings.items[0]);

	tracectl_ok("export", "html", capture->path, "--from", "550us", "--to", "750us", "-o", "part.html");
	seen = page_probe("part.html", "");
	assert_contains(json_text_at(seen, "timeline.tooltips.1"), "lost 12 events");
	assert_contains(json_text_at(seen, "text"), "covers only the time from 0.00055 s to 0.00075 s");
}

static void levels_are_charted(void **state)
{
	tracectl_ok("export", "html", growing_capture(), "-o", "page.html");
	json_t *seen = page_probe("page.html", "");
	const char *tooltips = joined(json_at(seen, "timeline.tooltips"));

	assert_int_equal(json_int_at(seen, "timeline.blank"), 0);
	assert_contains(tooltips, "20 MB swap; 5.0 MB anonymous memory; 15 MB shared memory; 10 MB mapped files");
	assert_contains(tooltips, "; 50 mappings");
	assert_contains(tooltips, "; 100 descriptors; the limit is 250");
	assert_contains(tooltips, "; 150 threads");
	assert_contains(json_text_at(seen, "text"), "10 MB to 100 MB");
	assert_contains(json_text_at(seen, "text"), "20 to 200, limit 250");
}

/* A different stack each time, of names that grow sixfold when they are escaped. */
static uint32_t costly_stack(struct synthetic *capture, const uint32_t *locations, unsigned seed)
{
	uint32_t frames[STACK_MAX_FRAMES];

	for (unsigned i = 0; i < STACK_MAX_FRAMES; i++)
		frames[i] = locations[rand_r(&seed) % CROWD];
	return dictionary_add_stack(builder_dictionary(capture->builder), &(struct stack){frames, STACK_MAX_FRAMES});
}

static void a_crowded_capture_stays_under_5_mb(void **state)
{
	require_full();
	struct synthetic *capture = at_test_end((void (*)(void *))synthetic_free, synthetic_new());
	char filler[500] = {0};
	uint32_t locations[CROWD];
	uint64_t now_ns = 0;

	memset(filler, '<', sizeof(filler) - 1);
	synthetic_zones(capture, ZONE_BIT(ZONE_COUNT) - 1);
	synthetic_process(capture, 0, PID, "app");
	for (unsigned i = 0; i < CROWD; i++) {
		locations[i] = synthetic_location(capture, fmt("%u%s", i, filler));
		synthetic_thread(capture, 0, PID, PID + 1 + i, fmt("%u%.50s", i, filler));
	}
	for (unsigned i = 0; i < 5 * CROWD; i++) {
		uint32_t tid = PID + 1 + i % CROWD, stack = costly_stack(capture, locations, i);
		const char *name = fmt("%u%s", i, filler);
		uint64_t lock = 0x1000 + 64 * i;

		synthetic_add(capture, ENTRY(now_ns, PID, EV_OBJECT_NAME, ARGS(lock), TEXT(name)));
		synthetic_add(capture, ENTRY(now_ns, 0, EV_MARK, ARGS(0), TEXT(name)));
		synthetic_add(capture,
			      ENTRY(now_ns, 0, NAMED(COVERAGE_GAP, .zone = ZONE_USER, .pid = 9, .since = now_ns),
				    TEXT(name)));
		synthetic_add(capture,
			      ENTRY(now_ns, tid, NAMED(AFTER_MALLOC, .size = 1 << 30, .result = lock), .stack = stack));
		synthetic_add(capture, ENTRY(now_ns, tid, EV_CPU_SAMPLE, ARGS(1000), .stack = stack));
		synthetic_add(capture, ENTRY(now_ns, tid, EV_SWITCH_OUT, ARGS(THREAD_SLEEPING), .stack = stack));
		synthetic_add(capture, ENTRY(now_ns, tid, NAMED(LOCK_WAIT_BEGIN, .object = lock, .kind = LOCK_MUTEX),
					     .stack = stack));
		now_ns += NS_PER_SEC;
		synthetic_add(capture, ENTRY(now_ns, tid, EV_SWITCH_IN, ARGS(0)));
		synthetic_add(capture, ENTRY(now_ns, tid, EV_LOCK_WAIT_END, ARGS(lock)));
	}
	tracectl_ok("export", "html", synthetic_finish(capture), "-o", "page.html");

	json_t *seen = page_probe("page.html", "");
	const char *text = json_text_at(seen, "text");

	assert_contains(text, "80 busiest of 301 threads");
	assert_contains(text, "narrow frames are counted in their callers");
	assert_contains(text, " of 1,500.");
	assert_string_equal(json_text_at(seen, "flames.locks.root"), "all: 1500 s");
}

LIVE_MAIN(LIVE_TEST(a_lane_tells_what_blocked_it_and_what_is_missing), LIVE_TEST(levels_are_charted),
	  LIVE_TEST(a_crowded_capture_stays_under_5_mb))
