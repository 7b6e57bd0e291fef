/* report growth and the summary's causes of growth, on captures made by hand. */
#include <sys/mman.h>

#include "tests/unit/report_fixture.h"

#define READINGS 21
#define STEP_NS MS(250)
#define BASE (40 * MIB)
#define CGROUP 7
#define ALL_KNOWN (LAYOUT_ARENAS | LAYOUT_ALL_FREE | LAYOUT_LARGE_BLOCKS)

extern const struct report_kind growth_report;

/* What happens between two readings. */
struct growth {
	uint64_t live, free, other, large, stacks, shared; /* bytes */
	uint64_t descriptors, threads;
	const char *mapped_in, *touched_in, *opened_in, *started_in, *busy_in;
	bool is_cut_short, has_large_free, has_no_looks;
	uint64_t memory_limit;
	uint32_t descriptor_kind;
	uint32_t blind_looks; /* a bit for each look that misses the arenas */
};

static void add_makers(struct synthetic *capture, const struct growth *growth, uint64_t step)
{
	uint64_t ns = step * STEP_NS, bytes = growth->other + growth->large, address = (step + 1) << 32;

	if (growth->mapped_in)
		ADD(ns, PID, NAMED(MAPPING_MADE, .address = address, .size = bytes, .weight = 1),
		    STACK(growth->mapped_in));
	if (growth->touched_in)
		ADD(ns, PID,
		    NAMED(PAGES_MADE, .address = address, .size = 4 * KIB,
			  .weight = (bytes + growth->live + growth->free) / (4 * KIB)),
		    STACK(growth->touched_in));
	for (uint64_t i = 0; growth->opened_in && i < growth->descriptors; i++)
		ADD(ns, PID,
		    NAMED(DESCRIPTOR_MADE, .fd = 10 + step * growth->descriptors + i, .kind = growth->descriptor_kind,
			  .weight = 1),
		    STACK(growth->opened_in), TEXT("/etc/app.conf"));
	for (uint64_t i = 0; growth->started_in && i < growth->threads; i++)
		ADD(ns, PID,
		    NAMED(THREAD_MADE, .child = 1000 + step * 100 + i, .stack_pointer = address - (i + 1) * MIB,
			  .weight = 1),
		    STACK(growth->started_in));
	for (uint64_t at = ns; growth->busy_in && at < ns + STEP_NS; at += MS(10))
		ADD(at, PID, NAMED(CPU_SAMPLE, .period = MS(10)), STACK(growth->busy_in));
}

static void add_reading(struct synthetic *capture, const struct growth *growth, uint64_t step)
{
	uint64_t ns = step * STEP_NS, heap = step * (growth->live + growth->free), stacks = step * growth->stacks;
	uint64_t other = BASE + step * (growth->other + growth->large), anonymous = heap + stacks + other;

	ADD(ns, 0, NAMED(CGROUP_MEMORY, .id = CGROUP, .used = anonymous, .limit = growth->memory_limit), TEXT("/shop"));
	ADD(ns, 0,
	    NAMED(PROCESS_RESOURCES, .pid = PID, .anonymous = anonymous, .shared = step * growth->shared,
		  .mapped = anonymous, .descriptors = 10 + step * growth->descriptors, .descriptor_limit = 1024,
		  .threads = 4 + step * growth->threads, .memory_cgroup = CGROUP));
	ADD(ns, 0, NAMED(PROCESS_COUNTERS, .pid = PID));
	if (step % 4 != 0 || growth->has_no_looks)
		return;
	if (growth->blind_looks & 1U << step / 4)
		ADD(ns, 0,
		    NAMED(MEMORY_LAYOUT, .pid = PID, .anonymous = anonymous, .stacks = stacks, .other = other + heap,
			  .other_mapped = other + heap));
	else
		ADD(ns, 0,
		    NAMED(MEMORY_LAYOUT, .pid = PID, .anonymous = anonymous, .heap = heap,
			  .heap_free = growth->is_cut_short ? 0 : step * growth->free, .stacks = stacks, .other = other,
			  .other_mapped = other, .large_blocks = step * growth->large,
			  .large_free = step * growth->free,
			  .known = (growth->is_cut_short ? LAYOUT_ARENAS : ALL_KNOWN) |
				   (growth->has_large_free ? LAYOUT_LARGE_FREE : 0)));
}

