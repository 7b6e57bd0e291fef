#include "daemon/worker/stream/requests.h"

#define MAX_REQUESTS 8192
#define TELLING_PERIOD_NS (250 * NS_PER_MS)
/* A request of unknown age that is seen this early may have been there before the capture. */
#define FIRST_LOOKS_NS (100 * NS_PER_MS)
/* After a longer pause the zone has been off, and a sighting does not stand for that time. */
#define LONGEST_GAP_NS (5 * NS_PER_SEC)

void requests_init(struct requests *requests, struct resources *resources, uint64_t tick_ns)
{
	*requests = (struct requests){.resources = resources,
				      .by_resource = MAP_OF(struct traced_request),
				      .by_loop = MAP_OF(uint64_t),
				      .tick_ns = tick_ns};
}

void requests_free(struct requests *requests)
{
	map_free(&requests->by_resource);
	map_free(&requests->by_loop);
}

static uint64_t now_of(const struct requests *requests)
{
	return requests->resources->slicer->now_ns;
}

static void tell(struct requests *requests, struct traced_request *request, enum reply_state state, uint64_t end_ns)
{
	struct resources *resources = requests->resources;
	uint64_t id = resources_use(resources, resources_get(resources, request->resource_key));

	request->told_ns = now_of(requests);
	if (id == 0)
		return;
	slicer_emit(resources->slicer,
		    (struct entry){ENTRY_OF(REPLY_WAIT, .request = request->id, .resource = id, .state = state,
					    .flags = request->seen.flags, .age = now_of(requests) - request->began_ns,
					    .length = end_ns - request->began_ns, .stands_for = request->stands_for_ns),
				   .tid = request->tid});
}

/* It ended between two looks. A look falls on average in the middle of a short request, and half a period before the
 * end of a long one. */
static uint64_t likely_end(const struct requests *requests, const struct traced_request *request)
{
	return request->seen_ns + MIN(request->seen_ns - request->began_ns, (now_of(requests) - request->seen_ns) / 2);
}

/* If nothing has been sent since, the socket still knows when the reply came, though only to a tick. */
static uint64_t reply_time(const struct requests *requests, const struct traced_request *request,
			   const struct connection_args *now)
{
	uint64_t gap_ns = now_of(requests) - request->seen_ns;

	if (now->received == request->seen.received || now->sent != request->seen.sent ||
	    request->seen_ns - request->began_ns < gap_ns)
		return likely_end(requests, request);
	return now_of(requests) - MIN(now->received_ago_ticks * requests->tick_ns, gap_ns);
}

static bool is_same_request(const struct connection_args *old, const struct connection_args *new)
{
	return old->sign == new->sign && old->action == new->action && old->received == new->received &&
	       (!(old->flags & NAGLE_FLAGS) || (new->flags &NAGLE_FLAGS));
}

static void begin(struct requests *requests, const struct connection_args *connection, uint32_t tid, int64_t began_ns)
{
	if (connection->sign == REQUEST_NONE || requests->by_resource.count >= MAX_REQUESTS)
		return;
	*(struct traced_request *)map_put(&requests->by_resource, connection->resource.key, NULL) =
		(struct traced_request){
			.id = ++requests->last_id,
			.resource_key = connection->resource.key,
			.tid = tid,
			.seen = *connection,
			.began_ns = began_ns,
			.seen_ns = now_of(requests),
			.told_ns = now_of(requests),
			.look = requests->look,
		};
}

static void go_on(struct requests *requests, struct traced_request *request, const struct connection_args *connection)
{
	uint32_t flags = request->seen.flags | connection->flags;
	uint64_t loop_key = connection->loop_key ?: request->seen.loop_key;

	if (connection->sent != request->seen.sent)
		flags |= WAIT_SENT_AGAIN;
	request->seen = *connection;
	request->seen.flags = flags;
	request->seen.loop_key = loop_key;
	request->seen_ns = now_of(requests);
	request->look = requests->look;
}

void requests_see(struct requests *requests, const struct connection_args *connection, uint32_t tid)
{
	struct traced_request *request = map_get(&requests->by_resource, connection->resource.key);
	int64_t now_ns = (int64_t)now_of(requests), began_ns = now_ns - (int64_t)connection->sent_ago_ns;

	if (request && is_same_request(&request->seen, connection)) {
		go_on(requests, request, connection);
		return;
	}
	if (!connection->sent_ago_ns && now_ns < (int64_t)FIRST_LOOKS_NS)
		began_ns = -1;
	if (request) {
		/* A peer that is an event loop has read the request, and shows no more than that. */
		bool is_read = request->seen.sign == REQUEST_PENDING && connection->sign == REQUEST_POSSIBLE;

		if (request->seen.sign == REQUEST_PENDING)
			tell(requests, request, REPLY_RECEIVED, reply_time(requests, request, connection));
		if (!is_read && connection->sign == REQUEST_POSSIBLE)
			began_ns = -1;
		map_remove(&requests->by_resource, connection->resource.key);
	}
	begin(requests, connection, tid, began_ns);
}

/* The longest wait, but one that began before the capture may need no reply at all. */
static bool matters_more(const struct traced_request *a, const struct traced_request *b)
{
	if ((a->began_ns < 0) != (b->began_ns < 0))
		return b->began_ns < 0;
	return a->began_ns < b->began_ns;
}

static void offer_to_loop(struct requests *requests, const struct traced_request *request)
{
	if (!request->seen.loop_key || (request->seen.flags & WAIT_SENT_AGAIN))
		return;
	const struct traced_request *chosen = requests_of_loop(requests, request->seen.loop_key);

	if (!chosen || matters_more(request, chosen))
		*(uint64_t *)map_put(&requests->by_loop, request->seen.loop_key, NULL) = request->resource_key;
}

void requests_end_look(struct requests *requests, uint64_t since_last_ns)
{
	VEC(uint64_t) closed = {};

	map_free(&requests->by_loop);
	MAP_FOREACH(struct traced_request, request, &requests->by_resource) {
		bool is_certain = request->seen.sign == REQUEST_PENDING;

		if (request->look != requests->look) {
			/* A connection that came and went within the capture was made for one request. */
			if (is_certain || request->began_ns >= 0)
				tell(requests, request, REPLY_CLOSED, likely_end(requests, request));
			vec_push(&closed, request->resource_key);
			continue;
		}
		request->stands_for_ns += MIN(since_last_ns, LONGEST_GAP_NS);
		if (!is_certain)
			continue;
		offer_to_loop(requests, request);
		if (now_of(requests) >= request->told_ns + TELLING_PERIOD_NS)
			tell(requests, request, REPLY_PENDING, request->seen_ns);
	}
	VEC_FOREACH(key, &closed)
		map_remove(&requests->by_resource, *key);
	vec_free(&closed);
	requests->look++;
}

const struct traced_request *requests_of_loop(const struct requests *requests, uint64_t loop_key)
{
	const uint64_t *key = map_get(&requests->by_loop, loop_key);

	return key ? map_get(&requests->by_resource, *key) : NULL;
}

void requests_emit_pending(struct requests *requests)
{
	MAP_FOREACH(struct traced_request, request, &requests->by_resource)
		if (request->seen.sign == REQUEST_PENDING)
			tell(requests, request, REPLY_PENDING, request->seen_ns);
}
