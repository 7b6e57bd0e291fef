/* fresh_pages COUNT: touches that many new pages once it is let go, and does nothing else. */
#include <sys/mman.h>

#include "tests/workloads/workload.h"

#define PAGE 4096

int main(int argc, char **argv)
{
	long size = workload_number(argc, argv, 1, 1000) * PAGE;
	volatile char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return 1;
	madvise((void *)pages, size, MADV_NOHUGEPAGE);
	workload_ready();
	for (long at = 0; at < size; at += PAGE)
		pages[at] = 1;
	workload_pause("touched");
	return 0;
}
