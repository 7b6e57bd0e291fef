/* Which pages a running process has, and what is in them, without making it fault any in. /proc/PID/pagemap holds the
 * process's mmap lock for 2 MiB at a time, where smaps holds it for a whole mapping. */
#pragma once

#include "lib/base/map.h"

#define PAGES_PAGE_BYTES (4 * KIB)

struct pages {
	int map_fd, memory_fd;
	uint64_t deadline_ns; /* on the thread's CPU clock; the caller sets it */
	uint64_t steps;
	struct map blocks; /* what pagemap has said, by address */
	uint64_t copy_address;
	uint8_t copy[PAGES_PAGE_BYTES]; /* the page that was read last */
};

/* `dir_fd` is the process's directory in /proc. `pages` needs pages_close whatever the result. */
int pages_open(struct pages *pages, int dir_fd);
void pages_close(struct pages *pages);

/* Each returns -ETIME past the deadline. */

/* How much of the range is anonymous memory of the process, resident or swapped. */
int pages_count(struct pages *pages, uint64_t start, uint64_t end, uint64_t *bytes);
/* -EFAULT unless all of it is resident. Unless `afresh`, it may come from the page that was read last. */
int pages_read(struct pages *pages, uint64_t address, void *to, size_t size, bool afresh);
