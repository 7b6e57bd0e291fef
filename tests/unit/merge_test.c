/* The merge, on seeded random lists that are nearly in order. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/worker/stream/merge.h"
#include "lib/base/map.h"

#define SOURCES 5
#define DISORDER_NS 40

struct trial {
	struct merge merge;
	uint64_t seed, clock_ns[SOURCES];
	uint64_t added, taken, sum, last_ns, last_serial;
};

static uint64_t random_below(struct trial *trial, uint64_t limit)
{
	trial->seed = hash_mix(trial->seed, 1);
	return trial->seed % limit;
}

static void add_list(struct trial *trial, unsigned source)
{
	record_list list = {};

	for (uint64_t n = random_below(trial, 30); n > 0; n--) {
		union record_args args = {.sync.number = ++trial->added};
		uint64_t early_ns = random_below(trial, 10) == 0 ? random_below(trial, DISORDER_NS) : 0;

		trial->clock_ns[source] += random_below(trial, 4);
		record_add(&list,
			   &(struct record){.time_ns = trial->clock_ns[source] + DISORDER_NS - early_ns,
					    .args = 1 + random_below(trial, 3)},
			   &args, random_below(trial, 2) ? "a name" : NULL);
	}
	merge_add(&trial->merge, list);
}

static void take_until(struct trial *trial, uint64_t before_ns)
{
	for (const struct record *record; (record = merge_next(&trial->merge, before_ns));) {
		uint64_t serial = record_args(record)->sync.number;

		assert_true(record->time_ns < before_ns);
		assert_true(record->time_ns > trial->last_ns ||
			    (record->time_ns == trial->last_ns && serial > trial->last_serial));
		trial->last_ns = record->time_ns;
		trial->last_serial = serial;
		trial->sum += serial;
		trial->taken++;
	}
}

static void every_record_comes_once_in_a_stable_order(void **state)
{
	for (uint64_t seed = 1; seed <= 200; seed++) {
		struct trial trial = {.seed = seed};

		for (unsigned step = 0; step < 100; step++) {
			uint64_t safe_ns = UINT64_MAX;

			add_list(&trial, random_below(&trial, SOURCES));
			for (unsigned source = 0; source < SOURCES; source++)
				safe_ns = MIN(safe_ns, trial.clock_ns[source]);
			take_until(&trial, safe_ns);
		}
		take_until(&trial, UINT64_MAX);
		assert_int_equal(trial.taken, trial.added);
		assert_int_equal(trial.sum, trial.added * (trial.added + 1) / 2);
		assert_int_equal(trial.merge.bytes, 0);
		merge_free(&trial.merge);
	}
}

static void a_late_record_comes_next(void **state)
{
	struct merge merge = {};
	record_list early = {}, late = {};

	record_add(&early, &(struct record){.time_ns = 10}, NULL, NULL);
	record_add(&early, &(struct record){.time_ns = 30}, NULL, NULL);
	record_add(&late, &(struct record){.time_ns = 5}, NULL, NULL);
	merge_add(&merge, early);
	assert_int_equal(merge_next(&merge, 20)->time_ns, 10);
	assert_null(merge_next(&merge, 20));
	merge_add(&merge, late);
	assert_int_equal(merge_next(&merge, 20)->time_ns, 5);
	merge_free(&merge);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_record_comes_once_in_a_stable_order),
		cmocka_unit_test(a_late_record_comes_next),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
