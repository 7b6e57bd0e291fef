#include "daemon/worker/counters/pages.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "daemon/worker/proc.h"

#define BLOCK_PAGES 512
#define BLOCK_BYTES (BLOCK_PAGES * PAGES_PAGE_BYTES)
/* Reading the CPU clock is a syscall too. */
#define STEPS_FOR_EACH_CLOCK 32

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_FILE (UINT64_C(1) << 61)
#define PAGEMAP_GUARD (UINT64_C(1) << 58)

/* A bit for each page. */
struct page_block {
	uint64_t resident[BLOCK_PAGES / 64], anonymous[BLOCK_PAGES / 64];
};

static bool has_bit(const uint64_t *bits, uint64_t address)
{
	uint64_t page = address % BLOCK_BYTES / PAGES_PAGE_BYTES;

	return bits[page / 64] >> page % 64 & 1;
}

int pages_open(struct pages *pages, int dir_fd)
{
	*pages = (struct pages){.map_fd = -1, .memory_fd = -1, .blocks = MAP_OF(struct page_block)};
	pages->map_fd = openat(dir_fd, "pagemap", O_RDONLY | O_CLOEXEC);
	if (pages->map_fd < 0)
		return -errno;
	pages->memory_fd = proc_open_memory(dir_fd);
	return MIN(pages->memory_fd, 0);
}

void pages_close(struct pages *pages)
{
	closep(&pages->map_fd);
	closep(&pages->memory_fd);
	map_free(&pages->blocks);
}

static bool is_out_of_time(struct pages *pages)
{
	if (pages->steps % STEPS_FOR_EACH_CLOCK == 0 && clock_ns(CLOCK_THREAD_CPUTIME_ID) >= pages->deadline_ns)
		return true;
	pages->steps++;
	return false;
}

static int get_block(struct pages *pages, uint64_t address, const struct page_block **result)
{
	uint64_t number = address / BLOCK_BYTES, entries[BLOCK_PAGES];
	struct page_block *block = map_get(&pages->blocks, number);

	if (is_out_of_time(pages))
		return -ETIME;
	if (!block) {
		/* The last block of the address space is short. */
		ssize_t size = pread(pages->map_fd, entries, sizeof(entries), (off_t)(number * sizeof(entries)));

		if (size <= 0)
			return -EFAULT;
		block = map_put(&pages->blocks, number, NULL);
		for (size_t i = 0; i < (size_t)size / sizeof(*entries); i++) {
			bool exists = entries[i] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED);
			bool is_anonymous = exists && !(entries[i] & (PAGEMAP_FILE | PAGEMAP_GUARD));

			block->resident[i / 64] |= (uint64_t)((entries[i] & PAGEMAP_PRESENT) != 0) << i % 64;
			block->anonymous[i / 64] |= (uint64_t)is_anonymous << i % 64;
		}
	}
	*result = block;
	return 0;
}

int pages_count(struct pages *pages, uint64_t start, uint64_t end, uint64_t *bytes)
{
	const struct page_block *block = NULL;
	uint64_t total = 0;

	for (uint64_t at = start, size; at < end; at += size) {
		if (!block || at % BLOCK_BYTES == 0) {
			int r = get_block(pages, at, &block);

			if (r < 0)
				return r;
		}
		size = MIN(end - at, PAGES_PAGE_BYTES - at % PAGES_PAGE_BYTES);
		if (has_bit(block->anonymous, at))
			total += size;
	}
	*bytes = total;
	return 0;
}

static int copy_page(struct pages *pages, uint64_t page, bool afresh)
{
	const struct page_block *block;

	if (afresh)
		map_remove(&pages->blocks, page / BLOCK_BYTES);
	int r = get_block(pages, page, &block);

	if (r < 0)
		return r;
	if (!afresh && page && page == pages->copy_address)
		return 0;
	pages->copy_address = 0;
	if (!has_bit(block->resident, page) ||
	    !proc_read_memory(pages->memory_fd, page, pages->copy, sizeof(pages->copy)))
		return -EFAULT;
	pages->copy_address = page;
	return 0;
}

int pages_read(struct pages *pages, uint64_t address, void *to, size_t size, bool afresh)
{
	for (size_t done = 0, part; done < size; done += part) {
		uint64_t offset = (address + done) % PAGES_PAGE_BYTES;
		int r = copy_page(pages, address + done - offset, afresh);

		if (r < 0)
			return r;
		part = MIN(size - done, PAGES_PAGE_BYTES - offset);
		memcpy((uint8_t *)to + done, pages->copy + offset, part);
	}
	return 0;
}
