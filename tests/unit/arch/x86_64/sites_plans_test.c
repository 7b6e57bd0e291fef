/* The plans for instrumented functions, memory accesses and USDT probes. */
#include "daemon/worker/arch/sites_hooks.h"
#include "daemon/worker/arch/sites_memory.h"
#include "daemon/worker/arch/usdt_operands.h"
#include "daemon/worker/attach/plan.h"
#include "daemon/worker/elf/usdt.h"
#include "tests/unit/elf_fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* objdump names the hook in each call and jump that leads there, also through the GOT. */
static void check_hooks(const char *name)
{
	_free_ char *stripped = xasprintf("%s.stripped", name);
	_elf_ struct elf_file *file = fixture_open(stripped);
	_free_ char *command =
		xasprintf("objdump -d --no-show-raw-insn -j .text '%s' | grep -E '(call|jmp).*<__cyg_profile_func_'",
			  fixture_path(name));
	_cleanup_(hooks_free) struct hooks hooks = {0};
	FILE *output = popen(command, "r");
	size_t count = 0;
	char line[256];

	hooks_find(file, &hooks);
	for (; fgets(line, sizeof(line), output); count++) {
		assert_true(count < hooks.sites.count);
		const struct hook_site *site = &hooks.sites.items[count];

		assert_int_equal(site->site.address, strtoull(line, NULL, 16));
		assert_int_equal(site->site.emulated, !strchr(line, '*'));
		assert_int_equal(site->is_exit, strstr(line, "func_exit") != NULL);
	}
	assert_int_equal(pclose(output), 0);
	assert_true(count >= 12);
	assert_int_equal(hooks.sites.count, count);
	assert_int_equal(hooks.missed, 0);
}

ELF_TEST(calls_of_the_hooks_agree_with_objdump)
{
	check_hooks("hooks-gcc");
	check_hooks("hooks-unoptimised");
	check_hooks("hooks-ibt");
	check_hooks("hooks-clang");
	check_hooks("hooks-no-plt");
}

ELF_TEST(a_static_program_has_its_hooks_told_apart_by_position)
{
	static const char *const functions[] = {"private_step", "store", "choose", "realigned", "main"};
	_elf_ struct elf_file *file = fixture_open("hooks-static");
	_cleanup_(hooks_free) struct hooks hooks = {0};

	hooks_find(file, &hooks);
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		struct extent function = fixture_function(file, functions[i]);
		size_t seen = 0;

		VEC_FOREACH(site, &hooks.sites)
			if (site->site.address >= function.start && site->site.address < function.end)
				assert_int_equal(site->is_exit, seen++ > 0);
		assert_true(seen >= 2);
	}
	assert_int_equal(hooks.missed, 2); /* the inlined function's */
}

ELF_TEST(a_plain_program_has_no_hooks)
{
	_elf_ struct elf_file *file = fixture_open("pie");
	_cleanup_(hooks_free) struct hooks hooks = {0};

	hooks_find(file, &hooks);
	assert_int_equal(hooks.sites.count + hooks.missed, 0);
}

static struct access access_at(struct elf_file *file, struct accesses *accesses, const char *label)
{
	VEC_FOREACH(access, &accesses->probed)
		if (access->address == fixture_address(file, label))
			return *access;
	fail_msg("no access at %s", label);
	return (struct access){0};
}

ELF_TEST(accesses_have_sizes_and_recipes)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	_cleanup_(accesses_free) struct accesses accesses = {0};
	struct access access;

	assert_int_equal(accesses_find(file, fixture_function(file, "touches_memory"), &accesses), 0);
	assert_int_equal(accesses.probed.count, 9);
	access = access_at(file, &accesses, "load");
	assert_true(access.reads && !access.writes && !access.is_atomic && !access.is_stack && access.size == 2);
	assert_true(access.recipe.base == CPU_RDI && access.recipe.index == CPU_RSI && access.recipe.scale == 2 &&
		    access.recipe.displacement == 6);
	assert_int_equal(access.before.address, access.address);
	assert_int_equal(access.after.address, fixture_address(file, "global_store"));
	access = access_at(file, &accesses, "global_store");
	assert_true(access.writes && !access.reads && access.size == 4 && access.recipe.origin == ORIGIN_IMAGE &&
		    access.recipe.base == CPU_NO_REGISTER);
	assert_int_equal(access.recipe.displacement, fixture_address(file, "variable"));
	access = access_at(file, &accesses, "thread_load");
	assert_true(access.recipe.origin == ORIGIN_THREAD_POINTER && access.recipe.displacement == 0x28 &&
		    access.size == 8);
	assert_true(access_at(file, &accesses, "stack_store").is_stack);
	assert_false(access_at(file, &accesses, "chase").recipe_holds_after);
	access = access_at(file, &accesses, "exchange");
	assert_true(access.is_atomic && access.before.address == access.address);

	assert_int_equal(accesses_find(file, fixture_function(file, "loops_from_cold"), &accesses), 0);
	access = access_at(file, &accesses, "cold_store");
	assert_true(access.reads && access.writes && access.after.emulated);
}

