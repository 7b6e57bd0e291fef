/* Turns a capture that has been read into the rows of the store's tables, and sends them. */
#pragma once

#include "cli/fleet/clickhouse.h"
#include "cli/fleet/reading.h"
#include "cli/fleet/selection.h"

struct push {
	const struct fleet_reading *reading;
	const char *service, *host, *path;
	const text_list *labels; /* KEY=VALUE */

	/* The result. */
	bool was_stored; /* the store had just this already, and nothing was sent */
	uint64_t sent_bytes;
};

int push_send(struct push *push, struct clickhouse *store, struct error *error);
