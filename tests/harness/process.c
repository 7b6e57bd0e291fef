/* A test's processes. Every wait reads the output of all of them, so none blocks on a full pipe. */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/harness/internal.h"

#define READ_BYTES (64 * KIB)
#define SHOWN_BYTES 4000

struct child {
	struct process process;
	int pidfd; /* -1 once it is reaped */
	int in_fd, out_fd, err_fd;
	size_t out_capacity, err_capacity;
};

static VEC(struct child *) children;

static struct child *child_of(struct process *process)
{
	return (struct child *)process;
}

static size_t argv_count(const char *const *argv)
{
	size_t count = 0;

	while (argv && argv[count])
		count++;
	return count;
}

const char *const *argv_join(const char *const *first, const char *const *second)
{
	size_t first_count = argv_count(first), second_count = argv_count(second);
	const char **both = at_test_end(free, xcalloc(first_count + second_count + 1, sizeof(*both)));

	for (size_t i = 0; i < first_count; i++)
		both[i] = first[i];
	for (size_t i = 0; i < second_count; i++)
		both[first_count + i] = second[i];
	return both;
}

static const char *tail(const char *text, size_t size)
{
	return size > SHOWN_BYTES ? text + size - SHOWN_BYTES : text;
}

static const char *describe(const struct process *process)
{
	return fmt("$ %s\n--- standard output\n%s--- standard error\n%s---", process->command,
		   tail(process->out, process->out_size), tail(process->err, process->err_size));
}

static void __attribute__((noreturn)) become(const char *const *argv, int in_fd, int out_fd, int err_fd)
{
	sigset_t none;

	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* A shell's background job inherits ignored signals. */
	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(in_fd, STDIN_FILENO);
	dup2(out_fd, STDOUT_FILENO);
	dup2(err_fd, STDERR_FILENO);
	execvp(argv[0], (char *const *)argv);
	perror(argv[0]);
	_exit(127);
}

struct process *spawn(const char *const *argv)
{
	struct child *child;
	int in[2], out[2], err[2];
	pid_t pid;

	check(pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0 && pipe2(err, O_CLOEXEC) == 0, "pipe: %m");
	pid = fork();
	check(pid >= 0, "fork: %m");
	if (pid == 0)
		become(argv, in[0], out[1], err[1]);
	setpgid(pid, pid);
	close(in[0]);
	close(out[1]);
	close(err[1]);
	fcntl(out[0], F_SETFL, O_NONBLOCK);
	fcntl(err[0], F_SETFL, O_NONBLOCK);

	child = xcalloc(1, sizeof(*child));
	*child = (struct child){
		.process = {.pid = pid,
			    .command = fmt("%s", argv[0]),
			    .out = xstrdup(""),
			    .err = xstrdup(""),
			    .status = -1},
		.pidfd = syscall(SYS_pidfd_open, pid, 0),
		.in_fd = in[1],
		.out_fd = out[0],
		.err_fd = err[0],
	};
	vec_push(&children, child);
	check(child->pidfd >= 0, "pidfd_open: %m");
	while (*++argv)
		child->process.command = fmt("%s %s", child->process.command, *argv);
	return &child->process;
}

static void drain(int *fd, char **text, size_t *size, size_t *capacity)
{
	static char buffer[READ_BYTES];
	ssize_t got = -1;

	while (*fd >= 0 && (got = read(*fd, buffer, sizeof(buffer))) > 0) {
		if (*size + got >= *capacity) {
			*capacity = 2 * (*size + got);
			*text = xreallocarray(*text, *capacity, 1);
		}
		memcpy(*text + *size, buffer, got);
		*size += got;
		(*text)[*size] = '\0';
	}
	if (got == 0)
		closep(fd);
}

/* Reaps before it reads, so that all that an ended process wrote is there. */
static void update(struct child *child)
{
	struct process *process = &child->process;
	struct rusage usage;
	int status;

	if (child->pidfd >= 0 && wait4(process->pid, &status, WNOHANG, &usage) == process->pid) {
		process->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
		process->peak_rss_bytes = usage.ru_maxrss * KIB;
		closep(&child->pidfd);
	}
	drain(&child->out_fd, &process->out, &process->out_size, &child->out_capacity);
	drain(&child->err_fd, &process->err, &process->err_size, &child->err_capacity);
}

/* Waits for news of any process. Returns false if the deadline has passed. */
static bool pump(uint64_t deadline_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	VEC(struct pollfd) fds = {0};

	if (now_ns >= deadline_ns)
		return false;
	VEC_FOREACH(child, &children) {
		const int each[] = {(*child)->pidfd, (*child)->out_fd, (*child)->err_fd};

		for (size_t i = 0; i < ARRAY_SIZE(each); i++)
			if (each[i] >= 0)
				vec_push(&fds, (struct pollfd){.fd = each[i], .events = POLLIN});
	}
	poll(fds.items, fds.count, (deadline_ns - now_ns) / NS_PER_MS + 1);
	vec_free(&fds);
	VEC_FOREACH(child, &children)
		update(*child);
	return true;
}

void pass_time(unsigned ms)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + ms * NS_PER_MS;

	while (pump(deadline_ns))
		continue;
}

bool process_is_running(struct process *process)
{
	update(child_of(process));
	return child_of(process)->pidfd >= 0;
}

static int wait_until(struct process *process, uint64_t deadline_ns)
{
	closep(&child_of(process)->in_fd);
	while (process_is_running(process))
		check(pump(deadline_ns), "timed out waiting for the end of: %s", process->command);
	return process->status;
}

int process_wait(struct process *process)
{
	return wait_until(process, wait_deadline());
}

