#include "daemon/worker/leaks/old_pages.h"

#include <fcntl.h>
#include <unistd.h>

#define PAGE_IS_SWAPPED (1ULL << 62)
#define PAGE_IS_PRESENT (1ULL << 63)
#define MOST_MAPS_BYTES (16 * MIB)
/* A heap grows at one of its ends. */
#define BYTES_AT_EACH_END (256 * MIB)
#define MOST_PAGES (1 << 20)
#define PAGES_A_READ 2048

struct page_reader {
	struct old_pages *pages;
	int pagemap_fd;
	uint64_t page_bytes, pages_left;
};

static void add_run(struct old_pages *pages, uint64_t start, uint64_t end)
{
	struct page_run *last = pages->runs.count ? &pages->runs.items[pages->runs.count - 1] : NULL;

	if (last && last->end >= start)
		last->end = MAX(last->end, end);
	else if (start < end)
		vec_push(&pages->runs, (struct page_run){.start = start, .end = end});
}

static void read_range(struct page_reader *reader, uint64_t start, uint64_t end)
{
	uint64_t entries[PAGES_A_READ], page_bytes = reader->page_bytes;

	while (start < end) {
		size_t count = MIN(MIN((end - start) / page_bytes, ARRAY_SIZE(entries)), reader->pages_left);
		ssize_t got = pread(reader->pagemap_fd, entries, count * sizeof(*entries),
				    (off_t)(start / page_bytes * sizeof(*entries)));

		if (got < (ssize_t)sizeof(*entries))
			break;
		reader->pages_left -= count;
		for (size_t i = 0; i < (size_t)got / sizeof(*entries); i++, start += page_bytes)
			if (entries[i] & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED))
				add_run(reader->pages, start, start + page_bytes);
	}
	add_run(reader->pages, start, end);
}

static void read_mapping(struct page_reader *reader, const char *line)
{
	char *rest;
	uint64_t start = strtoull(line, &rest, 16), end = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;

	if (end <= start || !starts_with(rest, " rw"))
		return;
	uint64_t low_end = start + MIN(end - start, BYTES_AT_EACH_END);
	uint64_t high_start = end - MIN(end - low_end, BYTES_AT_EACH_END);

	read_range(reader, start, low_end);
	add_run(reader->pages, low_end, high_start);
	read_range(reader, high_start, end);
}

int old_pages_read(struct old_pages *pages, int dir_fd)
{
	_close_ int pagemap_fd = openat(dir_fd, "pagemap", O_RDONLY | O_CLOEXEC);
	struct page_reader reader = {
		.pages = pages, .pagemap_fd = pagemap_fd, .page_bytes = getpagesize(), .pages_left = MOST_PAGES};
	_free_ char *maps = NULL;
	size_t size;

	if (pagemap_fd < 0)
		return -errno;
	int r = read_file_at(dir_fd, "maps", MOST_MAPS_BYTES, &maps, &size);

	if (r < 0)
		return r;
	pages->runs.count = 0;
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
		read_mapping(&reader, line);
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
