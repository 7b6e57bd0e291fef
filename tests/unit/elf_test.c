/* Layouts, symbols and debug files. */
#include "cli/symbols/debug_dir.h"
#include "daemon/worker/elf/unwind.h"
#include "tests/unit/elf_fixture.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

static const char *name_at(struct elf_file *file, uint64_t address)
{
	struct elf_symbol symbol;

	return elf_file_symbol_at(file, address, &symbol) ? symbol.name : "";
}

ELF_TEST(kinds_of_file_are_told_apart)
{
	static const struct {
		const char *name;
		bool is_program, is_static, is_go, has_symtab;
	} cases[] = {
		{"pie", true, false, false, true},  {"fixed.stripped", true, false, false, false},
		{"lld", true, false, false, true},  {"static", true, true, false, true},
		{"musl", true, false, false, true}, {"go.stripped", true, true, true, false},
		{LIBC, false, false, false, false}, {MUSL, false, false, false, false},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_elf_ struct elf_file *file = fixture_open(cases[i].name);
		const struct elf_layout *layout = elf_file_layout(file);

		assert_true(layout->is_64bit);
		assert_int_equal(layout->is_program, cases[i].is_program);
		assert_int_equal(layout->is_static, cases[i].is_static);
		assert_int_equal(layout->is_go, cases[i].is_go);
		assert_int_equal(layout->has_symtab, cases[i].has_symtab);
	}
}

ELF_TEST(offsets_go_through_the_segment)
{
	static const char *const names[] = {"pie", "fixed", "lld", "static"};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		_elf_ struct elf_file *file = fixture_open(names[i]);
		const struct elf_layout *layout = elf_file_layout(file);
		uint64_t address = fixture_address(file, "main"), offset, back;

		assert_true(elf_file_code_offset(file, address, &offset));
		fixture_shell("objdump -dF --disassemble=main %s | grep -q '<main> (File Offset: 0x%lx)'", names[i],
			      offset);
		assert_true(elf_file_code_address(file, offset & ~4095UL, &back));
		assert_int_equal(back, address & ~4095UL);
		assert_false(elf_file_code_offset(file, fixture_address(file, "counter"), &offset));
		assert_true(fixture_address(file, "counter") - layout->data_start < layout->data_size);
		assert_true(fixture_address(file, "totals") - layout->bss_start < layout->bss_size);
	}
}

static void check_libc_names(struct elf_file *file)
{
	static const char *const names[] = {"malloc",         "free", "pthread_mutex_lock", "pthread_cond_wait",
					    "pthread_create", "read", "nanosleep"};
	void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
	struct elf_symbol symbol;
	Dl_info info;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		char *loaded = dlsym(libc, names[i]);

		assert_true(dladdr(loaded, &info));
		symbol = fixture_symbol(file, names[i]);
		assert_int_equal(symbol.address, loaded - (char *)info.dli_fbase);
		assert_true(symbol.is_global && symbol.is_function && !symbol.is_ifunc);
		assert_string_equal(name_at(file, symbol.address + symbol.size - 1), names[i]);
	}
	assert_true(fixture_symbol(file, "memcpy").is_ifunc);
	assert_false(elf_file_lookup(file, "cfree", &symbol)); /* it has only an old version */
	assert_false(elf_file_lookup(file, "__tls_get_addr", &symbol));
	dlclose(libc);
}

ELF_TEST(libc_names_are_those_that_programs_bind_to)
{
	_elf_ struct elf_file *bare = fixture_open(LIBC), *with_debug = fixture_open(LIBC);
	_close_ int root = open("/", O_PATH | O_CLOEXEC);

	check_libc_names(bare);
	elf_file_find_debug(with_debug, root, LIBC);
	check_libc_names(with_debug);
	assert_string_equal(elf_file_layout(bare)->soname, "libc.so.6");
	assert_true(elf_file_has_version(bare, "GLIBC_2.34"));
	assert_false(elf_file_has_version(bare, "GLIBC_2"));
	assert_false(elf_file_has_version(bare, "libc.so.6"));
}

