/* The requests of event loops: follows each from look to look, and gives it REPLY_WAIT entries. It makes no system
 * call.
 *
 * A look sees a request with a chance that grows with its length, so each sighting stands for the time since the look
 * before. That makes the total unbiased, however short the requests are. */
#pragma once

#include "daemon/worker/stream/resources.h"

#define NAGLE_FLAGS (WAIT_NAGLE | WAIT_PEER_NAGLE)

struct traced_request {
	uint64_t id;
	uint64_t resource_key;
	uint32_t tid;
	struct connection_args seen; /* at the last look, with the flags of all */
	int64_t began_ns;            /* negative if that was before the capture */
	uint64_t seen_ns, told_ns, stands_for_ns;
	uint64_t look; /* the last that saw it */
};

struct requests {
	struct resources *resources;
	struct map by_resource; /* struct traced_request */
	struct map by_loop;     /* the resource's key of the request that matters most to each RESOURCE_POLL */
	uint64_t last_id, look;
	uint64_t tick_ns; /* of the kernel's clock for TCP */
};

void requests_init(struct requests *requests, struct resources *resources, uint64_t tick_ns);
void requests_free(struct requests *requests);

/* Takes a RECORD_CONNECTION of a loop that this thread runs. */
void requests_see(struct requests *requests, const struct connection_args *connection, uint32_t tid);
void requests_end_look(struct requests *requests, uint64_t since_last_ns);
/* NULL if the loop awaits nothing. It holds until the next look. */
const struct traced_request *requests_of_loop(const struct requests *requests, uint64_t loop_key);
/* Tells of all that are pending. */
void requests_emit_pending(struct requests *requests);
