#include "daemon/worker/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/pids.h"
#include "lib/base/process_facts.h"

#define DELETED " (deleted)"

int proc_pidfd_open(pid_t pid)
{
	int fd = pid_open(pid);

	return fd < 0 ? -errno : fd;
}

bool proc_has_ended(int pidfd)
{
	return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
}

bool proc_runs_tracerd(pid_t pid)
{
	_free_ char *path = xasprintf("/proc/%d/exe", pid_in_proc(pid));
	struct stat theirs, ours;

	return stat(path, &theirs) == 0 && stat("/proc/self/exe", &ours) == 0 && theirs.st_dev == ours.st_dev &&
	       theirs.st_ino == ours.st_ino;
}

int proc_pid_of(int pidfd)
{
	pid_t pid = pid_of_pidfd(pidfd);

	return pid > 0 ? pid : -ESRCH;
}

/* /proc/TID is not listed, but it is there, and unlike /proc/PID/task/TID it has map_files. */
static int open_numbered(int id)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", id);
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -ESRCH : fd;
}

/* Recent kernels announce a thread's exit while it still has its memory. /proc/ID/stat would sum over all threads. */
static bool is_exiting(int dir_fd, int id)
{
	_free_ char *path = xasprintf("task/%d/stat", id);
	struct process_facts facts;

	return process_facts_at(dir_fd, path, &facts) == 0 && facts.exiting;
}

/* 0, -ESRCH for a kernel thread or one that is ending, or why we may not look. */
static int check_alive(int dir_fd, int id)
{
	char first;

	if (is_exiting(dir_fd, id))
		return -ESRCH;
	if (readlinkat(dir_fd, "exe", &first, 1) >= 0)
		return 0;
	return errno == ENOENT ? -ESRCH : -errno;
}

static int open_live_thread(int process_fd, pid_t *tid)
{
	int tasks_fd = openat(process_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC), found = -ESRCH;
	DIR *tasks = tasks_fd < 0 ? NULL : fdopendir(tasks_fd);

	for (struct dirent *task; tasks && found < 0 && (task = readdir(tasks));) {
		int id = strtol(task->d_name, NULL, 10);
		_close_ int fd = open_numbered(id);

		if (fd >= 0 && check_alive(fd, id) == 0) {
			if (tid)
				*tid = pid_of_proc_entry(tasks_fd, id);
			found = TAKE_FD(fd);
		}
	}
	if (tasks)
		closedir(tasks);
	return found;
}

int proc_open(pid_t pid, pid_t *tid)
{
	int id = pid_in_proc(pid);
	_close_ int fd = open_numbered(id);
	int r = fd < 0 ? fd : check_alive(fd, id);

	if (r == -ESRCH && fd >= 0)
		return open_live_thread(fd, tid);
	if (tid)
		*tid = pid;
	return r < 0 ? r : TAKE_FD(fd);
}

