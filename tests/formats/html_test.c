/* The HTML export's controls, worked in Chromium with the mouse, the keys and a finger. */
#include "lib/text/out.h"
#include "lib/text/units.h"
#include "tests/harness/answers.h"
#include "tests/harness/scenes.h"

#define AUDITOR 101
#define FIRST_TELLER 102
#define TELLERS 4
#define LEDGER 0x40
#define ROUNDS 10
#define TELLER_LANE "#timeline .track|teller/103"
#define AUDITOR_LANE "#timeline .track|auditor/101"
#define HEAP_LANE "#timeline .track|Live heap"
#define INSPECTOR "#timeline .inspector"
#define RESET "#timeline button|Reset zoom"

/* In each 100 ms, the auditor holds the ledger and sleeps from 10 to 70. The tellers wait from 20 on, and get it at 70,
 * 71, 72 and 73. The heap grows by 110 KB, until its zone is shed at 400 ms. */
static const char *open_bank(void)
{
	struct synthetic *capture = scene_new("bank");

	scene_name_lock(capture, LEDGER, "ledger_lock");
	synthetic_thread(capture, 0, SCENE_PID, AUDITOR, "auditor");
	for (uint32_t i = 0; i < TELLERS; i++)
		synthetic_thread(capture, 0, SCENE_PID, FIRST_TELLER + i, "teller");
	scene_sleep(capture, 1, SCENE_PID, "wait_for_closing<main");
	for (uint64_t round = 0, at = 0; round < ROUNDS; round++, at += MS(100)) {
		if (round == 4)
			synthetic_add(capture, ENTRY(at, 0, NAMED(ZONE_STATE, .zone = ZONE_HEAP, .state = ZONE_SHED)));
		if (round < 4)
			synthetic_add(capture, ENTRY(at + MS(5), FIRST_TELLER,
						     NAMED(AFTER_MALLOC, .size = 110000, .result = (round + 1) << 20),
						     .stack = synthetic_stack(capture, "print_receipt<teller")));
		scene_sleep(capture, at + MS(10), AUDITOR, "audit_ledger<auditor");
		for (uint32_t i = 0; i < TELLERS; i++)
			scene_wait(capture, at + MS(20), FIRST_TELLER + i, LEDGER, AUDITOR,
				   "post_transfer<serve_one_customer_of_the_long_queue<open_the_counter_in_the_morning<"
				   "teller");
		scene_wake(capture, at + MS(70) - 1000, AUDITOR);
		for (uint32_t i = 0; i < TELLERS; i++)
			scene_release(capture, at + MS(70 + i), FIRST_TELLER + i, LEDGER, AUDITOR + i,
				      i ? "post_transfer<teller" : "audit_ledger<auditor");
	}
	return scene_open(capture, MS(100) * ROUNDS);
}

static bool is_zoomed(void)
{
	return page_is("probe.find('%s').ariaDisabled === 'false'", RESET);
}

static void it_opens_with_the_terminals_diagnosis(const char *capture)
{
	json_t *summary = tracectl_json("report", "summary", capture), *item;
	const char *shown = page_text("main > :first-child");
	size_t i;

	assert_contains(shown, fmt("1. %s", json_text_at(summary, "rows.0.finding")));
	json_array_foreach(json_at(summary, "rows.0.details"), i, item)
		assert_contains(shown, fmt("%s %s", json_text_at(item, "label"), json_text_at(item, "text")));
	assert_contains(shown, "held by auditor/101");
	assert_contains(shown, "which was asleep in audit_ledger");
	assert_contains(shown, json_text_at(summary, "overview.0"));
	assert_page("probe.isOnScreen('.finding')");

	assert_string_equal(
		joined(page_eval("probe.all('#who .note + .chain strong').map((box) => box.textContent)")),
		joined(parse_json("[\"4 threads (teller)\", \"mutex ledger_lock\", \"auditor/101\", \"sleep\"]")));
	assert_shown(".flame div", fmt("all: %s", format_duration(json_int_at(summary, "time.useful_ns")).text));
	assert_shown(".flame", "[waiting: mutex ledger_lock]");
	assert_shown(".flame", "[running]");
}

