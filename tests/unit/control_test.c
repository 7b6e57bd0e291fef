/* The framing of control messages, and who is let in. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

#include "daemon/server/access.h"
#include "daemon/server/subject.h"
#include "lib/control/client.h"

static int ends[2];
static struct incoming incoming;
static struct error error;

static int connect_ends(void **state)
{
	(void)state;
	return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);
}

static int close_ends(void **state)
{
	(void)state;
	incoming_clear(&incoming);
	closep(&ends[0]);
	closep(&ends[1]);
	return 0;
}

static int receive(Control__Request **request)
{
	incoming_clear(&incoming);
	return incoming_read(&incoming, ends[1], CONTROL_REQUEST_LIMIT) ?: incoming_request(&incoming, request, &error);
}

static void descriptors_stay_with_their_message(void **state)
{
	Control__Request sent = CONTROL__REQUEST__INIT;
	_message_ Control__Request *first = NULL, *second = NULL;
	_cleanup_(fd_list_close) struct fd_list fds = {0};

	(void)state;
	sent.name = "first";
	assert_int_equal(control_send(ends[0], &sent, NULL, &error), 0);
	sent.name = "second";
	fd_list_add(&fds, CONTROL__FD_ROLE__FD_PROCESS, open("/dev/null", O_RDONLY));
	fd_list_add(&fds, CONTROL__FD_ROLE__FD_OUTPUT, open("/dev", O_RDONLY));
	assert_int_equal(control_send(ends[0], &sent, &fds, &error), 0);

	assert_int_equal(receive(&first), 0);
	assert_string_equal(first ? first->name : "", "first");
	assert_int_equal(incoming.fds.count, 0);
	assert_int_equal(receive(&second), 0);
	assert_string_equal(second ? second->name : "", "second");
	assert_int_equal(faccessat(fd_list_find(&incoming.fds, CONTROL__FD_ROLE__FD_OUTPUT), "null", F_OK, 0), 0);
	assert_int_equal(fcntl(incoming.fds.fds[0], F_GETFD), FD_CLOEXEC);
}

static void message_may_come_a_byte_at_a_time(void **state)
{
	Control__Request sent = CONTROL__REQUEST__INIT;
	_message_ Control__Request *request = NULL;
	size_t size;

	(void)state;
	sent.version = CONTROL_VERSION;
	sent.text = "slowly";
	_free_ uint8_t *frame = message_frame(&sent.base, &size);
	for (size_t i = 0; i < size; i++) {
		assert_int_equal(write(ends[0], frame + i, 1), 1);
		assert_int_equal(incoming_read(&incoming, ends[1], CONTROL_REQUEST_LIMIT), i + 1 < size ? -EAGAIN : 0);
	}
	assert_int_equal(incoming_request(&incoming, &request, &error), 0);
	assert_string_equal(request->text, "slowly");
}

static void bad_messages_are_told_apart(void **state)
{
	Control__Request sent = CONTROL__REQUEST__INIT, *request = NULL;
	Control__FdRole promised = CONTROL__FD_ROLE__FD_OUTPUT;

	(void)state;
	sent.version = CONTROL_VERSION + 1;
	message_send(ends[0], &sent.base, NULL);
	assert_int_equal(receive(&request), -EPROTONOSUPPORT);
	assert_non_null(strstr(error.text, "restart tracerd"));

	sent.version = CONTROL_VERSION;
	sent.fds = &promised;
	sent.n_fds = 1;
	message_send(ends[0], &sent.base, NULL);
	assert_int_equal(receive(&request), -EBADMSG);

	write_all(ends[0], "\3\0\0\0\xff\xff\xff", 7);
	assert_int_equal(receive(&request), -EBADMSG);

	write_all(ends[0], "GET ", 4);
	assert_int_equal(receive(&request), -EMSGSIZE);
	assert_null(incoming.body);

	write_all(ends[0], "\3\0\0\0\1", 5);
	closep(&ends[0]);
	assert_int_equal(receive(&request), -EPIPE);
	assert_null(request);
}

static void refusal_is_read_after_the_daemon_has_hung_up(void **state)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	Control__Reply reply = CONTROL__REPLY__INIT;

	(void)state;
	reply.version = CONTROL_VERSION;
	reply.error = EACCES;
	reply.message = "100% not %s you";
	message_send(ends[1], &reply.base, NULL);
	closep(&ends[1]);
	assert_int_equal(control_call(ends[0], &request, NULL, NULL, &error), -EACCES);
	assert_string_equal(error.text, reply.message);
}

static void root_and_the_group_are_let_in(void **state)
{
	gid_t groups[] = {4, 900};

	(void)state;
	assert_true(access_allows(&(struct peer){.uid = 0, .gid = 5}, 0, NO_GROUP));
	assert_true(access_allows(&(struct peer){.uid = 7, .gid = 900}, 0, 900));
	assert_true(access_allows(&(struct peer){.uid = 7, .gid = 7, .groups = {groups, 2}}, 0, 900));
	assert_false(access_allows(&(struct peer){.uid = 7, .gid = 0, .groups = {groups, 1}}, 0, 900));
	assert_false(access_allows(&(struct peer){.uid = 7, .gid = NO_GROUP}, 0, NO_GROUP));
}

static void captures_of_one_process_overlap(void **state)
{
	struct member member = {42, "redis", "/system.slice/redis.service"};
	const struct subject process = {TARGET_PIDS, .members = {&member, 1}};

	(void)state;
	assert_true(subjects_overlap(&process, &process));
	assert_true(subjects_overlap(&process, &(struct subject){TARGET_SYSTEM}));
	assert_true(subjects_overlap(&process, &(struct subject){TARGET_COMM, .comm = "redis"}));
	assert_true(subjects_overlap(&process, &(struct subject){TARGET_CGROUP, .cgroup = "/system.slice"}));
	assert_false(subjects_overlap(&process, &(struct subject){TARGET_CGROUP, .cgroup = "/system"}));
	assert_false(subjects_overlap(&process, &(struct subject){TARGET_COMM, .comm = "red"}));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(descriptors_stay_with_their_message, connect_ends, close_ends),
		cmocka_unit_test_setup_teardown(message_may_come_a_byte_at_a_time, connect_ends, close_ends),
		cmocka_unit_test_setup_teardown(bad_messages_are_told_apart, connect_ends, close_ends),
		cmocka_unit_test_setup_teardown(refusal_is_read_after_the_daemon_has_hung_up, connect_ends, close_ends),
		cmocka_unit_test(root_and_the_group_are_let_in),
		cmocka_unit_test(captures_of_one_process_overlap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
