#include <setjmp.h>
#include <stdarg.h>

#include "proto/syscalls.h"

#include <cmocka.h>

struct kernel_syscall {
	const char *name;
	unsigned number;
};

static const struct kernel_syscall kernel_64[] = {
#include <kernel_syscalls_64.inc>
};
static const struct kernel_syscall kernel_32[] = {
#include <kernel_syscalls_32.inc>
};

#define X86_ABI(is_32bit) ((struct syscall_abi){.processor = PROCESSOR_X86_64, .compat = (is_32bit)})

static void check_abi(const struct kernel_syscall *kernel, size_t count, bool compat)
{
	assert_true(count > 350);
	for (size_t i = 0; i < count; i++) {
		if (!syscall_name(kernel[i].number, X86_ABI(compat)))
			fail_msg("the table lacks %s (%u)", kernel[i].name, kernel[i].number);
		assert_string_equal(syscall_name(kernel[i].number, X86_ABI(compat)), kernel[i].name);
		assert_int_equal(syscall_number(kernel[i].name, X86_ABI(compat)), kernel[i].number);
	}
}

static void agrees_with_the_kernel_headers(void **state)
{
	(void)state;
	check_abi(kernel_64, ARRAY_SIZE(kernel_64), false);
	check_abi(kernel_32, ARRAY_SIZE(kernel_32), true);
}

static struct syscall_shape shape_of(const char *name, bool compat)
{
	return syscall_shape(syscall_number(name, X86_ABI(compat)), X86_ABI(compat));
}

static void shapes_say_what_to_copy(void **state)
{
	(void)state;
	assert_int_equal(shape_of("getpid", false).arg_count, 0);
	assert_int_equal(shape_of("mmap", false).arg_count, 6);
	assert_int_equal(shape_of("mmap", true).arg_count, 1);
	assert_int_equal(shape_of("pread64", true).arg_count, 5);
	assert_memory_equal(shape_of("openat", false).string_arg, "\2\0", 2);
	assert_memory_equal(shape_of("renameat2", true).string_arg, "\2\4", 2);
	assert_int_equal(shape_of("connect", false).sockaddr_arg, 2);

	struct syscall_shape shape = shape_of("sendto", false);
	assert_true(shape.sockaddr_arg == 5 && shape.data_arg == 2 && !shape.data_at_exit);
	shape = shape_of("read", false);
	assert_true(shape.data_arg == 2 && shape.data_form == SYSCALL_DATA_BUFFER && shape.data_at_exit);
	shape = shape_of("writev", false);
	assert_true(shape.data_form == SYSCALL_DATA_VECTOR && !shape.data_at_exit);
	shape = shape_of("recvmsg", false);
	assert_true(shape.data_form == SYSCALL_DATA_MESSAGE && shape.data_at_exit);
}

static void no_row_has_more_strings_than_an_entry_holds(void **state)
{
	(void)state;
	for (unsigned i = 0; i < 2 * SYSCALL_LIMIT; i++) {
		const struct syscall_row *row = syscall_row(i / 2, X86_ABI(i % 2));
		unsigned strings = 0;

		for (unsigned arg = 0; row && arg < SYSCALL_MAX_ARGS; arg++)
			strings += (row->args[arg] == SYSARG_STRING) + 2 * (row->args[arg] == SYSARG_SOCKADDR);
		assert_true(strings <= 2);
	}
}

static void unknown_numbers_keep_all_arguments(void **state)
{
	(void)state;
	assert_null(syscall_name(400, X86_ABI(false)));
	assert_null(syscall_name(UINT64_MAX, X86_ABI(true)));
	assert_int_equal(syscall_shape(UINT64_MAX, X86_ABI(false)).arg_count, 6);
}

static void errors_have_names(void **state)
{
	(void)state;
	assert_int_equal(syscall_error(-ENOENT), ENOENT);
	assert_int_equal(syscall_error(-4096), 0);
	assert_string_equal(syscall_error_name(EAGAIN), "EAGAIN");
	assert_string_equal(syscall_error_name(516), "ERESTART_RESTARTBLOCK");
	assert_null(syscall_error_name(4000));
	assert_true(syscall_error_is_restart(512) && !syscall_error_is_restart(EINTR));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_with_the_kernel_headers),
		cmocka_unit_test(shapes_say_what_to_copy),
		cmocka_unit_test(no_row_has_more_strings_than_an_entry_holds),
		cmocka_unit_test(unknown_numbers_keep_all_arguments),
		cmocka_unit_test(errors_have_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
