/* The HTML export of each kind of capture, as Chromium shows it in light and dark and on a phone. */
#include "tests/harness/answers.h"
#include "tests/harness/scenes.h"

#define CROWD 300
#define POOL 500
#define HOSTILE "</script><img src=x onerror=alert(1)><b>\xe2\x80\xae\x1b[31m\"'&amp;"
#define HOSTILE_SHOWN "</script><img src=x onerror=alert(1)><b>\\u202e\\u001b[31m\"'&amp;"

static const char *hover_lane(const char *name, double x_share)
{
	return page_hover(page_point(fmt("#timeline .track|%s", name), x_share, 0.7));
}

static void a_deadlock_is_a_circle(void)
{
	struct synthetic *capture = scene_new("books");

	synthetic_thread(capture, 0, SCENE_PID, 101, "clerk");
	synthetic_thread(capture, 0, SCENE_PID, 102, "clerk");
	scene_name_lock(capture, 0x40, "accounts");
	scene_name_lock(capture, 0x80, "journal");
	scene_sleep(capture, 1, SCENE_PID, "main");
	scene_wait(capture, MS(200), 101, 0x40, 102, "lock_both<post");
	scene_wait(capture, MS(300), 102, 0x80, 101, "lock_both<close_books");
	scene_open(capture, MS(5000));

	assert_shown(".finding", "1. Deadlock: 2 threads, 2 mutexes.");
	assert_page("probe.all('.chain').length === 1 && probe.all('.deadlock.loops path').length === 4");
	for (const char *const *name = ARGV("clerk/101", "clerk/102", "mutex accounts", "mutex journal"); *name; name++)
		assert_shown(".deadlock", *name);
	assert_contains(hover_lane("clerk/101", 0.5),
			"for at least 4.8 s, from 0.2 s on mutex accounts in lock_both < post held by clerk/102");
	assert_contains(hover_lane("clerk/101", 0.5), "while it held journal Its end was not recorded.");
	page_check_looks("deadlock");
	page_sweep("");
}

/* The holder sleeps in two places, and the waiters take turns at two locks from one place. */
static void a_finding_and_its_arrows_have_the_same_shares(void)
{
	struct synthetic *capture = scene_new("shop");

	synthetic_thread(capture, 0, SCENE_PID, 101, "clerk");
	synthetic_thread(capture, 0, SCENE_PID, 102, "buyer");
	scene_name_lock(capture, 0x40, "north");
	scene_name_lock(capture, 0x80, "south");
	for (uint64_t round = 0; round < 40; round++) {
		uint64_t at = MS(100 * round), lock = round % 2 ? 0x40 : 0x80, other = lock ^ 0xc0;

		/* The clerk, which hands the lock over, first waits for the other one, which the main thread has. */
		scene_sleep(capture, at + 1, SCENE_PID, "restock<main");
		scene_wait(capture, at + 2, 101, other, SCENE_PID, "look_up<serve");
		scene_wait(capture, at + 3, 102, lock, 101, "look_up<serve");
		scene_wake(capture, at + MS(60), SCENE_PID);
		scene_sleep(capture, at + MS(60) + 1, SCENE_PID, "audit<main");
		scene_wake(capture, at + MS(90), SCENE_PID);
		scene_release(capture, at + MS(90) + 1, 101, other, SCENE_PID, "main");
		scene_release(capture, at + MS(90) + 10, 102, lock, 101, "serve");
	}
	scene_open(capture, MS(4000));
	assert_shown(".finding", "asleep in restock < main, for 67% of that time");
	assert_shown(".finding", "asleep in audit < main, for 33% of that time");
	assert_page("['67%%', '33%%'].every((share) => probe.all('.chain text').some((label) => label.textContent === "
		    "share))");
}

