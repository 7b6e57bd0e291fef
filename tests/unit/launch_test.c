/* Finding a command's file and its loader. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cli/launch/child.h"
#include "cli/launch/program_traits.h"

#define PROGRAM \
	"400000-401000 r--p 00000000 fe:00 11   /opt/my app\n401000-402000 r-xp 00001000 fe:00 11   /opt/my app\n"
#define GLIBC                                                                                                       \
	"7f0000-7f1000 r--p 00000000 fe:00 12   /lib/ld-linux-x86-64.so.2\n7f1000-7f9000 r-xp 00001000 fe:00 12   " \
	"/lib/ld-linux-x86-64.so.2\n"
#define MUSL "7f1000-7f9000 r-xp 00001000 fe:00 13   /lib/x86_64-linux-musl/libc.so\n"
#define REST "7fe000-7ff000 r-xp 00000000 00:00 0    [vdso]\n"

static void loader_is_where_a_dynamic_program_starts(void **state)
{
	struct loader loader = loader_find(PROGRAM GLIBC REST, 0x7f2000);

	(void)state;
	assert_int_equal(loader.start, 0x7f1000);
	assert_int_equal(loader.end, 0x7f9000);
	assert_false(loader.is_libc);
	assert_true(loader_find(PROGRAM GLIBC REST, 0x7f2000).maps_all_first);
	assert_false(loader_find(GLIBC REST, 0x7f2000).maps_all_first);
	assert_false(loader_find(PROGRAM MUSL REST, 0x7f2000).maps_all_first);
	assert_true(loader_find(PROGRAM MUSL REST, 0x7f2000).is_libc);
	assert_int_equal(loader_find(GLIBC REST, 0x7f2000).end, 0x7f9000);
	assert_int_equal(loader_find(PROGRAM REST, 0x401800).end, 0);
	assert_int_equal(loader_find("", 0x401800).end, 0);
}

static void path_is_searched_as_by_a_shell(void **state)
{
	_free_ char *path = NULL;

	(void)state;
	assert_int_equal(find_program("", "/bin", &path), -ENOENT);
	assert_int_equal(find_program("bin", "/usr", &path), -ENOENT);
	assert_int_equal(find_program("/usr", "/bin", &path), -EISDIR);
	assert_int_equal(find_program("group", "/etc:/none", &path), -EACCES);
	assert_null(path);
	assert_int_equal(find_program("passwd", "/none::/etc:/usr/bin", &path), 0);
	assert_string_equal(path, "/usr/bin/passwd");
	assert_true(program_gains_privileges(path));
	assert_false(program_gains_privileges("/bin/sh"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(loader_is_where_a_dynamic_program_starts),
		cmocka_unit_test(path_is_searched_as_by_a_shell),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
