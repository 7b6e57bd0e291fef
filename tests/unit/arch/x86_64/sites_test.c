/* Entry sites and exits: on functions made for the purpose, and on whole libraries against objdump. */
#include "daemon/worker/arch/sites_memory.h"
#include "daemon/worker/arch/x86_64/body.h"
#include "daemon/worker/elf/code.h"
#include "lib/base/map.h"
#include "tests/unit/elf_fixture.h"

#include <stdio.h>

#define ALL_ARGUMENTS 0x3f
#define _exits_ _cleanup_(exits_free)

static struct site site_of(struct elf_file *file, const char *name, unsigned mask)
{
	struct site site = {0};

	assert_int_equal(site_choose(file, fixture_function(file, name), mask, &site), 0);
	return site;
}

static void check_site(struct elf_file *file, const char *name, unsigned mask, bool moves)
{
	_free_ char *label = xasprintf("%s%s", name, moves ? "_site" : "");
	struct site site = site_of(file, name, mask);

	if (site.address != fixture_address(file, label) || site.emulated != moves)
		fail_msg("%s: the site is at +%#lx", name, site.address - fixture_address(file, name));
}

static struct exits exits_of(struct elf_file *file, const char *name)
{
	struct exits exits = {0};

	assert_int_equal(exits_find(file, fixture_function(file, name), &exits), 0);
	return exits;
}

ELF_TEST(a_site_moves_while_the_call_is_intact)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	struct site site;

	check_site(file, "after_endbr", ALL_ARGUMENTS, true);
	check_site(file, "after_load", ALL_ARGUMENTS, true);
	check_site(file, "after_long_nop", ALL_ARGUMENTS, true);
	check_site(file, "changes_second", 0x3d, true);
	check_site(file, "changes_second", 0x02, false);
	check_site(file, "changes_third", 0x04, false);
	check_site(file, "changes_stack", 0, false);
	check_site(file, "changes_frame", 0, false);
	check_site(file, "stores", 0, false);
	assert_int_equal(site_choose(file, fixture_function(file, "locks"), 0, &site), -EOPNOTSUPP);
	assert_int_equal(site_choose(file, fixture_function(file, "calls_kernel"), 0, &site), -EOPNOTSUPP);
	assert_int_equal(site_choose(file, fixture_function(file, "variable"), 0, &site), -ENOEXEC);
}

ELF_TEST(a_site_runs_once_for_each_call)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");

	check_site(file, "loops", 1, false);
	check_site(file, "loops_from_cold", 1, false);
	check_site(file, "loops_by_table", 1, false);
	check_site(file, "jumps_anywhere", 1, false);
	check_site(file, "shares_code", 1, false);
	check_site(file, "switches", 1, true);
}

ELF_TEST(a_site_moves_aside_past_padding_but_not_to_a_ret)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	struct site site = site_of(file, "pushes_then_pads", 1);
	bool after_push = false;

	assert_true(site_move_aside(file, fixture_function(file, "pushes_then_pads"), 1, &site, &after_push));
	assert_int_equal(site.address, fixture_address(file, "pushes_then_pads_aside"));
	assert_true(after_push);
	site = site_of(file, "returns_zero", 1);
	assert_false(site_move_aside(file, fixture_function(file, "returns_zero"), 1, &site, &after_push));
}

static void check_exits(struct elf_file *file, const char *name, size_t returns, size_t extents, bool escapes)
{
	_exits_ struct exits exits = exits_of(file, name);

	if (exits.returns.count != returns || exits.extents.count != extents || exits.escapes != escapes)
		fail_msg("%s: %zu returns, %zu extents, escapes %d", name, exits.returns.count, exits.extents.count,
			 exits.escapes);
}

ELF_TEST(exits_follow_the_flow)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	_exits_ struct exits tail = exits_of(file, "calls_tail"), refused = {0};

	check_exits(file, "calls_tail", 1, 2, false);
	assert_int_equal(tail.returns.items[0], fixture_address(file, "calls_tail_ret"));
	check_exits(file, "loops_from_cold", 1, 2, false);
	check_exits(file, "switches", 3, 2, false);
	check_exits(file, "jumps_into_neighbour", 1, 2, false);
	check_exits(file, "holds_data", 1, 1, false);
	check_exits(file, "jumps_anywhere", 1, 1, true);
	check_exits(file, "leaves_file", 0, 1, true);
	assert_int_equal(exits_find(file, fixture_function(file, "jumps_inside_instruction"), &refused), -ENOEXEC);
}

ELF_TEST(a_compilers_switch_is_no_escape)
{
	static const char *const names[] = {"pie", "fixed", "unoptimised", "lld", "static", "musl", "hooks-ibt"};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		_elf_ struct elf_file *file = fixture_open(names[i]);
		_exits_ struct exits exits = exits_of(file, "choose");

		if (exits.escapes || !exits.returns.count)
			fail_msg("the switch in %s was not followed", names[i]);
	}
}

