/* The points at which a launched command is held, as the other end of the hold channel sees them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "cli/launch/ptrace_hold.h"
#include "lib/control/message.h"

/* Runs a script and answers up to `limit` holds. `points` gets a letter for each: Fork, Exec or Mapped. */
static int run_held(char *script, enum children children, size_t limit, char *points)
{
	struct settings settings = {.zones = ZONE_BIT(ZONE_HEAP), .children = children};
	_cleanup_(child_free) struct child child = CHILD_NONE;
	_cleanup_(ptrace_hold_end) struct ptrace_hold hold = {0};
	struct error error;
	int status;

	assert_int_equal(child_start(&child, (char *[]){"sh", "-c", script, NULL}, &error), 0);
	_close_ int fd = ptrace_hold_start(&hold, &child, &settings);
	if (fd < 0) {
		print_message("skipped: %s\n", hold.shortfall.text);
		skip();
	}
	child_release(&child);
	for (size_t i = 0; i < limit; i++) {
		_cleanup_(incoming_clear) struct incoming incoming = {0};
		_message_ Control__Request *request = NULL;
		Control__Reply reply = CONTROL__REPLY__INIT;

		if (incoming_read(&incoming, fd, CONTROL_REQUEST_LIMIT) < 0)
			break;
		assert_int_equal(incoming_request(&incoming, &request, &error), 0);
		points[i] = "FEM"[request->hold_point];
		reply.version = CONTROL_VERSION;
		assert_int_equal(message_send(fd, &reply.base, NULL), 0);
	}
	closep(&fd);
	assert_int_equal(waitpid(child.pid, &status, WUNTRACED), child.pid);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

static void exact_holds_each_fork_exec_and_library(void **state)
{
	char points[32] = "";

	(void)state;
	assert_int_equal(run_held("/bin/true; (:); exit 3", CHILDREN_EXACT, sizeof(points) - 1, points), 3);
	assert_string_equal(points, "EMFEMF");
}

static void late_holds_only_the_first_program(void **state)
{
	char points[32] = "";

	(void)state;
	assert_int_equal(run_held("/bin/true; exec /bin/false", CHILDREN_LATE, sizeof(points) - 1, points), 1);
	assert_string_equal(points, "EM");
}

static void command_runs_on_wherever_the_channel_closes(void **state)
{
	char points[8];

	(void)state;
	for (size_t answers = 0; answers < 6; answers++)
		assert_int_equal(run_held("/bin/true && (:) && exit 3", CHILDREN_EXACT, answers, points), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exact_holds_each_fork_exec_and_library),
		cmocka_unit_test(late_holds_only_the_first_program),
		cmocka_unit_test(command_runs_on_wherever_the_channel_closes),
	};

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); /* with this, any user's children are held */
	return cmocka_run_group_tests(tests, NULL, NULL);
}
