#include "daemon/server/unprivileged.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/control/client.h"
#include "lib/settings/values.h"

#define NOBODY 65534
#define NICENESS 10
#define TIME_LIMIT_NS (900 * NS_PER_SEC)
#define OUTPUT_LIMIT (16 * MIB)
#define FILE_LIMIT (4 * MIB)
#define FAILURE_LIMIT 600
#define EXIT_NOT_STARTED 126

/* The program's descriptors, by their numbers. */
enum {
	FD_LIFELINE = STDIN_FILENO,
	FD_OUTPUT = STDOUT_FILENO,
	FD_ERRORS = STDERR_FILENO,
	FD_CAPTURE,
	FD_FIRST_FILE,
	FD_PROGRAM = FD_FIRST_FILE + UNPRIVILEGED_FILES,
	FD_COUNT,
};

struct unprivileged {
	struct server *server;
	int fds[FD_COUNT];
	int lifeline_fd; /* the write end of FD_LIFELINE */
	sd_event_source *child, *deadline;
	bool is_overdue;
	void (*ended)(void *context, const struct unprivileged_result *result);
	void *context;
};

void unprivileged_kill(struct unprivileged *process)
{
	closep(&process->lifeline_fd);
}

void unprivileged_free(struct unprivileged *process)
{
	if (!process)
		return;
	unprivileged_kill(process);
	if (process->fds[FD_CAPTURE] >= 0)
		store_take_back(process->server->store, process->fds[FD_CAPTURE]);
	for (int i = 0; i < FD_COUNT; i++)
		closep(&process->fds[i]);
	sd_event_source_disable_unref(process->child);
	sd_event_source_disable_unref(process->deadline);
	free(process);
}

static int copy_to_memory(const char *path, struct error *error)
{
	_close_ int fd = memfd_create("file", MFD_CLOEXEC);
	_free_ char *content = NULL;
	struct stat status;
	size_t size;

	if (fd < 0)
		return error_set(error, errno, "cannot make a file in memory: %m");
	/* Opening a pipe would wait for ever. */
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return error_set(error, EINVAL, "%s is not a regular file", path);
	int result = read_file_at(AT_FDCWD, path, FILE_LIMIT, &content, &size);

	if (result < 0)
		return error_set(error, result, "cannot read %s: %m", path);
	result = write_all(fd, content, size);
	explicit_bzero(content, size);
	return result < 0 ? error_set(error, result, "cannot copy %s: %m", path) : TAKE_FD(fd);
}

static int open_descriptors(struct unprivileged *process, const struct unprivileged_order *order, struct error *error)
{
	_free_ char *program = NULL;
	int *fds = process->fds, ends[2];
	int result = control_find_program("tracectl", "bin", &program, error);

	if (result < 0)
		return result;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(error, errno, "cannot make a pipe: %m");
	fds[FD_LIFELINE] = ends[0];
	process->lifeline_fd = ends[1];
	fds[FD_OUTPUT] = memfd_create("output", MFD_CLOEXEC);
	fds[FD_ERRORS] = memfd_create("errors", MFD_CLOEXEC);
	fds[FD_PROGRAM] = open(program, O_PATH | O_CLOEXEC); /* the user may have no way to its directory */
	if (fds[FD_OUTPUT] < 0 || fds[FD_ERRORS] < 0 || fds[FD_PROGRAM] < 0)
		return error_set(error, errno, "cannot prepare to run %s: %m", program);
	for (int i = 0; i < UNPRIVILEGED_FILES; i++) {
		if (!order->files[i])
			continue;
		fds[FD_FIRST_FILE + i] = copy_to_memory(order->files[i], error);
		if (fds[FD_FIRST_FILE + i] < 0)
			return fds[FD_FIRST_FILE + i];
	}
	fds[FD_CAPTURE] = store_lend(process->server->store, order->capture);
	return fds[FD_CAPTURE] < 0 ? error_set(error, fds[FD_CAPTURE], "cannot open %s: %m", order->capture) : 0;
}

/* From here to run_program is the child's side. The daemon has one thread, so the child may call anything. */
static _Noreturn void give_up(const char *step)
{
	dprintf(STDERR_FILENO, "cannot %s: %s\n", step, strerror(errno));
	_exit(EXIT_NOT_STARTED);
}

static void place_descriptors(const int fds[FD_COUNT])
{
	int high[FD_COUNT];

	for (int i = 0; i < FD_COUNT; i++)
		high[i] = fds[i] < 0 ? -1 : fcntl(fds[i], F_DUPFD, FD_COUNT);
	if (close_range(FD_CAPTURE, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		give_up("close the daemon's descriptors");
	for (int i = 0; i < FD_COUNT; i++)
		if (fds[i] >= 0 && dup3(high[i], i, i == FD_PROGRAM ? O_CLOEXEC : 0) < 0)
			give_up("pass a descriptor");
}

/* The target's needs come first, for the processor and for memory. */
static void stand_back(void)
{
	_close_ int score_fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	write_all(score_fd, "1000", strlen("1000"));
	setpriority(PRIO_PROCESS, 0, NICENESS);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){OUTPUT_LIMIT, OUTPUT_LIMIT});
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* a core would hold the password */
}