ELF_TEST(locked_instructions_are_probed_at_their_neighbours)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	_cleanup_(accesses_free) struct accesses accesses = {0};
	struct access access;

	assert_int_equal(accesses_find(file, fixture_function(file, "touches_memory"), &accesses), 0);
	access = access_at(file, &accesses, "atomic");
	assert_true(access.is_atomic && access.reads && access.writes);
	assert_string_equal(access.opcode, "xadd");
	assert_int_equal(access.before.address, fixture_address(file, "before_atomic"));
	assert_int_equal(access.after.address, fixture_address(file, "after_atomic"));
	access = access_at(file, &accesses, "late_atomic");
	assert_true(!access.before.address && access.recipe_holds_after && !access.after_is_shared);
	assert_int_equal(access.after.address, fixture_address(file, "after_late_atomic"));
	access = access_at(file, &accesses, "retried_atomic");
	assert_int_equal(access.before.address, 0);
	assert_int_equal(access.after.address, fixture_address(file, "after_retried_atomic"));

	assert_int_equal(accesses.unprobed.count, 2);
	assert_int_equal(accesses.unprobed.items[0].address, fixture_address(file, "hidden_atomic"));
	assert_int_equal(accesses.unprobed.items[1].address, fixture_address(file, "repeated"));
}

ELF_TEST(neighbours_are_found_past_padding)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	_cleanup_(accesses_free) struct accesses accesses = {0};

	assert_int_equal(accesses_find(file, fixture_function(file, "pads_accesses"), &accesses), 0);
	struct access access = access_at(file, &accesses, "padded_atomic");

	assert_int_equal(access.before.address, fixture_address(file, "before_padding"));
	assert_int_equal(access.after.address, fixture_address(file, "after_padding"));
	assert_false(access.recipe_holds_after);
}

ELF_TEST(restartable_sequences_get_no_probe)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	_cleanup_(accesses_free) struct accesses accesses = {0};

	assert_int_equal(accesses_find(file, fixture_function(file, "restarts"), &accesses), 0);
	VEC_FOREACH(access, &accesses.probed)
		for (uint64_t at = fixture_address(file, "sequence_load"); at < fixture_address(file, "after_sequence");
		     at++)
			assert_true(access->before.address != at && access->after.address != at);
	assert_int_equal(access_at(file, &accesses, "arms_sequence").before.address,
			 fixture_address(file, "arms_sequence"));
	assert_int_equal(access_at(file, &accesses, "sequence_commit").after.address,
			 fixture_address(file, "after_sequence"));
}

static void assert_warns(const struct plan *plan, const char *part)
{
	VEC_FOREACH(note, &plan->notes)
		if (note->kind == NOTE_WARNING && strstr(note->text, part))
			return;
	fail_msg("no warning has \"%s\"", part);
}

ELF_TEST(what_cannot_be_probed_is_left_out_and_said)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	const struct mapped_file mapped = {.elf = file, .path = "shapes.so"};
	_cleanup_(plan_free) struct plan plan = {0};
	char *hidden = "shapes:hidden", *untracked = "leaves_untracked";

	assert_false(plan_add(&plan, &mapped, PROGRAM_CALL_SITE, fixture_address(file, "atomic"), 0));
	assert_warns(&plan, "cannot be probed safely, so its events are missing");
	plan_user(&plan, &mapped, &(string_list){.items = &hidden, .count = 1});
	assert_warns(&plan, "1 USDT probes in shapes.so are damaged");
	assert_int_equal(plan_probe_count(&plan), 0);
	plan_functions(&plan, &mapped, &(string_list){.items = &untracked, .count = 1});
	assert_warns(&plan, "leaves_untracked in shapes.so: can end in a jump that cannot be probed");
}