static void marks_and_losses_are_where_they_happened(void)
{
	struct synthetic *capture = scene_new("app");

	scene_name_lock(capture, 0x40, "gate");
	synthetic_add(capture, ENTRY(MS(100), 0, EV_MARK, ARGS(0), TEXT("deploy")));
	scene_wait(capture, MS(300), SCENE_PID, 0x40, 0, "enter<main");
	synthetic_add(capture, ENTRY(MS(500), 0, EV_MARK, ARGS(0), TEXT("<!--<script>")));
	synthetic_add(capture, ENTRY(MS(600), 0, EV_DATA_LOSS, ARGS(12, LOSS_RING_FULL, MS(700))));
	scene_sleep(capture, MS(800), SCENE_PID, "rest<main");
	scene_open(capture, MS(1000));

	assert_contains(hover_lane("Marks", 0.1), "Mark: deploy");
	assert_contains(hover_lane("app/100", 0.5), "on mutex gate in enter < main its holder is not known");
	assert_contains(hover_lane("app/100", 0.5), "Mark: <!--<script>");
	assert_contains(hover_lane("app/100", 0.65), "lost 12 events");
	assert_contains(hover_lane("Events lost", 0.65), "at 0.600 s, for 100 ms");
	page_click_at(page_point("#timeline .track|Marks", 0.1, 0.5));
	page_keys("ArrowRight");
	assert_shown("#timeline .inspector", "at 0.500 s Mark: <!--<script>");
	assert_shown("header", "12 events of ");
	assert_shown("#about", summary_of(capture->path)->warnings.items[0]);
	page_check_looks("marks-and-losses");
	page_sweep("");

	tracectl_ok("export", "html", capture->path, "--from", "550ms", "--to", "750ms", "-o", "part.html");
	page_open("part.html");
	assert_contains(hover_lane("app/100", 0.5), "lost 12 events");
	assert_shown("header", "covers only the time from 0.55 s to 0.75 s");
}

/* The thread runs for the first half, and has short waits for the second. */
static void samples_are_not_shown_as_all_there_is(void)
{
	struct synthetic *capture = scene_new("server");

	synthetic_add(capture, ENTRY(0, 0,
				     NAMED(ZONE_STATE, .zone = ZONE_SCHED, .state = ZONE_SAMPLED, .long_wait = MS(10),
					   .wait_rate = 64)));
	synthetic_add(capture, ENTRY(0, 0, NAMED(ZONE_STATE, .zone = ZONE_HEAP, .state = ZONE_SAMPLED)));
	for (uint64_t at = MS(5); at < MS(500); at += MS(10))
		synthetic_add(capture, ENTRY(at, SCENE_PID, EV_CPU_SAMPLE, ARGS(MS(10)),
					     .stack = synthetic_stack(capture, "parse<main")));
	synthetic_add(capture,
		      ENTRY(MS(500), 0, NAMED(BURST, .zone = ZONE_HEAP, .length = MS(20), .stands_for = MS(1000))));
	synthetic_add(capture, ENTRY(MS(510), SCENE_PID, NAMED(AFTER_MALLOC, .size = 64),
				     .stack = synthetic_stack(capture, "reply<main")));
	scene_sleep(capture, MS(700), SCENE_PID, "nap<main");
	synthetic_add(capture, ENTRY(MS(705), SCENE_PID, NAMED(WAKEUP, .context = WAKE_TIMER)));
	synthetic_add(capture, ENTRY(MS(705), SCENE_PID, NAMED(SWITCH_IN, .weight = 64)));
	scene_open(capture, MS(1000));

	assert_shown("header", "Figures for thread states and memory allocations are estimates from samples.");
	assert_shown("#about", "recorded for 2.0% of the time, in short spells");
	assert_page("probe.has('.track|server/100', 0.25, 0.5, 'running') && probe.has('.track|server/100', 0.6, 0.5, "
		    "'busy')");
	assert_contains(hover_lane("server/100", 0.25), "sampled mostly in parse < main");
	assert_contains(hover_lane("server/100", 0.7025), "this one stands for 64");
	assert_contains(hover_lane("Only sampled", 0.5),
			"Memory allocations are missing here: only samples were taken");
	assert_not_shown("#timeline", "Live heap");
	page_check_looks("sampled");
	page_sweep("");
}

