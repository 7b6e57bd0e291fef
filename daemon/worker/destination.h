/* Where a worker writes, and as whom: a capture's directory, or the home of a flight recorder's snapshots. */
#pragma once

#include "daemon/worker/capture.h"
#include "lib/control/message.h"

/* It owns nothing. */
struct destination {
	int fd;
	const char *path; /* for people */
	const Control__Orders *orders;
};

/* The free space that must stay: the configured amount, but no more than a twentieth of the file system. */
uint64_t destination_floor_bytes(const struct destination *destination);
/* Fails unless its owner may write there and the free space is above the floor. */
int destination_check(const struct destination *destination, struct error *error);

/* Gives each snapshot of one recorder a name of its own. All zeros is a new one. */
struct snapshot_series {
	uint64_t last_second;
	unsigned in_that_second;
	uint32_t count;
};

/* Saves the history as RECORDER-TIMESTAMP: in a new subdirectory of that name, or with `directly` in the destination
 * itself. The caller frees *snapshot with message_free. */
int snapshot_take(struct capture *capture, const char *recorder, struct snapshot_series *series,
		  const struct destination *destination, bool directly, Control__Capture **snapshot,
		  struct error *error);