ELF_TEST(the_hot_functions_get_emulated_sites)
{
	static const char *const names[] = {"malloc",
					    "free",
					    "calloc",
					    "realloc",
					    "pthread_mutex_lock",
					    "pthread_mutex_unlock",
					    "pthread_rwlock_rdlock"};
	_elf_ struct elf_file *libc = fixture_open(LIBC), *jemalloc = fixture_open(JEMALLOC);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_true(site_of(libc, names[i], 1).emulated);
	assert_true(site_of(jemalloc, "malloc", 1).emulated);
	assert_true(site_of(jemalloc, "free", 1).emulated);
	check_site(libc, "sem_post", 1, false);
	check_site(libc, "pthread_mutex_timedlock", 3, false);
}

ELF_TEST(the_blocking_functions_have_all_their_exits)
{
	static const char *const libraries[] = {LIBC, MUSL};
	static const char *const names[] = {
		"pthread_join",          "sem_wait", "pthread_once", "pthread_cond_wait", "pthread_cond_timedwait",
		"pthread_mutex_trylock", "free"};

	for (size_t l = 0; l < ARRAY_SIZE(libraries); l++) {
		_elf_ struct elf_file *file = fixture_open(libraries[l]);

		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			_exits_ struct exits exits = exits_of(file, names[i]);

			if (exits.escapes || !exits.returns.count)
				fail_msg("%s in %s has a way out without a ret", names[i], libraries[l]);
		}
	}
}

ELF_TEST(main_is_found_without_symbols)
{
	static const char *const names[] = {"pie", "fixed", "lld", "static", "musl", "musl-static"};
	_elf_ struct elf_file *pigz = fixture_open(PIGZ), *libc = fixture_open(LIBC), *go = fixture_open("go");
	struct extent found;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		_free_ char *name = xasprintf("%s.stripped", names[i]);
		_elf_ struct elf_file *whole = fixture_open(names[i]), *stripped = fixture_open(name);
		struct extent expected = fixture_function(whole, "main");

		assert_true(main_find(stripped, &found));
		assert_memory_equal(&found, &expected, sizeof(found));
		assert_true(main_find(whole, &found));
		assert_memory_equal(&found, &expected, sizeof(found));
	}
	assert_true(main_find(pigz, &found));
	fixture_shell("objdump -d --start-address=%lu --stop-address=%lu " PIGZ " | grep -q ',%%rdi *# %lx '",
		      elf_file_layout(pigz)->entry, elf_file_layout(pigz)->entry + 64, found.start);
	assert_false(main_find(libc, &found));
	assert_false(main_find(go, &found));

	assert_true(main_caller_find(libc, &found));
	fixture_shell("objdump -d --start-address=%lu --stop-address=%lu " LIBC " | grep -q 'call.*<_setjmp'",
		      found.start, found.end);
	assert_false(main_caller_find(pigz, &found));
}

/* What objdump says of an address. */
struct listed {
	bool is_insn, is_return, is_jump, has_lock, is_cheap, is_target;
	bool is_cut_off; /* what comes before it does not run on into it */
};

static struct map disassemble(const char *name)
{
	_free_ char *command = xasprintf("objdump -dz --no-show-raw-insn '%s'", fixture_path(name));
	struct map listing = MAP_OF(struct listed);
	FILE *output = popen(command, "r");
	char line[4096], *text;
	bool is_cut_off = false;

	while (fgets(line, sizeof(line), output)) {
		uint64_t address = strtoull(line, &text, 16), target;

		if (!starts_with(text, ":\t"))
			continue;
		text += 2;
		while (starts_with(text, "repz ") || starts_with(text, "bnd ") || starts_with(text, "addr32 "))
			text = strchr(text, ' ') + 1;
		struct listed *listed = map_put(&listing, address, NULL);

		listed->is_insn = true;
		listed->is_return = starts_with(text, "ret");
		listed->is_jump = starts_with(text, "jmp");
		listed->has_lock = starts_with(text, "lock");
		listed->is_cut_off = is_cut_off;
		if (!strstr(text, "nop") && !starts_with(text, "xchg   %ax"))
			is_cut_off = listed->is_return || starts_with(text, "jmp") || starts_with(text, "hlt");
		listed->is_cheap = !strstr(text, " *") && (text[0] == 'j' || starts_with(text, "call") ||
							   starts_with(text, "push   %r") || streq(text, "nop\n"));
		target = text[0] == 'j' ? strtoull(text + strcspn(text, " "), NULL, 16) : 0;
		if (target)
			((struct listed *)map_put(&listing, target, NULL))->is_target = true;
	}
	assert_int_equal(pclose(output), 0);
	return listing;
}

