/* prefixed_calls: allocates marked blocks through an allocator whose functions have PREFIX, and resizes some others.
 * Without one it has its own, under the names and with the jumps of a mimalloc that is linked in. */
#include "tests/workloads/marked_size.h"
#include "tests/workloads/small_pool.h"

#define JOIN(prefix, name) prefix##name
#define WITH(prefix, name) JOIN(prefix, name)

#ifdef PREFIX
void *WITH(PREFIX, malloc)(size_t size);
void *WITH(PREFIX, realloc)(void *block, size_t size);
void WITH(PREFIX, free)(void *block);
#define FREE_SIZED(block, size) WITH(PREFIX, free)(block)
#else
#define PREFIX mi_
#define FREE_SIZED(block, size) mi_free_size_aligned(block, size, 8)

static NOINLINE void *mi_malloc(size_t size)
{
	return pool_take(size);
}

static NOINLINE void mi_free(void *block)
{
	pool_give(block);
}

static NOINLINE void *mi_realloc(void *block, size_t size)
{
	void *larger = mi_malloc(size);

	mi_free(block);
	return larger;
}

static NOINLINE void mi_free_size(void *block, size_t size)
{
	KEEP(size);
	mi_free(block);
}

static NOINLINE void mi_free_size_aligned(void *block, size_t size, size_t alignment)
{
	KEEP(alignment);
	mi_free_size(block, size);
}
#endif

int main(void)
{
	for (int i = 0; i < MARKED_ROUNDS; i++) {
		void *marked = WITH(PREFIX, malloc)(MARKED_SIZE);
		void *other = WITH(PREFIX, realloc)(WITH(PREFIX, malloc)(1), MARKED_SIZE + 1);

		FREE_SIZED(marked, MARKED_SIZE);
		WITH(PREFIX, free)(other);
	}
	return 0;
}
