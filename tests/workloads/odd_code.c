/* odd_code MODE FILE: code that arrives after the program has begun. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "tests/workloads/marked.h"

static const char *file;

static void load_allocator(void)
{
	workload_ready();
	void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);

	if (!library)
		abort();
	void *(*allocate)(size_t) = dlsym(library, "malloc");
	void (*release)(void *) = dlsym(library, "free");

	workload_pause("loaded");
	for (int i = 0; i < MARKED_ROUNDS; i++)
		release(allocate(MARKED_SIZE));
	dlclose(library);
}

/* As a loader of the program's own may do it. */
static void make_executable(void)
{
	int fd = open(file, O_RDONLY);
	size_t size = lseek(fd, 0, SEEK_END);
	char *code = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

	workload_ready();
	if (mprotect(code + 4096, 4096, PROT_READ | PROT_EXEC) < 0)
		abort();
	workload_pause("executable");
}

int main(int argc, char **argv)
{
	file = argv[argc - 1];
	return run_mode((const struct mode[]){{"load-allocator", load_allocator}, {"mprotect", make_executable}, {0}},
			argc, argv);
}
