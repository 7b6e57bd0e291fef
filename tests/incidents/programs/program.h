/* What the programs of the incidents share. Each takes the name of a mode and up to two arguments, prints "ready" once
 * its fault is in place, and runs until it is killed. */
#pragma once

#include <arpa/inet.h>
#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/workloads/workload.h"

#define REPLY_HEAD "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"
#define REPLY_BODY "done\n"

/* Ends the program unless the call's result is at least 0. */
#define MUST(call) must(call, #call)

static inline long must(long result, const char *call)
{
	if (result < 0)
		err(1, "%s", call);
	return result;
}

struct mode {
	const char *name;
	void (*run)(void);
};

/* The row of a table with that name. Every row begins with its name. */
#define FIND(table, name) ((__typeof__(&(table)[0]))find_row(table, sizeof(table), sizeof((table)[0]), name))

static inline const void *find_row(const void *table, size_t size, size_t row_size, const char *name)
{
	for (size_t at = 0; name && at < size; at += row_size) {
		const char *row = (const char *)table + at, *row_name;

		memcpy(&row_name, row, sizeof(row_name));
		if (strcmp(row_name, name) == 0)
			return row;
	}
	errx(2, "the first argument must be the name of a mode");
}

/* Arithmetic for about that long, which counts as the caller's own time. */
static inline __attribute__((always_inline)) void compute_us(long us)
{
	uint64_t value = 1;

	for (long i = 0; i < us * 800; i++) {
		value = value * value + 1;
		KEEP(value);
	}
}

static inline __attribute__((always_inline)) void sleep_ms(long ms)
{
	usleep(ms * 1000);
	KEEP(0);
}

static inline pthread_t start_thread_named(const char *name, void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, argument) != 0)
		errx(1, "cannot start the thread %s", name);
	pthread_setname_np(thread, name);
	return thread;
}

struct address {
	union {
		struct sockaddr any;
		struct sockaddr_in tcp;
		struct sockaddr_un local;
	};
	socklen_t size;
};

/* A number is a TCP port of the loopback device, and all else the path of a Unix socket. */
static inline struct address parse_address(const char *text)
{
	struct address address = {.local.sun_family = AF_UNIX, .size = sizeof(address.local)};

	if (isdigit((unsigned char)text[0]))
		return (struct address){.tcp = {.sin_family = AF_INET,
						.sin_port = htons(strtol(text, NULL, 10)),
						.sin_addr.s_addr = htonl(INADDR_LOOPBACK)},
					.size = sizeof(address.tcp)};
	snprintf(address.local.sun_path, sizeof(address.local.sun_path), "%s", text);
	return address;
}

/* Port 0 becomes a free one. */
static inline int listen_at(struct address *address)
{
	int fd = MUST(socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));

	MUST(bind(fd, &address->any, address->size));
	MUST(listen(fd, 64));
	MUST(getsockname(fd, &address->any, &address->size));
	return fd;
}

/* Prints where it listens, as address=. */
static inline int listen_and_announce(const char *text)
{
	struct address address = parse_address(text);
	int fd = listen_at(&address);

	if (address.any.sa_family == AF_INET)
		say("address=%u", ntohs(address.tcp.sin_port));
	else
		say("address=%s", text);
	return fd;
}

static inline int connect_to(struct address address)
{
	int fd = MUST(socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));

	MUST(connect(fd, &address.any, address.size));
	return fd;
}

static inline void send_text(int fd, const char *text)
{
	MUST(write(fd, text, strlen(text)));
}

/* Reads until what has come ends with `end`, which must be short. */
static inline void read_through(int fd, const char *end)
{
	size_t end_size = strlen(end), kept = 0;
	char buffer[16384];

	do {
		size_t size = MUST(read(fd, buffer + kept, sizeof(buffer) - kept));

		if (size == 0)
			errx(1, "the connection was closed");
		size += kept;
		kept = size < end_size ? size : end_size;
		memmove(buffer, buffer + size - kept, kept);
	} while (kept < end_size || memcmp(buffer, end, end_size) != 0);
}
