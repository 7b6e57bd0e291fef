/* Finds goroutines that are parked on a semaphore, as a mutex's waiters are, without going through all the others.
 * The runtime keeps them in a hash table (runtime.semtable). Each bucket has a tree with a node for each address, and
 * each node begins the list of that address's waiters. All of it may change while it is read. */
#include "daemon/worker/runtimes/go/go.h"

#define BUCKETS 251
#define BUCKET_WORDS 8
#define BUCKET_TREE 1
#define MAX_WAITERS_OF_ONE 32

/* The words of a waiter (runtime.sudog). */
#define WAITER_GOROUTINE 0
#define WAITER_RIGHT 1
#define WAITER_LEFT 2
#define WAITER_WORDS 10

size_t go_find_waiters(const struct runtime *runtime, uint64_t seed, uint64_t goroutines[GO_MAX_WAITERS])
{
	const struct go_runtime *go = runtime->state;
	uint64_t table[BUCKETS][BUCKET_WORDS], nodes[BUCKETS + 2 * GO_MAX_WAITERS], waiter[WAITER_WORDS];
	size_t node_count = 0, count = 0;

	if (!go->semaphores || !runtime_read(runtime, go->semaphores, table, sizeof(table)))
		return 0;
	for (size_t i = 0; i < BUCKETS; i++)
		nodes[node_count++] = table[(seed + i) % BUCKETS][BUCKET_TREE];
	for (size_t i = 0; i < node_count && count < GO_MAX_WAITERS; i++) {
		uint64_t next = nodes[i];

		for (size_t taken = 0; taken < MAX_WAITERS_OF_ONE && count < GO_MAX_WAITERS &&
				       runtime_read(runtime, next, waiter, sizeof(waiter));
		     taken++) {
			goroutines[count++] = waiter[WAITER_GOROUTINE];
			next = waiter[go->version->waiter_next / sizeof(*waiter)];
			if (taken > 0)
				continue;
			nodes[node_count++] = waiter[WAITER_RIGHT];
			nodes[node_count++] = waiter[WAITER_LEFT];
		}
	}
	return count;
}
