/* busy_heap MODE SIZE THREADS: each thread serves requests that allocate nonstop, until the input ends. Every request
 * has two short-lived blocks, and replaces one in a full cache. One in 250 also does what MODE says: leak     keeps a
 * block of SIZE bytes, in `journal` wrapped  the same, with every block from a wrapper of malloc handoff  the same as
 * leak, just after `borrow` has freed a block of that size pool     grows a pool outside the heap by SIZE bytes, while
 * `archive` replaces the oldest block of a long queue level    replaces that block, and nothing grows */
#include "tests/workloads/workload.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#define CACHED 10000
#define QUEUED 60000
#define COMMON_SIZE 168
#define RARE_ONE_IN 250
#define POOL_BYTES (1UL << 30)
#define MOST_THREADS 8

struct server {
	uint64_t random, queued, pooled;
	char *pool;
	void *cache[CACHED], *queue[QUEUED];
};

static struct server servers[MOST_THREADS];
static const char *mode;
static size_t rare_size;
static bool is_wrapped;
static pthread_barrier_t filled;

static uint64_t draw(struct server *server, uint64_t limit)
{
	server->random = server->random * 6364136223846793005 + 1442695040888963407;
	return (server->random >> 33) % limit;
}

NOINLINE static void *try_allocate(size_t size)
{
	void *block = malloc(size);

	KEEP(0);
	return block;
}

NOINLINE static void *must_allocate(size_t size)
{
	void *block = try_allocate(size);

	if (!block)
		abort();
	return block;
}

static inline __attribute__((always_inline)) void *filled_block(size_t size, int byte)
{
	void *block = is_wrapped ? must_allocate(size) : malloc(size);

	memset(block, byte, size);
	KEEP(block);
	return block;
}

NOINLINE static void decode(struct server *server)
{
	void *head = filled_block(COMMON_SIZE, 'h'), *body = filled_block(24 + draw(server, 700), 'b');

	free(body);
	free(head);
	KEEP(0);
}

NOINLINE static void refresh(void **slot)
{
	free(*slot);
	*slot = filled_block(COMMON_SIZE, 'c');
}

NOINLINE static void archive(struct server *server)
{
	void **slot = &server->queue[server->queued++ % QUEUED], *old = *slot;

	*slot = filled_block(rare_size, 'q');
	free(old);
	KEEP(0);
}

NOINLINE static void borrow(void)
{
	free(filled_block(rare_size, 'j'));
	KEEP(0);
}

NOINLINE static void journal(void)
{
	filled_block(rare_size, 'j');
}

static void do_rare_work(struct server *server)
{
	if (strcmp(mode, "handoff") == 0)
		borrow();
	if (!server->queued) {
		journal();
		return;
	}
	archive(server);
	if (server->pool && server->pooled + rare_size <= POOL_BYTES) {
		memset(server->pool + server->pooled, 'p', rare_size);
		server->pooled += rare_size;
	}
}

static void fill(struct server *server)
{
	bool has_pool = strcmp(mode, "pool") == 0;

	for (size_t i = 0; i < CACHED; i++)
		refresh(&server->cache[i]);
	for (size_t i = 0; i < QUEUED && (has_pool || strcmp(mode, "level") == 0); i++)
		archive(server);
	if (has_pool)
		server->pool = mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (server->pool == MAP_FAILED)
		abort();
}

static void *serve(void *context)
{
	struct server *server = context;

	fill(server);
	pthread_barrier_wait(&filled);
	for (;;) {
		decode(server);
		refresh(&server->cache[draw(server, CACHED)]);
		for (int i = 0; i < 1000; i++)
			KEEP(i);
		if (draw(server, RARE_ONE_IN) == 0)
			do_rare_work(server);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	long threads = workload_number(argc, argv, 3, 1);
	pthread_t thread;

	if (argc < 3 || threads > MOST_THREADS)
		return 2;
	mode = argv[1];
	rare_size = workload_number(argc, argv, 2, 0);
	is_wrapped = strcmp(mode, "wrapped") == 0;
	pthread_barrier_init(&filled, NULL, threads + 1);
	for (long i = 0; i < threads; i++) {
		servers[i].random = i;
		pthread_create(&thread, NULL, serve, &servers[i]);
	}
	pthread_barrier_wait(&filled);
	workload_ready();
	_exit(0);
}
