/* key_load memcached|redis SOCKET: stores and reads back a thousand keys, over and over, until its input ends.
 * The first wrong or missing reply ends it with a failure. */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/workloads/workload.h"

#define KEYS 1000

static int converse(int fd, const char *request, const char *expected)
{
	char reply[128] = "";

	if (write(fd, request, strlen(request)) > 0 && recv(fd, reply, strlen(expected), MSG_WAITALL) > 0 &&
	    strcmp(reply, expected) == 0)
		return 0;
	fprintf(stderr, "the reply to %s was \"%s\"\n", request, reply);
	return -1;
}

static int use_key(int fd, int is_redis, unsigned key, unsigned value)
{
	char request[128], expected[128];

	if (is_redis) {
		snprintf(request, sizeof(request), "SET k%u v%08x\r\nGET k%u\r\n", key, value, key);
		snprintf(expected, sizeof(expected), "+OK\r\n$9\r\nv%08x\r\n", value);
	} else {
		snprintf(request, sizeof(request), "set k%u 0 0 8\r\n%08x\r\nget k%u\r\n", key, value, key);
		snprintf(expected, sizeof(expected), "STORED\r\nVALUE k%u 0 8\r\n%08x\r\nEND\r\n", key, value);
	}
	return converse(fd, request, expected);
}

/* On a new connection each time. */
static int use_keys(const char *path, int is_redis, unsigned round)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	struct timeval limit = {.tv_sec = 30};
	int fd = socket(AF_UNIX, SOCK_STREAM, 0), r;

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	r = connect(fd, (struct sockaddr *)&address, sizeof(address));
	for (unsigned key = 0; key < KEYS && r == 0; key++)
		r = use_key(fd, is_redis, key, round * KEYS + key);
	close(fd);
	return r;
}

int main(int argc, char **argv)
{
	unsigned round = 0;

	if (argc != 3)
		return 2;
	while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0)
		if (use_keys(argv[2], strcmp(argv[1], "redis") == 0, round++) < 0)
			return 1;
	say("requests=%lu", 2UL * KEYS * round);
	return 0;
}