ELF_TEST(a_symbol_names_only_its_extent)
{
	_elf_ struct elf_file *file = fixture_open("shapes.so");
	struct extent function = fixture_function(file, "calls_tail");

	assert_string_equal(name_at(file, function.end), "");
	assert_string_equal(name_at(file, fixture_address(file, "calls_tail_ret")), "");
	assert_string_equal(name_at(file, fixture_address(file, "atomic")), "touches_memory");
	assert_string_equal(name_at(file, fixture_address(file, "variable") + 7), "variable");
	assert_string_equal(name_at(file, UINT64_MAX), "");
}

ELF_TEST(stripped_go_keeps_its_names)
{
	_elf_ struct elf_file *whole = fixture_open("go"), *stripped = fixture_open("go.stripped");

	assert_string_equal(name_at(stripped, fixture_address(whole, "main.main") + 1), "main.main");
	assert_string_equal(name_at(stripped, fixture_address(whole, "runtime.mallocgc")), "runtime.mallocgc");
}

ELF_TEST(the_vdso_opens_from_memory)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	_close_ int fd = fixture_memfd(header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
	_elf_ struct elf_file *file = NULL;

	assert_int_equal(elf_file_open(fd, &file, NULL), 0);
	uint64_t address = fixture_address(file, "__vdso_clock_gettime");

	assert_string_equal(name_at(file, address), "clock_gettime");
	assert_int_equal(unwind_table_find(elf_file_unwind_table(file), address), UNWIND_RULE(UNWIND_SP, 8, 0));
}

ELF_TEST(section_headers_are_not_needed)
{
	static const char *const libraries[][2] = {{LIBC, "malloc"}, {JEMALLOC, "mallocx"}};

	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
		_elf_ struct elf_file *whole = fixture_open(libraries[i][0]), *file = NULL;
		_close_ int fd = fixture_copy(libraries[i][0]);
		struct elf_symbol symbol;
		Elf64_Ehdr header;
		size_t count = 0;

		assert_int_equal(pread(fd, &header, sizeof(header), 0), sizeof(header));
		header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
		assert_int_equal(pwrite(fd, &header, sizeof(header), 0), sizeof(header));
		assert_int_equal(elf_file_open(fd, &file, NULL), 0);
		assert_int_equal(fixture_address(file, libraries[i][1]), fixture_address(whole, libraries[i][1]));
		while (elf_file_symbol(whole, count, &symbol))
			assert_true(elf_file_symbol(file, count++, &symbol));
		assert_int_equal(elf_file_unwind_table(file).count, elf_file_unwind_table(whole).count);
		assert_int_equal(elf_file_layout(file)->build_id.size, 20);
	}
}

ELF_TEST(a_file_may_shrink_while_it_is_open)
{
	_elf_ struct elf_file *whole = fixture_open(LIBC), *file = NULL, *empty = NULL;
	_close_ int fd = fixture_copy(LIBC);
	struct elf_symbol symbol;
	struct error error;
	struct site site;

	assert_int_equal(elf_file_open(fd, &file, NULL), 0);
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_false(elf_file_lookup(file, "malloc", &symbol));
	assert_int_equal(elf_file_unwind_table(file).count, 0);
	assert_int_equal(site_choose(file, fixture_function(whole, "malloc"), 1, &site), -ENOEXEC);
	assert_int_equal(elf_file_open(fd, &empty, &error), -ENOEXEC);
	assert_string_equal(error.text, "not an ELF file");
}

static void *use_tables(void *file)
{
	struct elf_symbol symbol;
	struct site site;

	return elf_file_unwind_table(file).count && elf_file_lookup(file, "free", &symbol) &&
			       site_choose(file, (struct extent){symbol.address}, 1, &site) == 0 && site.emulated
		       ? file
		       : NULL;
}

ELF_TEST(threads_share_the_tables)
{
	_elf_ struct elf_file *file = fixture_open(LIBC);
	pthread_t threads[4];
	void *result;

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, use_tables, file), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		assert_int_equal(pthread_join(threads[i], &result), 0);
		assert_non_null(result);
	}
}

static char *id_path(struct elf_file *file)
{
	struct bytes id = elf_file_layout(file)->build_id;
	char hex[129] = "";

	for (size_t i = 0; i < id.size; i++)
		snprintf(hex + 2 * i, 3, "%02x", id.data[i]);
	return xasprintf(".build-id/%.2s/%s.debug", hex, hex + 2);
}

