/* mappings calls|faults: changes to mappings and page faults, at addresses that it prints. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

#define PAGE 4096L
#define PAGES 64
#define READ_WRITE (PROT_READ | PROT_WRITE)

NOINLINE static char *map_pages(long pages, int flags, int fd, long offset)
{
	char *area = mmap(NULL, pages * PAGE, READ_WRITE, flags, fd, offset);

	if (area == MAP_FAILED)
		abort();
	KEEP(0);
	return area;
}

NOINLINE static void change_mappings(void)
{
	int fd = open("mapped file", O_RDWR | O_CREAT, 0600);

	if (ftruncate(fd, 8 * PAGE) < 0)
		abort();
	char *anonymous = map_pages(3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *file = map_pages(2, MAP_SHARED, fd, PAGE);

	mprotect(anonymous, PAGE, PROT_READ);
	mprotect(anonymous, PAGE, READ_WRITE);
	madvise(anonymous, 2 * PAGE, MADV_DONTNEED);
	char *moved = mremap(anonymous, 3 * PAGE, 900 * PAGE, MREMAP_MAYMOVE);

	msync(file, 2 * PAGE, MS_SYNC);
	munmap(file, 2 * PAGE);
	char *end = (char *)sbrk(5 * PAGE) + 5 * PAGE;

	/* None of these changes anything. */
	madvise(moved, PAGE, MADV_RANDOM);
	munmap(moved + 1, PAGE);
	KEEP(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, -1, 0));
	syscall(SYS_brk, 0);
	say("anonymous=%p\nfile=%p\nmoved=%p\nbreak=%p", anonymous, file, moved, end);
}

NOINLINE static void write_pages(volatile char *area)
{
	for (int i = 0; i < PAGES; i++)
		area[i * PAGE] = 1;
}

NOINLINE static void read_pages(const volatile char *area)
{
	for (int i = 0; i < PAGES; i++)
		KEEP(area[i * PAGE]);
}

/* Of three areas, one is written, one read and then written, and one filled by the kernel. */
NOINLINE static void cause_faults(void)
{
	char *area = map_pages(3L * PAGES, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(area, PAGE * 3 * PAGES, MADV_NOHUGEPAGE);
	write_pages(area);
	read_pages(area + PAGES * PAGE);
	write_pages(area + PAGES * PAGE);
	for (int i = 0; i < PAGES; i++)
		if (!getcwd(area + (2 * PAGES + i) * PAGE, PAGE))
			abort();
	/* From the middle: at an end it may free a page table, and then the kernel flushes everything. */
	munmap(area + PAGE, 3 * PAGE);
	say("area=%p\npages=%d", area, PAGES);
}

int main(int argc, char **argv)
{
	workload_ready();
	if (argc > 1 && strcmp(argv[1], "faults") == 0)
		cause_faults();
	else
		change_mappings();
	return 0;
}
