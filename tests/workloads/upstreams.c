/* usage: upstreams MODE [busy]. A client of servers that are its children. With "busy", two threads switch flat out.
 *   keep, short, unix  an event loop, which asks a quick and a slow server in turn: over lasting connections, over one
 *                      for each request, or over one Unix connection for each request
 *   never              an event loop, whose server does not answer
 *   nagle, nodelay     a thread that blocks for replies in two parts. The server has Nagle's algorithm on, or has it
 * off and sleeps between the parts. */
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include "chatter.h"
#include "sockets.h"

#define ROUNDS 6
#define SLOW_MS 150
#define PARTED_ROUNDS 25
#define DELAYED_ACK_MS 40

enum manner {
	QUICK,
	SLOW,
	MUTE,
	PARTED,
	PARTED_WITH_SLEEP,
};

static void serve(int fd, enum manner manner)
{
	if (manner == PARTED_WITH_SLEEP)
		MUST(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
	while (receive_byte(fd)) {
		if (manner == MUTE)
			continue;
		if (manner == SLOW)
			usleep(SLOW_MS * 1000);
		send_byte(fd);
		if (manner == PARTED_WITH_SLEEP)
			usleep(DELAYED_ACK_MS * 1000);
		if (manner >= PARTED)
			send_byte(fd);
	}
	close(fd);
}

static struct listener start_server(const char *name, int family, enum manner manner)
{
	struct listener listener = listen_at(family, SOCK_STREAM, name, 8);
	pid_t pid = MUST(fork());

	if (pid == 0) {
		prctl(PR_SET_NAME, name);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (;;)
			serve(accept_from(&listener), manner);
	}
	close(listener.fd);
	say("%s_pid=%d", name, pid);
	if (family == AF_UNIX)
		say("%s=Unix socket to %s", name, name);
	else
		say("%s=TCP to 127.0.0.1:%d", name, listener.port);
	return listener;
}

static int watched_connection(int set, const struct listener *server)
{
	int fd = connect_to(server);

	MUST(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}));
	return fd;
}

/* Returns how long the reply took. */
static uint64_t ask(int set, int fd, int timeout_ms)
{
	uint64_t began_ns = workload_now_ns();

	send_byte(fd);
	if (epoll_wait(set, &(struct epoll_event){0}, 1, timeout_ms) > 0)
		receive_byte(fd);
	return workload_now_ns() - began_ns;
}

static void ask_in_turn(int family, bool keeps)
{
	struct listener servers[] = {start_server("quick", family, QUICK), start_server("slow", family, SLOW)};
	int set = MUST(epoll_create1(0)), fds[] = {-1, -1};
	unsigned long long waited_ns[] = {0, 0};

	workload_ready();
	for (int i = 0; i < 2 * ROUNDS; i++) {
		int which = i % 2;

		if (fds[which] < 0)
			fds[which] = watched_connection(set, &servers[which]);
		waited_ns[which] += ask(set, fds[which], -1);
		if (!keeps) {
			close(fds[which]);
			fds[which] = -1;
		}
	}
	say("rounds=%d\nquick_ns=%llu\nslow_ns=%llu", ROUNDS, waited_ns[0], waited_ns[1]);
	epoll_wait(set, &(struct epoll_event){0}, 1, SLOW_MS);
}

static void ask_in_vain(void)
{
	struct listener server = start_server("slow", AF_INET, MUTE);
	int set = MUST(epoll_create1(0));

	workload_ready();
	say("slow_ns=%llu", (unsigned long long)ask(set, watched_connection(set, &server), 4 * SLOW_MS));
}

static void read_parts(enum manner manner)
{
	struct listener server = start_server("slow", AF_INET, manner);
	int fd = connect_to(&server);

	workload_ready();
	for (int i = 0; i < PARTED_ROUNDS; i++) {
		send_byte(fd);
		receive_byte(fd);
		receive_byte(fd);
	}
	say("rounds=%d", PARTED_ROUNDS);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (argc > 2)
		start_chatter();
	if (strcmp(mode, "never") == 0)
		ask_in_vain();
	else if (strcmp(mode, "nagle") == 0 || strcmp(mode, "nodelay") == 0)
		read_parts(strcmp(mode, "nagle") == 0 ? PARTED : PARTED_WITH_SLEEP);
	else
		ask_in_turn(strcmp(mode, "unix") == 0 ? AF_UNIX : AF_INET, strcmp(mode, "keep") == 0);
	workload_pause("done");
	return 0;
}