static struct synthetic *begun(uint32_t zones)
{
	struct synthetic *capture = synthetic_new();

	synthetic_zones(capture, zones);
	ADD(0, 0, NAMED(SYNC_PROCESS, .pid = PID), TEXT("app"));
	ADD(0, PID, NAMED(SYNC_THREAD, .pid = PID, .state = THREAD_RUNNING), TEXT("app"));
	capture->end_ns = (READINGS - 1) * STEP_NS;
	return capture;
}

static struct synthetic *grown(struct growth growth)
{
	struct synthetic *capture = begun(ZONE_BIT(ZONE_COUNTERS) | ZONE_BIT(ZONE_GROWTH) | ZONE_BIT(ZONE_PROFILE));

	for (uint64_t step = 0; step < READINGS; step++) {
		add_reading(capture, &growth, step);
		if (step < READINGS - 1)
			add_makers(capture, &growth, step);
	}
	return capture;
}

#define GROW(...)                                                                                   \
	_cleanup_(synthetic_freep) struct synthetic *capture = grown((struct growth){__VA_ARGS__}); \
	ASK(summary, summary_report, WHOLE)

/* The causes of all the rows, with spaces between them. */
static void assert_causes(const struct answer *summary, const char *causes)
{
	_cleanup_(out_free) struct out found = OUT_TO_MEMORY;
	json_t *rows = at(summary, "rows");

	for (size_t i = 0; i < json_array_size(rows); i++)
		out_printf(&found, "%s%s", i ? " " : "",
			   json_string_value(json_object_get(json_array_get(rows, i), "cause")));
	if (!streq(out_string(&found), causes))
		fail_msg("the causes should be \"%s\":\n%s", causes, summary->text);
}

static void each_part_is_what_was_measured(void **state)
{
	GROW(.live = MIB, .free = 2 * MIB, .other = 3 * MIB, .large = 4 * MIB, .stacks = 5 * MIB, .shared = 6 * MIB);
	ASK(report, growth_report, WHOLE);
	static const uint64_t expected[] = {5, 2, 0, 3, 5, 0, 6, 0, 0};

	assert_number(report, "resident_change_bytes", 21 * MIB * 20);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		json_t *part = json_array_get(at(&report, "parts"), i);

		assert_int_equal(json_number_value(json_object_get(part, "bytes")), expected[i] * 20 * MIB);
		assert_int_equal(json_number_value(json_object_get(part, "per_second")), expected[i] * 4 * MIB);
	}
}

static void what_was_not_read_is_not_guessed(void **state)
{
	for (int has_no_looks = 0; has_no_looks <= 1; has_no_looks++) {
		GROW(.free = MIB, .is_cut_short = true, .has_no_looks = has_no_looks);
		ASK(report, growth_report, WHOLE);

		assert_number(report, has_no_looks ? "parts.8.bytes" : "parts.2.bytes", 20 * MIB);
		assert_says(&report, has_no_looks ? "fewer than two looks" : "too many or too busy");
		assert_causes(&summary, "memory");
		assert_says(&summary, "may be freed memory");
	}
}

static void large_free_chunks_are_enough_to_show_fragmentation(void **state)
{
	GROW(.free = 3 * MIB, .live = MIB, .is_cut_short = true, .has_large_free = true);

	assert_causes(&summary, "fragmentation");
	assert_says(&summary, "75% in free memory inside the allocator; 25% in the heap, live or free");
}

static void free_memory_is_fragmentation_and_live_blocks_are_not(void **state)
{
	for (uint64_t tenths = 0; tenths <= 10; tenths++) {
		GROW(.free = tenths * MIB, .live = (10 - tenths) * MIB, .touched_in = "parse<main");

		if (tenths != 4 && tenths != 6)
			assert_causes(&summary, tenths < 4   ? "memory"
						: tenths > 6 ? "fragmentation"
							     : "fragmentation memory");
		assert_text(summary, "rows.0.suspects.0.function", "parse");
	}
}

