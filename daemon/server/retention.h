/* Which of a schedule's runs, or of a flight recorder's snapshots, --keep and --max-disk let go. */
#pragma once

#include "lib/settings/settings.h"

struct retained {
	uint64_t time_ns, bytes;
};

/* How many of `captures`, oldest first, must go. `growing_bytes` is the room that a run in progress needs. Without such
 * a run the newest capture never goes for its size alone. */
size_t retention_excess(const struct settings *settings, const struct retained *captures, size_t count, uint64_t now_ns,
			uint64_t growing_bytes);
