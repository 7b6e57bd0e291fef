/* A server with a thread for each connection. */
#pragma once

#include "tests/incidents/programs/program.h"

struct connection {
	int fd;
	void (*handle)(int fd);
};

static inline void *serve_connection(void *pointer)
{
	struct connection *connection = pointer;
	char request[1024];

	while (read(connection->fd, request, sizeof(request)) > 0)
		connection->handle(connection->fd);
	close(connection->fd);
	free(connection);
	return NULL;
}

static inline void *accept_connections(void *pointer)
{
	const struct connection *listener = pointer;

	for (;;) {
		int fd = MUST(accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC));
		struct connection *connection = malloc(sizeof(*connection));

		*connection = (struct connection){.fd = fd, .handle = listener->handle};
		pthread_detach(start_thread_named("worker", serve_connection, connection));
	}
	return NULL;
}
