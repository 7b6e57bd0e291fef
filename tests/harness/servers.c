/* Debian's memcached, redis-server, nginx and PostgreSQL as targets, each on a Unix socket in the scratch directory. */
#include <glob.h>
#include <pwd.h>
#include <sys/socket.h>

#include "tests/harness/internal.h"

#define CONNECTIONS 4
#define NGINX "/usr/sbin/nginx"
#define POSTGRES_SOCKET "/.s.PGSQL.5432"

static struct server *server_new(const char *program)
{
	static unsigned serial;
	struct server *server = at_test_end(free, xcalloc(1, sizeof(*server)));

	require_program(program);
	server->socket = fmt("%s-%u.sock", basename(program), ++serial);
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

struct server *nginx_start(const char *const *wrapper, const char *http, const char *site)
{
	struct server *server = server_new(NGINX);
	const char *base = scratch_path(server->socket), *file = fmt("%s.conf", base);

	file_write(file, fmt("daemon off; worker_processes 2; pid %1$s.pid; error_log stderr; events {}\n"
			     "http {\n"
			     "  access_log off; keepalive_requests 1000000000;\n"
			     "  client_body_temp_path %1$s.tmp; proxy_temp_path %1$s.tmp; fastcgi_temp_path %1$s.tmp;\n"
			     "  uwsgi_temp_path %1$s.tmp; scgi_temp_path %1$s.tmp;\n"
			     "  %2$s\n"
			     "  server { listen unix:%1$s; root %3$s; %4$s }\n"
			     "}\n",
			     base, http, scratch_path(""), site));
	return server_run(server, wrapper, ARGV(NGINX, "-e", "stderr", "-c", file));
}

/* Debian keeps them off the PATH, in a directory for each version. */
static const char *postgres_program(const char *name)
{
	const char *path = name;
	glob_t found;

	if (glob("/usr/lib/postgresql/*/bin/postgres", 0, NULL, &found) == 0) {
		const char *newest = found.gl_pathv[found.gl_pathc - 1];

		path = fmt("%.*s%s", (int)(basename(newest) - newest), newest, name);
		globfree(&found);
	}
	return path;
}

static const char *postgres_directory(const struct server *server)
{
	return scratch_path(fmt("%.*s", (int)(strlen(server->socket) - strlen(POSTGRES_SOCKET)), server->socket));
}

struct server *postgres_start(const char *const *wrapper, const char *const *options)
{
	/* With an IPC namespace, and its other shared memory in files, a server that is killed leaves nothing behind.
	 */
	const char *const *as_postgres = ARGV("unshare", "--ipc", "setpriv", "--reuid=postgres", "--regid=postgres",
					      "--clear-groups", "--pdeathsig=keep");
	struct server *server = server_new(postgres_program("postgres"));
	const char *const *command;
	const char *dir;

	server->socket = fmt("%.*s" POSTGRES_SOCKET, (int)strcspn(server->socket, "."), server->socket);
	dir = postgres_directory(server);
	run_ok(ARGV("install", "-d", "-o", "postgres", "-m", "700", dir));
	run_ok(argv_join(as_postgres, ARGV(postgres_program("initdb"), "--no-sync", "--auth=trust", "-D", dir)));
	command = argv_join(ARGV(postgres_program("postgres"), "-D", dir, "-k", dir, "-p", "5432",
				 "--listen_addresses=", "--autovacuum=off", "--dynamic_shared_memory_type=mmap"),
			    options);
	server->process = spawn(argv_join(argv_join(wrapper, as_postgres), command));
	process_expect(server->process, "ready to accept connections");
	return server;
}

const char *const *postgres_client(const struct server *server, const char *program, const char *const *arguments)
{
	return argv_join(
		ARGV(postgres_program(program), "-h", postgres_directory(server), "-p", "5432", "-U", "postgres"),
		arguments);
}

const char *postgres_sql(const struct server *server, const char *sql)
{
	return run_ok(postgres_client(server, "psql", ARGV("-XqAt", "-c", sql)))->out;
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
	/* PostgreSQL would wait for this connection to end. */
	closep(&fd);
	kill(peer.pid, SIGTERM);
	return process_wait(server->process);
}
