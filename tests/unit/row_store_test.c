/* The compact tables of the readers give back exactly what was put in, under random use. */
#include "cli/model/row_store.h"

#include <math.h>

#include "cli/report/packing.h"
#include "lib/trace/packed_stacks.h"
#include "tests/harness/synthetic.h"
#include "tests/unit/random.h"

#define ROWS (ROW_STORE_FEW + 40000)

static void numbers_come_back(void **state)
{
	static const double doubles[] = {0, 1, 0.5, -1, 1e30, 0x1p63, 0x1p53 + 2, 1e-300, INFINITY};
	struct packer packer = {0};

	(void)state;
	for (int unpacks = 0; unpacks < 2; unpacks++) {
		packer_begin(&packer, unpacks ? packer.bytes.items : NULL);
		for (unsigned bit = 0; bit <= 64; bit++) {
			/* Each is near a power of two, and some are repeated at once or a little later. */
			for (const int *by = (const int[]){-5, -4, -4, -3, -4, -2, -1, 0, -1, 1, 9}; *by != 9; by++) {
				uint64_t value = (bit < 64 ? UINT64_C(1) << bit : 0) + *by;

				assert_int_equal(packer_number(&packer, unpacks ? 0 : value), value);
			}
		}
		for (size_t i = 0; i < ARRAY_SIZE(doubles); i++)
			assert_true(packer_double(&packer, unpacks ? 0 : doubles[i]) == doubles[i]);
	}
	packer_free(&packer);
}

struct row {
	struct estimate estimate;
	struct histogram histogram;
};

static void pack_row(struct packer *packer, void *row, void *context)
{
	(void)context;
	pack_estimate(packer, &((struct row *)row)->estimate);
	pack_histogram(packer, &((struct row *)row)->histogram);
}

static void free_row(void *row)
{
	histogram_free(&((struct row *)row)->histogram);
}

static bool rank_by_sum(void *context, void *row, struct row_rank *rank)
{
	(void)context;
	*rank = (struct row_rank){.keys = {((struct row *)row)->histogram.sum}};
	return true;
}

static void add_to(struct row *row, uint64_t choice)
{
	const struct burst burst = {.group = choice % BURST_GROUPS, .low_ppm = 900000, .high_ppm = 1300000};
	uint64_t value = choice >> 40, weight = choice % 3 ? 1 : 7;

	estimate_add_call(&row->estimate, (double)value, (double)weight, choice % 5 ? NULL : &burst, 1 + choice % 2);
	histogram_add_weighted(&row->histogram, value, weight);
}

static void packed_rows_equal_plain_ones(void **state)
{
	static const struct row_type type = {
		.size = sizeof(struct row), .most_open = 8, .rank_keys = 1, .pack = pack_row, .free = free_row};
	struct row_store store = {.type = &type};
	_free_ struct row *plain = xcalloc(ROWS, sizeof(*plain));
	uint64_t seed = 1, last_sum = UINT64_MAX;

	(void)state;
	for (uint32_t i = 0; i < 2 * ROWS; i++) {
		uint32_t number = i < ROWS ? i : random_next(&seed) % ROWS;
		uint64_t choice = random_next(&seed);

		row_store_trim(&store);
		add_to(row_store_open(&store, number), choice);
		add_to(&plain[number], choice);
	}
	row_order order = row_store_rank(&store, 0, rank_by_sum, NULL);

	assert_int_equal(order.count, ROWS);
	for (size_t place = 0; place < ROWS; place++) {
		const struct row *row = row_store_peek(&store, order.items[place]);
		struct row *expected = &plain[order.items[place]];

		assert_memory_equal(&row->estimate, &expected->estimate, sizeof(row->estimate));
		assert_int_equal(row->histogram.sum, expected->histogram.sum);
		assert_int_equal(histogram_percentile(&row->histogram, 50),
				 histogram_percentile(&expected->histogram, 50));
		assert_true(row->histogram.sum <= last_sum);
		if (place < ROW_STORE_FEW)
			last_sum = row->histogram.sum;
		free_row(expected);
	}
	vec_free(&order);
	row_store_free(&store);
}

/* Some keys are hashed at first, and are among the small ones later. */
static void ids_are_as_in_a_plain_map(void **state)
{
	struct map plain = MAP_OF(uint32_t);
	struct id_map ids = {0};
	uint64_t seed = 2;

	(void)state;
	for (uint32_t id = 1; id < 50000; id++) {
		uint64_t key = id % 4 ? random_next(&seed) % 30000 : random_next(&seed);
		uint32_t *expected = map_put(&plain, key, NULL);

		assert_int_equal(id_map_get(&ids, key), *expected);
		if (id % 3 == 0)
			id_map_set(&ids, key, *expected = id);
		*expected = *expected ?: id;
		assert_int_equal(id_map_intern(&ids, key, id), *expected);
	}
	assert_int_equal(ids.count, plain.count);
	id_map_free(&ids);
	map_free(&plain);
}

/* Its outer frames are those of its neighbours. */
static struct stack stack_of(uint32_t id, uint32_t frames[STACK_MAX_FRAMES])
{
	uint32_t depth = id / 3 % (STACK_MAX_FRAMES + 1), own = hash_mix(0, id) % (depth + 1);

	for (uint32_t i = 0; i < depth; i++)
		frames[i] = i < own ? (uint32_t)hash_mix(id, i) : depth - i;
	return (struct stack){.frames = frames, .depth = depth, .incomplete = id % 2};
}

static void stacks_of_every_depth_come_back(void **state)
{
	struct packed_stacks stacks = {0};
	uint32_t frames[STACK_MAX_FRAMES];
	struct stack_room room;

	(void)state;
	for (uint32_t id = 1; id < 2000; id++) {
		struct stack stack = stack_of(id, frames);

		packed_stacks_add(&stacks, id, &stack);
	}
	for (uint32_t id = 1; id < 2000; id++) {
		struct stack stack = stack_of(id, frames);

		assert_non_null(packed_stacks_get(&stacks, id, &room.stack, room.frames));
		assert_int_equal(room.stack.depth, stack.depth);
		assert_int_equal(room.stack.incomplete, stack.incomplete);
		assert_memory_equal(room.frames, frames, stack.depth * sizeof(*frames));
	}
	assert_null(packed_stacks_get(&stacks, 2000, &room.stack, room.frames));
	packed_stacks_free(&stacks);
}

static void thinned_shares_keep_their_time_and_the_largest(void **state)
{
	_cleanup_(shares_free) struct shares shares = {0};
	uint64_t total_ns = 0;

	(void)state;
	for (uint32_t stack = 2; stack < 60000; stack++)
		shares_add(&shares,
			   &(struct share){.root = {.stack = stack % 100 ? stack : 1, .class = WAIT_DISK}, .ns = 10});
	_cleanup_(share_list_free) share_list list = shares_settle(&shares);

	VEC_FOREACH(share, &list)
		total_ns += share->ns;
	assert_true(shares.is_thinned);
	assert_int_equal(total_ns, 10 * (60000 - 2));
	assert_int_equal(list.items[1].root.stack, 1);
	assert_int_equal(list.items[1].ns, 10 * 599);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_come_back),
		cmocka_unit_test(packed_rows_equal_plain_ones),
		cmocka_unit_test(ids_are_as_in_a_plain_map),
		cmocka_unit_test(stacks_of_every_depth_come_back),
		cmocka_unit_test(thinned_shares_keep_their_time_and_the_largest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
