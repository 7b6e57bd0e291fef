/* The reader of glibc's arenas, on heaps laid out by hand in each version's way, whole and damaged.
 * tests/live/growth_report_test.c compares it with the real allocator's own figures. */
#include "daemon/worker/libc/arenas.h"

#include "tests/harness/synthetic.h"

/* The library's data, the main heap and one other heap. The main one is low, where a link that is mixed with its page's
 * number still lies within it. */
#define DATA UINT64_C(0x7f0000100000)
#define MAIN_HEAP UINT64_C(0x400000)
#define OTHER_HEAP UINT64_C(0x7f0004000000)
#define AREA_BYTES (32 * KIB)
#define MAIN_ARENA (DATA + 0xc60)
#define OTHER_ARENA (OTHER_HEAP + 0x30)
#define PARAMETERS (DATA + 0x360)
#define LARGE_BLOCK_BYTES (3 * MIB)
#define CHUNKS_A_LIST 5
#define PLENTY_OF_READS 20000

static const uint64_t areas[] = {DATA, MAIN_HEAP, OTHER_HEAP};
static const unsigned versions[] = {17, 23, 27, 32, 35};

static struct {
	uint64_t words[ARRAY_SIZE(areas)][AREA_BYTES / 8];
	unsigned version;
	uint64_t free_bytes;
	VEC(uint64_t) links, written; /* where each link of a bin is, and each word */
	uint64_t reads, read_limit;
	uint64_t busy_address, busy_reads; /* this chunk looks reused for that many reads */
} image;

static uint8_t *find(uint64_t address, size_t size)
{
	for (size_t i = 0; i < ARRAY_SIZE(areas); i++)
		if (address - areas[i] <= AREA_BYTES - size)
			return (uint8_t *)image.words[i] + (address - areas[i]);
	return NULL;
}

static void put(uint64_t address, uint64_t value)
{
	memcpy(find(address, 8), &value, 8);
	vec_push(&image.written, address);
}

static int read_image(void *context, uint64_t address, void *to, size_t size, bool afresh)
{
	if (++image.reads > image.read_limit)
		return -ETIME;
	if (!find(address, size))
		return -EFAULT;
	memcpy(to, find(address, size), size);
	if (address == image.busy_address && image.busy_reads > 0) {
		image.busy_reads--;
		memset(to, 'x', size);
	}
	return 0;
}

static int count_image(void *context, uint64_t start, uint64_t end, uint64_t *bytes)
{
	*bytes = end - start;
	return image.reads > image.read_limit ? -ETIME : 0;
}

static const struct arena_memory memory = {.read = read_image, .count = count_image};

/* A free chunk, and then one in use. */
static uint64_t add_chunk(uint64_t *end, uint64_t size)
{
	uint64_t chunk = *end;

	put(chunk + 8, size | 1);
	image.free_bytes += size;
	*end += size + 48;
	return chunk;
}

static void fill_bin(uint64_t head, uint64_t *end, uint64_t size)
{
	uint64_t previous = head;

	for (int i = 0; i <= CHUNKS_A_LIST; i++) {
		uint64_t chunk = i < CHUNKS_A_LIST ? add_chunk(end, size) : head;

		put(previous + 16, chunk);
		put(chunk + 24, previous);
		vec_push(&image.links, previous + 16);
		previous = chunk;
	}
}

static void add_arena(uint64_t arena, uint64_t next, uint64_t end)
{
	uint64_t fast_bins = arena + (image.version < 27 ? 8 : 16), top = fast_bins + 80, fast = 0;

	for (uint64_t bin = top; bin < top + UINT64_C(127) * 16; bin += 16)
		for (uint64_t link = bin + 16; link <= bin + 24; link += 8)
			memcpy(find(link, 8), &bin, 8);
	fill_bin(top, &end, 400);
	fill_bin(top + 16 * UINT64_C(8), &end, 144);
	fill_bin(top + 16 * UINT64_C(63), &end, 1024);
	for (int i = 0; i < CHUNKS_A_LIST; i++) {
		uint64_t chunk = add_chunk(&end, 64);

		put(chunk + 16, image.version < 32 ? fast : fast ^ (chunk + 16) >> 12);
		fast = chunk;
	}
	put(fast_bins + 16, fast);
	put(top, add_chunk(&end, 4096));
	put(top + 2064, next);
	put(top + 2080, 1);
	put(top + (image.version < 23 ? 2080 : 2088), 132 * KIB);
}

static void clear(void)
{
	vec_free(&image.links);
	vec_free(&image.written);
	memset(&image, 0, sizeof(image));
	image.read_limit = PLENTY_OF_READS;
}

static void lay_out(unsigned version, bool has_threads)
{
	clear();
	image.version = version;
	add_arena(MAIN_ARENA, has_threads ? OTHER_ARENA : MAIN_ARENA, MAIN_HEAP);
	if (has_threads) {
		put(OTHER_HEAP, OTHER_ARENA);
		put(OTHER_HEAP + 8, 0);
		add_arena(OTHER_ARENA, MAIN_ARENA, OTHER_HEAP + 4 * KIB);
	}
	put(PARAMETERS + 24, 8);
	put(PARAMETERS + (version < 35 ? 40 : 64), version < 35 ? UINT64_C(65536) << 32 | 3 : 65536);
	put(PARAMETERS + (version < 35 ? 56 : 80), LARGE_BLOCK_BYTES);
}

/* Whether all was read. */
static bool read_all(uint64_t *bytes)
{
	_cleanup_(arenas_free) struct arenas arenas = {0};

	*bytes = 0;
	if (arenas_find(&arenas, &memory, DATA, DATA + 8 * KIB) < 0)
		return false;
	struct free_chunks chunks = arenas_count_free(&arenas, &memory);

	*bytes = chunks.bytes;
	return chunks.has_all;
}

