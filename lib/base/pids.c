#include "lib/base/pids.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/base.h"

#define MAX_NAMESPACES 33

int pid_open(pid_t pid)
{
	return (int)syscall(SYS_pidfd_open, pid, 0);
}

/* A file's NSpid line: the id in the namespace of /proc, then in each one inside it. Returns how many there are. */
static int read_ids(int dir_fd, const char *path, pid_t ids[MAX_NAMESPACES])
{
	_free_ char *text = NULL;
	int count = 0;

	if (read_file_at(dir_fd, path, 1 * MIB, &text, NULL) < 0)
		return 0;
	char *at = strstr(text, "\nNSpid:");

	for (at = at ? at + strlen("\nNSpid:") : NULL; at && *at == '\t' && count < MAX_NAMESPACES;)
		ids[count++] = strtol(at, &at, 10);
	return count;
}

/* How many namespaces ours is inside that of /proc. */
static int own_depth(void)
{
	static _Atomic int known = -1;
	pid_t ids[MAX_NAMESPACES];

	if (known < 0) {
		int count = read_ids(AT_FDCWD, "/proc/self/status", ids);

		known = MAX(count - 1, 0);
	}
	return known;
}

static pid_t pidfd_id(int fd, int depth)
{
	_free_ char *path = xasprintf("/proc/self/fdinfo/%d", fd);
	pid_t ids[MAX_NAMESPACES];
	int count = read_ids(AT_FDCWD, path, ids);

	if (count == 0)
		return -EBADF;
	if (ids[0] < 0)
		return -ESRCH;
	return count > depth ? ids[depth] : 0;
}

pid_t pid_of_pidfd(int fd)
{
	return pidfd_id(fd, own_depth());
}

pid_t pid_of_proc_entry(int dir_fd, int number)
{
	if (own_depth() == 0)
		return number;
	_free_ char *path = xasprintf("%d/status", number);
	pid_t ids[MAX_NAMESPACES];

	return read_ids(dir_fd, path, ids) > own_depth() && ids[own_depth()] > 0 ? ids[own_depth()] : -ESRCH;
}

int pid_in_proc(pid_t pid)
{
	if (own_depth() == 0)
		return pid;
	_close_ int pidfd = pid_open(pid);
	int number = pidfd < 0 ? 0 : pidfd_id(pidfd, 0);

	return number > 0 ? number : -ESRCH;
}
