#include "daemon/worker/leaks/old_pages.h"

#include <time.h>

#include "daemon/worker/counters/pages.h"

#define MOST_MAPS_BYTES (16 * MIB)
/* A heap grows at one of its ends. */
#define BYTES_AT_EACH_END (256 * MIB)
#define MOST_CPU_NS (20 * NS_PER_MS)
/* The limit's share of one second. */
#define CPU_NS_FOR_EACH_PPM 1000
#define PIECE_BYTES (2 * MIB)

static void add_run(struct old_pages *pages, uint64_t start, uint64_t end)
{
	struct page_run *last = pages->runs.count ? &pages->runs.items[pages->runs.count - 1] : NULL;

	if (last && last->end >= start)
		last->end = MAX(last->end, end);
	else if (start < end)
		vec_push(&pages->runs, (struct page_run){.start = start, .end = end});
}

/* Most pieces have all their pages, or none. */
static void read_range(struct old_pages *old, struct pages *pages, uint64_t start, uint64_t end, uint64_t piece_bytes)
{
	for (uint64_t next, bytes; start < end; start = next) {
		next = MIN(start + piece_bytes, end);
		if (pages_count(pages, start, next, &bytes) < 0)
			break;
		if (bytes == next - start)
			add_run(old, start, next);
		else if (bytes > 0)
			read_range(old, pages, start, next, PAGES_PAGE_BYTES);
	}
	add_run(old, start, end);
}

static void read_mapping(struct old_pages *old, struct pages *pages, const char *line)
{
	char *rest;
	uint64_t start = strtoull(line, &rest, 16), end = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;

	if (end <= start || !starts_with(rest, " rw"))
		return;
	uint64_t low_end = start + MIN(end - start, BYTES_AT_EACH_END);
	uint64_t high_start = end - MIN(end - low_end, BYTES_AT_EACH_END);

	read_range(old, pages, start, low_end, PIECE_BYTES);
	add_run(old, low_end, high_start);
	read_range(old, pages, high_start, end, PIECE_BYTES);
}

int old_pages_read(struct old_pages *pages, int dir_fd, uint32_t limit_ppm)
{
	_cleanup_(pages_close) struct pages present;
	_free_ char *maps = NULL;
	size_t size;
	int r = pages_open(&present, dir_fd);

	if (r == 0)
		r = read_file_at(dir_fd, "maps", MOST_MAPS_BYTES, &maps, &size);
	if (r < 0)
		return r;
	present.deadline_ns =
		clock_ns(CLOCK_THREAD_CPUTIME_ID) + MIN((uint64_t)limit_ppm * CPU_NS_FOR_EACH_PPM, MOST_CPU_NS);
	pages->runs.count = 0;
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
		read_mapping(pages, &present, line);
	return 0;
}

static int compare_with_run(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct page_run *run = item;

	return address < run->start ? -1 : address >= run->end;
}

bool old_pages_hold(const struct old_pages *pages, uint64_t address)
{
	return pages->runs.count &&
	       bsearch(&address, pages->runs.items, pages->runs.count, sizeof(struct page_run), compare_with_run);
}

void old_pages_free(struct old_pages *pages)
{
	vec_free(&pages->runs);
}
