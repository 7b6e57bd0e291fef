/* usage: kernel_waits MODE. For half a second it waits for something inside the kernel.
 *   sync, direct, fault  syncs the file "data", reads it past the page cache, or touches its pages through a mapping
 *   grow                 keeps taking anonymous memory
 *   inode                two threads write to that file, which one at a time can
 *   spin                 computes
 *   rival                computes on one CPU with a child named "rival"
 *   shared               two processes contend for a mutex, which each has mapped at another address */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sockets.h"

#define PAGE 4096
#define FILE_BYTES (32 << 20)
#define WORK_NS 500000000

static uint64_t end_ns;
static int fd;
static _Alignas(PAGE) char block[1 << 20];

static void begin(void)
{
	workload_ready();
	end_ns = workload_now_ns() + WORK_NS;
}

static bool goes_on(void)
{
	return workload_now_ns() < end_ns;
}

static long random_page(void)
{
	return random() % (FILE_BYTES / PAGE) * PAGE;
}

static void make_file(void)
{
	fd = MUST(open("data", O_RDWR | O_CREAT, 0600));
	memset(block, 1, sizeof(block));
	for (int done = 0; done < FILE_BYTES; done += sizeof(block)) {
		MUST(write(fd, block, sizeof(block)));
		MUST(fdatasync(fd));
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	}
}

static void sync_file(void)
{
	fd = MUST(open("data", O_RDWR | O_CREAT, 0600));
	for (begin(); goes_on(); MUST(fdatasync(fd)))
		MUST(pwrite(fd, block, PAGE, 0));
}

static void read_directly(void)
{
	make_file();
	fd = MUST(open("data", O_RDONLY | O_DIRECT));
	for (begin(); goes_on();)
		MUST(pread(fd, block, PAGE, random_page()));
}

/* Among so many mappings that the kernel's tree of them has several levels. */
static void fault(void)
{
	char *pages = NULL;

	make_file();
	for (int i = 0; i < 600; i++) {
		KEEP(mmap(NULL, PAGE, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
		if (i == 300)
			pages = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
	}
	madvise(pages, FILE_BYTES, MADV_RANDOM);
	for (begin(); goes_on();)
		(void)((volatile char *)pages)[random_page()];
}

static void grow(void)
{
	char *pages = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	begin();
	for (int at = 0; at < FILE_BYTES && goes_on(); at += PAGE)
		pages[at] = 1;
}

static void *write_file(void *unused)
{
	while (goes_on())
		MUST(pwrite(fd, block, sizeof(block), 0));
	return unused;
}

static void use_one_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	MUST(sched_setaffinity(0, sizeof(cpus), &cpus));
}

/* A waiter spins while the holder runs on another CPU. */
static void write_in_two_threads(void)
{
	pthread_t other;

	use_one_cpu();
	fd = MUST(open("data", O_RDWR | O_CREAT, 0600));
	begin();
	pthread_create(&other, NULL, write_file, NULL);
	write_file(NULL);
	pthread_join(other, NULL);
}

static void spin(void)
{
	for (begin(); goes_on();)
		continue;
}

static void spin_beside_rival(void)
{
	use_one_cpu();
	pid_t rival = MUST(fork());

	if (rival == 0) {
		prctl(PR_SET_NAME, "rival");
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (;;)
			KEEP(0);
	}
	say("rival=%d", rival);
	spin();
	kill(rival, SIGKILL);
}

static void share_mutex(void)
{
	pthread_mutexattr_t attributes;

	fd = MUST(open("data", O_RDWR | O_CREAT, 0600));
	MUST(ftruncate(fd, PAGE));
	pthread_mutex_t *mutex = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(mutex, &attributes);
	begin();
	pid_t child = MUST(fork());

	if (child == 0)
		mutex = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	while (goes_on()) {
		pthread_mutex_lock(mutex);
		usleep(10000);
		pthread_mutex_unlock(mutex);
		usleep(1000);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{"sync", sync_file},
		{"direct", read_directly},
		{"fault", fault},
		{"grow", grow},
		{"spin", spin},
		{"inode", write_in_two_threads},
		{"rival", spin_beside_rival},
		{"shared", share_mutex},
	};

	for (size_t i = 0; argc > 1 && i < sizeof(modes) / sizeof(*modes); i++)
		if (strcmp(argv[1], modes[i].name) == 0) {
			modes[i].run();
			return 0;
		}
	return 2;
}
