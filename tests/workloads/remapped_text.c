/* remapped_text HOW: replaces its own code with a copy, as programs do that want it on huge pages, and then allocates a
 * marked block. HOW is `anonymous`, `middle` to leave the first and last page alone, or `file` for a copy in a file.
 * With a second argument, it does so before main, after that many milliseconds, and does not wait. With a third, it
 * ends at a breakpoint of its own. If HOW is `never`, it only allocates such blocks until it is ended. */
#include <string.h>
#include <sys/mman.h>

#include "tests/workloads/marked_size.h"
#include "tests/workloads/workload.h"

#define PAGE 4096UL
#define ON_ITS_OWN_PAGE NOINLINE __attribute__((aligned(PAGE)))

extern char etext[];
extern char _init[]; /* NOLINT(bugprone-reserved-identifier) */

ON_ITS_OWN_PAGE static void keep_row(void)
{
	void *block = malloc(MARKED_SIZE);

	KEEP(block);
	free(block);
}

ON_ITS_OWN_PAGE static void serve(void)
{
	keep_row();
	KEEP(0);
}

ON_ITS_OWN_PAGE static void remap(const char *how)
{
	size_t margin = strcmp(how, "middle") == 0 ? PAGE : 0;
	char *start = _init - (uintptr_t)_init % PAGE + margin;
	size_t size = (etext - start + PAGE - 1) / PAGE * PAGE - margin;
	int fd = strcmp(how, "file") == 0 ? memfd_create("huge", 0) : -1;

	if (fd >= 0 && ftruncate(fd, (off_t)size) < 0)
		abort();
	char *copy =
		mmap(NULL, size, PROT_READ | PROT_WRITE, fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);

	memcpy(copy, start, size);
	if (mprotect(copy, size, PROT_READ | PROT_EXEC) < 0 ||
	    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
		abort();
}

__attribute__((constructor)) static void remap_early(int argc, char **argv)
{
	if (argc > 2 && usleep(1000 * workload_number(argc, argv, 2, 0)) == 0)
		remap(argv[1]);
}

int main(int argc, char **argv)
{
	while (argc == 2 && strcmp(argv[1], "never") == 0 && usleep(10000) == 0)
		serve();
	if (argc <= 2) {
		remap(argc > 1 ? argv[1] : "");
		workload_ready();
	}
	serve();
	if (argc > 3)
		__asm__ volatile("int3");
	say("served");
	return 0;
}
