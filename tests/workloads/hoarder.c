/* usage: hoarder MODE [ROUNDS]. Makes mappings, descriptors, threads or pages. Functions called keep_* keep what they
 * make, and those called drop_* release it. It pauses at "done" with all that it has kept. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/workloads/workload.h"

#define PAGE 4096L
#define HUGE_PAGE (512 * PAGE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define WRITABLE (PROT_READ | PROT_WRITE)

static long must(long result)
{
	if (result == -1) {
		perror("hoarder");
		exit(1);
	}
	return result;
}

static char *map(void *address, size_t size, int flags, int fd)
{
	return (char *)must((long)mmap(address, size, WRITABLE, flags, fd, 0));
}

/* A function whose frame stays on the stack while it runs the statements. */
#define STEP(name, ...)                 \
	static NOINLINE void name(void) \
	{                               \
		__VA_ARGS__;            \
		KEEP(0);                \
	}

static int file;
static char *vector, *far_away = (char *)0x200000000000;
static long vector_size = PAGE;

STEP(keep_anonymous, map(NULL, 3 * PAGE - 1, ANONYMOUS, -1))
STEP(keep_file, map(NULL, 2 * PAGE, MAP_PRIVATE, file))
STEP(keep_shared, map(NULL, 5 * PAGE, MAP_SHARED | MAP_ANONYMOUS, -1))
STEP(keep_middle, char *range = map(NULL, 8 * PAGE, ANONYMOUS, -1); munmap(range, PAGE);
     munmap(range + 5 * PAGE, 3 * PAGE))
STEP(keep_at_hint, far_away = map(far_away, PAGE, ANONYMOUS, -1) + 2 * PAGE)
STEP(keep_break, must((long)sbrk(7 * PAGE)); must((long)sbrk(-PAGE)))
STEP(keep_by_resizing, vector = (char *)must((long)mremap(vector, vector_size, vector_size + 9 * PAGE, MREMAP_MAYMOVE));
     vector_size += 9 * PAGE)
STEP(drop_anonymous, munmap(map(NULL, 3 * PAGE, ANONYMOUS, -1), 3 * PAGE))
/* The kernel aligns these for huge pages. */
STEP(drop_aligned, char *first = map(NULL, HUGE_PAGE, ANONYMOUS, -1), *second = map(NULL, 2 * HUGE_PAGE, ANONYMOUS, -1);
     char *third = map(NULL, HUGE_PAGE, MAP_PRIVATE, file); munmap(first, HUGE_PAGE); munmap(second, 2 * HUGE_PAGE);
     munmap(third, HUGE_PAGE))
STEP(drop_moved, char *range = map(NULL, PAGE, ANONYMOUS, -1);
     munmap((char *)must((long)mremap(range, PAGE, 2 * HUGE_PAGE, MREMAP_MAYMOVE)), 2 * HUGE_PAGE))
/* The file is not open for writing. */
STEP(fail_to_map, KEEP(mmap(NULL, PAGE, WRITABLE, MAP_SHARED, file, 0)))

static void make_mappings(void)
{
	drop_anonymous();
	keep_anonymous();
	keep_file();
	keep_shared();
	drop_aligned();
	keep_middle();
	fail_to_map();
	keep_at_hint();
	keep_break();
	keep_by_resizing();
	drop_moved();
}

static int listener, pair[2];
static struct sockaddr_in address = {.sin_family = AF_INET};

static void pass_descriptor(long (*call)(int, struct msghdr *))
{
	char byte = 0, control[CMSG_SPACE(sizeof(int))] __attribute__((aligned(8))) = {};
	struct iovec data = {.iov_base = &byte, .iov_len = 1};
	struct msghdr message = {
		.msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof(control)};

	*CMSG_FIRSTHDR(&message) =
		(struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
	memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &file, sizeof(file));
	must(call(0, &message));
	KEEP(0);
}

static long send_it(int flags, struct msghdr *message)
{
	return sendmsg(pair[0], message, flags);
}

static long receive_it(int flags, struct msghdr *message)
{
	return recvmsg(pair[1], message, flags);
}

STEP(keep_opened, must(open("/dev/null", O_RDONLY)))
STEP(keep_copy, must(fcntl(file, F_DUPFD_CLOEXEC, 0)))
STEP(keep_eventfd, must(eventfd(0, 0)))
STEP(keep_one_end, int ends[2]; must(pipe(ends)); close(ends[0]))
STEP(keep_connected, must(connect((int)must(socket(AF_INET, SOCK_STREAM, 0)), (void *)&address, sizeof(address))))
STEP(keep_accepted, must(accept(listener, NULL, NULL)))
STEP(keep_received, pass_descriptor(send_it); pass_descriptor(receive_it))
STEP(drop_opened, close((int)must(open("/dev/zero", O_RDONLY))))
STEP(drop_pair, int ends[2]; must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
     must(syscall(SYS_close_range, ends[0], ends[0], 0)); close(ends[1]))

