/* Demangling, patterns, and names from linker maps and from JIT compilers. */
#include "cli/symbols/linker_map.h"
#include "daemon/worker/elf/match.h"
#include "daemon/worker/symbols/perf_map.h"
#include "lib/text/out.h"
#include "tests/unit/elf_fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void check_demangled(const char *name, const char *expected)
{
	_free_ char *text = elf_demangle(name);

	assert_string_equal(text, expected);
}

ELF_TEST(names_are_demangled)
{
	char bomb[512] = "_Z1f1AIiiE";

	check_demangled("_ZN2ns3runEi", "ns::run(int)");
	check_demangled("_ZN2ns3runEi.cold", "ns::run(int) [clone .cold]");
	check_demangled("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
	check_demangled("i", "i");
	check_demangled("_Z", "_Z");
	/* Each type holds the one before it twice. */
	for (const char *digit = "0123456789ABCDEFGH"; *digit; digit++)
		sprintf(bomb + strlen(bomb), "S_IS%c_S%c_E", *digit, *digit);
	check_demangled(bomb, bomb);
}

ELF_TEST(crafted_names_cannot_hang_the_demangler)
{
	static const char binder[] = "_RMINvC1a1bFGzzzzzzzzzz_EuEu";
	char pack[1024] = "_Z1fDp1AIS_IiiE";

	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		sprintf(pack + strlen(pack), "S_IS%c_S%c_S%c_E", *digit, *digit, *digit);
	sprintf(pack + strlen(pack), "E");
	check_demangled(pack, pack);
	check_demangled(binder, binder);
	check_demangled("_Z1fIJidEEvDpT_", "void f<int, double>(int, double)");
}

ELF_TEST(patterns_match_each_spelling)
{
	assert_true(elf_name_matches("_ZN2ns*", "_ZN2ns3runEi"));
	assert_true(elf_name_matches("ns::run", "_ZN2ns3runEi"));
	assert_true(elf_name_matches("*::run(int)", "_ZN2ns3runEi"));
	assert_true(elf_name_matches("ns::operator[]", "_ZN2nsixEi"));
	assert_true(elf_name_matches("run", "run.constprop.0"));
	assert_false(elf_name_matches("run", "run.part.0"));
	assert_false(elf_name_matches("ns::run", "_ZN2ns3runEi.part.0"));
	assert_false(elf_name_matches("run", "_ZN2ns3runEi"));
}

ELF_TEST(each_function_matches_once)
{
	_elf_ struct elf_file *libc = fixture_open(LIBC), *shapes = fixture_open("shapes.so");
	_cleanup_(elf_matches_free) struct elf_matches matches = {0};

	assert_int_equal(elf_file_match(libc, "*_calloc", 10, &matches), 0);
	assert_int_equal(elf_file_match(shapes, "loops_from*", 10, &matches), 0);
	assert_int_equal(elf_file_match(libc, "strlen", 10, &matches), 0);
	assert_int_equal(matches.functions.count, 2);
	assert_int_equal(matches.functions.items[0].address, fixture_address(libc, "calloc"));
	assert_string_equal(matches.functions.items[1].name, "loops_from_cold");
	assert_int_equal(matches.ifuncs.count, 1);
	assert_int_equal(elf_file_match(libc, "*pthread_mutex_lock", 10, &matches), 0);
	assert_int_equal(matches.functions.count, 3);
	assert_int_equal(elf_file_match(libc, "*", 10, &matches), -E2BIG);
}

static const char *mapped_name(const struct linker_map *map, uint64_t address)
{
	const struct elf_symbol *symbol = linker_map_find(map, address);

	return symbol ? symbol->name : "";
}

static void check_map(const char *name, bool has_statics)
{
	static const char *const functions[] = {"main", "store", "choose", "realigned"};
	_free_ char *map_name = xasprintf("%s.map", name), *stripped_name = xasprintf("%s.stripped", name);
	_elf_ struct elf_file *file = fixture_open(name), *stripped = fixture_open(stripped_name);
	_cleanup_(linker_map_free) struct linker_map map = {0};

	assert_int_equal(linker_map_load(fixture_path(map_name), &map, NULL), 0);
	assert_string_equal(mapped_name(&map, fixture_address(file, "counter")), "counter");
	assert_false(linker_map_find(&map, fixture_address(file, "counter"))->is_function);
	assert_string_equal(mapped_name(&map, fixture_address(file, "private_step") + 1),
			    has_statics ? "private_step" : "");
	assert_string_equal(mapped_name(&map, fixture_address(file, "store") + 1), has_statics ? "store" : "");
	linker_map_measure(&map, stripped);
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		struct extent function = fixture_function(file, functions[i]);

		assert_string_equal(mapped_name(&map, function.start), functions[i]);
		assert_string_equal(mapped_name(&map, function.end - 1), functions[i]);
		assert_string_not_equal(mapped_name(&map, function.end), functions[i]);
	}
}

ELF_TEST(linker_maps_name_a_stripped_program)
{
	struct linker_map map;
	struct error error;

	check_map("pie", false);
	check_map("sections", true);
	check_map("lld", true);
	assert_int_equal(linker_map_load(fixture_path("pie"), &map, &error), -EINVAL);
	assert_non_null(strstr(error.text, "is not a map"));
	assert_int_equal(linker_map_load(fixture_path("absent"), &map, &error), -ENOENT);
}

