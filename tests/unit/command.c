#include "tests/unit/command.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEXT_LIMIT (64 * MIB)

const char *command_tracectl(void)
{
	static char path[PATH_MAX + 32];
	char self[PATH_MAX] = "";

	assert_true(readlink("/proc/self/exe", self, sizeof(self) - 1) > 0);
	snprintf(path, sizeof(path), "%.*s../../san/tracectl", (int)(basename(self) - self), self);
	return path;
}

char *source_text(const char *path)
{
	char *text = NULL;

	if (read_file_at(AT_FDCWD, path, TEXT_LIMIT, &text, NULL) < 0)
		fail_msg("cannot read %s; run the test from the top of the source tree", path);
	return text;
}

static void take_text(char **text, int fd)
{
	_free_ char *path = xasprintf("/proc/self/fd/%d", fd);

	free(*text);
	*text = source_text(path);
}

const struct outcome *command_run(const char *const *argv)
{
	static struct outcome outcome;
	_close_ int out = memfd_create("out", MFD_CLOEXEC), err = memfd_create("err", MFD_CLOEXEC);
	posix_spawn_file_actions_t actions;
	int status;
	pid_t pid;

	unsetenv("DEBUGINFOD_URLS");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
	int r = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);

	posix_spawn_file_actions_destroy(&actions);
	if (r != 0)
		fail_msg("cannot run %s: %s", argv[0], strerror(r));
	assert_int_equal(waitpid(pid, &status, 0), pid);
	outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	take_text(&outcome.out, out);
	take_text(&outcome.err, err);
	return &outcome;
}

const char *output_of(const struct outcome *outcome)
{
	if (outcome->status != 0)
		fail_msg("status %d: %s", outcome->status, outcome->err);
	return outcome->out;
}

json_t *json_lines_of(const struct outcome *outcome)
{
	static json_t *lines;

	json_decref(lines);
	lines = json_array();
	for (const char *at = output_of(outcome); *at; at += strcspn(at, "\n") + 1) {
		json_error_t error;

		assert_non_null(strchr(at, '\n'));
		if (json_array_append_new(lines, json_loadb(at, strcspn(at, "\n"), JSON_REJECT_DUPLICATES, &error)) < 0)
			fail_msg("%s in: %s", error.text, at);
	}
	return lines;
}

void assert_holds(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" is missing from:\n%s", part, text);
}

void assert_refusal(const struct outcome *outcome, int status, const char *part)
{
	assert_holds(outcome->err, part);
	assert_string_equal(strchr(outcome->err, '\n'), "\n");
	assert_string_equal(outcome->out, "");
	assert_int_equal(outcome->status, status);
}
