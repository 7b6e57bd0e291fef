#include "daemon/worker/clock.h"

#include <fcntl.h>
#include <pthread.h>
#include <time.h>

#include "lib/base/base.h"

static int64_t offset_ns;

static void read_offset(void)
{
	_free_ char *text = NULL;

	if (read_file_at(AT_FDCWD, "/proc/self/timens_offsets", 4 * KIB, &text, NULL) < 0)
		return;
	char *at = strstr(text, "boottime");

	if (at) {
		int64_t seconds = strtoll(at + strlen("boottime"), &at, 10);

		offset_ns = seconds * (int64_t)NS_PER_SEC + strtoll(at, NULL, 10);
	}
}

uint64_t kernel_now_ns(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_offset);
	return clock_ns(CLOCK_BOOTTIME) - offset_ns;
}
