/* Where a caller still has the result of a call, and whether it passes that on. */
#include "daemon/worker/arch/sites_results.h"
#include "daemon/worker/elf/code.h"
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
		struct call_place place;

		assert_true(call_place_find(file, label(file, cases[i].name, "return"), &place));
		assert_int_equal(place.after.address, label(file, cases[i].name, "site"));
		assert_int_equal(place.after.emulated, cases[i].is_emulated);
		assert_int_equal(place.holder, cases[i].holder);
		assert_int_equal(place.is_passed_on, cases[i].is_passed_on);
	}
}

/* A return address is read from the target's stack, so it can be anything. */
ELF_TEST(only_the_end_of_a_call_leads_to_a_probe)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	struct extent function = fixture_function(file, "tests_result");
	struct call_place place;

	for (uint64_t address = function.start; address <= function.end; address++)
		assert_int_equal(call_place_find(file, address, &place),
				 address == label(file, "tests_result", "return"));
	assert_true(call_place_find(file, label(file, "joins_at_once", "return"), &place));
	assert_int_equal(place.after.address, 0);
	assert_false(call_place_find(file, 0, &place));
	assert_false(call_place_find(file, fixture_address(file, "variable") + 1, &place));
}

ELF_TEST(no_probe_goes_where_other_code_jumps_in)
{
	static const char *const names[] = {"joined_by_stranger", "joined_from_cold"};
	_elf_ struct elf_file *file = fixture_open("shapes.so");

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct call_place place;

		assert_true(call_place_find(file, label(file, names[i], "return"), &place));
		assert_int_equal(place.after.address, 0);
	}
}

ELF_TEST(a_size_is_traced_through_a_wrapper)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	uint64_t address = label(file, "passes_second", "return");

	assert_int_equal(call_argument_source(file, address, 0), 1);
	assert_int_equal(call_argument_source(file, address, 1), -1);
}

ELF_TEST(a_scan_finds_the_calls_that_decoding_does)
{
	static const char *const files[] = {PIGZ, LIBSTDCXX};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		_elf_ struct elf_file *file = fixture_open(files[i]);
		direct_call_list calls = {};
		uint64_t slot, found = 0;

		assert_int_equal(elf_file_import_slots(file, "malloc", &slot, 1), 1);
		direct_calls_scan(file, (struct extent){.end = elf_file_layout(file)->high}, &calls);
		VEC_FOREACH(call, &calls) {
			struct call_place place;

			if (call->callee != slot || !call_place_find(file, call->return_address, &place))
				continue;
			assert_true(call->is_import && place.call.is_import);
			assert_int_equal(place.call.callee, slot);
			found++;
		}
		vec_free(&calls);
		assert_true(found > 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_result_is_followed_through_copies),
		cmocka_unit_test(a_size_is_traced_through_a_wrapper),
		cmocka_unit_test(a_scan_finds_the_calls_that_decoding_does),
		cmocka_unit_test(only_the_end_of_a_call_leads_to_a_probe),
		cmocka_unit_test(no_probe_goes_where_other_code_jumps_in),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
