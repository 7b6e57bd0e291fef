/* A thread for each thing that can be waited for, named after it. None of the waits ends. A child named "keeper" has
 * all the other ends. For each thread NAME, the line NAME=TEXT says what its resource is called.
 * With the argument "busy", two more threads switch flat out. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "chatter.h"
#include "sockets.h"

#define PAGE 4096

struct shared {
	char before[64];
	pthread_mutex_t mutex;
	sem_t semaphore;
};

static char directory[512];
static struct shared *shared;
static pid_t keeper;
static int semaphores, queue, idle_fd;

static void read_it(int fd)
{
	KEEP(read(fd, &(uint64_t){0}, sizeof(uint64_t)));
}

static void ask(int fd)
{
	send_byte(fd);
	read_it(fd);
}

static void ask_with_timeout(int fd)
{
	MUST(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1000}, sizeof(struct timeval)));
	ask(fd);
}

static void fill(int fd)
{
	static char block[1 << 16];

	while (write(fd, block, sizeof(block)) > 0)
		continue;
}

static void accept_it(int fd)
{
	KEEP(accept(fd, NULL, NULL));
}

static void take_flock(int fd)
{
	MUST(flock(fd, LOCK_EX));
}

static void lock_range(int fd, int command, off_t start)
{
	MUST(fcntl(fd, command, &(struct flock){.l_type = F_WRLCK, .l_start = start, .l_len = 1}));
}

static void take_fcntl(int fd)
{
	lock_range(fd, F_SETLKW, 7);
}

static void take_ofd(int fd)
{
	lock_range(fd, F_OFD_SETLKW, 7);
}

static void poll_it(int fd)
{
	poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
}

static void poll_two(int fd)
{
	poll((struct pollfd[]){{.fd = idle_fd, .events = POLLIN}, {.fd = fd, .events = POLLIN}}, 2, -1);
}

static void ask_and_poll(int fd)
{
	send_byte(fd);
	poll_two(fd);
}

static void ask_and_select(int fd)
{
	fd_set set;

	FD_ZERO(&set);
	FD_SET(idle_fd, &set);
	FD_SET(fd, &set);
	send_byte(fd);
	select(FD_SETSIZE / 4, &set, NULL, NULL, NULL);
}

static void epoll_it(int fd)
{
	int set = MUST(epoll_create1(0));
	struct epoll_event event = {.events = EPOLLIN};

	MUST(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
	epoll_wait(set, &event, 1, -1);
}

static void ask_and_epoll(int fd)
{
	send_byte(fd);
	epoll_it(fd);
}

enum call {
	CALL_MUTEX,
	CALL_SEMAPHORE,
	CALL_SEMOP,
	CALL_MSGRCV,
	CALL_WAIT4,
	CALL_WAITID,
	CALL_SLEEP,
	CALL_EMPTY_SELECT,
	CALL_PAUSE,
};

static void call(int which)
{
	if (which == CALL_MUTEX)
		pthread_mutex_lock(&shared->mutex);
	else if (which == CALL_SEMAPHORE)
		sem_wait(&shared->semaphore);
	else if (which == CALL_SEMOP)
		semop(semaphores, &(struct sembuf){.sem_op = -1}, 1);
	else if (which == CALL_MSGRCV)
		msgrcv(queue, (long[2]){0}, sizeof(long), 0, 0);
	else if (which == CALL_WAIT4)
		waitpid(keeper, NULL, 0);
	else if (which == CALL_WAITID)
		waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT);
	else if (which == CALL_SLEEP)
		sleep(1000);
	else if (which == CALL_EMPTY_SELECT)
		select(0, NULL, NULL, NULL, &(struct timeval){.tv_sec = 1000});
	else
		pause();
}

static struct waiter {
	const char *name;
	void (*wait)(int);
	int argument;
} waiters[64];
static int waiter_count;

#define ADD(name, wait, argument, format, ...) \
	(say("%s=" format, name, ##__VA_ARGS__), waiters[waiter_count++] = (struct waiter){name, wait, argument})

/* The descriptors that only the keeper is to have. */
static int kept[64], kept_count;