int proc_open_memory(int dir_fd)
{
	int fd = openat(dir_fd, "mem", O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int proc_open_memory_of(pid_t pid)
{
	_close_ int dir_fd = proc_open(pid, NULL);

	return dir_fd < 0 ? dir_fd : proc_open_memory(dir_fd);
}

bool proc_read_memory(int memory_fd, uint64_t address, void *to, size_t size)
{
	return pread(memory_fd, to, size, (off_t)address) == (ssize_t)size;
}

/* "start-end perms offset device inode path" */
bool proc_parse_mapping(char *text, struct mapping_line *line)
{
	char *at = text;

	line->start = strtoull(at, &at, 16);
	if (!*at)
		return false;
	line->end = strtoull(at + 1, &at, 16);
	if (strlen(at) < 7)
		return false;
	line->access = at + 1;
	line->offset = strtoull(at + 5, &at, 16);
	at = *at ? strchr(at + 1, ' ') : NULL;
	if (!at)
		return false;
	line->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	size_t length = strcspn(at, "\n");

	at[length] = '\0';
	if (length > strlen(DELETED) && streq(at + length - strlen(DELETED), DELETED))
		at[length - strlen(DELETED)] = '\0';
	line->path = at;
	return true;
}

FILE *proc_open_maps(int dir_fd)
{
	int fd = openat(dir_fd, "maps", O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : fdopen(fd, "r");
}

static struct mapping mapping_of(const struct mapping_line *line)
{
	return (struct mapping){.start = line->start,
				.end = line->end,
				.offset = line->offset,
				.inode = line->inode,
				.path = xstrdup(line->path)};
}

/* A line that is absent is all zeros. */
static void note_stray(const struct mapping_line *before, const struct mapping_line *line,
		       const struct mapping_line *after, stray_list *strays)
{
	if (!line->access || line->access[2] != 'x' || streq(line->path, VDSO_PATH) ||
	    (line->inode && (line->inode == before->inode || line->inode == after->inode)))
		return;
	if (before->inode && before->end == line->start && before->path[0] == '/')
		vec_push(strays,
			 (struct stray_code){.start = line->start, .end = line->end, .beside = mapping_of(before)});
	if (after->inode && after->start == line->end && after->path[0] == '/')
		vec_push(strays,
			 (struct stray_code){.start = line->start, .end = line->end, .beside = mapping_of(after)});
}

int proc_read_code(int dir_fd, mapping_list *mappings, stray_list *strays)
{
	FILE *maps = proc_open_maps(dir_fd);
	/* The last three lines. */
	struct mapping_line lines[3] = {0};
	char *texts[3] = {0};
	size_t rooms[3] = {0};

	if (!maps)
		return errno == ENOENT ? -ESRCH : -errno;
	for (size_t i = 0; getline(&texts[i], &rooms[i], maps) > 0; i = (i + 1) % 3) {
		struct mapping_line *line = &lines[i];

		if (!proc_parse_mapping(texts[i], line))
			*line = (struct mapping_line){0};
		else if (line->access[2] == 'x' && (line->path[0] == '/' || streq(line->path, VDSO_PATH)))
			vec_push(mappings, mapping_of(line));
		if (strays)
			note_stray(&lines[(i + 1) % 3], &lines[(i + 2) % 3], line, strays);
	}
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		free(texts[i]);
	fclose(maps);
	return mappings->count ? 0 : -ESRCH;
}

int proc_read_mappings(int dir_fd, mapping_list *mappings)
{
	return proc_read_code(dir_fd, mappings, NULL);
}

void proc_free_mappings(mapping_list *mappings)
{
	VEC_FOREACH(mapping, mappings)
		free(mapping->path);
	vec_free(mappings);
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

int proc_read_threads(int dir_fd, thread_list *threads)
{
	int tasks_fd = openat(dir_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *tasks = tasks_fd < 0 ? NULL : fdopendir(tasks_fd);

	if (!tasks)
		return errno == ENOENT ? -ESRCH : -errno;
	for (struct dirent *task; (task = readdir(tasks));) {
		pid_t tid = pid_of_proc_entry(tasks_fd, strtol(task->d_name, NULL, 10));

		if (tid > 0)
			vec_push(threads, tid);
	}
	closedir(tasks);
	vec_sort(threads, compare_ids);
	return 0;
}

uint64_t proc_number(const char *text, const char *key)
{
	for (const char *at = text; (at = strstr(at, key)); at++)
		if (at == text || at[-1] == '\n')
			return strtoull(at + strlen(key), NULL, 10);
	return 0;
}

int proc_process_of(pid_t tid, char name[COMM_SIZE])
{
	_free_ char *path = xasprintf("/proc/%d/status", tid), *status = NULL;
	pid_t own_pid = getpid();

	/* An outer namespace's /proc has other numbers. */
	if (pid_in_proc(own_pid) != own_pid || read_file_at(AT_FDCWD, path, 64 * KIB, &status, NULL) < 0)
		return -ESRCH;
	if (strstr(status, "\nState:\tZ") || sscanf(status, "Name:%*1[\t]%15[^\n]", name) != 1)
		return -ESRCH;
	return (int)proc_number(status, "Tgid:");
}
