/* --watch: hardware watchpoints on a variable, in every thread of a process. New threads inherit them; a child process
 * and a new program do not. */
#pragma once

#include "daemon/worker/attach/links.h"
#include "daemon/worker/load/kernel.h"
#include "daemon/worker/symbols/mapped_files.h"
#include "lib/settings/values.h"

/* One process's. All zeros is none. */
struct watches {
	uint32_t tried; /* a bit for each --watch */
	link_list events;
};

/* Turns a watch on a symbol of this file into one on an address. Returns 1 if it has, 0 if the file lacks the symbol.
 */
int watch_resolve(struct watch *watch, const struct mapped_file *file, uint64_t bias, struct error *error);
/* `dir_fd` is from proc_open. -ESRCH if the process has ended; -EAGAIN if the watch is in, but threads were made so
 * fast that some may lack it. */
int watches_add(struct watches *watches, struct kernel *kernel, int dir_fd, const struct watch *watch,
		struct error *error);
/* The processor's registers are free again when it returns. */
void watches_close(struct watches *watches);