static struct listed listed_at(const struct map *listing, uint64_t address)
{
	const struct listed *listed = map_get(listing, address);

	return listed ? *listed : (struct listed){0};
}

struct tally {
	size_t functions, moved, refused, undecoded;
};

static void check_entry(struct elf_file *file, const struct map *listing, struct extent function, struct tally *tally)
{
	struct site site;

	if (site_choose(file, function, 1, &site) < 0) {
		tally->refused++;
		return;
	}
	struct listed listed = listed_at(listing, site.address);

	if (!listed.is_insn || listed.is_cheap != site.emulated || !extent_holds(function, site.address))
		fail_msg("function %#lx: wrong site %#lx", function.start, site.address);
	for (uint64_t at = function.start + 1; at <= site.address; at++)
		if (listed_at(listing, at).is_target)
			fail_msg("function %#lx: a branch lands at %#lx", function.start, at);
	tally->moved += site.address != function.start;
}

static void check_returns(struct elf_file *file, const struct map *listing, struct extent function, struct tally *tally)
{
	_exits_ struct exits exits = {0};
	size_t inside = 0, listed = 0;

	if (exits_find(file, function, &exits) < 0) {
		tally->undecoded++;
		return;
	}
	VEC_FOREACH(address, &exits.returns) {
		if (!listed_at(listing, *address).is_return)
			fail_msg("function %#lx: no ret at %#lx", function.start, *address);
		inside += extent_holds(function, *address);
	}
	VEC_FOREACH(jump, &exits.jumps)
		if (!listed_at(listing, jump->address).is_jump)
			fail_msg("function %#lx: no jump at %#lx", function.start, jump->address);
	for (uint64_t at = function.start; at < function.end; at++) {
		struct listed insn = listed_at(listing, at);

		listed += insn.is_return && (!insn.is_cut_off || insn.is_target);
	}
	/* A cold part has several entries, so only a function that others can call must reach all of its own. */
	struct elf_symbol symbol;

	if (inside < listed && elf_file_symbol_at(file, function.start, &symbol) && symbol.address == function.start &&
	    symbol.is_global && !exits.escapes)
		fail_msg("%s: %zu of %zu returns", symbol.name, inside, listed);
}

static void check_accesses(struct elf_file *file, const struct map *listing, struct extent function)
{
	_cleanup_(accesses_free) struct accesses accesses = {0};

	accesses_find(file, function, &accesses);
	VEC_FOREACH(access, &accesses.probed) {
		struct listed before = listed_at(listing, access->before.address),
			      after = listed_at(listing, access->after.address);

		if ((access->before.address && (!before.is_insn || before.has_lock)) ||
		    (access->after.address && (!after.is_insn || after.has_lock)) ||
		    (listed_at(listing, access->address).has_lock && !access->is_atomic))
			fail_msg("function %#lx: wrong sites for the access at %#lx", function.start, access->address);
	}
}

static void check_against_objdump(const char *name, size_t least_functions)
{
	_elf_ struct elf_file *file = fixture_open(name);
	_cleanup_(map_free) struct map listing = disassemble(name);
	struct elf_function function = {0};
	struct tally tally = {0};

	while (elf_file_function_from(file, function.end, &function)) {
		check_entry(file, &listing, (struct extent){function.start, function.end}, &tally);
		check_returns(file, &listing, (struct extent){function.start, function.end}, &tally);
		check_accesses(file, &listing, (struct extent){function.start, function.end});
		tally.functions++;
	}
	print_message("%s: %zu functions, %zu sites moved, %zu refused, %zu without exits\n", name, tally.functions,
		      tally.moved, tally.refused, tally.undecoded);
	assert_true(tally.functions >= least_functions);
	assert_true((tally.refused + tally.undecoded) * 20 <= tally.functions);
}

ELF_TEST(every_function_agrees_with_objdump)
{
	static const char *const samples[] = {"fixed", "lld", "musl-static", "pie.stripped"};

	check_against_objdump(LIBC, 3000);
	check_against_objdump(LIBSTDCXX, 3000);
	check_against_objdump(JEMALLOC, 500);
	check_against_objdump(MUSL, 1000);
	check_against_objdump(PIGZ, 50);
	check_against_objdump("static", 500);
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		check_against_objdump(samples[i], 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_site_moves_while_the_call_is_intact),
		cmocka_unit_test(a_site_runs_once_for_each_call),
		cmocka_unit_test(a_site_moves_aside_past_padding_but_not_to_a_ret),
		cmocka_unit_test(exits_follow_the_flow),
		cmocka_unit_test(a_compilers_switch_is_no_escape),
		cmocka_unit_test(the_hot_functions_get_emulated_sites),
		cmocka_unit_test(the_blocking_functions_have_all_their_exits),
		cmocka_unit_test(main_is_found_without_symbols),
		cmocka_unit_test(every_function_agrees_with_objdump),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
