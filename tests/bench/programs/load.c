/* load memcached|redis|redis-growing|nginx|postgres SOCKET TOTALS: keeps a server on a Unix socket as busy as it can,
 * and checks every reply. It counts and times the requests in the file TOTALS, and ends with its input. */
#include "tests/bench/programs/load.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/workloads/workload.h"

#define CONNECTIONS 16
#define KEYS_EACH (LOAD_KEYS / CONNECTIONS)
#define FOUR_TIMES(text) text text text text
#define JOB FOUR_TIMES(FOUR_TIMES(LOAD_VALUE))
#define REQUESTS_PER_JOB 40
/* About 400 MB, which takes minutes. The list is then dropped, and grows again. */
#define MOST_JOBS 750000
#define POSTGRES_READY "Z\0\0\0\5I"
#define BYTES(literal)                                         \
	{                                                      \
		.data = (literal), .size = sizeof(literal) - 1 \
	}

struct bytes {
	const char *data;
	size_t size;
};

struct exchange {
	const char *request; /* a format that may take the key's number */
	struct bytes part;   /* the reply must hold this */
	struct bytes end;    /* and is whole when it ends so */
};

/* A key is set, then read four times. Without `set` it is only read. */
static const struct protocol {
	const char *name;
	struct exchange set, get;
	bool is_postgres;
	bool has_backlog; /* now and then it adds a job to a list that nobody reads */
} protocols[] = {
	{.name = "memcached",
	 .set = {"set k%u 0 0 32\r\n" LOAD_VALUE "\r\n", BYTES("STORED"), BYTES("\r\n")},
	 .get = {"get k%u\r\n", BYTES(LOAD_VALUE), BYTES("END\r\n")}},
	{.name = "redis",
	 .set = {"SET k%u " LOAD_VALUE "\r\n", BYTES("+OK"), BYTES("\r\n")},
	 .get = {"GET k%u\r\n", BYTES(LOAD_VALUE), BYTES("\r\n")}},
	{.name = "redis-growing",
	 .set = {"SET k%u " LOAD_VALUE "\r\n", BYTES("+OK"), BYTES("\r\n")},
	 .get = {"GET k%u\r\n", BYTES(LOAD_VALUE), BYTES("\r\n")},
	 .has_backlog = true},
	{.name = "nginx", .get = {"GET /value?%u HTTP/1.1\r\nHost: bench\r\n\r\n", BYTES("200 OK"), BYTES(LOAD_VALUE)}},
	{.name = "postgres",
	 .get = {"select value from items where key = %u", BYTES(LOAD_VALUE), BYTES(POSTGRES_READY)},
	 .is_postgres = true},
};

struct connection {
	int fd;
	unsigned first_key, sent;
	const struct exchange *exchange;
	uint64_t sent_ns;
	char reply[1024];
	size_t received;
};

static void send_bytes(struct connection *connection, const struct exchange *exchange, const char *data, size_t size)
{
	connection->exchange = exchange;
	connection->received = 0;
	connection->sent_ns = workload_now_ns();
	if (write(connection->fd, data, size) != (ssize_t)size)
		err(1, "cannot send a request");
}

static bool send_job_if_due(struct connection *connection)
{
	static const struct exchange push = {"RPUSH jobs " JOB "\r\n", BYTES(":"), BYTES("\r\n")};
	static const struct exchange drop = {"UNLINK jobs\r\n", BYTES(":1"), BYTES("\r\n")};
	static uint64_t requests;

	if (++requests % REQUESTS_PER_JOB != 0)
		return false;
	const struct exchange *exchange = requests / REQUESTS_PER_JOB % MOST_JOBS == 0 ? &drop : &push;

	send_bytes(connection, exchange, exchange->request, strlen(exchange->request));
	return true;
}

