/* Debian's memcached and redis-server as targets, each on a Unix socket in the scratch directory. */
#include <pwd.h>
#include <sys/socket.h>

#include "tests/harness/internal.h"

#define CONNECTIONS 4

static struct server *server_new(const char *program)
{
	static unsigned serial;
	struct server *server = at_test_end(free, xcalloc(1, sizeof(*server)));

	require_program(program);
	server->socket = fmt("%s-%u.sock", program, ++serial);
	return server;
}

static struct server *server_run(struct server *server, const char *const *wrapper, const char *const *argv)
{
	server->process = spawn(argv_join(wrapper, argv));
	wait_for_socket(server->process, server->socket);
	return server;
}

struct server *memcached_start(const char *const *wrapper)
{
	struct server *server = server_new("memcached");
	const struct passwd *user = getpwuid(geteuid());

	return server_run(server, wrapper,
			  ARGV("memcached", "-s", server->socket, "-t", "4", "-u", user ? user->pw_name : "root"));
}

struct server *redis_start(const char *const *wrapper)
{
	struct server *server = server_new("redis-server");

	return server_run(server, wrapper,
			  ARGV("redis-server", "--port", "0", "--unixsocket", server->socket, "--save", ""));
}

static int server_connect(const struct server *server)
{
	struct timeval limit = {.tv_sec = 60L * time_scale()};
	int fd = unix_connect(scratch_path(server->socket));

	check(fd >= 0, "cannot connect to %s: %m", server->socket);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	return fd;
}

static void converse(int fd, const char *request, const char *expected)
{
	char reply[256] = "";

	check(write_all(fd, request, strlen(request)) == 0, "the server hung up at: %s", request);
	check(recv(fd, reply, strlen(expected), MSG_WAITALL) > 0, "no reply to: %s", request);
	assert_string_equal(reply, expected);
}

static void exercise(const struct server *server, unsigned keys, void (*store_and_read)(int fd, unsigned key))
{
	int fds[CONNECTIONS];

	for (size_t i = 0; i < CONNECTIONS; i++)
		fds[i] = server_connect(server);
	for (unsigned key = 0; key < keys; key++)
		store_and_read(fds[key % CONNECTIONS], key);
	for (size_t i = 0; i < CONNECTIONS; i++)
		close(fds[i]);
}

static void memcached_key(int fd, unsigned key)
{
	converse(fd, fmt("set k%u 0 0 8\r\n%08x\r\n", key, key), "STORED\r\n");
	converse(fd, fmt("get k%u\r\n", key), fmt("VALUE k%u 0 8\r\n%08x\r\nEND\r\n", key, key));
}

static void redis_key(int fd, unsigned key)
{
	converse(fd, fmt("SET k%u v%07x\r\n", key, key), "+OK\r\n");
	converse(fd, fmt("GET k%u\r\n", key), fmt("$8\r\nv%07x\r\n", key));
}

void memcached_exercise(const struct server *server, unsigned keys)
{
	exercise(server, keys, memcached_key);
}

void redis_exercise(const struct server *server, unsigned keys)
{
	exercise(server, keys, redis_key);
}

/* The socket knows the server's id, also behind a wrapper. */
int server_stop(struct server *server)
{
	_close_ int fd = server_connect(server);
	struct ucred peer;
	socklen_t size = sizeof(peer);

	check(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid > 0, "SO_PEERCRED: %m");
	kill(peer.pid, SIGTERM);
	return process_wait(server->process);
}
