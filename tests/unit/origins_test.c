/* What the model makes of the growth zone, above all where a release may have gone unseen. */
#include "cli/model/origins.h"
#include "tests/unit/report_fixture.h"

#define GROWTH ZONE_BIT(ZONE_GROWTH)
#define PAGE 4096UL
#define BASE 0x7f0000000000

struct reading {
	struct model *model;
	struct origin_table *table;
};

static void reading_free(struct reading *reading)
{
	origins_free(reading->table);
	model_free(reading->model);
}

#define READ(name) _cleanup_(reading_free) struct reading name = read_origins(capture)

static struct reading read_origins(struct synthetic *capture)
{
	struct reader *reader = synthetic_read(capture);
	struct model *model = model_new(reader_coverage(reader), 0, UINT64_MAX);
	struct origin_table *table = origins_new(model);

	for (const struct entry *entry; (entry = reader_next(reader));)
		model_add(model, entry);
	model_finish(model, capture->end_ns);
	return (struct reading){.model = model, .table = table};
}

static const struct growth_origin *first_of(const struct reading *reading, enum growth_kind kind)
{
	assert_true(origins_of(reading->table, kind)->count > 0);
	return origins_of(reading->table, kind)->items[0];
}

static void assert_amounts(const struct growth_origin *origin, uint64_t made, uint64_t released, uint64_t unwatched)
{
	assert_int_equal(origin->made, made);
	assert_int_equal(origin->released, released);
	assert_int_equal(origin->unwatched, unwatched);
	assert_int_equal(origin->net, made - released - unwatched);
	assert_int_equal(origin->history.items[origin->history.count - 1].made, made);
	assert_int_equal(origin->history.items[origin->history.count - 1].released, released);
}

static void map_pages(struct synthetic *capture, uint64_t ms, uint64_t first, uint64_t count, uint64_t weight)
{
	ADD(MS(ms), PID, NAMED(MAPPING_MADE, .address = BASE + first * PAGE, .size = count * PAGE, .weight = weight),
	    STACK("grow<main"));
}

static void open_file(struct synthetic *capture, uint64_t ms, uint64_t fd, const char *path)
{
	ADD(MS(ms), PID, NAMED(DESCRIPTOR_MADE, .fd = fd, .kind = RESOURCE_FILE, .weight = 3), TEXT(path),
	    STACK("load<main"));
}

static void one_unmapping_cuts_several_weighted_mappings(void **state)
{
	CAPTURE(GROWTH);

	map_pages(capture, 100, 0, 4, 1);
	map_pages(capture, 200, 4, 4, 10);
	map_pages(capture, 300, 8, 4, 1);
	ADD(MS(400), PID, NAMED(MAPPING_GONE, .address = BASE + 3 * PAGE, .size = 7 * PAGE));
	READ(reading);
	const struct growth_origin *origin = first_of(&reading, GROWTH_MAPPINGS);

	assert_amounts(origin, 48 * PAGE, 43 * PAGE, 0);
	assert_false(origin->is_exact);
	assert_int_equal(origin_kept(origin, MS(250), MS(500)), 2 * PAGE);
}

static void pages_follow_their_mapping(void **state)
{
	CAPTURE(GROWTH);

	map_pages(capture, 100, 0, 4, 1);
	ADD(MS(110), PID, NAMED(PAGES_MADE, .address = BASE + PAGE + 8, .size = PAGE, .weight = 2), STACK("fill"));
	ADD(MS(120), PID, NAMED(MAPPING_MOVED, .address = BASE + 64 * PAGE, .size = 4 * PAGE, .old_address = BASE));
	ADD(MS(130), PID, NAMED(MAPPING_GONE, .address = BASE, .size = 4 * PAGE));
	READ(reading);
	const struct growth_item *page = first_of(&reading, GROWTH_PAGES)->items.items;

	assert_int_equal(page->address, BASE + 65 * PAGE + 8);
	assert_ptr_equal(page->mapping, first_of(&reading, GROWTH_MAPPINGS));
	assert_int_equal(page->mapping->resident, 2 * PAGE);
}

