/* Where a caller still has the result of a call, and whether it passes that on. */
#include "daemon/worker/arch/sites_results.h"
#include "tests/unit/elf_fixture.h"

static uint64_t label(struct elf_file *file, const char *name, const char *suffix)
{
	_free_ char *whole = xasprintf("%s_%s", name, suffix);

	return fixture_address(file, whole);
}

ELF_TEST(the_result_is_followed_through_copies)
{
	static const struct {
		const char *name;
		enum cpu_register holder;
		bool is_emulated, is_passed_on;
	} cases[] = {
		{"tests_result", CPU_RAX, true, true},   {"moves_result", CPU_RBX, true, true},
		{"spills_result", CPU_RAX, false, true}, {"offsets_result", CPU_RAX, false, false},
		{"loses_result", CPU_RAX, true, false},  {"joins_later", CPU_RAX, false, false},
	};
	_elf_ struct elf_file *file = fixture_open("shapes.so");

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct result_site result;

		assert_true(result_site_find(file, label(file, cases[i].name, "return"), &result));
		assert_int_equal(result.site.address, label(file, cases[i].name, "site"));
		assert_int_equal(result.site.emulated, cases[i].is_emulated);
		assert_int_equal(result.holder, cases[i].holder);
		assert_int_equal(result.is_passed_on, cases[i].is_passed_on);
	}
}

/* A return address is read from the target's stack, so it can be anything. */
ELF_TEST(only_the_end_of_a_call_leads_to_a_probe)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	struct extent function = fixture_function(file, "tests_result");
	struct result_site result;

	for (uint64_t address = function.start; address <= function.end; address++)
		assert_int_equal(result_site_find(file, address, &result),
				 address == label(file, "tests_result", "return"));
	assert_false(result_site_find(file, label(file, "joins_at_once", "return"), &result));
	assert_false(result_site_find(file, 0, &result));
	assert_false(result_site_find(file, fixture_address(file, "variable") + 1, &result));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_result_is_followed_through_copies),
		cmocka_unit_test(only_the_end_of_a_call_leads_to_a_probe),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
