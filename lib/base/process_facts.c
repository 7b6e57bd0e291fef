#include "lib/base/process_facts.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/base/pids.h"

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000

/* As proc(5) numbers them. */
enum field {
	FIELD_STATE = 3,
	FIELD_PARENT = 4,
	FIELD_FLAGS = 9,
	FIELD_THREADS = 20,
	FIELD_START = 22,
};

int process_facts_at(int dir_fd, const char *stat_path, struct process_facts *facts)
{
	_free_ char *stat = NULL;
	const char *fields[FIELD_START + 1];

	if (read_file_at(dir_fd, stat_path, 4 * KIB, &stat, NULL) < 0)
		return -ESRCH;
	char *name = strchr(stat, '('), *rest = strrchr(stat, ')');

	if (!name || !rest || !rest[1])
		return -ESRCH;
	*rest = '\0';
	rest += 2;
	for (int i = FIELD_STATE; i <= FIELD_START; i++)
		if (!(fields[i] = strsep(&rest, " ")))
			return -ESRCH;
	unsigned long flags = strtoul(fields[FIELD_FLAGS], NULL, 10);

	snprintf(facts->comm, sizeof(facts->comm), "%s", name + 1);
	/* A process whose main thread has ended also shows as a zombie, and lives on in its other threads. */
	facts->dead = strchr("ZX", *fields[FIELD_STATE]) && strtoul(fields[FIELD_THREADS], NULL, 10) <= 1;
	facts->exiting = flags & PF_EXITING;
	facts->kernel_thread = flags & PF_KTHREAD;
	facts->parent_in_proc = (int)strtol(fields[FIELD_PARENT], NULL, 10);
	facts->start_ticks = strtoull(fields[FIELD_START], NULL, 10);
	return 0;
}

int process_facts(pid_t pid, struct process_facts *facts)
{
	_free_ char *path = xasprintf("/proc/%d/stat", pid_in_proc(pid));

	return process_facts_at(AT_FDCWD, path, facts);
}