static int keep(int fd)
{
	return kept[kept_count++] = fd;
}

static unsigned long inode_of(int fd)
{
	struct stat status;

	MUST(fstat(fd, &status));
	return status.st_ino;
}

static int open_file(const char *name)
{
	return MUST(open(name, O_RDWR | O_CREAT, 0600));
}

static void add_pipes(void)
{
	int ends[2];

	MUST(pipe(ends));
	ADD("pipe-read", read_it, ends[0], "pipe:[%lu]", inode_of(keep(ends[1])));
	MUST(pipe(ends));
	ADD("pipe-write", fill, ends[1], "pipe:[%lu]", inode_of(keep(ends[0])));
	MUST(pipe(ends));
	ADD("poll-pipe", poll_it, ends[0], "pipe:[%lu]", inode_of(keep(ends[1])));
	MUST(mkfifo("fifo", 0600));
	keep(open_file("fifo"));
	ADD("fifo", read_it, MUST(open("fifo", O_RDONLY)), "%s/fifo", directory);
}

/* The keeper gets the server's side. */
static int client_of(const struct listener *listener)
{
	int fd = connect_to(listener);

	keep(accept_from(listener));
	return fd;
}

static int server_of(const struct listener *listener)
{
	keep(connect_to(listener));
	return accept_from(listener);
}

static void add_unix_sockets(void)
{
	struct listener server = listen_at(AF_UNIX, SOCK_STREAM, "server", 8);
	struct listener busy = listen_at(AF_UNIX, SOCK_STREAM, "busy", 8);
	int ends[2];

	ADD("unix-client", ask, client_of(&server), "Unix socket to server");
	ADD("unix-server", read_it, server_of(&server), "Unix socket accepted at server");
	ADD("unix-accept", accept_it, server.fd, "Unix socket at server");
	keep(busy.fd);
	ADD("unix-queued", ask, connect_to(&busy), "Unix socket to busy");
	ADD("epoll-unix", ask_and_epoll, connect_to(&busy), "Unix socket to busy");
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	keep(ends[1]);
	ADD("unix-pair", read_it, ends[0], "socket:[%lu]", inode_of(ends[0]));
}

static bool has_ipv6(void)
{
	struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};

	return bind(socket(AF_INET6, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof(address)) == 0;
}

static void add_inet_sockets(void)
{
	struct listener server = listen_tcp(), busy = listen_tcp(), idle = listen_tcp();
	struct listener narrow = listen_at(AF_INET, SOCK_STREAM, NULL, 0),
			udp = listen_at(AF_INET, SOCK_DGRAM, NULL, 0);

	ADD("tcp-client", ask, client_of(&server), "TCP to 127.0.0.1:%d", server.port);
	ADD("tcp-timed", ask_with_timeout, client_of(&server), "TCP to 127.0.0.1:%d", server.port);
	ADD("tcp-silent", read_it, client_of(&server), "TCP to 127.0.0.1:%d", server.port);
	ADD("tcp-full", fill, client_of(&server), "TCP to 127.0.0.1:%d", server.port);
	ADD("tcp-server", read_it, server_of(&server), "TCP from 127.0.0.1 to port %d", server.port);
	ADD("tcp-no-backlog", ask, server_of(&narrow), "TCP from 127.0.0.1 to port %d", narrow.port);
	ADD("poll-tcp", ask_and_poll, client_of(&server), "TCP to 127.0.0.1:%d", server.port);
	ADD("select-tcp", ask_and_select, client_of(&server), "TCP to 127.0.0.1:%d", server.port);
	ADD("epoll-tcp", ask_and_epoll, client_of(&server), "TCP to 127.0.0.1:%d", server.port);
	ADD("epoll-idle", epoll_it, client_of(&server), "epoll");
	ADD("poll-idle", poll_two, idle.fd, "several descriptors");
	ADD("tcp-accept", accept_it, server.fd, "TCP at 127.0.0.1:%d", server.port);
	keep(busy.fd);
	ADD("tcp-queued", ask, connect_to(&busy), "TCP to 127.0.0.1:%d", busy.port);
	ADD("udp", ask, connect_to(&udp), "UDP to 127.0.0.1:%d", udp.port);
	say("ipv6=%d", has_ipv6());
	if (has_ipv6()) {
		struct listener six = listen_at(AF_INET6, SOCK_STREAM, NULL, 8);

		ADD("tcp6-client", ask, client_of(&six), "TCP to [::1]:%d", six.port);
	}
}

