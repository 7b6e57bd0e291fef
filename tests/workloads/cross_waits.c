/* cross_waits MODE: hangs through the kernel's objects and the C library's own locks, and their likenesses. Each begins
 * after "ready", says "child=PID" if it has one, and never ends. Files are made in the working directory.
 *   flock, ofd     two processes take two file locks in opposite orders
 *   heartbeat      the same with flock, while a thread of the child, which could unlock, ticks
 *   pipes          each of two processes writes to a pipe that only the other reads
 *   unread_output  the parent waits for a child whose output it has not read
 *   spare_reader   the same, while a third process, which sleeps, has the pipe's reading end too
 *   own_pipe       a process writes more to a pipe than it holds before it reads
 *   tcp, unix      each end of a connection waits for the other to send
 *   silent_peer    the child takes a request and never answers
 *   handler        a signal handler allocates inside the allocator, while another thread ticks
 *   forked_lock    the child wants the time zone's lock, which another thread had at the fork
 *   slow_holder    a thread wants that lock while its holder waits for a file
 * These two keep running:
 *   relay          the parent asks the child over a pipe, which asks the grandchild, which sleeps, over a socket
 *   shared_lock    two processes take turns at a mutex that they map at different addresses, and at a file lock */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/workloads/workload.h"

#define MUST(condition) ((condition) ? (void)0 : abort())

static char plenty[1 << 20];
static const char *mode;

static bool is(const char *name)
{
	return strcmp(mode, name) == 0;
}

static pid_t fork_as(const char *name)
{
	pid_t child = fork();

	MUST(child >= 0);
	if (child)
		say("%s=%d", name, child);
	else
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

static void start(void *(*routine)(void *))
{
	pthread_t thread;

	MUST(pthread_create(&thread, NULL, routine, NULL) == 0);
}

static NOINLINE void *tick(void *unused)
{
	for (;;)
		usleep(20000);
	return unused;
}

static NOINLINE void send_all(int fd)
{
	KEEP(write(fd, plenty, sizeof(plenty)));
}

static NOINLINE void await_byte(int fd)
{
	MUST(read(fd, plenty, 1) == 1);
}

static void send_byte(int fd)
{
	MUST(write(fd, "x", 1) == 1);
}

static NOINLINE int lock_file(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT, 0600);

	MUST((is("ofd") ? fcntl(fd, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK}) : flock(fd, LOCK_EX)) == 0);
	return fd;
}

static void cross_file_locks(void)
{
	int pair[2];

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
	bool parent = fork_as("child");

	if (!parent && is("heartbeat"))
		start(tick);
	lock_file(parent ? "a.lock" : "b.lock");
	send_byte(pair[parent]);
	await_byte(pair[parent]);
	lock_file(parent ? "b.lock" : "a.lock");
}

static void cross_pipes(void)
{
	int pipes[2][2];

	MUST(pipe(pipes[0]) == 0 && pipe(pipes[1]) == 0);
	bool parent = fork_as("child");

	close(pipes[parent][0]);
	close(pipes[!parent][1]);
	send_all(pipes[parent][1]);
}

static NOINLINE void run_tool(void)
{
	int output[2];

	MUST(pipe(output) == 0);
	if (is("spare_reader") && !fork_as("reader"))
		tick(NULL);
	pid_t child = is("own_pipe") ? 0 : fork_as("child");

	if (!child && !is("own_pipe"))
		close(output[0]);
	if (!child)
		send_all(output[1]);
	close(output[1]);
	KEEP(waitpid(child, NULL, 0));
}

