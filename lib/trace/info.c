#include "lib/trace/info.h"

#include <stdio.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

struct trace_id trace_id_random(void)
{
	struct trace_id id;

	if (getrandom(id.bytes, sizeof(id.bytes), GRND_NONBLOCK) != sizeof(id.bytes)) {
		/* So early after boot that the kernel has no randomness yet. */
		uint64_t words[] = {clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_BOOTTIME) << 22 | getpid()};

		memcpy(id.bytes, words, sizeof(id.bytes));
	}
	return id;
}

bool trace_id_is_set(struct trace_id id)
{
	static const struct trace_id none;

	return memcmp(id.bytes, none.bytes, sizeof(id.bytes)) != 0;
}

struct trace_id_text trace_id_format(struct trace_id id)
{
	struct trace_id_text hex = {0};

	for (size_t i = 0; trace_id_is_set(id) && i < sizeof(id.bytes); i++)
		snprintf(hex.text + 2 * i, sizeof(hex.text) - 2 * i, "%02x", id.bytes[i]);
	return hex;
}