static void slight_growth_and_shared_pages_are_no_finding(void **state)
{
	for (uint64_t bytes = KIB; bytes <= MIB; bytes *= 2) {
		GROW(.live = bytes, .shared = 50 * MIB);

		assert_causes(&summary, bytes >= 32 * KIB ? "memory" : "");
	}
}

static void a_mapping_is_judged_by_who_asked_for_it(void **state)
{
	static const struct {
		const char *stack, *cause;
		bool is_large_block;
	} cases[] = {
		{.stack = "map_segment<main", .cause = "mapping"},
		{.stack = "malloc<load<main", .cause = "heap", .is_large_block = true},
		{.stack = "malloc<load<main", .cause = "memory"},
		{.stack = "je_pages_map<load<main", .cause = "memory"},
		{.stack = "runtime.sysMap<main.load", .cause = "memory"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		GROW(.other = cases[i].is_large_block ? 0 : 4 * MIB, .large = cases[i].is_large_block ? 4 * MIB : 0,
		     .mapped_in = cases[i].stack, .touched_in = cases[i].stack);

		assert_causes(&summary, cases[i].cause);
		assert_float_equal(json_number_value(at(&summary, "rows.0.share")), 1, 0.01);
	}
}

static void a_collector_may_let_its_heap_double(void **state)
{
	for (uint64_t bytes = 128 * KIB; bytes <= 16 * MIB; bytes *= 2) {
		GROW(.other = bytes, .touched_in = "runtime.mallocgc<main.load");

		assert_causes(&summary, bytes * 20 >= BASE ? "memory" : "");
		assert_says(&summary, bytes * 20 >= BASE ? "not yet collected by Go" : "too short to tell");
	}
}

static void threads_and_descriptors_take_their_memory_with_them(void **state)
{
	for (uint64_t each = KIB; each <= MIB; each *= 32) {
		GROW(.threads = 10, .stacks = 640 * KIB, .live = 10 * each, .started_in = "start_worker<main");

		assert_causes(&summary, each < MIB ? "threads" : "threads memory");
		assert_text(summary, "rows.0.function", "start_worker");
	}
	GROW(.descriptors = 25, .live = 125 * KIB, .opened_in = "reload<main");

	assert_causes(&summary, "descriptors");
	assert_text(summary, "rows.0.object", "/etc/app.conf");
	assert_number(summary, "rows.0.growth.per_second", 100);
	assert_in_range(json_number_value(at(&summary, "rows.0.growth.limit_ns")), MS(5139), MS(5141));
}

static void a_leak_comes_before_hot_code_and_has_its_limit(void **state)
{
	GROW(.live = MIB, .busy_in = "crunch<main", .memory_limit = 100 * MIB);

	assert_causes(&summary, "memory cpu");
	assert_says(&summary, "the memory limit of 105 MB of the cgroup /shop would be reached in 10 s");
}

static void a_heap_that_grows_despite_its_collector_is_a_finding(void **state)
{
	GROW(.other = MIB, .touched_in = "runtime.mallocgc<main.load", .busy_in = "runtime.gcBgMarkWorker");

	assert_text(summary, "rows.0.cause", "memory");
	assert_text(summary, "rows.0.function", "main.load");
}

static void a_look_that_missed_the_arenas_is_left_out(void **state)
{
	static const struct {
		uint32_t blind_looks;
		uint64_t live, mappings, unexplained;
	} cases[] = {
		{.blind_looks = 0x20, .live = 16, .unexplained = 4},
		{.blind_looks = 0x21, .live = 12, .unexplained = 8},
		{.blind_looks = 0x3e, .unexplained = 20},
		{.blind_looks = 0x3f, .mappings = 20},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		GROW(.live = MIB, .blind_looks = cases[i].blind_looks);
		ASK(report, growth_report, WHOLE);

		assert_number(report, "parts.0.bytes", cases[i].live * MIB);
		assert_number(report, "parts.2.bytes", 0);
		assert_number(report, "parts.3.bytes", cases[i].mappings * MIB);
		assert_number(report, "parts.8.bytes", cases[i].unexplained * MIB);
	}
}

static void accepted_connections_may_be_more_clients(void **state)
{
	for (int accepts = 0; accepts <= 1; accepts++) {
		GROW(.descriptors = 1, .descriptor_kind = RESOURCE_TCP,
		     .opened_in = accepts ? "accept4<serve<main" : "socket<dial<on_accept<main");

		assert_causes(&summary, "descriptors");
		assert_int_equal(strstr(json_string_value(at(&summary, "rows.0.finding")), "more clients") != NULL,
				 accepts);
	}
}

static void only_what_is_level_is_called_so(void **state)
{
	static const struct {
		uint64_t anonymous, file; /* gained in one step */
		const char *text;
	} cases[] = {
		{.anonymous = 512 * KIB, .text = "Memory, descriptors and threads are level."},
		{.anonymous = 20 * MIB, .text = "Memory rose by 21 MB to 54 GB; the capture is too short"},
		{.file = 2 * BASE, .text = "Private memory, descriptors and threads are level."},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(synthetic_freep) struct synthetic *capture = begun(ZONE_BIT(ZONE_COUNTERS));

		for (uint64_t step = 0; step < READINGS; step++) {
			ADD(step * STEP_NS, 0,
			    NAMED(PROCESS_RESOURCES, .pid = PID,
				  .anonymous = 51200 * MIB + (step > 10) * cases[i].anonymous,
				  .file = BASE + (step > 10) * cases[i].file));
			ADD(step * STEP_NS, 0, NAMED(PROCESS_COUNTERS, .pid = PID));
		}
		ASK(summary, summary_report, WHOLE);

		assert_says(&summary, cases[i].text);
	}
}

static void mappings_that_stay_get_a_note_without_counters(void **state)
{
	for (int leaks = 0; leaks <= 1; leaks++) {
		_cleanup_(synthetic_freep) struct synthetic *capture = begun(ZONE_BIT(ZONE_VM));

		for (uint64_t step = 0; step < READINGS - 1; step++) {
			ADD(step * STEP_NS, PID,
			    NAMED(VM_MAP, .address = (step + 1) << 32, .size = 6 * MIB,
				  .flags = MAP_PRIVATE | MAP_ANONYMOUS),
			    STACK("map_segment<main"));
			if (!leaks && step > 0)
				ADD(step * STEP_NS + 1, PID, NAMED(VM_UNMAP, .address = step << 32, .size = 6 * MIB));
		}
		ASK(summary, summary_report, WHOLE);

		assert_int_equal(strstr(summary.text, "map_segment") && strstr(summary.text, "report growth"), leaks);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_part_is_what_was_measured),
		cmocka_unit_test(what_was_not_read_is_not_guessed),
		cmocka_unit_test(large_free_chunks_are_enough_to_show_fragmentation),
		cmocka_unit_test(free_memory_is_fragmentation_and_live_blocks_are_not),
		cmocka_unit_test(slight_growth_and_shared_pages_are_no_finding),
		cmocka_unit_test(a_mapping_is_judged_by_who_asked_for_it),
		cmocka_unit_test(a_collector_may_let_its_heap_double),
		cmocka_unit_test(a_heap_that_grows_despite_its_collector_is_a_finding),
		cmocka_unit_test(threads_and_descriptors_take_their_memory_with_them),
		cmocka_unit_test(a_leak_comes_before_hot_code_and_has_its_limit),
		cmocka_unit_test(a_look_that_missed_the_arenas_is_left_out),
		cmocka_unit_test(accepted_connections_may_be_more_clients),
		cmocka_unit_test(only_what_is_level_is_called_so),
		cmocka_unit_test(mappings_that_stay_get_a_note_without_counters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
