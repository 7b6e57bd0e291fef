/* mapping_flood: maps and unmaps a buffer as fast as it can. It loads zlib when it is let go, and unloads it when it is
 * let go again. */
#include <dlfcn.h>
#include <poll.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

#define BUFFER_BYTES (256L * 1024)

static void flood_until_input(void)
{
	char byte;

	while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0)
		munmap(mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		       BUFFER_BYTES);
	if (read(STDIN_FILENO, &byte, 1) != 1)
		exit(0);
}

int main(void)
{
	say("ready");
	flood_until_input();
	void *library = dlopen("libz.so.1", RTLD_NOW);

	if (!library)
		return 1;
	flood_until_input();
	dlclose(library);
	flood_until_input();
	return 0;
}