static void drop_privileges(void)
{
	const struct passwd *user = getpwnam(UNPRIVILEGED_USER);
	uid_t uid = user ? user->pw_uid : NOBODY;
	gid_t gid = user ? user->pw_gid : NOBODY;
	cap_t none = cap_init();

	if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
		give_up("become an unprivileged user");
	if (cap_set_proc(none) < 0)
		give_up("give up capabilities");
	cap_free(none);
}

/* Without CAP_KILL the daemon cannot signal another user's process. So the child has the kernel kill it once the pipe
 * has no writer, which also happens if the daemon is killed. Its own copy of the write end lasts until the exec. */
static void hold_lifeline(void)
{
	if (fcntl(FD_LIFELINE, F_SETOWN, getpid()) < 0 || fcntl(FD_LIFELINE, F_SETSIG, SIGKILL) < 0 ||
	    fcntl(FD_LIFELINE, F_SETFL, O_ASYNC) < 0)
		give_up("tie the process to the daemon");
}

static bool is_passed_on(const char *variable, bool needs_login)
{
	return starts_with(variable, "TZ=") || starts_with(variable, "LD_LIBRARY_PATH=") ||
	       (needs_login && starts_with(variable, STORE_LOGIN_PREFIX));
}

static _Noreturn void run_program(const struct unprivileged *process, const struct unprivileged_order *order)
{
	VEC(char *) argv = {0}, environment = {0};
	sigset_t none;

	vec_push(&argv, "tracectl");
	VEC_FOREACH(argument, &order->arguments)
		vec_push(&argv, *argument);
	vec_push(&argv, NULL);
	for (char **variable = environ; *variable; variable++)
		if (is_passed_on(*variable, order->needs_login))
			vec_push(&environment, *variable);
	vec_push(&environment, NULL);

	if (fcntl(process->lifeline_fd, F_DUPFD_CLOEXEC, FD_COUNT) < 0)
		give_up("pass a descriptor");
	place_descriptors(process->fds);
	if (setsid() < 0 || chdir("/") < 0)
		give_up("leave the daemon's session");
	stand_back();
	drop_privileges();
	hold_lifeline();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	fexecve(FD_PROGRAM, argv.items, environment.items);
	give_up("run tracectl as an unprivileged user");
}

static char *read_output(int fd)
{
	_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
	char *text;

	return read_file_at(AT_FDCWD, path, OUTPUT_LIMIT, &text, NULL) < 0 ? xstrdup("") : text;
}

/* The last line of its standard error gives the cause. */
static char *describe_failure(const struct unprivileged *process, const siginfo_t *info)
{
	_free_ char *errors = read_output(process->fds[FD_ERRORS]), *how = describe_exit(info);
	const char *text = text_trim(errors), *line = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;

	if (process->is_overdue)
		return xstrdup("tracectl took over 15 minutes");
	if (info->si_code != CLD_EXITED || !*line)
		return xasprintf("tracectl %s", how);
	if (starts_with(line, "tracectl: "))
		line += strlen("tracectl: ");
	return xstrndup(line, strnlen(line, FAILURE_LIMIT));
}

static int on_exit_of_child(sd_event_source *source, const siginfo_t *info, void *context)
{
	struct unprivileged *process = context;

	(void)source;
	if (info->si_code == CLD_CONTINUED)
		return 0;
	_free_ char *output = read_output(process->fds[FD_OUTPUT]), *failure = describe_failure(process, info);
	const struct unprivileged_result result = {
		.status = info->si_code == CLD_EXITED ? info->si_status : -1,
		.output = output,
		.failure = failure,
	};

	process->ended(process->context, &result);
	return 0;
}

static int on_deadline(sd_event_source *source, uint64_t now_us, void *context)
{
	struct unprivileged *process = context;

	(void)source;
	(void)now_us;
	process->is_overdue = true;
	unprivileged_kill(process);
	return 0;
}

int unprivileged_start(struct server *server, const struct unprivileged_order *order, struct unprivileged **process,
		       struct error *error)
{
	_cleanup_(unprivileged_freep) struct unprivileged *made = xcalloc(1, sizeof(*made));

	*made = (struct unprivileged){
		.server = server, .lifeline_fd = -1, .ended = order->ended, .context = order->context};
	for (int i = 0; i < FD_COUNT; i++)
		made->fds[i] = -1;
	int result = open_descriptors(made, order, error);

	if (result < 0)
		return result;
	pid_t pid = fork();

	if (pid < 0)
		return error_set(error, errno, "cannot start tracectl: %m");
	if (pid == 0)
		run_program(made, order);
	result = server_watch_child(server, pid, &made->child, on_exit_of_child, made);
	if (result < 0) {
		unprivileged_kill(made);
		waitpid(pid, NULL, 0);
		return error_set(error, result, "cannot wait for tracectl: %m");
	}
	server_set_timer(server, &made->deadline, TIME_LIMIT_NS, on_deadline, made);
	*process = TAKE_PTR(made);
	return 0;
}
