/* How much kernel memory a capture's rings take. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/worker/load/kernel.h"

static void rings_take_at_most_64_mib_on_any_machine(void **state)
{
	for (unsigned rings = 1; rings <= MAX_SHARDS; rings++) {
		uint64_t bytes = kernel_usual_ring_bytes(rings);

		assert_int_equal(__builtin_popcountll(bytes), 1);
		assert_true(bytes * rings <= 64 * MIB);
		assert_true(bytes == 16 * MIB || 2 * bytes * rings > 64 * MIB);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(rings_take_at_most_64_mib_on_any_machine)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
