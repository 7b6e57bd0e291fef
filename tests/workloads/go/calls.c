// clang-format off
//go:build cgo
//  clang-format on

/* The C side of cgo.go. Its thread-local variable moves the place where Go keeps the current goroutine. */
#include <pthread.h>

void enterGo(void);
void spin_in_c(void);
void call_back(void);
void call_back_on_thread(void);

static __thread volatile long counts[4];

void spin_in_c(void)
{
	for (int i = 0; i < 1000; i++)
		counts[0] += i;
}

__attribute__((noinline)) void call_back(void)
{
	enterGo();
	counts[1]++;
}

static void *thread_of_c(void *unused)
{
	call_back();
	return unused;
}

void call_back_on_thread(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, thread_of_c, NULL) == 0)
		pthread_join(thread, NULL);
}