/* In the command, $id is the debug file's place by build id. */
static bool finds_debug(const char *name, const char *command)
{
	_elf_ struct elf_file *file = fixture_open(name);
	_free_ char *id = id_path(file);
	struct elf_symbol symbol;

	fixture_shell("rm -rf root && id=root/usr/lib/debug/%s && mkdir -p root/bin/.debug ${id%%/*} && %s", id,
		      command);
	_close_ int root = open(fixture_scratch("root"), O_PATH | O_CLOEXEC);
	bool found = elf_file_find_debug(file, root, "/bin/sample");

	assert_int_equal(elf_file_lookup(file, "private_step", &symbol), found);
	assert_int_equal(elf_file_layout(file)->has_symtab, found);
	return found;
}

ELF_TEST(only_a_matching_debug_file_inside_the_root_is_used)
{
	assert_true(finds_debug("pie.stripped", "cp pie.debug $id"));
	assert_true(finds_debug("pie.stripped", "cp pie.debug root/bin"));
	assert_true(finds_debug("pie.stripped", "cp pie.debug root/inside && ln -s /inside $id"));
	assert_true(finds_debug("no-id.stripped", "cp no-id.debug root/bin/.debug"));
	assert_false(finds_debug("no-id.stripped", "cp pie.debug root/bin/no-id.debug"));
	assert_false(finds_debug("pie.stripped", "cp fixed.debug $id && cp fixed.debug root/bin/pie.debug"));
	assert_false(finds_debug("pie.stripped",
				 "ln -s \"$PWD/pie.debug\" $id && ln -s ../../pie.debug root/bin/pie.debug"));
	assert_false(finds_debug("pie.stripped", "mkfifo $id"));
}

static void check_debug_dir(const char *name, const char *command)
{
	_elf_ struct elf_file *file = fixture_open(name), *other = fixture_open("fixed");
	_cleanup_(debug_dir_freep) struct debug_dir *dir = NULL;
	struct bytes id = elf_file_layout(file)->build_id;
	uint64_t address = fixture_address(file, "store");
	_free_ char *path = id_path(file);
	_cleanup_(naming_free) struct naming line = {.location.offset = address};

	fixture_shell("rm -rf tree && id=tree/%s && mkdir -p tree/a/b ${id%%/*} && %s", path, command);
	assert_int_equal(debug_dir_open(fixture_scratch("tree"), &dir, NULL), 0);
	assert_non_null(debug_dir_find(dir, id));
	assert_string_equal(name_at(debug_dir_find(dir, id), address), "store");
	assert_true(dwarf_file_describe(debug_dir_dwarf(dir, id), &line));
	assert_non_null(strstr(line.location.file, "sample.c"));
	fixture_shell("addr2line -e %s %lx | grep -q 'sample.c:%u$'", name, address, line.location.line);
	assert_false(dwarf_file_describe(debug_dir_dwarf(dir, id), &(struct naming){.location.offset = 8}));
	assert_null(debug_dir_find(dir, elf_file_layout(other)->build_id));
	assert_null(debug_dir_find(dir, (struct bytes){0}));
}

ELF_TEST(a_debug_directory_gives_names_and_lines)
{
	struct debug_dir *dir;
	struct error error;

	check_debug_dir("pie", "cp pie.debug $id");
	check_debug_dir(
		"pie",
		"cp pie.stripped pie.map tree && cp pie tree/a/b && cp pie.stripped tree/a/z && mkfifo tree/fifo");
	check_debug_dir("lld", "cp lld.debug pie.debug tree");
	check_debug_dir("debug-frame", "cp debug-frame tree");
	assert_int_equal(debug_dir_open(fixture_path("absent"), &dir, &error), -ENOENT);
	assert_non_null(strstr(error.text, "absent"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kinds_of_file_are_told_apart),
		cmocka_unit_test(offsets_go_through_the_segment),
		cmocka_unit_test(libc_names_are_those_that_programs_bind_to),
		cmocka_unit_test(a_symbol_names_only_its_extent),
		cmocka_unit_test(stripped_go_keeps_its_names),
		cmocka_unit_test(the_vdso_opens_from_memory),
		cmocka_unit_test(section_headers_are_not_needed),
		cmocka_unit_test(a_file_may_shrink_while_it_is_open),
		cmocka_unit_test(threads_share_the_tables),
		cmocka_unit_test(only_a_matching_debug_file_inside_the_root_is_used),
		cmocka_unit_test(a_debug_directory_gives_names_and_lines),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