ELF_TEST(usdt_notes_are_read)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	_cleanup_(usdt_probes_free) struct usdt_probes all = {0}, one = {0};
	_close_ int fd = open(fixture_path("shapes.so"), O_RDONLY | O_CLOEXEC);
	uint16_t semaphore = 0;

	usdt_find(file, "shapes:*", &all);
	assert_int_equal(all.all.count, 3);
	assert_int_equal(all.refused, 1); /* its semaphore is in the code */
	assert_int_equal(all.all.items[1].semaphore_offset + all.all.items[1].argument_count, 0);
	usdt_find(file, "req*", &one);
	assert_int_equal(one.all.count, 1);
	const struct usdt_probe *probe = one.all.items;

	assert_string_equal(probe->provider, "shapes");
	assert_string_equal(probe->name, "request");
	assert_int_equal(probe->address, fixture_address(file, "request_site"));
	assert_int_equal(pread(fd, &semaphore, sizeof(semaphore), probe->semaphore_offset), sizeof(semaphore));
	assert_int_equal(semaphore, 0x1234);
	assert_int_equal(probe->argument_count, 2);
	assert_true(probe->arguments[1].place == USDT_MEMORY && probe->arguments[1].recipe.origin == ORIGIN_IMAGE);
	assert_int_equal(probe->arguments[1].recipe.displacement, fixture_address(file, "variable") + 4);
}

ELF_TEST(usdt_arguments_are_parsed)
{
	enum {
		NO = CPU_NO_REGISTER
	};
	static const struct {
		const char *text;
		struct usdt_argument argument;
	} cases[] = {
		{"-4@%edi", {USDT_REGISTER, 4, 0, true, {0, CPU_RDI, NO}}},
		{"1@%ah", {USDT_REGISTER, 1, 8, false, {0, CPU_RAX, NO}}},
		{"%r15", {USDT_REGISTER, 8, 0, false, {0, CPU_R15, NO}}},
		{"-2@$-7", {USDT_CONSTANT, 2, 0, true, {-7, NO, NO}}},
		{"8f@-0x18(%rbp)", {USDT_MEMORY, 8, 0, false, {-24, CPU_RBP, NO}}},
		{"4@(%rax,%r9)", {USDT_MEMORY, 4, 0, false, {0, CPU_RAX, CPU_R9, 1}}},
		{"8@16(,%rdx,8)", {USDT_MEMORY, 8, 0, false, {16, NO, CPU_RDX, 8}}},
		{"8@%fs:40", {USDT_MEMORY, 8, 0, false, {40, NO, NO, 0, ORIGIN_THREAD_POINTER}}},
	};
	static const char *const unreadable[] = {
		"8f@%xmm0",       "3@%eax",          "8@",      "@",      "-@", "8@$", "8@8(%rip)",
		"8@absent(%rip)", "8@(%rax,%rbx,3)", "8@(%rax", "16@%rax"};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct usdt_argument got = usdt_parse_argument(NULL, cases[i].text), want = cases[i].argument;

		if (got.place != want.place || got.size != want.size || got.shift != want.shift ||
		    got.is_signed != want.is_signed || got.recipe.displacement != want.recipe.displacement ||
		    got.recipe.base != want.recipe.base || got.recipe.index != want.recipe.index ||
		    got.recipe.scale != want.recipe.scale || got.recipe.origin != want.recipe.origin)
			fail_msg("%s is misread", cases[i].text);
	}
	for (size_t i = 0; i < ARRAY_SIZE(unreadable); i++)
		if (usdt_parse_argument(NULL, unreadable[i]).place != USDT_UNREADABLE)
			fail_msg("%s is accepted", unreadable[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_of_the_hooks_agree_with_objdump),
		cmocka_unit_test(a_static_program_has_its_hooks_told_apart_by_position),
		cmocka_unit_test(a_plain_program_has_no_hooks),
		cmocka_unit_test(accesses_have_sizes_and_recipes),
		cmocka_unit_test(locked_instructions_are_probed_at_their_neighbours),
		cmocka_unit_test(neighbours_are_found_past_padding),
		cmocka_unit_test(restartable_sequences_get_no_probe),
		cmocka_unit_test(what_cannot_be_probed_is_left_out_and_said),
		cmocka_unit_test(usdt_notes_are_read),
		cmocka_unit_test(usdt_arguments_are_parsed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
