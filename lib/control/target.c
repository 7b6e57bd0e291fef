#include "lib/control/target.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "lib/base/pids.h"
#include "lib/base/process_list.h"

#define PROC_FILE_LIMIT (64 * KIB)

static char *read_proc(pid_t pid, const char *file)
{
	_free_ char *path = xasprintf("/proc/%d/%s", pid_in_proc(pid), file);
	char *text = NULL;

	return read_file_at(AT_FDCWD, path, PROC_FILE_LIMIT, &text, NULL) < 0 ? NULL : text;
}

/* The number after `label`, which begins with a newline, or `absent`. */
static long labelled_number(const char *text, const char *label, long absent)
{
	const char *line = text ? strstr(text, label) : NULL;

	return line ? strtol(line + strlen(label), NULL, 10) : absent;
}

static int explain_no_pidfd(pid_t pid, int code, struct error *error)
{
	_free_ char *status = read_proc(pid, "status");
	long leader = labelled_number(status, "\nTgid:", pid);

	if (leader != pid)
		return error_set(error, EINVAL,
				 "%d is a thread of process %ld, and captures are of processes: use -p %ld", pid,
				 leader, leader);
	if (code == ESRCH || code == EINVAL || code == ENOENT)
		return error_set(error, ESRCH, "no such process: pid %d; look it up with pgrep, or use --comm NAME",
				 pid);
	return error_set(error, code, "cannot open pid %d (pidfd_open: %m): see `tracectl doctor`", pid);
}

static int open_process(pid_t pid, struct error *error)
{
	_close_ int fd = pid_open(pid);
	struct process_facts facts = {0};

	if (fd < 0)
		return explain_no_pidfd(pid, errno, error);
	/* With hidepid we may not see what the daemon can. */
	if (process_facts(pid, &facts) == 0 && facts.dead)
		return error_set(error, ESRCH, "pid %d (%s) has exited and is a zombie: name a running process", pid,
				 facts.comm);
	if (facts.kernel_thread)
		return error_set(error, EINVAL, "pid %d (%s) is a kernel thread: name a program, or use -a", pid,
				 facts.comm);
	return TAKE_FD(fd);
}

bool comm_is_running(const char *comm)
{
	_cleanup_(process_list_free) process_list all = process_list_read();

	VEC_FOREACH(process, &all)
		if (streq(process->facts.comm, comm))
			return true;
	return false;
}

static bool is_cgroup2(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
}

static int open_cgroup(const char *path)
{
	_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 && is_cgroup2(fd) ? TAKE_FD(fd) : -ENOENT;
}

const char *cgroup_root(void)
{
	static const char *const places[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		_close_ int fd = open_cgroup(places[i]);

		if (fd >= 0)
			return places[i];
	}
	return NULL;
}

static void queue_subdirectories(string_list *queue, const char *path)
{
	DIR *directory = opendir(path);
	const struct dirent *entry;

	if (!directory)
		return;
	while ((entry = readdir(directory)))
		if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
			vec_push(queue, xasprintf("%s/%s", path, entry->d_name));
	closedir(directory);
}

/* Breadth first, so that the system's unit wins over one of that name in a container or a user's session. */
static int open_unit(const char *root, const char *unit, struct error *error)
{
	_free_ char *service = xasprintf("%s.service", unit);
	string_list queue = {0};
	int fd = -1;

	vec_push(&queue, xstrdup(root));
	for (size_t i = 0; i < queue.count; i++) {
		const char *name = strrchr(queue.items[i], '/') + 1;

		if (fd < 0 && (streq(name, service) || (strchr(unit, '.') && streq(name, unit))))
			fd = open_cgroup(queue.items[i]);
		if (fd < 0)
			queue_subdirectories(&queue, queue.items[i]);
		free(queue.items[i]);
	}
	vec_free(&queue);
	if (fd < 0)
		return error_set(error, ENOENT,
				 "the unit %s is not running (it has no cgroup): see `systemctl status %s`", unit,
				 unit);
	return fd;
}

/* The outermost cgroup of the one container whose id begins so. A runtime may make others below it. */
static int open_container(const char *root, const char *prefix, struct error *error)
{
	_cleanup_(string_list_free) string_list queue = {0};
	struct container chosen = {0};
	_close_ int fd = -1;

	vec_push(&queue, xstrdup(root));
	for (size_t i = 0; i < queue.count; i++) {
		struct container found = container_in(strrchr(queue.items[i], '/'));

		if (!starts_with(found.id, prefix)) {
			queue_subdirectories(&queue, queue.items[i]);
		} else if (fd < 0) {
			chosen = found;
			fd = open_cgroup(queue.items[i]);
		} else if (!streq(found.id, chosen.id)) {
			return error_set(error, ENOTUNIQ,
					 "%s begins the ids of two containers, %s and %s: give more of it", prefix,
					 chosen.id, found.id);
		}
	}
	if (fd < 0)
		return error_set(
			error, ENOENT,
			"no container whose id begins with %s has a cgroup in %s: see `docker ps` or `crictl ps`",
			prefix, root);
	return TAKE_FD(fd);
}

