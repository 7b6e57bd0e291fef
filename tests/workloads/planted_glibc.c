/* planted_glibc MODE: behaviours of newer glibc versions, on any version. It is linked statically, so that its own
 * functions stand in the C library's place.
 *   reenter  calls functions that jump back to their own entry, as a thread's first free does in glibc 2.43
 *   join     main holds a mutex, and joins a thread that wants it by waiting on a state word, as in 2.43; never ends
 *   deep     waits at a barrier seven calls below the public function; never ends */
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>

#include "tests/workloads/workload.h"

#define CONDITIONS 16
#define WAYS (CONDITIONS + 2)
#define STATE_JOINABLE 2
/* In the padding of the descriptor's header. */
#define STATE_OFFSET 0x280

pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
int way, passes;
uint64_t branch_flags;

/* On its first pass the function goes back to its entry: by the conditional branch number `way` under `branch_flags`,
 * or else by a jump of its own, or else through another function. */
#define REENTERING(name)                                                                 \
	__asm__(".text; .globl " name "; .type " name ", @function; " name ":\n"         \
		".cfi_startproc\n"                                                       \
		"incl passes(%rip); cmpl $1, passes(%rip); jne 2f\n"                     \
		".set number, 0\n"                                                       \
		".irp branch, jo,jno,jb,jae,je,jne,jbe,ja,js,jns,jp,jnp,jl,jge,jle,jg\n" \
		"cmpl $number, way(%rip); jne 1f\n"                                      \
		"pushq branch_flags(%rip); popfq; \\branch " name "; jmp 2f\n"           \
		"1: .set number, number + 1\n"                                           \
		".endr\n"                                                                \
		"cmpl $number, way(%rip); jne " name "_helper; jmp " name "\n"           \
		"2: xorl %eax, %eax; ret\n"                                              \
		".cfi_endproc; .size " name ", . - " name "\n"                           \
		".type " name "_helper, @function; " name "_helper:\n"                   \
		".cfi_startproc; jmp " name "\n"                                         \
		".cfi_endproc; .size " name "_helper, . - " name "_helper\n")

REENTERING("dallocx");
REENTERING("pthread_mutex_clocklock");
void dallocx(void *block, int flags);

/* Its first instruction that is cheap to probe is the branch itself. */
__asm__(".text; .globl sdallocx; .type sdallocx, @function; sdallocx:\n"
	".cfi_startproc; decl %esi; jne sdallocx; ret; .cfi_endproc; .size sdallocx, . - sdallocx\n");
void sdallocx(void *block, size_t rounds, int flags);

/* Every way, with every setting of the carry, parity, zero, sign and overflow flags. */
static void reenter(void)
{
	const uint64_t all_flags = 0x8c5;
	int calls = 0, repeats = 0;

	for (way = 0; way < WAYS; way++)
		for (branch_flags = 0; branch_flags <= all_flags; branch_flags++) {
			if (branch_flags & ~all_flags)
				continue;
			passes = 0;
			dallocx(&way, 0);
			passes = 0;
			pthread_mutex_clocklock(&registry_lock, CLOCK_MONOTONIC, &(struct timespec){0});
			KEEP(0);
			sdallocx(&passes, 1 + calls % 3, 0);
			repeats += passes - 1;
			calls++;
		}
	say("calls=%d\nrepeats=%d", calls, repeats);
	say("block=%p\nsized_block=%p\nmutex=%p", (void *)&way, (void *)&passes, (void *)&registry_lock);
}

/* Not through syscall(), whose callers are the program's own locks. */
static NOINLINE void wait_below(int frames, const void *word, long op, long value)
{
	if (frames > 1) {
		wait_below(frames - 1, word, op, value);
	} else {
		register long timeout __asm__("r10") = 0, mask __asm__("r9") = FUTEX_BITSET_MATCH_ANY;
		long number = SYS_futex;

		__asm__ volatile("syscall"
				 : "+a"(number)
				 : "D"(word), "S"(op), "d"(value), "r"(timeout), "r"(mask)
				 : "rcx", "r11", "memory");
	}
	KEEP(0);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
NOINLINE int pthread_timedjoin_np(pthread_t thread, void **result, const struct timespec *until)
{
	int *state = (int *)(thread + STATE_OFFSET);

	KEEP(result);
	KEEP(until);
	*state = STATE_JOINABLE;
	for (;;)
		wait_below(3, state, FUTEX_WAIT_BITSET, STATE_JOINABLE);
}

NOINLINE int pthread_barrier_wait(pthread_barrier_t *barrier)
{
	for (;;)
		wait_below(7, barrier, FUTEX_WAIT_PRIVATE, 0);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static NOINLINE void *unregister(void *unused)
{
	say("joined=%d", workload_tid());
	pthread_mutex_lock(&registry_lock);
	return unused;
}

int main(int argc, char **argv)
{
	static pthread_barrier_t barrier;
	const char *mode = argc > 1 ? argv[1] : "";
	pthread_t thread;

	if (strcmp(mode, "reenter") == 0) {
		reenter();
	} else if (strcmp(mode, "join") == 0) {
		pthread_mutex_lock(&registry_lock);
		pthread_create(&thread, NULL, unregister, NULL);
		pthread_timedjoin_np(thread, NULL, NULL);
	} else {
		workload_ready();
		pthread_barrier_wait(&barrier);
	}
	return 0;
}