static void add_devices(void)
{
	int master, slave;

	ADD("eventfd", read_it, MUST(eventfd(0, 0)), "eventfd");
	ADD("timerfd", read_it, MUST(timerfd_create(CLOCK_MONOTONIC, 0)), "timerfd");
	MUST(openpty(&master, &slave, NULL, NULL, NULL));
	ADD("terminal", read_it, slave, "%s", ttyname(slave));
}

static void add_shared_memory(void)
{
	int fd = open_file("memory");
	pthread_mutexattr_t attributes;

	MUST(ftruncate(fd, 2 * PAGE));
	shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, PAGE);
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&shared->mutex, &attributes);
	sem_init(&shared->semaphore, true, 0);
	ADD("mutex", call, CALL_MUTEX, "%s/memory+0x%zx", directory, PAGE + offsetof(struct shared, mutex));
	ADD("semaphore", call, CALL_SEMAPHORE, "%s/memory+0x%zx", directory, PAGE + offsetof(struct shared, semaphore));
}

/* The keeper takes the locks through files of its own, and one on a range that nobody wants. */
static void start_keeper(void)
{
	int ready[2];

	MUST(pipe(ready));
	keeper = MUST(fork());
	if (keeper == 0) {
		prctl(PR_SET_NAME, "keeper");
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (int i = 0; i < waiter_count; i++)
			if (waiters[i].wait != call && strcmp(waiters[i].name, "eventfd") != 0)
				close(waiters[i].argument);
		take_flock(open_file("flock"));
		take_fcntl(open_file("fcntl"));
		take_ofd(open_file("ofd"));
		pthread_mutex_lock(&shared->mutex);
		send_byte(ready[1]);
		for (;;)
			pause();
	}
	receive_byte(ready[0]);
	for (int i = 0; i < kept_count; i++)
		close(kept[i]);
	lock_range(open_file("fcntl"), F_SETLK, 100);
	say("keeper=%d", keeper);
}

static void *run(void *context)
{
	const struct waiter *waiter = context;

	prctl(PR_SET_NAME, waiter->name);
	waiter->wait(waiter->argument);
	return NULL;
}

int main(int argc, char **argv)
{
	if (!getcwd(directory, sizeof(directory)))
		return 1;
	idle_fd = MUST(eventfd(0, 0));
	add_pipes();
	add_unix_sockets();
	add_inet_sockets();
	add_devices();
	add_shared_memory();
	start_keeper();
	ADD("flock", take_flock, open_file("flock"), "%s/flock", directory);
	ADD("fcntl", take_fcntl, open_file("fcntl"), "%s/fcntl", directory);
	ADD("ofd", take_ofd, open_file("ofd"), "%s/ofd", directory);
	/* In a namespace of their own, these go with the process. */
	MUST(unshare(CLONE_NEWIPC));
	semaphores = MUST(semget(IPC_PRIVATE, 1, 0600));
	queue = MUST(msgget(IPC_PRIVATE, 0600));
	ADD("semop", call, CALL_SEMOP, "System V semaphore set %d", semaphores);
	ADD("msgrcv", call, CALL_MSGRCV, "System V message queue %d", queue);
	ADD("wait4", call, CALL_WAIT4, "child %d", keeper);
	ADD("waitid", call, CALL_WAITID, "any child");
	ADD("sleep", call, CALL_SLEEP, "a timer");
	ADD("select-none", call, CALL_EMPTY_SELECT, "a timer");
	ADD("pause", call, CALL_PAUSE, "a signal");
	say("waiters=%d", waiter_count);
	if (argc > 1 && strcmp(argv[1], "busy") == 0)
		start_chatter();
	workload_ready();
	for (int i = 0; i < waiter_count; i++)
		pthread_create(&(pthread_t){0}, NULL, run, &waiters[i]);
	workload_pause("started");
	return 0;
}
