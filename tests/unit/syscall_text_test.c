/* Syscalls as text: flags, strings, socket addresses and results. */
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "cli/decode/syscall_text.h"
#include "proto/syscalls.h"
#include "tests/harness/synthetic.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define BINARY(literal) .data = {{(const uint8_t *)(literal), sizeof(literal) - 1}}, .data_count = 1
#define assert_call(text, ...) assert_printed(syscall_print_call, ENTRY(0, 1, EV_SYSCALL_ENTRY, __VA_ARGS__), text)
#define assert_result(text, ...) assert_printed(syscall_print_result, ENTRY(0, 1, EV_SYSCALL_EXIT, __VA_ARGS__), text)

static void assert_printed(void (*print)(struct out *, const struct entry *), const struct entry *entry,
			   const char *expected)
{
	_cleanup_(out_free) struct out out = OUT_TO_MEMORY;

	print(&out, entry);
	assert_string_equal(out_string(&out), expected);
}

TEST(flags_have_their_names)
{
	assert_call("openat(AT_FDCWD, \"a\", O_RDONLY)", ARGS(SYS_openat, (uint32_t)AT_FDCWD, 8, 0, 0777), TEXT("a"));
	assert_call("openat(3, \"a\", O_RDWR|O_CREAT|O_SYNC|0x40000000, 0640)",
		    ARGS(SYS_openat, 3, 8, O_RDWR | O_CREAT | O_SYNC | 0x40000000, 0640), TEXT("a"));
	assert_call("mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE|MAP_ANONYMOUS, -1, 0)",
		    ARGS(SYS_mmap, 0, 4096, 0, MAP_PRIVATE | MAP_ANONYMOUS, UINT32_MAX, 0));
	assert_call("socket(AF_INET6, SOCK_STREAM|SOCK_CLOEXEC, 6)",
		    ARGS(SYS_socket, AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 6));
	assert_call("kill(-5, SIGTERM)", ARGS(SYS_kill, -5, SIGTERM));
	assert_call("ioctl(1, 0xc0de0001, 0x10)", ARGS(SYS_ioctl, 1, 0xc0de0001, 16));
}

TEST(an_argument_may_depend_on_another)
{
	assert_call("futex(0x10, FUTEX_WAKE_PRIVATE, 1)", ARGS(SYS_futex, 16, FUTEX_WAKE_PRIVATE, 1, 7, 7, 7));
	assert_call("fcntl(3, F_SETFL, O_RDWR|O_NONBLOCK)", ARGS(SYS_fcntl, 3, F_SETFL, O_RDWR | O_NONBLOCK));
	assert_call("setsockopt(3, SOL_SOCKET, SO_REUSEADDR, 0x8, 4)", ARGS(SYS_setsockopt, 3, SOL_SOCKET, 2, 8, 4));
	assert_call("setsockopt(3, IPPROTO_TCP, 2, 0x8, 4)", ARGS(SYS_setsockopt, 3, 6, 2, 8, 4));
}

TEST(what_is_unknown_is_not_made_up)
{
	assert_call("syscall_999(0x1, 0, 0x3)", ARGS(999, 1, 0, 3));
	assert_call("read(...)", ARGS(SYS_read));
	assert_call("getpid()", ARGS(20), .flags = ENTRY_COMPAT);
	assert_call("rename(0x8, \"b\")", ARGS(SYS_rename, 8, 16), .data = {{0}, bytes_of("b")}, .data_count = 2,
		    .flags = ENTRY_DATA_UNREADABLE);
	assert_call("chdir(\"long\"...)", ARGS(SYS_chdir, 8), TEXT("long"), .flags = ENTRY_DATA_TRUNCATED);
	assert_call("chdir(NULL)", ARGS(SYS_chdir, 0), TEXT(""));
}

TEST(socket_addresses)
{
	assert_call("connect(3, 127.0.0.1:8080, 16)", ARGS(SYS_connect, 3, 8, 16),
		    BINARY("\2\0\x1f\x90\x7f\0\0\1\0\0\0\0\0\0\0\0"));
	assert_call("bind(3, [::1%2]:80, 28)", ARGS(SYS_bind, 3, 8, 28),
		    BINARY("\12\0\0\x50\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\2\0\0\0"));
	assert_call("bind(3, unix:/a\\x1b, 9)", ARGS(SYS_bind, 3, 8, 9), BINARY("\1\0/a\33\0old"));
	assert_call("bind(3, unix:@a\\x00, 5)", ARGS(SYS_bind, 3, 8, 5), BINARY("\1\0\0a\0"));
	assert_call("bind(3, AF_INET, 3)", ARGS(SYS_bind, 3, 8, 3), BINARY("\2\0\0"));
	assert_call("bind(3, ?, 1)", ARGS(SYS_bind, 3, 8, 1), BINARY("\2"));
}

TEST(results)
{
	assert_result("3", ARGS(SYS_openat, 3));
	assert_result("-1 ENOENT", ARGS(SYS_openat, -ENOENT));
	assert_result("? ERESTARTSYS", ARGS(SYS_read, -512));
	assert_result("-4000", ARGS(SYS_read, -4000));
	assert_result("0x7f0000000000", ARGS(SYS_mmap, 0x7f0000000000));
	assert_result("-1 ENOMEM", ARGS(SYS_mmap, -ENOMEM));
	assert_result("?", ARGS(SYS_read));
}

TEST(every_syscall_takes_any_registers)
{
	static const uint64_t values[] = {0, 1, INT32_MAX, UINT64_MAX};

	for (unsigned number = 0; number < 2 * SYSCALL_LIMIT; number++)
		for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
			_cleanup_(out_free) struct out out = OUT_TO_MEMORY;
			uint64_t v = values[i];

			syscall_print_call(&out, ENTRY(0, 1,
						       NAMED(SYSCALL_ENTRY, .number = number / 2, .arg0 = v, .arg1 = v,
							     .arg2 = v, .arg3 = v, .arg4 = v, .arg5 = v),
						       TEXT("\1"), .flags = number % 2 ? ENTRY_COMPAT : 0));
			if (strstr(out_string(&out), ", )") || strstr(out.data, ", ,") || strstr(out.data, "(,"))
				fail_msg("an argument is empty: %s", out.data);
		}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(flags_have_their_names),
		cmocka_unit_test(an_argument_may_depend_on_another),
		cmocka_unit_test(what_is_unknown_is_not_made_up),
		cmocka_unit_test(socket_addresses),
		cmocka_unit_test(results),
		cmocka_unit_test(every_syscall_takes_any_registers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
