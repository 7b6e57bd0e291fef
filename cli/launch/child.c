#include "cli/launch/child.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/verbs/verb.h"
#include "lib/text/units.h"

/* What the child tells its parent: once when it is ready, and again if execve fails. */
struct word {
	int failure; /* an exit status, or 0 */
	struct error error;
	char program[PATH_MAX];
};

static int check_program(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return errno == EACCES ? -EACCES : -ENOENT;
	if (S_ISDIR(status.st_mode))
		return -EISDIR;
	return S_ISREG(status.st_mode) && eaccess(path, X_OK) == 0 ? 0 : -EACCES;
}

int find_program(const char *name, const char *search_path, char **path)
{
	int result = -ENOENT;

	if (strchr(name, '/')) {
		result = check_program(name);
		if (result == 0)
			*path = xstrdup(name);
		return result;
	}

	_free_ char *directories = xstrdup(search_path);
	for (char *rest = directories, *directory; *name && (directory = strsep(&rest, ":"));) {
		_free_ char *candidate = xasprintf("%s/%s", *directory ? directory : ".", name);
		int r = check_program(candidate);

		if (r == 0) {
			*path = TAKE_PTR(candidate);
			return 0;
		}
		if (r == -EACCES && access(candidate, F_OK) == 0)
			result = r;
	}
	return result;
}

/* Undoes what sudo did to the environment, as far as that can be known. */
static void restore_environment(const struct passwd *user)
{
	static const char *const added[] = {"SUDO_UID", "SUDO_GID", "SUDO_USER", "SUDO_COMMAND", "SUDO_HOME", "MAIL"};

	for (size_t i = 0; i < ARRAY_SIZE(added); i++)
		unsetenv(added[i]);
	if (!user)
		return;
	setenv("HOME", user->pw_dir, true);
	setenv("SHELL", user->pw_shell, true);
	setenv("USER", user->pw_name, true);
	setenv("LOGNAME", user->pw_name, true);
}

static int become_sudo_caller(struct error *error)
{
	const char *uid_text = getenv("SUDO_UID"), *gid_text = getenv("SUDO_GID");
	uint64_t uid, gid;

	if (geteuid() != 0 || !uid_text || streq(uid_text, "0"))
		return 0;
	if (!gid_text || parse_uint(uid_text, 0, UINT32_MAX - 1, &uid, NULL) < 0 ||
	    parse_uint(gid_text, 0, UINT32_MAX - 1, &gid, NULL) < 0)
		return error_set(error, EINVAL, "SUDO_UID and SUDO_GID name no user; unset them to run as root");

	const struct passwd *user = getpwuid(uid);
	restore_environment(user);
	if ((user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) < 0 || setgid(gid) < 0 || setuid(uid) < 0)
		return error_set(error, errno,
				 "cannot become user %u, who called sudo: %m; unset SUDO_UID to run as root",
				 (unsigned)uid);
	return 0;
}

static int prepare(const char *name, struct word *word)
{
	_free_ char *program = NULL;

	if (become_sudo_caller(&word->error) < 0)
		return EXIT_RECORD_FAILED;

	int r = find_program(name, getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin", &program);
	if (r == -ENOENT) {
		error_format(&word->error, r, "%s: command not found; check its path, or PATH", name);
		return EXIT_NOT_FOUND;
	}
	if (r < 0) {
		error_format(&word->error, r, "cannot run %s: %m; name a program that user %u may execute", name,
			     getuid());
		return EXIT_CANNOT_RUN;
	}
	snprintf(word->program, sizeof(word->program), "%s", program);
	return 0;
}

__attribute__((noreturn)) static void run_child(int channel_fd, char **argv)
{
	struct word word = {0};
	char go;

	/* Under Yama only ancestors may attach, and the process that holds this one is its sibling. */
	prctl(PR_SET_PTRACER, getppid());
	word.failure = prepare(argv[0], &word);
	send(channel_fd, &word, sizeof(word), MSG_NOSIGNAL);
	if (word.failure || TEMP_FAILURE_RETRY(read(channel_fd, &go, 1)) != 1)
		_exit(EXIT_RECORD_FAILED);
	prctl(PR_SET_PTRACER, 0);

	/* The path has a slash, so this searches nothing. Unlike execv, it gives a script without #! to the shell. */
	execvp(word.program, argv);
	word.failure = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	error_format(&word.error, errno, "cannot run %s: %m%s", word.program,
		     errno == ENOENT ? "; its interpreter or loader is missing" : "");
	send(channel_fd, &word, sizeof(word), MSG_NOSIGNAL);
	_exit(word.failure);
}

static int take_failure(struct child *child, const struct word *word, struct error *error)
{
	child->failure = word->failure;
	return error_set(error, ENOEXEC, "%s", word->error.text);
}

int child_start(struct child *child, char **argv, struct error *error)
{
	struct word word;
	int pair[2];

	child->failure = EXIT_RECORD_FAILED;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(error, errno, "cannot start %s: %m", argv[0]);
	child->channel_fd = pair[0];

	pid_t pid = fork();
	if (pid == 0) {
		close(pair[0]);
		run_child(pair[1], argv);
	}
	closep(&pair[1]);
	if (pid < 0)
		return error_set(error, errno, "cannot start %s: %m", argv[0]);
	child->pid = pid;
	/* If our own parent ignores SIGCHLD, the command inherits that, but we need its status. */
	signal(SIGCHLD, SIG_DFL);

	if (recv(child->channel_fd, &word, sizeof(word), 0) != sizeof(word))
		return error_set(error, ECHILD, "the process for %s was killed before it could start", argv[0]);
	if (word.failure)
		return take_failure(child, &word, error);
	child->program = xstrdup(word.program);
	return 0;
}

void child_release(struct child *child)
{
	/* If it has been killed meanwhile, its status says so. */
	send(child->channel_fd, "", 1, MSG_NOSIGNAL);
}

int child_check_exec(struct child *child, struct error *error)
{
	struct word word;

	if (recv(child->channel_fd, &word, sizeof(word), MSG_DONTWAIT) != sizeof(word))
		return 0;
	return take_failure(child, &word, error);
}

void child_free(struct child *child)
{
	closep(&child->channel_fd);
	free(child->program);
	*child = CHILD_NONE;
}
