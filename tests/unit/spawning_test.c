/* What the worker closes while it starts a child is really closed once it has waited. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "daemon/worker/spawning.h"
#include "lib/base/base.h"

/* The child stops at each of the two, with all of its descriptors, until somebody opens the other end. */
static char *fifos[2];

static void *start_slow_child(void *pid)
{
	posix_spawn_file_actions_t actions;

	posix_spawn_file_actions_init(&actions);
	for (size_t i = 0; i < ARRAY_SIZE(fifos); i++)
		posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, fifos[i], O_RDONLY, 0);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	spawning_run(pid, "/bin/true", &actions, (char *[]){"true", NULL});
	posix_spawn_file_actions_destroy(&actions);
	return NULL;
}

static void *let_it_go_later(void *unused)
{
	usleep(100000);
	close(open(fifos[1], O_WRONLY | O_CLOEXEC));
	return unused;
}

static void a_closed_descriptor_is_gone_after_the_wait(void **state)
{
	char directory[] = "/tmp/spawning.XXXXXX", byte;
	pthread_t starter, releaser;
	pid_t child = 0;
	int ends[2];

	assert_non_null(mkdtemp(directory));
	for (size_t i = 0; i < ARRAY_SIZE(fifos); i++) {
		fifos[i] = xasprintf("%s/%zu", directory, i);
		assert_int_equal(mkfifo(fifos[i], 0600), 0);
	}
	assert_int_equal(pipe2(ends, O_CLOEXEC | O_NONBLOCK), 0);
	assert_int_equal(pthread_create(&starter, NULL, start_slow_child, &child), 0);
	close(open(fifos[0], O_WRONLY | O_CLOEXEC));
	close(ends[1]);
	ssize_t while_held = read(ends[0], &byte, 1);

	assert_int_equal(pthread_create(&releaser, NULL, let_it_go_later, NULL), 0);
	spawning_wait();
	ssize_t after_the_wait = read(ends[0], &byte, 1);

	pthread_join(releaser, NULL);
	pthread_join(starter, NULL);
	close(ends[0]);
	for (size_t i = 0; i < ARRAY_SIZE(fifos); i++) {
		unlink(fifos[i]);
		free(fifos[i]);
	}
	rmdir(directory);
	assert_int_equal(waitpid(child, NULL, 0), child);
	assert_int_equal(while_held, -1);
	assert_int_equal(after_the_wait, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(a_closed_descriptor_is_gone_after_the_wait)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
