/* Says whether the return address of a call of pthread_mutex_lock is replaced, by looking at the stack of a thread that
 * is blocked in one. */
#include <pthread.h>

#include "tests/workloads/workload.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
const uintptr_t *volatile slot; /* where the call will put its return address */

void lock_in_plain_view(pthread_mutex_t *mutex), after_the_call(void);
__asm__(".text\n"
	"lock_in_plain_view: push %rax\n"
	"lea -8(%rsp), %rax\n"
	"mov %rax, slot(%rip)\n"
	"call pthread_mutex_lock@plt\n"
	"after_the_call: pop %rcx\n"
	"ret\n");

static void *wait_for_lock(void *result)
{
	lock_in_plain_view(&lock);
	return result;
}

int main(void)
{
	const volatile int *word = (const volatile int *)&lock;
	pthread_t thread;

	pthread_mutex_lock(&lock);
	if (pthread_create(&thread, NULL, wait_for_lock, NULL) != 0)
		return 1;
	while (*word < 2) /* it has found the lock taken */
		usleep(1000);
	say("replaced=%d", *slot != (uintptr_t)after_the_call);
	return 0;
}