static void every_layout_is_read(void **state)
{
	for (size_t i = 0; i < 2 * ARRAY_SIZE(versions); i++) {
		_cleanup_(arenas_free) struct arenas arenas = {0};
		uint64_t bytes;

		lay_out(versions[i / 2], i % 2);
		assert_int_equal(arenas_find(&arenas, &memory, DATA, DATA + 8 * KIB), 0);
		assert_int_equal(arenas.main_bytes, 132 * KIB);
		assert_int_equal(arenas_have_heap_at(&arenas, OTHER_HEAP), i % 2);
		assert_false(arenas_have_heap_at(&arenas, OTHER_HEAP - 1));
		assert_int_equal(arenas_have_heap_at(&arenas, OTHER_HEAP + 64 * MIB - 1), i % 2);
		assert_false(arenas_have_heap_at(&arenas, OTHER_HEAP + 64 * MIB));
		assert_int_equal(arenas_next_edge(&arenas, OTHER_HEAP - 1), i % 2 ? OTHER_HEAP : UINT64_MAX);
		assert_int_equal(arenas_next_edge(&arenas, OTHER_HEAP), i % 2 ? OTHER_HEAP + 64 * MIB : UINT64_MAX);
		assert_int_equal(arenas_next_edge(&arenas, OTHER_HEAP + 64 * MIB), UINT64_MAX);
		assert_true(arenas.knows_large_blocks);
		assert_int_equal(arenas.large_block_bytes, LARGE_BLOCK_BYTES);
		assert_int_equal(arenas_count_free(&arenas, &memory).large_bytes,
				 (1 + i % 2) * (4096 + CHUNKS_A_LIST * 1024));
		assert_true(read_all(&bytes));
		assert_int_equal(bytes, image.free_bytes);
	}
}

static void another_layout_is_not_found(void **state)
{
	for (uint64_t shift = 16; shift <= 128; shift += 8) {
		_cleanup_(arenas_free) struct arenas arenas = {0};

		lay_out(35, false);
		put(MAIN_ARENA + 96 + 2064, MAIN_ARENA + shift);
		assert_int_equal(arenas_find(&arenas, &memory, DATA, DATA + 8 * KIB), -ENOENT);
	}
}

/* Each link in turn leads nowhere, into a block, or to each other chunk, which makes loops and crossings. */
static void a_broken_link_never_gives_a_wrong_sum(void **state)
{
	lay_out(35, true);
	for (size_t broken = 0; broken < image.links.count; broken++) {
		for (size_t to = 0; to < image.links.count + 3; to++) {
			const uint64_t wild[] = {0, UINT64_MAX - 15, MAIN_HEAP + 64};
			uint64_t bytes;

			lay_out(35, true);
			put(image.links.items[broken], to < 3 ? wild[to] : image.links.items[to - 3] - 16);
			bool is_cut_short = to >= 3 && to - 3 == broken - broken % (CHUNKS_A_LIST + 1);

			if (read_all(&bytes) && !is_cut_short)
				assert_int_equal(bytes, image.free_bytes);
			assert_in_range(bytes, 0, image.free_bytes);
			assert_in_range(image.reads, 0, 1000);
		}
	}
}

static void a_list_that_changes_is_tried_again(void **state)
{
	for (uint64_t busy_reads = 0; busy_reads < 12; busy_reads++) {
		uint64_t bytes;

		lay_out(35, false);
		image.busy_address = image.links.items[3] - 16;
		image.busy_reads = busy_reads;
		assert_int_equal(read_all(&bytes), busy_reads < 8);
		assert_int_equal(bytes, image.free_bytes - (busy_reads < 8 ? 0 : 400));
	}
}

static void a_reading_that_runs_out_of_time_says_so(void **state)
{
	uint64_t bytes;

	lay_out(35, true);
	assert_true(read_all(&bytes));
	for (uint64_t limit = image.reads; limit-- > 0;) {
		lay_out(35, true);
		image.read_limit = limit;
		assert_false(read_all(&bytes));
		assert_in_range(bytes, 0, image.free_bytes);
	}
}

/* A ring of arenas or a chain of heaps that is a loop ends at its limit or with the time. The sanitizers watch. */
static void any_damage_ends_the_reading_in_good_order(void **state)
{
	unsigned whole = 0;

	srandom(1);
	for (unsigned trial = 0; trial < 3000; trial++) {
		uint64_t bytes;

		lay_out(versions[trial % ARRAY_SIZE(versions)], true);
		for (unsigned damage = 0; damage <= trial % 4; damage++) {
			uint64_t place = image.written.items[random() % image.written.count], other;

			memcpy(&other, find(image.written.items[random() % image.written.count], 8), 8);
			const uint64_t values[] = {other, other ^ UINT64_C(1) << random() % 64, place & ~UINT64_C(15),
						   -other};

			put(place, values[random() % ARRAY_SIZE(values)]);
		}
		whole += read_all(&bytes);
		assert_in_range(image.reads, 1, PLENTY_OF_READS + 1000);
	}
	assert_in_range(whole, 1, 2999);
	clear();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_layout_is_read),
		cmocka_unit_test(another_layout_is_not_found),
		cmocka_unit_test(a_broken_link_never_gives_a_wrong_sum),
		cmocka_unit_test(a_list_that_changes_is_tried_again),
		cmocka_unit_test(a_reading_that_runs_out_of_time_says_so),
		cmocka_unit_test(any_damage_ends_the_reading_in_good_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
