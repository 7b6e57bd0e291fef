// Takes a lock before a global one in one thread, and a lock at the same address after it in another.
//	reused_locks heap|stack|thread-stack one|two
// With "two" they are two objects that have the address in turn. With "one" it is a true inversion.
#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <thread>

#include "tests/workloads/workload.h"

static std::mutex catalogue;

struct Item {
	char header[3000];
	std::mutex mutex;
};

static NOINLINE void publish(Item *item)
{
	std::lock_guard<std::mutex> first(item->mutex), second(catalogue);
}

static NOINLINE void withdraw(Item *item)
{
	std::lock_guard<std::mutex> first(catalogue), second(item->mutex);
}

// Both threads are alive before either order is taken, but they take turns, so that the program ends.
static void use_both_ways(Item *item)
{
	std::atomic<bool> published{false};
	std::thread later([&] {
		while (!published)
			usleep(1000);
		withdraw(item);
	});

	std::thread(publish, item).join();
	published = true;
	later.join();
}

static NOINLINE void use(Item *item, void (*action)(Item *), const char *key)
{
	say("%s=%p", key, (void *)item);
	if (action)
		std::thread(action, item).join();
	else
		use_both_ways(item);
}

static NOINLINE void use_local(void (*action)(Item *), const char *key)
{
	Item item;

	use(&item, action, key);
}

static void use_new(const char *place, void (*action)(Item *), const char *key)
{
	if (strcmp(place, "heap") == 0)
		use(std::make_unique<Item>().get(), action, key);
	else if (strcmp(place, "stack") == 0)
		use_local(action, key);
	else
		std::thread(use_local, action, key).join();
}

int main(int, char **argv)
{
	if (strcmp(argv[2], "one") == 0) {
		use_new(argv[1], nullptr, "first");
		return 0;
	}
	use_new(argv[1], publish, "first");
	use_new(argv[1], withdraw, "second");
	KEEP(0);
}
