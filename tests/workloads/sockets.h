/* Loopback and Unix sockets for workloads. A call that fails ends the workload. */
#pragma once

#include <arpa/inet.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "workload.h"

#define MUST(call) must(call, #call)

static inline long must(long result, const char *call)
{
	if (result < 0) {
		perror(call);
		_exit(1);
	}
	return result;
}

struct listener {
	int fd, type, port;
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct sockaddr_un local;
	} address;
	socklen_t size;
};

/* On the loopback address, at a free port; or for AF_UNIX at the path. */
static inline struct listener listen_at(int family, int type, const char *path, int backlog)
{
	struct listener listener = {.fd = MUST(socket(family, type, 0)), .type = type, .address.any.sa_family = family};

	if (family == AF_INET)
		listener.address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else if (family == AF_INET6)
		listener.address.v6.sin6_addr = in6addr_loopback;
	else
		snprintf(listener.address.local.sun_path, sizeof(listener.address.local.sun_path), "%s", path);
	listener.size = sizeof(listener.address.local);
	MUST(bind(listener.fd, &listener.address.any, listener.size));
	MUST(getsockname(listener.fd, &listener.address.any, &listener.size));
	if (type == SOCK_STREAM)
		MUST(listen(listener.fd, backlog));
	if (family != AF_UNIX)
		listener.port = ntohs(listener.address.v4.sin_port);
	return listener;
}

static inline struct listener listen_tcp(void)
{
	return listen_at(AF_INET, SOCK_STREAM, NULL, 64);
}

static inline int connect_to(const struct listener *listener)
{
	int fd = MUST(socket(listener->address.any.sa_family, listener->type, 0));

	MUST(connect(fd, &listener->address.any, listener->size));
	return fd;
}

static inline int accept_from(const struct listener *listener)
{
	return MUST(accept(listener->fd, NULL, NULL));
}

static inline void send_byte(int fd)
{
	MUST(write(fd, "x", 1));
}

/* Whether there was one. */
static inline int receive_byte(int fd)
{
	char byte;

	return read(fd, &byte, 1) == 1;
}
