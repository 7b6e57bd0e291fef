/* Does what a return probe would break, and prints what happened. The output is the same in every run.
 * Threads are inside probed calls, blocked or busy, all through the pause called "halfway". */
#include <atomic>
#include <execinfo.h>
#include <mutex>
#include <new>
#include <pthread.h>
#include <semaphore.h>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/workloads/workload.h"

namespace
{
struct Witness {
	const char *name;
	~Witness()
	{
		say("destroyed in %s", name);
	}
};

std::mutex guarded;
pthread_cond_t never = PTHREAD_COND_INITIALIZER;
sem_t entered, empty;
std::atomic<bool> busy{true};

void *wait_on_condition(void *)
{
	Witness witness{"pthread_cond_wait"};
	std::lock_guard<std::mutex> guard(guarded);

	sem_post(&entered);
	for (;;)
		pthread_cond_wait(&never, guarded.native_handle());
}

void *wait_on_semaphore(void *)
{
	Witness witness{"sem_wait"};

	sem_post(&entered);
	for (;;)
		sem_wait(&empty);
}

void *wait_for_thread(void *other)
{
	Witness witness{"pthread_join"};

	sem_post(&entered);
	pthread_join(*static_cast<pthread_t *>(other), nullptr);
	return nullptr;
}

pthread_t start(void *(*routine)(void *), void *argument)
{
	pthread_t thread;

	pthread_create(&thread, nullptr, routine, argument);
	sem_wait(&entered);
	return thread;
}

void cancel(pthread_t thread)
{
	void *result;

	pthread_cancel(thread);
	pthread_join(thread, &result);
	say("cancelled: %d", result == PTHREAD_CANCELED);
}

void throw_through_call_once()
{
	static std::once_flag once;

	try {
		std::call_once(once, [] {
			void *frames[64];

			say("frames under call_once: %d", backtrace(frames, 64));
			throw std::runtime_error("from call_once");
		});
	} catch (const std::exception &error) {
		say("caught %s", error.what());
	}
	std::call_once(once, [] { say("call_once ran again"); });
}

void throw_through_new()
{
	try {
		void *block = operator new(PTRDIFF_MAX);

		KEEP(block);
		operator delete(block);
	} catch (const std::bad_alloc &) {
		say("caught bad_alloc");
	}
}

void keep_busy()
{
	static std::mutex hot;

	while (busy) {
		std::lock_guard<std::mutex> guard(hot);
		std::vector<char> block(100);

		KEEP(block.data());
	}
}
} // namespace

int main()
{
	sem_init(&entered, 0, 0);
	sem_init(&empty, 0, 0);
	dprintf(STDERR_FILENO, "pid=%d\n", getpid());
	workload_ready();

	pthread_t on_condition = start(wait_on_condition, nullptr), on_semaphore = start(wait_on_semaphore, nullptr);
	pthread_t joining = start(wait_for_thread, &on_semaphore);
	std::thread first(keep_busy), second(keep_busy);

	/* Only the wait lets go of the mutex. */
	guarded.lock();
	guarded.unlock();
	workload_pause("halfway");
	busy = false;
	first.join();
	second.join();

	cancel(joining);
	cancel(on_semaphore);
	cancel(on_condition);
	say("the guard let go: %d", guarded.try_lock());
	throw_through_call_once();
	throw_through_new();
	say("finished");
	return 0;
}
