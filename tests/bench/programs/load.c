/* load memcached|redis SOCKET: keeps a server on a Unix socket as busy as it can, with one set to four gets, and checks
 * every reply. For each line of input it prints the requests answered so far. It ends with its input. */
#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/workloads/workload.h"

#define CONNECTIONS 16
#define KEYS 1000
#define VALUE "0123456789abcdef0123456789abcdef"

/* Formats that take the key's number. */
struct protocol {
	const char *set, *set_reply, *get, *get_reply;
};

struct connection {
	unsigned first_key, sent;
	char expected[128];
	size_t received;
};

static const struct protocol memcached = {"set k%u 0 0 32\r\n" VALUE "\r\n", "STORED\r\n", "get k%u\r\n",
					  "VALUE k%u 0 32\r\n" VALUE "\r\nEND\r\n"};
static const struct protocol redis = {"SET k%u " VALUE "\r\n", "+OK\r\n", "GET k%u\r\n", "$32\r\n" VALUE "\r\n"};

static int connect_to(const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "%s", path);
	return fd;
}

/* A key is set, then read four times. */
static void send_request(const struct protocol *protocol, struct connection *connection, int fd)
{
	unsigned key = connection->first_key + connection->sent / 5 % KEYS;
	bool set = connection->sent++ % 5 == 0;
	char request[128];
	int size = snprintf(request, sizeof(request), set ? protocol->set : protocol->get, key);

	snprintf(connection->expected, sizeof(connection->expected), set ? protocol->set_reply : protocol->get_reply,
		 key);
	connection->received = 0;
	if (write(fd, request, size) != size)
		err(1, "cannot send a request");
}

/* Returns whether the reply is whole. */
static bool receive(struct connection *connection, int fd)
{
	const char *rest = connection->expected + connection->received;
	char reply[sizeof(connection->expected)];
	ssize_t size = read(fd, reply, sizeof(reply));

	if (size <= 0 || (size_t)size > strlen(rest) || memcmp(reply, rest, size) != 0)
		errx(1, "a request failed: expected %s", connection->expected);
	connection->received += size;
	return rest[size] == '\0';
}

int main(int argc, char **argv)
{
	static struct connection connections[CONNECTIONS];
	struct pollfd fds[CONNECTIONS + 1] = {[CONNECTIONS] = {.fd = STDIN_FILENO, .events = POLLIN}};
	const struct protocol *protocol = argc > 1 && strcmp(argv[1], "redis") == 0 ? &redis : &memcached;
	uint64_t answered = 0;
	unsigned reports = 0;
	char byte;

	if (argc != 3)
		errx(2, "usage: load memcached|redis SOCKET");
	for (int i = 0; i < CONNECTIONS; i++) {
		fds[i] = (struct pollfd){.fd = connect_to(argv[2]), .events = POLLIN};
		connections[i].first_key = i * KEYS;
		send_request(protocol, &connections[i], fds[i].fd);
	}
	say("ready");
	while (poll(fds, CONNECTIONS + 1, -1) > 0) {
		for (int i = 0; i < CONNECTIONS; i++) {
			if (fds[i].revents && receive(&connections[i], fds[i].fd)) {
				answered++;
				send_request(protocol, &connections[i], fds[i].fd);
			}
		}
		if (!fds[CONNECTIONS].revents)
			continue;
		if (read(STDIN_FILENO, &byte, 1) != 1)
			return 0;
		say("requests=%" PRIu64 "\nreport %u", answered, ++reports);
	}
	err(1, "poll");
}