static void a_finding_leads_to_its_evidence(void)
{
	page_click(".finding button|Timeline");
	assert_shown("#timeline .status", "Finding 1: 40 bars highlighted");
	assert_shown(INSPECTOR, "waiting for a lock for 53 ms");
	assert_page("probe.isOnScreen('%s')", INSPECTOR);
	page_click("#timeline button|Clear");

	page_click(".finding button|Who waits");
	assert_shown("#who .inspector", "mutex ledger_lock was held by auditor/101");
	page_click(".finding button|Flame graph");
	assert_shown("#flame .inspector", "post_transfer 2.1 s");
	assert_page("probe.isOnScreen('.flame .match')");
	page_click(".finding button|Table");
	assert_page("probe.focused().includes('ledger_lock') && probe.isOnScreen('#locks .detail')");
}

/* The row is open already. */
static void a_locks_row_says_whose_time_it_is(void)
{
	assert_shown("#locks .detail", "Where threads waited for it Waits They waited, added up");
	assert_shown(
		"#locks .detail",
		"Who held it meanwhile Thread Thread id Kept others waiting, added up Released in auditor 101 2.0 s");
	assert_shown("#locks .note", "can exceed the recording's length");
}

static void a_bar_leads_to_its_holder(void)
{
	struct point from = page_point(TELLER_LANE, 0.1, 0.7), to = page_point(TELLER_LANE, 0.2, 0.7);

	page_press(from);
	page_hover(to);
	assert_page("probe.all('.band').length === 1");
	page_keys("Escape");
	assert_page("probe.all('.band').length === 0");
	page_release(to);
	assert_false(is_zoomed());

	page_press(from);
	page_release(to);
	assert_true(is_zoomed());
	assert_page("probe.has('%s', 0.22, 0.7, 'lock') && probe.has('%s', 0.18, 0.7, 'running')", TELLER_LANE,
		    TELLER_LANE);

	struct point bar = page_point(TELLER_LANE, 0.5, 0.7);
	const char *tooltip = page_hover(bar);

	assert_contains(tooltip,
			"teller/103: waiting for a lock for 51 ms, from 0.120 s on mutex ledger_lock in post_transfer");
	/* Another teller ended this wait, but held the lock only for the last moment. */
	assert_contains(tooltip, "held by auditor/101 for 98% of that time which was sleeping in audit_ledger");
	page_click_at(bar);
	assert_string_equal(page_text(".tooltip"), "");
	assert_shown(INSPECTOR " .stack", "open_the_counter_in_the_morning < teller");

	page_click(INSPECTOR " button|Go to the holder");
	assert_shown(INSPECTOR, "auditor/101: held ledger_lock for at least 50 ms, from 0.120 s meanwhile it was "
				"sleeping in audit_ledger");
	assert_shown(INSPECTOR, "4 threads waited for it");
	assert_page("probe.has('%s', 0.3, 0.2, 'hold') && !probe.has('%s', 0.85, 0.2, 'hold')", AUDITOR_LANE,
		    AUDITOR_LANE);
	page_click(RESET);
	page_click(INSPECTOR " > button");
}

static void a_zone_that_stopped_is_not_a_flat_line(void)
{
	assert_contains(page_hover(page_point(HEAP_LANE, 0.35, 0.5)), "440 KB allocated");
	const char *later = page_hover(page_point(HEAP_LANE, 0.8, 0.5));

	assert_contains(later, "not recorded");
	assert_lacks(later, "KB");
	assert_page(
		"[0.39, 0.41, 0.8].map((x) => Array.from({length: 64}, (_, y) => probe.has('%s', x, y / 64, 'heap'))"
		".includes(true)).join() === 'true,false,false'",
		HEAP_LANE);

	assert_page("probe.isClear('#timeline .axis', 0.85, 0.05) && probe.has('%s', 0.85, 0.7, 'lock')", TELLER_LANE);
	assert_shown("#timeline .track|Not recorded", "memory allocations");
	assert_shown("header", "Memory allocations were not recorded for 60% of the time");
	assert_page("!/lost|zone|shed/i.test(probe.text('header'))");
	assert_page("probe.all('section').every(({innerText: text}) => (!/\\bshed\\b/.test(text) || "
		    "text.includes('\"Shed\" means')) &&"
		    "(!/\\bzone\\b/.test(text) || text.includes('A zone is')))");
}

