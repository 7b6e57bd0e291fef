/* rust_calls pool|malloc: the calls of prefixed_calls.c, through a global allocator with the symbols and arguments that
 * rustc gives one. It has a pool of its own, or passes the calls on. */
#include <string.h>

#include "tests/workloads/marked_size.h"
#include "tests/workloads/small_pool.h"

#ifdef MANGLED
#define RUST(length, name) __asm__("_RNvCs1Y7DaGC1cwg_7___rustc" #length "_" name)
#else
#define RUST(length, name) __asm__(name)
#endif

static int has_pool;

static NOINLINE void *allocate(size_t size, size_t alignment) RUST(12, "__rust_alloc");
static NOINLINE void release(void *block, size_t size, size_t alignment) RUST(14, "__rust_dealloc");
static NOINLINE void *resize(void *block, size_t size, size_t alignment, size_t new_size) RUST(14, "__rust_realloc");

static void *allocate(size_t size, size_t alignment)
{
	KEEP(alignment);
	return has_pool ? pool_take(size) : malloc(size);
}

static void release(void *block, size_t size, size_t alignment)
{
	KEEP(size + alignment);
	if (has_pool)
		pool_give(block);
	else
		free(block);
}

static void *resize(void *block, size_t size, size_t alignment, size_t new_size)
{
	void *larger = allocate(new_size, alignment);

	release(block, size, alignment);
	return larger;
}

int main(int argc, char **argv)
{
	has_pool = argc > 1 && strcmp(argv[1], "pool") == 0;
	for (int i = 0; i < MARKED_ROUNDS; i++) {
		void *marked = allocate(MARKED_SIZE, 8), *other = resize(allocate(1, 8), 1, 8, MARKED_SIZE + 1);

		release(marked, MARKED_SIZE, 8);
		release(other, MARKED_SIZE + 1, 8);
	}
	return 0;
}
