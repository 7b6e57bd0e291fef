/* stack_shapes: allocates and sleeps under each kind of frame that is hard to walk or to name. The size of the block
 * tells the shape. Then a thread waits for a lock, within a call that has a return probe if the pthread zone is on. */
#include <alloca.h>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <sys/mman.h>
#include <thread>

#include "tests/workloads/workload.h"

namespace shop
{
std::mutex inventory_lock;
void *volatile last_block;

template <typename Item> struct Cart {
	NOINLINE static void add(size_t size)
	{
		last_block = new Item[size];
		usleep(1000);
		KEEP(0);
	}
};

NOINLINE void restock()
{
	std::lock_guard<std::mutex> guard(inventory_lock);

	KEEP(0);
}
} // namespace shop

extern "C" {
static NOINLINE void leaf(size_t size)
{
	shop::Cart<char>::add(size);
	KEEP(0);
}

static NOINLINE void with_alloca(size_t size)
{
	KEEP(alloca(size));
	leaf(size);
	KEEP(0);
}

static NOINLINE void realigned(size_t size)
{
	alignas(64) char buffer[64];

	KEEP(buffer);
	KEEP(alloca(size));
	leaf(size);
	KEEP(0);
}

static NOINLINE void on_signal(int)
{
	leaf(1004);
	KEEP(0);
}

static NOINLINE void signalled()
{
	raise(SIGUSR1);
	KEEP(0);
}

static NOINLINE int compare(const void *, const void *)
{
	leaf(1005);
	return 0;
}

static NOINLINE void recurse(int depth, size_t size)
{
	depth ? recurse(depth - 1, size) : leaf(size);
	KEEP(0);
}

/* Code made at run time, which calls the function in rsi. */
static NOINLINE void run_generated(char *at, const char *code, size_t size)
{
	memcpy(at, code, strlen(code) + 1);
	reinterpret_cast<void (*)(size_t, void (*)(size_t))>(at)(size, leaf);
	KEEP(0);
}
}

static bool sleeps_on_futex(int tid)
{
	char text[64];

	snprintf(text, sizeof(text), "/proc/self/task/%d/syscall", tid);
	int fd = open(text, O_RDONLY);
	bool sleeps = read(fd, text, 4) == 4 && memcmp(text, "202 ", 4) == 0;

	close(fd);
	return sleeps;
}

static void contend()
{
	volatile int tid = 0;

	shop::inventory_lock.lock();
	std::thread waiter([&tid] {
		tid = workload_tid();
		shop::restock();
		KEEP(0);
	});
	while (!sleeps_on_futex(tid))
		usleep(200);
	shop::inventory_lock.unlock();
	waiter.join();
}

int main()
{
	char *page = static_cast<char *>(
		mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	char path[64], pair[2] = {};

	signal(SIGUSR1, on_signal);
	workload_ready();
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	int map = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);

	dprintf(map, "%jx 10 LazyCompile:*render page.js:7\n", reinterpret_cast<uintmax_t>(page));
	leaf(1001);
	with_alloca(1002);
	realigned(1003);
	signalled();
	qsort(pair, 2, 1, compare);
	recurse(100, 1006);
	recurse(300, 1007);
	/* push rbp; mov rbp, rsp; call rsi; pop rbp; ret */
	run_generated(page, "\x55\x48\x89\xe5\xff\xd6\x5d\xc3", 1008);
	/* The same with xor ebp, ebp: there is no frame pointer to follow, and no name in the map. */
	run_generated(page + 64, "\x55\x31\xed\xff\xd6\x5d\xc3", 1009);
	contend();
	workload_pause("done");
	return unlink(path) < 0;
}
