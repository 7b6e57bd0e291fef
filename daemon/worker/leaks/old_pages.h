/* Which anonymous pages a process had at one moment. Any other is new. */
#pragma once

#include "lib/base/vec.h"

struct page_run {
	uint64_t start, end;
};

/* All zeros is an empty one. */
struct old_pages {
	VEC(struct page_run) runs; /* in order */
};

/* The work is bounded, and more so under a low overhead limit: what is not looked at, such as the middle of a very
 * large mapping, counts as old. `dir_fd` is from proc_open. */
int old_pages_read(struct old_pages *pages, int dir_fd, uint32_t limit_ppm);
bool old_pages_hold(const struct old_pages *pages, uint64_t address);
void old_pages_free(struct old_pages *pages);