/* Each worker waits for 20 ms of every 40. That is more waits than a lane keeps as bars. */
static void every_one_of_500_threads_has_a_lane(void)
{
	struct synthetic *capture = scene_new("pool");

	scene_name_lock(capture, 0x40, "queue_lock");
	for (uint32_t i = 1; i < POOL; i++)
		synthetic_thread(capture, 0, SCENE_PID, SCENE_PID + i, fmt("worker-%u", i));
	for (uint64_t round = 0; round < 25; round++) {
		for (uint32_t i = 1; i < POOL; i++)
			scene_wait(capture, MS(40 * round + 10), SCENE_PID + i, 0x40, SCENE_PID, "take<work");
		for (uint32_t i = 1; i < POOL; i++)
			scene_release(capture, MS(40 * round + 30), SCENE_PID + i, 0x40, SCENE_PID, "refill<main");
	}
	scene_open(capture, MS(1000));

	assert_shown(".chain", "499 threads (worker-");
	assert_shown(".flame", "worker-*");
	assert_page("[0.02, 0.98].every((x) => probe.has('.track|pool/100', x, 0.1, 'hold'))");
	page_check_looks("500-threads");
	page_type("#timeline input", "worker-499 ");
	assert_page("probe.all('#timeline .track:not(.axis)').length === 1");
	/* Whether a wait is a bar or is added up in cells, it is in its place. */
	assert_page("Array.from({length: 50}, (_, i) => probe.has('.track|worker-499', i / 50, 0.5, i %% 2 ? 'lock' : "
		    "'running'))"
		    ".slice(1).every(Boolean)");
	page_click("#timeline button|Show all 500 threads");
	assert_int_equal(page_number("probe.all('#timeline .track:not(.axis)').length"), POOL);
	page_keys("End ArrowUp");
	assert_shown("#timeline .inspector", "worker-498/598");
	assert_page("probe.isOnScreen('.track|worker-498')");
	WAIT_UNTIL(page_is("probe.has('.track|worker-497', 0.5, 0.5, 'lock')"));
}

static void long_and_hostile_names_stay_text(void)
{
	char filler[900] = {0};

	memset(filler, 'W', sizeof(filler) - 1);
	const char *name = fmt(HOSTILE "%s", filler);
	struct synthetic *capture = scene_new(fmt("%.200s", name));
	const char *stack = fmt("constructor<%s<__proto__", filler);
	uint32_t frame = synthetic_location(capture, name);

	synthetic_thread(capture, 0, SCENE_PID, 101, "__proto__");
	scene_name_lock(capture, 0x40, name);
	synthetic_add(capture, ENTRY(0, 0, EV_MARK, ARGS(0), TEXT(name)));
	for (uint64_t at = 0; at < MS(1000); at += MS(100)) {
		scene_wait(capture, at + MS(10), 101, 0x40, SCENE_PID, stack);
		synthetic_add(capture,
			      ENTRY(at + MS(50), SCENE_PID, EV_CPU_SAMPLE, ARGS(MS(100)),
				    .stack = dictionary_add_stack(builder_dictionary(capture->builder),
								  &(struct stack){.frames = &frame, .depth = 1})));
		scene_release(capture, at + MS(90), 101, 0x40, SCENE_PID, stack);
	}
	scene_open(capture, MS(1000));

	for (const char *const *where = ARGV("h1", ".finding", ".chain", ".flame", "#locks", "#cpu"); *where; where++)
		assert_shown(*where, HOSTILE_SHOWN "WWW");
	assert_contains(hover_lane("__proto__/101", 0.55), HOSTILE_SHOWN);
	assert_contains(json_text_at(page_sweep("<img src"), "flames.CPU time.matched"), "1.0 s (100% of all)");
	page_check_looks("names");
}

static void frames_tell_their_kind_file_and_line(void)
{
	struct synthetic *capture = scene_new("python3");
	struct dictionary *dictionary = builder_dictionary(capture->builder);
	static const struct inlined_frame inlined = {.function = "mix", .file = "/src/hash.h", .line = 7};

	scene_wake(capture, 0, SCENE_PID);
	for (uint32_t line = 20; line < 22; line++) {
		const struct location locations[] = {
			{.image = capture->image,
			 .offset = 0x10,
			 .symbol = "digest",
			 .file = "/src/hash.c",
			 .line = 30,
			 .inlined = &inlined,
			 .inlined_count = 1},
			{.offset = 0x20, .symbol = "Cart.total", .kind = FRAME_KIND_JIT, .file = "cart.js", .line = 5},
			{.offset = line,
			 .symbol = "handle",
			 .kind = FRAME_KIND_INTERPRETED,
			 .file = "/srv/shop.py",
			 .line = line},
		};
		uint32_t frames[ARRAY_SIZE(locations)];

		for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
			frames[i] = dictionary_add_location(dictionary, &locations[i]);
		synthetic_add(capture, ENTRY(MS(line), SCENE_PID, EV_CPU_SAMPLE, ARGS(MS(50)),
					     .stack = dictionary_add_stack(
						     dictionary,
						     &(struct stack){.frames = frames, .depth = ARRAY_SIZE(frames)})));
	}
	scene_open(capture, MS(100));

	assert_shown(".flame", "handle (shop.py) Cart.total (cart.js:5) digest (hash.c:30) mix (hash.h:7)");
	assert_contains(page_hover(page_point(".flame .interpreted", 0.5, 0.5)),
			"shop.py, interpreted 100 ms, 100% of all");
	assert_contains(page_hover(page_point(".flame .jit", 0.5, 0.5)), "compiled at run time");
	page_click(".flame .inlined");
	assert_shown("#flame .inspector", "hash.h:7, inlined into its caller");
	assert_shown("#flame .stack", "interpretedhandle (shop.py)");
}