static void tab_to(const char *selector)
{
	for (int presses = 0; !page_is("document.activeElement.matches('%s')", selector); presses++) {
		check(presses < 80, "Tab does not come to %s", selector);
		page_keys("Tab");
	}
}

static void the_keys_reach_every_lane(void)
{
	page_open("page.html");
	tab_to("#timeline .track");
	for (const char *const *name = ARGV("bank/100", "auditor/101", "teller/102", "teller/103", "teller/104",
					    "teller/105", "Live heap");
	     *name; name++) {
		page_keys("ArrowDown");
		assert_shown(INSPECTOR " .title", *name);
	}
	page_keys("ArrowUp");
	assert_shown(INSPECTOR, "teller/105: running for 47 ms");
	page_keys("ArrowRight");
	assert_shown(INSPECTOR, "teller/105: waiting for a lock for 53 ms, from 0.520 s");
	page_keys("Enter");
	assert_true(is_zoomed());
	assert_page("[0.2, 0.8].every((x) => probe.has('#timeline .track|teller/105', x, 0.15, 'lock'))");
	page_keys("h");
	assert_shown(INSPECTOR, "auditor/101: held ledger_lock");
	page_keys("0");
	assert_false(is_zoomed());
	page_keys("+");
	assert_true(is_zoomed());
	page_keys("Escape Escape");
	assert_false(is_zoomed());
	assert_string_equal(page_text(INSPECTOR), "");
}

static void a_finger_gets_values(void)
{
	page_look(LOOK_PHONE);
	assert_page("probe.all('nav a').length === probe.all('section').length && "
		    "probe.all('nav a').every((link) => link.getBoundingClientRect().right <= 400)");
	assert_shown(TELLER_LANE, "51% on locks");
	page_click_at(page_point(TELLER_LANE, 0.35, 0.7));
	assert_shown(INSPECTOR, "waiting for a lock for 51 ms, from 0.320 s");
	page_click(INSPECTOR " button|Go to the holder");
	assert_shown(INSPECTOR, "auditor/101: held ledger_lock");
	page_click(".flame div|post_transfer");
	assert_shown("#flame .inspector", "2.1 s");
	page_click("#locks tbody tr");
	page_click("#locks .detail tbody tr");
	assert_shown("#locks .detail .stack", "open_the_counter_in_the_morning");
	assert_page("probe.all('#locks :is(td, .stack)').every((node) => node.getBoundingClientRect().right <= 400)");
	page_check_looks("bank");
}

static void add_sample(struct synthetic *capture, uint64_t period_ns, const char *stack)
{
	synthetic_add(capture, ENTRY(capture->end_ns + period_ns, SCENE_PID, EV_CPU_SAMPLE, ARGS(period_ns),
				     .stack = synthetic_stack(capture, stack)));
}

/* Of 10 s, deflate has 8.9, all in its 100 callees. Each of the 42 callees of `odds` has 10 ms, or a little less. */
static void open_compressor(void)
{
	struct synthetic *capture = scene_new("pigz");

	scene_wake(capture, 0, SCENE_PID);
	for (int i = 0; i < 100; i++)
		add_sample(capture, MS(89), fmt("match_%d<deflate", i));
	for (int i = 0; i < 42; i++)
		add_sample(capture, i < 41 ? MS(10) : 1000, fmt("odd_%d<odds", i));
	add_sample(capture, MS(600) - 1000, "match_sum<flush");
	add_sample(capture, MS(90), "copy<flush");
	scene_open(capture, MS(10000));
}