static void make_descriptors(void)
{
	drop_opened();
	keep_opened();
	keep_copy();
	keep_eventfd();
	keep_one_end();
	keep_connected();
	keep_accepted();
	keep_received();
	drop_pair();
}

static void *stay(void *unused)
{
	pause();
	return unused;
}

static sem_t started;
static int last_tid;

static void *leave(void *unused)
{
	last_tid = workload_tid();
	sem_post(&started);
	return unused;
}

/* A thread that leaves is gone when this returns. */
static pthread_t start(void *(*routine)(void *), int detached)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 * PAGE);
	pthread_attr_setdetachstate(&attributes, detached ? PTHREAD_CREATE_DETACHED : PTHREAD_CREATE_JOINABLE);
	if (pthread_create(&thread, &attributes, routine, NULL) != 0)
		exit(1);
	if (routine == stay)
		return thread;
	sem_wait(&started);
	while (syscall(SYS_tgkill, getpid(), last_tid, 0) == 0)
		sched_yield();
	return thread;
}

STEP(keep_running, start(stay, 0))
STEP(keep_unjoined, start(leave, 0))
STEP(drop_detached, start(leave, 1))
/* The last round leaves these in the C library's cache of stacks. */
STEP(drop_joined, pthread_t first = start(leave, 0), second = start(leave, 0), third = start(leave, 0);
     pthread_join(first, NULL); pthread_join(second, NULL); pthread_join(third, NULL))

static void make_threads(void)
{
	drop_detached();
	keep_running();
	keep_unjoined();
}

#define POOL_PAGES 65536
static char *pool, *pool_end;
static int zeros;

static char *from_pool(long pages)
{
	return (pool_end += pages * PAGE) - pages * PAGE;
}

static inline __attribute__((always_inline)) char *touch(char *range, long pages)
{
	for (long page = 0; page < pages; page++)
		((volatile char *)range)[page * PAGE + 100] = 1;
	return range;
}

STEP(keep_touched, touch(from_pool(8), 8))
STEP(keep_read_into, must(read(zeros, from_pool(2), 2 * PAGE)))
STEP(keep_mapped, touch(map(NULL, 4 * PAGE, ANONYMOUS, -1), 3))
STEP(drop_unmapped, munmap(touch(map(NULL, 6 * PAGE, ANONYMOUS, -1), 6), 6 * PAGE))
STEP(drop_advised, madvise(touch(from_pool(5), 5), 5 * PAGE, MADV_DONTNEED))

static void make_pages(void)
{
	drop_unmapped();
	keep_touched();
	keep_read_into();
	drop_advised();
	keep_mapped();
}

/* These go on as fast as they can until the input has a byte. */

STEP(drop_faults, munmap(touch(map(NULL, 64 * PAGE, ANONYMOUS, -1), 64), 64 * PAGE))

static void churn(int leaks)
{
	struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
	long kept = 0;
	char byte;

	for (uint64_t due_ns = workload_now_ns(); poll(&input, 1, 0) == 0;) {
		for (int i = 0; i < 20; i++)
			drop_opened();
		drop_faults();
		for (; leaks && due_ns < workload_now_ns(); due_ns += 5000000, kept++)
			keep_eventfd();
	}
	must(read(STDIN_FILENO, &byte, 1));
	say("kept=%ld", kept);
}

static void prepare(const char *program)
{
	socklen_t size = sizeof(address);

	file = (int)must(open(program, O_RDONLY));
	zeros = (int)must(open("/dev/zero", O_RDONLY));
	vector = map(NULL, vector_size, ANONYMOUS, -1);
	pool = pool_end = map(NULL, POOL_PAGES * PAGE, ANONYMOUS | MAP_NORESERVE, -1);
	madvise(pool, POOL_PAGES * PAGE, MADV_NOHUGEPAGE);
	must((long)sbrk(PAGE - (long)sbrk(0) % PAGE));
	sem_init(&started, 0, 0);
	must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	listener = (int)must(socket(AF_INET, SOCK_STREAM, 0));
	must(bind(listener, (void *)&address, sizeof(address)));
	must(listen(listener, 8));
	must(getsockname(listener, (void *)&address, &size));
	say("port=%d\npool=%p", ntohs(address.sin_port), pool);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	int all = strcmp(mode, "all") == 0;

	prepare(argv[0]);
	workload_ready();
	if (strstr(mode, "churn"))
		churn(strcmp(mode, "leaky-churn") == 0);
	for (long round = workload_number(argc, argv, 2, 0); round > 0; round--) {
		if (all || strcmp(mode, "mappings") == 0)
			make_mappings();
		if (all || strcmp(mode, "descriptors") == 0)
			make_descriptors();
		if (all || strcmp(mode, "threads") == 0)
			make_threads();
		if (all || strcmp(mode, "pages") == 0)
			make_pages();
	}
	if (strcmp(mode, "threads") == 0)
		drop_joined();
	workload_pause("done");
	return 0;
}
