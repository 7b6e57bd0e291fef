/* accesses [ROUNDS]: loads, stores and atomic instructions at known addresses, in old threads and new ones. */
#include <pthread.h>

#include "tests/workloads/workload.h"

volatile int watched;
long hits;
struct {
	long first, second, third;
} table;
static __thread long own;
static pthread_barrier_t start;
static long rounds;

/* In assembly, so that each instruction is the one that a test expects. */
NOINLINE static void touch_each_kind(long index)
{
	long *pointer = (long *)&table.third, value = 1;

	table.third = (long)&table.first;
	__asm__ volatile("movw $7, (%[table], %[index], 8)\n" /* a store to `second` */
			 "addl $1, %[watched]\n"              /* a load and a store */
			 "mov (%[pointer]), %[pointer]\n"     /* a load that overwrites its address */
			 "nop\n"
			 "lock xadd %[value], %[hits]\n"
			 "lock orq $0, %[hits]\n" /* neither of these has two neighbours */
			 "nop\n"
			 "mov %[value], %[own]\n"
			 : [pointer] "+r"(pointer), [value] "+r"(value), [watched] "+m"(watched), [hits] "+m"(hits),
			   [own] "=m"(own)
			 : [table] "r"(&table), [index] "r"(index)
			 : "memory");
}

/* The instruction after the store is reached by a branch too. */
NOINLINE static void touch_sometimes(long wanted)
{
	__asm__ volatile("test %1, %1\n jz 1f\n movq %1, %0\n 1: nop" : "=m"(table.first) : "r"(wanted));
}

NOINLINE static void clear_by_string(void *memory, size_t size)
{
	__asm__ volatile("rep stosb" : "+D"(memory), "+c"(size) : "a"(0) : "memory");
}

NOINLINE static void store_watched(int value)
{
	watched = value;
}

NOINLINE static int load_watched(void)
{
	return watched;
}

NOINLINE static void count_hit(void)
{
	__atomic_fetch_add(&hits, 1, __ATOMIC_SEQ_CST);
}

static void *work(void *wait)
{
	if (wait)
		pthread_barrier_wait(&start);
	for (long i = 0; i < rounds; i++) {
		store_watched(0x1234);
		KEEP(load_watched());
		count_hit();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t old, new;
	char text[16];

	rounds = workload_number(argc, argv, 1, 0);
	pthread_barrier_init(&start, NULL, 2);
	pthread_create(&old, NULL, work, &start);
	say("watched=%p\nhits=%p\ntable=%p\nown=%p", &watched, &hits, &table, &own);
	workload_ready();
	pthread_create(&new, NULL, work, NULL);
	work(&start);
	pthread_join(old, NULL);
	pthread_join(new, NULL);
	if (rounds)
		return 0;
	touch_each_kind(1);
	touch_sometimes(0);
	touch_sometimes(1);
	touch_sometimes(0);
	clear_by_string(text, sizeof(text));
	return 0;
}