/* With a byte order mark, a title, and `end` in place of each line's end. */
static char *saved_again(const char *text, const char *end)
{
	struct out out = OUT_TO_MEMORY;

	out_printf(&out, "\ufeffThe map of release 2%s%s", end, end);
	for (const char *c = text; *c; c++)
		if (*c == '\n')
			out_text(&out, end);
		else
			out_char(&out, *c);
	return out_take(&out);
}

ELF_TEST(a_linker_map_that_an_editor_saved_has_the_same_names)
{
	static const char *const files[] = {"pie.map", "sections.map", "lld.map"}, *const ends[] = {"  \n", "\t \r\n",
												    "\n  \n"};

	for (size_t i = 0; i < ARRAY_SIZE(files) * ARRAY_SIZE(ends); i++) {
		_cleanup_(linker_map_free) struct linker_map clean = {0}, saved = {0};
		char *text;

		assert_int_equal(read_file_at(AT_FDCWD, fixture_path(files[i / ARRAY_SIZE(ends)]), MIB, &text, NULL),
				 0);
		assert_int_equal(linker_map_parse(saved_again(text, ends[i % ARRAY_SIZE(ends)]), &saved), 0);
		assert_int_equal(linker_map_parse(text, &clean), 0);
		assert_int_equal(saved.symbols.count, clean.symbols.count);
		for (size_t at = 0; at < clean.symbols.count; at++) {
			assert_string_equal(saved.symbols.items[at].name, clean.symbols.items[at].name);
			assert_int_equal(saved.symbols.items[at].is_function, clean.symbols.items[at].is_function);
		}
	}
}

static int append(struct perf_map *map, int fd, const char *text)
{
	assert_int_equal(write_all(fd, text, strlen(text)), 0);
	return perf_map_update(map, fd);
}

static const char *jit_name(const struct perf_map *map, uint64_t address)
{
	struct elf_symbol symbol;

	return perf_map_find(map, address, &symbol) ? symbol.name : "";
}

ELF_TEST(a_perf_map_is_read_as_it_grows)
{
	_cleanup_(perf_map_freep) struct perf_map *map = perf_map_new();
	_close_ int fd = fixture_memfd("", 0);

	assert_int_equal(
		append(map, fd,
		       "1000 20 JS:*main a.js:1\n0x1020 0x10 second \t\r\nnonsense\n2000 0 empty\n3000 10 unfin"),
		2);
	assert_string_equal(jit_name(map, 0x101f), "JS:*main a.js:1");
	assert_string_equal(jit_name(map, 0x1020), "second");
	assert_string_equal(jit_name(map, 0x1030), "");
	assert_string_equal(jit_name(map, 0x3000), "");
	assert_int_equal(append(map, fd, "ished\n1010 18 newer\nffffffffffffffff 2 wraps\n"), 2);
	assert_string_equal(jit_name(map, 0x3000), "unfinished");
	assert_string_equal(jit_name(map, 0x1020), "newer");
	assert_string_equal(jit_name(map, 0x1000), "");
	assert_int_equal(perf_map_update(map, fd), 0);
	assert_int_equal(ftruncate(fd, 0) + lseek(fd, 0, SEEK_SET), 0);
	assert_int_equal(append(map, fd, "4000 1 again\n"), 1);
	assert_string_equal(jit_name(map, 0x3000), "");
}

ELF_TEST(a_long_line_is_cut)
{
	_cleanup_(perf_map_freep) struct perf_map *map = perf_map_new();
	_free_ char *text = xasprintf("1000 10 %0200000d 1 tail\n2000 10 next\n", 5);
	_close_ int fd = fixture_memfd("", 0);

	assert_int_equal(append(map, fd, text), 2);
	assert_int_equal(strlen(jit_name(map, 0x1000)), PERF_MAP_MAX_NAME_BYTES);
	assert_string_equal(jit_name(map, 0x2000), "next");
}

ELF_TEST(only_a_plain_perf_map_is_opened)
{
	fixture_shell("rm -rf jit && mkdir -p jit/tmp && cd jit/tmp && touch perf-1.map other && ln -s perf-1.map "
		      "perf-2.map && "
		      "mkfifo perf-3.map && ln other perf-4.map");
	_close_ int root = open(fixture_scratch("jit"), O_PATH | O_CLOEXEC);
	_close_ int fd = perf_map_open(root, 1, getuid());

	assert_true(fd >= 0);
	assert_int_equal(perf_map_open(root, 2, getuid()), -ENODEV);
	assert_int_equal(perf_map_open(root, 3, getuid()), -ENODEV);
	assert_int_equal(perf_map_open(root, 4, getuid()), -EPERM);
	assert_int_equal(perf_map_open(root, 5, getuid()), -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_demangled),
		cmocka_unit_test(crafted_names_cannot_hang_the_demangler),
		cmocka_unit_test(patterns_match_each_spelling),
		cmocka_unit_test(each_function_matches_once),
		cmocka_unit_test(linker_maps_name_a_stripped_program),
		cmocka_unit_test(a_linker_map_that_an_editor_saved_has_the_same_names),
		cmocka_unit_test(a_perf_map_is_read_as_it_grows),
		cmocka_unit_test(a_long_line_is_cut),
		cmocka_unit_test(only_a_plain_perf_map_is_opened),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