static void connect_pair(int pair[2])
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	MUST(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
	MUST(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
	pair[1] = socket(AF_INET, SOCK_STREAM, 0);
	MUST(connect(pair[1], (struct sockaddr *)&address, size) == 0);
	pair[0] = accept(listener, NULL, NULL);
	close(listener);
	say("port=%d", ntohs(address.sin_port));
}

static void cross_sockets(void)
{
	int pair[2];

	if (is("unix"))
		MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
	else
		connect_pair(pair);
	bool parent = fork_as("child");

	close(pair[!parent]);
	if (parent && is("silent_peer"))
		send_byte(pair[parent]);
	await_byte(pair[parent]);
	pause();
}

static NOINLINE void allocate(size_t size)
{
	void *volatile block = malloc(size);

	free(block);
	KEEP(size);
}

static NOINLINE void on_timer(int number)
{
	allocate(5000);
	KEEP(number);
}

static NOINLINE void allocate_under_signals(void)
{
	sigset_t timer;

	sigemptyset(&timer);
	sigaddset(&timer, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &timer, NULL);
	start(tick);
	pthread_sigmask(SIG_UNBLOCK, &timer, NULL);
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){.it_interval.tv_usec = 500, .it_value.tv_usec = 500}, NULL);
	for (;;)
		allocate(9000);
}

static NOINLINE void *stamp(void *unused)
{
	struct tm parts;

	KEEP(localtime_r(&(time_t){0}, &parts));
	return unused;
}

static NOINLINE void *stamp_first(void *unused)
{
	say("holder=%d", workload_tid());
	KEEP(stamp(unused));
	return unused;
}

/* The zone's file is a FIFO, so the first thread to need it keeps the lock while it waits for the contents. */
static void want_time_zone(void)
{
	char zone[4096] = ":";

	MUST(mkfifo("zone", 0600) == 0 && realpath("zone", zone + 1));
	setenv("TZ", zone, 1);
	start(stamp_first);
	MUST(open("zone", O_WRONLY) >= 0);
	start(tick);
	if (is("forked_lock") && fork_as("child"))
		pause();
	KEEP(stamp(NULL));
}

static NOINLINE void think(void)
{
	KEEP(usleep(20000));
}

static void relay(void)
{
	int requests[2], replies[2], pair[2];

	MUST(pipe(requests) == 0 && pipe(replies) == 0);
	if (fork_as("child")) {
		for (;;) {
			send_byte(requests[1]);
			await_byte(replies[0]);
		}
	}
	connect_pair(pair);
	bool middle = fork_as("grandchild");

	close(pair[!middle]);
	if (middle) {
		for (;;) {
			await_byte(requests[0]);
			send_byte(pair[1]);
			await_byte(pair[1]);
			send_byte(replies[1]);
		}
	}
	for (;;) {
		await_byte(pair[0]);
		think();
		send_byte(pair[0]);
	}
}

static void share_locks(void)
{
	int fd = open("shared", O_RDWR | O_CREAT, 0600);
	pthread_mutexattr_t attributes;

	MUST(ftruncate(fd, sizeof(pthread_mutex_t)) == 0);
	pthread_mutex_t *mutex = mmap(NULL, sizeof(*mutex), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(mutex, &attributes);
	if (!fork_as("child"))
		mutex = mmap(NULL, sizeof(*mutex), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	for (;;) {
		/* By the clock, so that both processes want the same lock. */
		bool by_file = workload_now_ns() / 200000000 % 2;
		int file = by_file ? lock_file("turns.lock") : pthread_mutex_lock(mutex);

		think();
		KEEP(by_file ? close(file) : pthread_mutex_unlock(mutex));
		usleep(2000);
	}
}

int main(int argc, char **argv)
{
	MUST(argc == 2);
	mode = argv[1];
	workload_ready();
	if (is("flock") || is("ofd") || is("heartbeat"))
		cross_file_locks();
	else if (is("pipes"))
		cross_pipes();
	else if (is("unread_output") || is("spare_reader") || is("own_pipe"))
		run_tool();
	else if (is("tcp") || is("unix") || is("silent_peer"))
		cross_sockets();
	else if (is("handler"))
		allocate_under_signals();
	else if (is("forked_lock") || is("slow_holder"))
		want_time_zone();
	else if (is("relay"))
		relay();
	else if (is("shared_lock"))
		share_locks();
	return 2;
}
