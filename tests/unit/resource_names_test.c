/* The names that the worker gives resources, and how it tells BPF of the syscalls that wait. */
#include "daemon/worker/stream/resource_names.h"

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "daemon/worker/load/syscall_forms.h"

static void assert_named(struct resource_facts facts, const void *data, size_t size, const char *expected)
{
	struct {
		uint64_t size;
		struct record head;
		char data[128];
	} stored = {.size = sizeof(struct record) + size, .head.marks = RECORD_BINARY};

	memcpy(stored.data, data, size);
	struct resource_name name = resource_name_of(&facts, &stored.head);

	assert_string_equal(name.name, expected);
	free(name.name);
	free(name.address);
}

static void addresses_are_written_as_people_write_them(void **state)
{
	struct resource_facts tcp = {.kind = RESOURCE_TCP, .traits = RESOURCE_CONNECTED, .number = 5};
	struct resource_facts local = {.kind = RESOURCE_UNIX, .traits = RESOURCE_CONNECTED};
	struct endpoints ends = {.local_port = 1, .remote_port = 443};

	inet_pton(AF_INET6, "2001:db8::7", ends.remote);
	assert_named(tcp, &ends, sizeof(ends), "TCP to [2001:db8::7]:443");
	inet_pton(AF_INET6, "::ffff:192.0.2.7", ends.remote);
	assert_named(tcp, &ends, sizeof(ends), "TCP to 192.0.2.7:443");
	assert_named(tcp, &ends, sizeof(ends) - 1, "socket:[5]");
	assert_named(local, "\0a\0b", 4, "Unix socket to @a@b");
	assert_named(local, "/run/x\0junk", 11, "Unix socket to /run/x");
}

static void only_a_whole_name_has_a_form(void **state)
{
	assert_int_equal(wait_form_of("sync", false), WAITS_IN_SYNC);
	assert_int_equal(wait_form_of("fsync", false), WAITS_TO_SYNC);
	assert_int_equal(wait_form_of("readlink", false), WAITS_UNKNOWN);
	assert_int_equal(wait_form_of("select", false), WAITS_IN_SELECT);
	assert_int_equal(wait_form_of("select", true), WAITS_UNKNOWN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_are_written_as_people_write_them),
		cmocka_unit_test(only_a_whole_name_has_a_form),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
