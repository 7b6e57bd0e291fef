#include "cli/term/memory.h"

#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* A library that asks for this much has believed a damaged file, and will say so when it is refused. */
#define ABSURD_BYTES (UINT64_C(64) << 30)
/* Enough for libcurl and all that it needs, or for a thread. */
#define LIBRARY_BYTES (64 * MIB)
#define MAPPED_FROM_BYTES (1 * MIB)
#define STACK_BYTES (512 * KIB)

static void (*end_process)(void);

void fail_for_lack_of_memory(void)
{
	static const char message[] = "tracectl: ran out of memory; use a machine with more memory\n";

	write_all(STDERR_FILENO, message, strlen(message));
	_exit(EXIT_FAILURE);
}

/* Our own allocators abort whatever the size. */
static void on_abort(int number)
{
	(void)number;
	if (errno == ENOMEM)   /* NOLINT(bugprone-signal-handler): reading errno is safe */
		end_process(); /* NOLINT(bugprone-signal-handler) */
}

static void require_room(size_t bytes)
{
	void *room = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (room == MAP_FAILED)
		end_process();
	else
		munmap(room, bytes);
}

/* A stack that cannot grow later, because the heap has taken all the address space, would be a crash. */
static __attribute__((noinline)) void grow_stack(void)
{
	volatile char room[STACK_BYTES];

	room[0] = 0;
	(void)room[0];
}

void memory_watch(void (*end)(void))
{
	struct rlimit space, stack;

	end_process = end;
	/* Left to itself, glibc moves ever larger arrays into its heap, where each that grows leaves a hole behind. */
	mallopt(M_MMAP_THRESHOLD, MAPPED_FROM_BYTES);
	mallopt(M_TRIM_THRESHOLD, 8 * MAPPED_FROM_BYTES);
	signal(SIGABRT, on_abort);
	if (getrlimit(RLIMIT_AS, &space) < 0 || space.rlim_cur == RLIM_INFINITY ||
	    getrlimit(RLIMIT_STACK, &stack) < 0 || stack.rlim_cur < 4 * STACK_BYTES)
		return;
	require_room(2 * STACK_BYTES);
	grow_stack();
}

void *memory_checked(void *memory, size_t bytes)
{
	if (!memory && bytes > 0 && bytes < ABSURD_BYTES && end_process)
		end_process();
	return memory;
}

void memory_suspect(void)
{
	if (end_process)
		require_room(LIBRARY_BYTES);
}
