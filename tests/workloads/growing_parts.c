/* growing_parts FILE [THREADED [ROUNDS]]: grows by every kind of memory at once, and prints how much by each. With
 * THREADED the heap is a thread's own arena; if that is 2, the kernel does not list it as one mapping. The allocator's
 * own figures tell live from free. FILE is mapped, and has 256 KiB. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

#define KIB ((size_t)1024)
#define MAX_ROUNDS 64
#define BLOCKS_A_ROUND 64
#define BLOCK_BYTES (12 * KIB)
#define LARGE_BYTES (512 * KIB)
#define MAPPING_BYTES (768 * KIB)
#define STACK_USE (384 * KIB)
#define FILE_BYTES (256 * KIB)
#define ARENA_HEAP_BYTES (64 * KIB * KIB)
#define SHARED_BYTES (320 * KIB)

static const char *path;
static long rounds, threaded;
static sem_t touched;

static NOINLINE void *filled(void *memory, size_t size)
{
	if (!memory || memory == MAP_FAILED)
		abort();
	return memset(memory, 1, size);
}

static void *use_stack(void *unused)
{
	char room[STACK_USE];

	KEEP(filled(room, sizeof(room)));
	sem_post(&touched);
	for (;;)
		pause();
	return unused;
}

static void grow_outside_heap(int file)
{
	const volatile char *text = mmap(NULL, FILE_BYTES, PROT_READ, MAP_PRIVATE, file, 0);
	pthread_t thread;

	if (text == MAP_FAILED || pthread_create(&thread, NULL, use_stack, NULL) != 0)
		abort();
	sem_wait(&touched);
	for (size_t at = 0; at < FILE_BYTES; at += 4 * KIB)
		(void)text[at];
	filled(mmap(NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MAPPING_BYTES);
	filled(mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), SHARED_BYTES);
}

/* Merges the heap with a page below it, and then splits it further up. */
static void blur_heap(char *block)
{
	char *heap = block - (uintptr_t)block % ARENA_HEAP_BYTES;
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;

	if ((mmap(heap - 4 * KIB, 4 * KIB, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED && errno != EEXIST) ||
	    madvise(heap + 64 * KIB, 4 * KIB, MADV_DONTDUMP) != 0)
		abort();
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* old libraries have no mallinfo2 */

static void *grow(void *unused)
{
	static char *blocks[MAX_ROUNDS * BLOCKS_A_ROUND];
	int file = open(path, O_RDONLY | O_CLOEXEC);
	char *first = filled(malloc(1), 1);

	KEEP(first);
	if (threaded == 2)
		blur_heap(first);
	workload_ready();
	struct mallinfo before = mallinfo();

	for (long round = 0; round < rounds; round++) {
		for (long i = 0; i < BLOCKS_A_ROUND; i++)
			blocks[round * BLOCKS_A_ROUND + i] = filled(malloc(BLOCK_BYTES), BLOCK_BYTES);
		KEEP(filled(malloc(LARGE_BYTES), LARGE_BYTES));
		grow_outside_heap(file);
	}
	for (long i = 0; i < rounds * BLOCKS_A_ROUND; i++)
		if (i % 4 != 3)
			free(blocks[i]);
	struct mallinfo after = mallinfo();

	say("live_heap=%d", after.uordblks + after.hblkhd - before.uordblks - before.hblkhd);
	say("free_heap=%d", after.fordblks - before.fordblks);
	say("mappings=%zu", rounds * MAPPING_BYTES);
	say("stacks=%zu", rounds * STACK_USE);
	say("files=%zu", rounds * FILE_BYTES);
	say("shared=%zu", rounds * SHARED_BYTES);
	workload_pause("grown");
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	rounds = workload_number(argc, argv, 3, 32);
	threaded = workload_number(argc, argv, 2, 0);
	path = argv[1];
	if (!path || rounds > MAX_ROUNDS || sem_init(&touched, 0, 0) != 0)
		return 2;
	if (!threaded)
		return grow(NULL) != NULL;
	return pthread_create(&thread, NULL, grow, NULL) != 0 || pthread_join(thread, NULL) != 0;
}