static void send_request(const struct protocol *protocol, struct connection *connection)
{
	if (protocol->has_backlog && send_job_if_due(connection))
		return;
	unsigned key = connection->first_key + connection->sent / 5 % KEYS_EACH;
	bool set = connection->sent++ % 5 == 0 && protocol->set.request;
	const struct exchange *exchange = set ? &protocol->set : &protocol->get;
	size_t header = protocol->is_postgres ? 5 : 0;
	char request[128];
	size_t size = snprintf(request + header, sizeof(request) - header, exchange->request, key);

	/* A simple query is Q, a length that counts itself, and the text with its final 0. */
	if (protocol->is_postgres) {
		size++;
		request[0] = 'Q';
		memcpy(request + 1, &(uint32_t){htonl(size + 4)}, 4);
	}
	send_bytes(connection, exchange, request, header + size);
}

/* Returns whether the reply is whole. */
static bool receive(struct connection *connection)
{
	const struct bytes *part = &connection->exchange->part, *end = &connection->exchange->end;
	char *reply = connection->reply;
	ssize_t size =
		read(connection->fd, reply + connection->received, sizeof(connection->reply) - connection->received);

	if (size <= 0)
		errx(1, "the reply broke off after: %.*s", (int)connection->received, reply);
	connection->received += size;
	if (connection->received < end->size ||
	    memcmp(reply + connection->received - end->size, end->data, end->size) != 0)
		return false;
	if (!memmem(reply, connection->received, part->data, part->size))
		errx(1, "a wrong reply: %.*s", (int)connection->received, reply);
	return true;
}

static void log_in_to_postgres(struct connection *connection)
{
	/* Its length, version 3.0 of the protocol, and the parameters. */
	static const char startup[] = "\0\0\0\27\0\3\0\0user\0postgres\0";
	static const struct exchange login = {.part = BYTES("server_version"), .end = BYTES(POSTGRES_READY)};

	send_bytes(connection, &login, startup, sizeof(startup));
	while (!receive(connection))
		continue;
}

static int connect_to(const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "%s", path);
	return fd;
}

static struct load_totals *create_totals(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
	struct load_totals *totals;

	if (fd < 0 || ftruncate(fd, sizeof(*totals)) < 0)
		err(1, "%s", path);
	totals = mmap(NULL, sizeof(*totals), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (totals == MAP_FAILED)
		err(1, "%s", path);
	return totals;
}

static void count_request(struct load_totals *totals, uint64_t latency_ns)
{
	uint64_t step = latency_ns / LATENCY_STEP_NS;

	totals->latencies[step < LATENCY_STEPS ? step : LATENCY_STEPS - 1]++;
	totals->requests++;
}

int main(int argc, char **argv)
{
	static struct connection connections[CONNECTIONS];
	struct pollfd fds[CONNECTIONS + 1] = {[CONNECTIONS] = {.fd = STDIN_FILENO, .events = POLLIN}};
	const struct protocol *protocol = NULL;
	struct load_totals *totals;

	for (size_t i = 0; argc == 4 && i < sizeof(protocols) / sizeof(protocols[0]); i++)
		if (strcmp(argv[1], protocols[i].name) == 0)
			protocol = &protocols[i];
	if (!protocol)
		errx(2, "usage: load memcached|redis|redis-growing|nginx|postgres SOCKET TOTALS");
	totals = create_totals(argv[3]);
	for (int i = 0; i < CONNECTIONS; i++) {
		connections[i] = (struct connection){.fd = connect_to(argv[2]), .first_key = i * KEYS_EACH};
		fds[i] = (struct pollfd){.fd = connections[i].fd, .events = POLLIN};
		if (protocol->is_postgres)
			log_in_to_postgres(&connections[i]);
		send_request(protocol, &connections[i]);
	}
	say("ready");
	/* It never sleeps. What it costs the server to wake an idle virtual CPU varies more than tracing costs. */
	while (poll(fds, CONNECTIONS + 1, 0) >= 0) {
		if (fds[CONNECTIONS].revents)
			return 0;
		for (int i = 0; i < CONNECTIONS; i++) {
			if (!fds[i].revents || !receive(&connections[i]))
				continue;
			count_request(totals, workload_now_ns() - connections[i].sent_ns);
			send_request(protocol, &connections[i]);
		}
	}
	err(1, "poll");
}
