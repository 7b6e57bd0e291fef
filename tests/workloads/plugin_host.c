/* plugin_host: loads ./plugin.so, which is a copy of zlib, and calls it until it is let go. Then it unloads it, and
 * when it is let go again, it starts over. */
#include <dlfcn.h>
#include <poll.h>

#include "tests/workloads/workload.h"

#define CALL_PERIOD_MS 10

int main(void)
{
	char byte;

	do {
		void *plugin = dlopen("./plugin.so", RTLD_NOW);
		unsigned long (*checksum)(unsigned long, const char *, size_t) =
			plugin ? dlsym(plugin, "adler32_z") : NULL;

		if (!checksum)
			return 1;
		say("ready");
		while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, CALL_PERIOD_MS) == 0)
			checksum(1, "text", 4);
		dlclose(plugin);
		if (read(STDIN_FILENO, &byte, 1) == 1)
			say("unloaded");
	} while (read(STDIN_FILENO, &byte, 1) == 1);
	return 0;
}
