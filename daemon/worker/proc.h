/* What /proc says of a target. Ids are those of our PID namespace, even where /proc is that of an outer one. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "lib/base/vec.h"

/* An executable mapping of a file, or the vDSO. */
struct mapping {
	uint64_t start, end, offset, inode;
	char *path;
	bool is_remapped; /* it is a copy of that part of the file, which no probe on the file reaches */
};

/* Executable memory that adjoins a mapping of a file, and is no part of that file or of the one on its other side. */
struct stray_code {
	uint64_t start, end;
	struct mapping beside; /* which need not be executable */
};

/* Any line of /proc/PID/maps. Its texts lie within the line. */
struct mapping_line {
	uint64_t start, end, offset, inode;
	const char *access; /* four letters such as "rw-p", with no terminator */
	const char *path;
};

#define FIRST_PID_NAMESPACE_INODE 0xeffffffcU
#define VDSO_PATH "[vdso]"

typedef VEC(struct mapping) mapping_list;
typedef VEC(struct stray_code) stray_list;
typedef VEC(pid_t) thread_list;
typedef VEC(pid_t) pid_list;

int proc_pidfd_open(pid_t pid);
/* The process's id, or -ESRCH if it is gone or outside our namespace. */
int proc_pid_of(int pidfd);
bool proc_has_ended(int pidfd);
/* Whether it runs the same program as we do. */
bool proc_runs_tracerd(pid_t pid);

/* The directory of a thread of the process that has not begun to exit: the first one if it can be. `tid` may be NULL.
 */
int proc_open(pid_t pid, pid_t *tid);
/* Opens the memory of the process in that directory, or returns a negative errno. Read a target's memory only through
 * this: process_vm_readv would pin each page, which gives the process a copy of one that it shares with its parent. */
int proc_open_memory(int dir_fd);
/* The same by its id. */
int proc_open_memory_of(pid_t pid);
/* Whether all of the bytes could be read. */
bool proc_read_memory(int memory_fd, uint64_t address, void *to, size_t size);
/* NULL, with errno, if it cannot be opened. */
FILE *proc_open_maps(int dir_fd);
bool proc_parse_mapping(char *text, struct mapping_line *line);
int proc_read_mappings(int dir_fd, mapping_list *mappings);
/* The same, and each stray once for each such neighbour. The caller frees their paths. */
int proc_read_code(int dir_fd, mapping_list *mappings, stray_list *strays);
void proc_free_mappings(mapping_list *mappings);
/* In order of id. */
int proc_read_threads(int dir_fd, thread_list *threads);

/* The number after `key`, in a text such as /proc/PID/status in which a line begins with it; 0 if none does. */
uint64_t proc_number(const char *text, const char *key);
/* The process that has this thread, and the thread's name; or -ESRCH. */
int proc_process_of(pid_t tid, char name[16]);