static void a_loss_leaves_no_leak(void **state)
{
	CAPTURE(GROWTH);

	map_pages(capture, 100, 0, 1, 1);
	ADD(MS(200), 0, NAMED(DATA_LOSS, .count = 1, .until = MS(300)));
	map_pages(capture, 250, 1, 2, 1);
	map_pages(capture, 400, 3, 4, 1);
	READ(reading);

	assert_amounts(first_of(&reading, GROWTH_MAPPINGS), 7 * PAGE, 0, 3 * PAGE);
	assert_false(origins_watch(reading.table, GROWTH_MAPPINGS).is_whole);
}

static void a_time_without_hooks_leaves_no_leak(void **state)
{
	CAPTURE(GROWTH);

	ADD(0, 0, NAMED(GROWTH_WATCH, .mappings = WATCH_ON));
	map_pages(capture, 100, 0, 1, 1);
	ADD(MS(200), 0, NAMED(GROWTH_WATCH, .mappings = WATCH_OFF));
	map_pages(capture, 201, 1, 2, 1);
	ADD(MS(300), 0, NAMED(GROWTH_WATCH, .mappings = WATCH_ON));
	map_pages(capture, 400, 3, 4, 1);
	READ(reading);

	assert_amounts(first_of(&reading, GROWTH_MAPPINGS), 7 * PAGE, 0, 3 * PAGE);
	assert_int_equal(origins_watch(reading.table, GROWTH_MAPPINGS).watched_ns, MS(300));
	assert_int_equal(origins_watch(reading.table, GROWTH_DESCRIPTORS).watched_ns, 0);
}

static void a_descriptor_counts_once_it_has_been_checked(void **state)
{
	CAPTURE(GROWTH);

	ADD(0, 0, NAMED(GROWTH_WATCH, .descriptors = WATCH_INTERMITTENT));
	open_file(capture, 10, 3, "/a");
	open_file(capture, 20, 4, "/b");
	open_file(capture, 30, 4, "/c");
	open_file(capture, 40, 5, "/c");
	open_file(capture, 50, 6, "/d");
	ADD(MS(250), 0, NAMED(DESCRIPTOR_GONE, .pid = PID, .fd = 6, .count = 1));
	ADD(MS(250), 0, NAMED(GROWTH_WATCH, .descriptors = WATCH_INTERMITTENT));
	open_file(capture, 260, 6, "/e");
	READ(reading);
	const struct growth_origin *origin = first_of(&reading, GROWTH_DESCRIPTORS);

	assert_amounts(origin, 18, 6, 3);
	assert_int_equal(origin->subjects.count, 2);
	assert_string_equal(origin->subjects.items[0].name, "/c");
	assert_int_equal(origin->subjects.items[0].amount, 6);
}

static void a_long_history_stays_short(void **state)
{
	CAPTURE(GROWTH);

	for (uint64_t i = 0; i < 5000; i++)
		map_pages(capture, 1 + 100 * i, i, 1, 1);
	READ(reading);
	const struct growth_origin *origin = first_of(&reading, GROWTH_MAPPINGS);

	assert_amounts(origin, 5000 * PAGE, 0, 0);
	assert_in_range(origin->history.count, 256, 513);
	VEC_FOREACH(point, &origin->history)
		assert_int_equal(point->made, origin_kept(origin, 0, point->time_ns + 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_unmapping_cuts_several_weighted_mappings),
		cmocka_unit_test(pages_follow_their_mapping),
		cmocka_unit_test(a_loss_leaves_no_leak),
		cmocka_unit_test(a_time_without_hooks_leaves_no_leak),
		cmocka_unit_test(a_descriptor_counts_once_it_has_been_checked),
		cmocka_unit_test(a_long_history_stays_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