static void a_table_sorts_by_any_column(void)
{
	assert_shown("#cpu tbody tr", "match_sum");
	page_click("#cpu tbody tr");
	page_click("#cpu th|Total");
	assert_shown("#cpu tbody tr", "deflate 0 (0%) 8.9 s (89%)");
	assert_shown("#cpu tr[aria-expanded=true] + .detail", "match_sum < flush");
	page_keys("Space");
	assert_shown("#cpu tr[aria-expanded=true] + .detail", "match_sum < flush");

	tab_to("#cpu .scroll > button");
	page_keys("Enter");
	assert_page("document.activeElement === probe.all('#cpu tbody > tr')[10]");
	tab_to("#cpu tr[aria-expanded=false]");
	double scrolled = page_number("scrollY");

	page_keys("Space");
	assert_page("document.activeElement.ariaExpanded === 'true'");
	assert_page("probe.settle().then(() => scrollY === %f)", scrolled);
}

static void the_flame_graph_zooms_and_searches(void)
{
	page_type("#flame input", " MATCH_ ");
	assert_shown(".matched", "9.5 s (95% of all) matches");
	struct point flush = page_point(".flame div|flush", 0.5, 0.5);

	assert_contains(page_hover(flush), "690 ms, 6.9% of all");
	page_click_at(flush);
	assert_string_equal(page_text(".tooltip"), "");
	assert_shown(".matched", "600 ms (87% of the zoomed part) matches");

	page_type("#flame input", "odd_");
	assert_shown(".matched", "Nothing matches in the zoomed part");
	page_click("#flame button|Reset zoom");
	page_click(".flame div|42 narrow frames");
	assert_int_equal(page_number("probe.all('.flame .match').length"), 42);
	assert_int_equal(page_number("probe.all('#flame .inspector .actions button').length"), 42);

	/* From the root to the narrowest frame of all. */
	page_keys("Escape ArrowDown ArrowDown ArrowRight ArrowRight ArrowDown");
	for (int i = 0; i < 41; i++)
		page_keys("ArrowRight");
	assert_shown("#flame .inspector", "odd_41 1.0 us");
	page_keys("ArrowUp Enter");
	assert_page(
		"probe.find('.flame .selected').style.width === '100%%' && probe.text('.flame .selected') === 'odds'");
	page_keys("Escape");
	page_check_looks("compressor");
}

static void assert_formats(const char *function, const struct out *values, const char *expected)
{
	assert_string_equal(json_string_value(page_eval("[%.*s].map((value) => `${%s(value)};`).join('')",
							(int)values->used, values->data, function)),
			    expected);
}

/* Every value of up to three digits, at every scale, and with the halves at which rounding turns. */
static void figures_are_rounded_as_in_the_terminal(void)
{
	static const struct {
		const char *name;
		struct formatted (*format)(uint64_t value);
	} formats[] = {{.name = "formatDuration", .format = format_duration},
		       {.name = "formatBytes", .format = format_size},
		       {.name = "formatCount", .format = format_count}};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		_cleanup_(out_free) struct out values = OUT_TO_MEMORY, expected = OUT_TO_MEMORY;

		for (uint64_t scale = 1; scale <= 100 * NS_PER_SEC; scale *= 10) {
			for (uint64_t value = 0; value <= 10000 * scale; value += 5 * scale) {
				out_printf(&values, "%s,", number(value));
				out_printf(&expected, "%s;", formats[i].format(value).text);
			}
		}
		assert_formats(formats[i].name, &values, out_string(&expected));
	}
	_cleanup_(out_free) struct out shares = OUT_TO_MEMORY, expected = OUT_TO_MEMORY;

	for (int i = 0; i <= 4000; i++) {
		out_printf(&shares, "%d / 4000,", i);
		out_printf(&expected, "%s;", format_percent(i / 4000.0).text);
	}
	assert_formats("formatShare", &shares, out_string(&expected));
}

static void the_page_answers_to_mouse_keys_and_touch(void **state)
{
	it_opens_with_the_terminals_diagnosis(open_bank());
	a_bar_leads_to_its_holder();
	a_zone_that_stopped_is_not_a_flat_line();
	a_finding_leads_to_its_evidence();
	a_locks_row_says_whose_time_it_is();
	the_keys_reach_every_lane();
	a_finger_gets_values();

	open_compressor();
	a_table_sorts_by_any_column();
	the_flame_graph_zooms_and_searches();
	figures_are_rounded_as_in_the_terminal();
}

LIVE_MAIN(LIVE_TEST(the_page_answers_to_mouse_keys_and_touch))