static void levels_are_charted(void)
{
	tracectl_ok("export", "html", growing_capture(), "-o", "growing.html");
	json_t *seen = page_probe("growing.html", "");
	const char *tooltips = joined(json_at(seen, "charts.tooltips"));

	assert_int_equal(json_int_at(seen, "charts.blank"), 0);
	assert_contains(tooltips,
			"50 MB; 10 MB mapped files; 15 MB shared memory; 20 MB swap; 5.0 MB anonymous memory");
	assert_contains(tooltips, "Mappings at 0.000500 s: 50");
	assert_contains(tooltips, ": 100; the limit is 250");
	assert_contains(tooltips, "Threads at 0.000500 s: 150");
	assert_contains(json_text_at(seen, "text"), "private 5.0 MB to 50 MB, in all 10 MB to 100 MB");
	assert_contains(json_text_at(seen, "text"), "20 to 200, limit 250");
	page_check_looks("growth");
}

static void each_kind_of_capture_is_shown(void **state)
{
	a_deadlock_is_a_circle();
	a_finding_and_its_arrows_have_the_same_shares();
	marks_and_losses_are_where_they_happened();
	samples_are_not_shown_as_all_there_is();
	every_one_of_500_threads_has_a_lane();
	long_and_hostile_names_stay_text();
	frames_tell_their_kind_file_and_line();
	levels_are_charted();
}

/* A different stack each time, of names that grow sixfold when they are escaped. */
static uint32_t costly_stack(struct synthetic *capture, const uint32_t *locations, unsigned seed)
{
	uint32_t frames[STACK_MAX_FRAMES];

	for (unsigned i = 0; i < STACK_MAX_FRAMES; i++)
		frames[i] = locations[rand_r(&seed) % CROWD];
	return dictionary_add_stack(builder_dictionary(capture->builder), &(struct stack){frames, STACK_MAX_FRAMES});
}

static void a_crowded_capture_stays_under_10_mb(void **state)
{
	require_full();
	struct synthetic *capture = at_test_end((void (*)(void *))synthetic_free, synthetic_new());
	char filler[500] = {0};
	uint32_t locations[CROWD];
	uint64_t now_ns = 0;

	memset(filler, '<', sizeof(filler) - 1);
	synthetic_zones(capture, ZONE_BIT(ZONE_COUNT) - 1);
	synthetic_process(capture, 0, SCENE_PID, "app");
	for (unsigned i = 0; i < CROWD; i++) {
		locations[i] = synthetic_location(capture, fmt("%u%s", i, filler));
		synthetic_thread(capture, 0, SCENE_PID, SCENE_PID + 1 + i, fmt("%u%.50s", i, filler));
	}
	for (unsigned i = 0; i < 5 * CROWD; i++) {
		uint32_t tid = SCENE_PID + 1 + i % CROWD, stack = costly_stack(capture, locations, i);
		const char *name = fmt("%u%s", i, filler);
		uint64_t lock = 0x1000 + 64 * i;

		synthetic_add(capture, ENTRY(now_ns, SCENE_PID, EV_OBJECT_NAME, ARGS(lock), TEXT(name)));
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

	assert_contains(text, "Show all 301 threads");
	assert_contains(text, "narrow frames are counted in their callers");
	assert_contains(text, " of 1,500.");
	assert_string_equal(json_text_at(seen, "flames.Lock waits.root"), "all: 25 min");
}

LIVE_MAIN(LIVE_TEST(each_kind_of_capture_is_shown), LIVE_TEST(a_crowded_capture_stays_under_10_mb))