static int open_group(const struct target *target, struct error *error)
{
	const char *root = cgroup_root();
	_free_ char *below_root = NULL;
	int fd = target->kind == TARGET_CGROUP && target->text[0] == '/' ? open_cgroup(target->text) : -1;

	if (fd >= 0)
		return fd;
	if (!root)
		return error_set(error, ENOTSUP, "cgroup v2 is not mounted at /sys/fs/cgroup: use -p or --comm");
	if (target->kind == TARGET_UNIT)
		return open_unit(root, target->text, error);
	if (target->kind == TARGET_CONTAINER)
		return open_container(root, target->text, error);
	below_root = xasprintf("%s/%s", root, target->text);
	fd = open_cgroup(below_root);
	if (fd < 0)
		return error_set(error, ENOENT, "there is no cgroup %s in %s: `cat /proc/PID/cgroup` shows a process's",
				 target->text, root);
	return fd;
}

int target_open(const struct target *target, struct fd_list *fds, struct error *error)
{
	int fd;

	if (target->kind == TARGET_UNIT || target->kind == TARGET_CGROUP || target->kind == TARGET_CONTAINER) {
		fd = open_group(target, error);
		if (fd < 0)
			return fd;
		fd_list_add(fds, CONTROL__FD_ROLE__FD_CGROUP, fd);
	}
	for (size_t i = 0; i < target->pids.count; i++) {
		fd = open_process((pid_t)target->pids.items[i], error);
		if (fd < 0)
			return fd;
		fd_list_add(fds, CONTROL__FD_ROLE__FD_PROCESS, fd);
	}
	return 0;
}

bool cgroup_is_populated(int cgroup_fd)
{
	_free_ char *events = NULL;

	/* The root has no such file. */
	return read_file_at(cgroup_fd, "cgroup.events", PROC_FILE_LIMIT, &events, NULL) < 0 ||
	       strstr(events, "populated 1");
}

bool cgroup_is_removed(int cgroup_fd)
{
	return faccessat(cgroup_fd, "cgroup.procs", F_OK, AT_EACCESS) < 0 && errno == ENOENT;
}

char *cgroup_of_process(pid_t pid)
{
	_free_ char *text = read_proc(pid, "cgroup");

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		if (starts_with(line, "0::"))
			return xstrdup(line + strlen("0::"));
	return NULL;
}

struct container container_of_process(pid_t pid)
{
	_free_ char *text = read_proc(pid, "cgroup");

	return container_in(text ?: "");
}

char *cgroup_of_fd(int fd)
{
	_free_ char *link = xasprintf("/proc/self/fd/%d", fd);
	const char *root = cgroup_root();
	char path[PATH_MAX] = "";
	size_t skip;

	if (!is_cgroup2(fd) || readlink(link, path, sizeof(path) - 1) < 0)
		return NULL;
	skip = root && starts_with(path, root) ? strlen(root) : 0;
	return xstrdup(path[skip] ? path + skip : "/");
}

static bool is_unit_name(const char *name, bool is_last)
{
	static const char *const with_processes[] = {".service", ".scope", ".socket", ".mount", ".swap"};
	const char *suffix = strrchr(name, '.');

	if (!suffix || suffix == name)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(with_processes); i++)
		if (streq(suffix, with_processes[i]))
			return true;
	/* A slice only groups other units, so it is not the unit of a cgroup that lies below it. */
	return is_last && streq(suffix, ".slice");
}

char *cgroup_unit(const char *cgroup)
{
	_free_ char *copy = xstrdup(cgroup);
	const char *unit = NULL;

	for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
		if (is_unit_name(name, !rest))
			unit = name;
	/* systemd puts an underscore before a name that could be taken for one of the kernel's files. */
	return unit ? xstrdup(unit[0] == '_' ? unit + 1 : unit) : NULL;
}

char *target_stem(const struct target *target, const char *program)
{
	_free_ char *text = xstrdup(program ?: target->text ?: "system");
	char *suffix = target->kind == TARGET_UNIT ? strrchr(text, '.') : NULL;
	size_t length = strlen(text);

	if (suffix && streq(suffix, ".service"))
		*suffix = '\0';
	if (target->kind == TARGET_CONTAINER)
		return xasprintf("container-%.*s", CONTAINER_SHORT_ID_LENGTH, target->text);
	while (length && text[length - 1] == '/')
		text[--length] = '\0';
	return name_from_text(basename(text));
}
