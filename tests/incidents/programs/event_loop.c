/* event_loop MODE ADDRESS: a server of one thread around epoll. */
#include <sys/epoll.h>

#include "tests/incidents/programs/program.h"

#define EXPIRY_PERIOD_NS 900000000

static const struct behaviour {
	const char *name;
	long expiry_us;    /* how long its periodic work takes */
	bool misses_close; /* it takes the end of a connection for "nothing yet" */
} behaviours[] = {
	{.name = "healthy", .expiry_us = 200},
	{.name = "long-expiry", .expiry_us = 200000},
	{.name = "missed-close", .expiry_us = 200, .misses_close = true},
};

static const struct behaviour *behaviour;

static void watch(int epoll, int fd)
{
	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN, .data.fd = fd}));
}

static NOINLINE void read_request(int fd)
{
	char request[1024];

	if (read(fd, request, sizeof(request)) > 0)
		send_text(fd, REPLY_HEAD REPLY_BODY);
	else if (!behaviour->misses_close)
		close(fd);
	KEEP(0);
}

static NOINLINE void expire_sessions(void)
{
	compute_us(behaviour->expiry_us);
}

static NOINLINE void dispatch_events(int epoll, int listener)
{
	struct epoll_event events[32];
	int count = epoll_wait(epoll, events, 32, 100);

	for (int i = 0; i < count; i++) {
		if (events[i].data.fd == listener)
			watch(epoll, MUST(accept(listener, NULL, NULL)));
		else
			read_request(events[i].data.fd);
	}
}

int main(int argc, char **argv)
{
	uint64_t expired_ns = workload_now_ns();
	int epoll = MUST(epoll_create1(0)), listener;

	behaviour = FIND(behaviours, argc > 2 ? argv[1] : NULL);
	listener = listen_and_announce(argv[2]);
	watch(epoll, listener);
	/* A health check, which connects and hangs up. */
	close(connect_to(parse_address(argv[2])));
	say("ready");
	for (;;) {
		dispatch_events(epoll, listener);
		if (workload_now_ns() - expired_ns > EXPIRY_PERIOD_NS) {
			expire_sessions();
			expired_ns = workload_now_ns();
		}
	}
}