struct process *process_wait_ok(struct process *process)
{
	check(process_wait(process) == 0, "status %d from\n%s", process->status, describe(process));
	return process;
}

int process_end(struct process *process, int signal)
{
	if (process_is_running(process))
		kill(process->pid, signal);
	return process_wait(process);
}

void process_send_bytes(struct process *process, const void *data, size_t size)
{
	check(write_all(child_of(process)->in_fd, data, size) == 0, "cannot write to\n%s", describe(process));
}

void process_send(struct process *process, const char *text)
{
	process_send_bytes(process, text, strlen(text));
}

void process_expect(struct process *process, const char *text)
{
	struct child *child = child_of(process);
	uint64_t deadline_ns = wait_deadline();

	while (!strstr(process->out, text) && !strstr(process->err, text)) {
		check(child->out_fd >= 0 || child->err_fd >= 0, "\"%s\" never came from\n%s", text, describe(process));
		check(pump(deadline_ns), "timed out waiting for \"%s\" from: %s", text, process->command);
	}
}

static uint64_t slow_deadline(void)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	return now_ns + 5 * (wait_deadline() - now_ns);
}

void process_await_output(struct process *process, size_t size)
{
	uint64_t deadline_ns = slow_deadline();

	while (process->out_size <= size) {
		check(child_of(process)->out_fd >= 0, "no more came from\n%s", describe(process));
		check(pump(deadline_ns), "timed out waiting for output from: %s", process->command);
	}
}

struct process *run(const char *const *argv)
{
	struct process *process = spawn(argv);

	process_wait(process);
	return process;
}

struct process *run_slow(const char *const *argv)
{
	struct process *process = spawn(argv);

	wait_until(process, slow_deadline());
	return process_wait_ok(process);
}

struct process *run_ok(const char *const *argv)
{
	return process_wait_ok(spawn(argv));
}

/* A long message may go on in indented lines. */
void assert_refused(const struct process *process, int status, const char *part)
{
	check(process->status == status, "status %d, not %d, from\n%s", process->status, status, describe(process));
	check(strstr(process->err, part), "\"%s\" is missing from\n%s", part, describe(process));
	for (const char *end = process->err; (end = strchr(end, '\n')); end++)
		check(end[1] == '\0' || end[1] == ' ', "more than one message from\n%s", describe(process));
}

/* The state letter and parent of a process; false if it is gone. */
static bool read_stat(pid_t pid, char *state, pid_t *parent)
{
	_free_ char *path = xasprintf("/proc/%d/stat", pid), *text = NULL;
	const char *name_end;

	if (read_file_at(AT_FDCWD, path, 4 * KIB, &text, NULL) < 0 || !(name_end = strrchr(text, ')')))
		return false;
	*state = name_end[2];
	*parent = strtol(name_end + 3, NULL, 10);
	return true;
}

static size_t find_children(pid_t parent, bool zombies_too, pid_t *found, size_t limit)
{
	DIR *proc = opendir("/proc");
	size_t count = 0;

	for (struct dirent *item; proc && (item = readdir(proc));) {
		pid_t pid = strtol(item->d_name, NULL, 10), its_parent;
		char state;

		if (pid <= 0 || !read_stat(pid, &state, &its_parent) || its_parent != parent)
			continue;
		if (state == 'Z' && !zombies_too)
			continue;
		if (count < limit)
			found[count] = pid;
		count++;
	}
	if (proc)
		closedir(proc);
	return count;
}

size_t children_of(pid_t parent, pid_t *found, size_t limit)
{
	return find_children(parent, false, found, limit);
}

static bool is_gone(pid_t pid)
{
	_close_ int pidfd = syscall(SYS_pidfd_open, pid, 0);

	return pidfd < 0 || poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) == 1;
}

void wait_gone(pid_t pid)
{
	WAIT_UNTIL(is_gone(pid));
}

/* The test program is a subreaper, so the children of those that it kills become its own. */
static void kill_descendants(void)
{
	pid_t pids[64];
	size_t count;

	while ((count = find_children(getpid(), true, pids, ARRAY_SIZE(pids))) > 0) {
		for (size_t i = 0; i < MIN(count, ARRAY_SIZE(pids)); i++)
			kill(pids[i], SIGKILL);
		/* Not a blocking wait: a child can be held by a tracer that only the next round finds. */
		while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
			continue;
		usleep(1000);
	}
}

void processes_end_all(bool show)
{
	VEC_FOREACH(child, &children)
		if (show && process_is_running(&(*child)->process))
			fprintf(stderr, "still running:\n%s\n", describe(&(*child)->process));
	kill_descendants();
	VEC_FOREACH(each, &children) {
		struct child *child = *each;

		closep(&child->pidfd);
		closep(&child->in_fd);
		closep(&child->out_fd);
		closep(&child->err_fd);
		free(child->process.out);
		free(child->process.err);
		free(child);
	}
	vec_free(&children);
}

int unix_connect(const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	/* Either kind of connection will do; the wrong one is refused with EPROTOTYPE. */
	for (int type = SOCK_STREAM;; type = SOCK_SEQPACKET) {
		_close_ int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

		if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
			return TAKE_FD(fd);
		if (errno != EPROTOTYPE || type == SOCK_SEQPACKET)
			return -1;
	}
}

void wait_for_socket(struct process *process, const char *path)
{
	uint64_t deadline_ns = wait_deadline();
	int fd;

	while ((fd = unix_connect(path)) < 0) {
		check(process_is_running(process), "status %d before it listened:\n%s", process->status,
		      describe(process));
		wait_step(deadline_ns, path);
	}
	close(fd);
}
