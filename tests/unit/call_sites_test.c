/* Which sites a search for a leak probes. */
#include "daemon/worker/leaks/call_sites.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define GROWTH 1e6
#define IN_WRAPPER 0x10
#define HOT 0x20
#define RARE 0x30
#define TINY 0x40

static uint32_t last_id;

/* The surveys add up to a millisecond, so one call of 1,000 bytes is just the growth. */
static void see(struct call_sites *sites, uint64_t inner, uint64_t outer, unsigned calls, uint64_t size)
{
	struct call_path *path = call_sites_path(sites, (uint64_t[PATH_FRAMES]){inner, outer});

	path->wrappers = inner == IN_WRAPPER;
	path->hit_ns[0] = path->hit_ns[1] = 1000;
	for (unsigned i = 0; i < calls; i++)
		call_path_count(path, size);
	sites->surveyed_ns = NS_PER_MS;
}

static void a_rare_site_is_probed_alone_and_a_hot_one_in_company(void **state __attribute__((unused)))
{
	_cleanup_(call_sites_free) struct call_sites sites = call_sites_new(&last_id);

	see(&sites, HOT, 1, 900, 1000);
	see(&sites, RARE, 1, 1, 1000);
	see(&sites, TINY, 1, 1, 8);
	struct site_choice choice = call_sites_choose(&sites, GROWTH);

	assert_int_equal(choice.count, 1);
	assert_int_equal(choice.sites[0]->address, RARE);
	assert_true(choice.density < 0.01);
	choice.sites[0]->blocks = 1000;
	choice = call_sites_choose(&sites, GROWTH);
	assert_int_equal(choice.count, 2);
	assert_int_equal(choice.sites[0]->address, HOT);
	assert_true(choice.density > 0.4);
	choice.sites[0]->blocks = 1000;
	/* One that seems not to matter comes last, and only for a few bursts. */
	choice = call_sites_choose(&sites, GROWTH);
	assert_int_equal(choice.sites[0]->address, TINY);
	choice.sites[0]->bursts = 3;
	assert_int_equal(call_sites_choose(&sites, GROWTH).count, 0);
	call_sites_renew(&sites);
	assert_int_equal(call_sites_choose(&sites, GROWTH).count, 1);
}

static void a_function_is_a_wrapper_once_it_has_two_callers(void **state __attribute__((unused)))
{
	_cleanup_(call_sites_free) struct call_sites sites = call_sites_new(&last_id);

	see(&sites, IN_WRAPPER, HOT, 900, 1000);
	assert_int_equal(call_sites_choose(&sites, GROWTH).sites[0]->address, IN_WRAPPER);
	see(&sites, IN_WRAPPER, RARE, 1, 1000);
	struct site_choice choice = call_sites_choose(&sites, GROWTH);

	assert_int_equal(choice.count, 1);
	assert_int_equal(choice.sites[0]->address, RARE);
	assert_int_equal(choice.sites[0]->depth, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_rare_site_is_probed_alone_and_a_hot_one_in_company),
		cmocka_unit_test(a_function_is_a_wrapper_once_it_has_two_callers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
