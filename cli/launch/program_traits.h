/* What the hold must know of a program: where its loader is, and whether ptrace would harm it. */
#pragma once

#include "lib/base/map.h"

/* The dynamic loader's code in a process that has just called exec. All zeros for a static program. */
struct loader {
	uint64_t start, end;
	bool is_libc;        /* as in musl: the program's own syscalls come from there too */
	bool maps_all_first; /* it runs no library's code before it has set the thread pointer */
};

/* From the text of /proc/PID/maps and the address at which the new program starts. */
struct loader loader_find(const char *maps, uint64_t entry);

/* Whether the ELF file holds LeakSanitizer, which fails in a process that is ptraced. Answers are kept in `cache`,
 * a MAP_OF(bool). */
bool program_checks_leaks(struct map *cache, int dir_fd, const char *path);

/* Whether it, or its #! interpreter, is setuid or setgid or has file capabilities. */
bool program_gains_privileges(const char *path);
