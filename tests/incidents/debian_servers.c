/* Stages Debian's PostgreSQL, nginx, redis-server and memcached. The target is always the server's first process. */
#include "tests/incidents/incidents.h"

static struct server *aim_at(struct scene *scene, struct server *server)
{
	scene->target = scene_add(scene, server->process);
	return server;
}

/* PostgreSQL: the table gives each client's transaction */

static struct server *start_shop_database(struct scene *scene)
{
	struct server *server = aim_at(scene, postgres_start(NULL, ARGV("--max_parallel_workers_per_gather=0")));

	postgres_sql(server, "create table stock (item int primary key, amount int);"
			     "insert into stock select generate_series(1, 1000), 0;"
			     "create table orders (customer int, note text);"
			     "insert into orders select n, 'order ' || n from generate_series(1, 100000) n;"
			     "analyze");
	return server;
}

static void run_clients(struct scene *scene, const struct server *server, unsigned clients, const char *const *options)
{
	const char *count = "select count(*) from pg_stat_activity where application_name = 'pgbench'";
	struct process *pgbench;

	file_write("transaction.sql", scene->with);
	options = argv_join(ARGV("-n", "-T", "3600", "-f", "transaction.sql", "-c", fmt("%u", clients)), options);
	pgbench = scene_add(scene, spawn(postgres_client(server, "pgbench", argv_join(options, ARGV("postgres")))));
	WAIT_UNTIL(!process_is_running(pgbench) || strtoul(postgres_sql(server, count), NULL, 10) == clients);
	check(process_is_running(pgbench), "pgbench failed:\n%s", pgbench->err);
}

void stage_postgres_one_client(struct scene *scene)
{
	run_clients(scene, start_shop_database(scene), 1, NULL);
}

void stage_postgres_many_clients(struct scene *scene)
{
	run_clients(scene, start_shop_database(scene), 8, NULL);
}

void stage_postgres_light_load(struct scene *scene)
{
	run_clients(scene, start_shop_database(scene), 4, ARGV("--rate", "100"));
}

/* Somebody changed a row in psql, and went away without a commit. */
void stage_postgres_open_transaction(struct scene *scene)
{
	struct server *server = start_shop_database(scene);
	struct process *psql = scene_add(scene, spawn(postgres_client(server, "psql", ARGV("-X"))));

	process_send(psql, "begin; update stock set amount = 1 where item = 7;\n");
	process_expect(psql, "UPDATE 1");
	run_clients(scene, server, 2, NULL);
}

/* nginx */

/* One of its two upstreams is quick, and the table gives the other's mode. */
void stage_nginx_proxy(struct scene *scene)
{
	const char *quick = truth_text(scene_start(scene, ARGV(PROGRAM("service"), "quick", "0")), "address");
	const char *other =
		truth_text(scene_start(scene, ARGV(program_as("service", "inventory"), scene->with, "0")), "address");
	const char *upstream = fmt("upstream shop { server 127.0.0.1:%s; server 127.0.0.1:%s; }", quick, other);
	struct server *server = aim_at(scene, nginx_start(NULL, upstream, "location / { proxy_pass http://shop; }"));

	scene_client(scene, server->socket, 6, 20, HTTP_REQUEST, HTTP_REPLY_END);
	scene->culprit = fmt(":%s|inventory", other);
}

/* A large page is compressed anew for every request, at the highest level. */
void stage_nginx_gzip(struct scene *scene)
{
	struct server *server = aim_at(scene, nginx_start(NULL, "gzip on; gzip_comp_level 9;", ""));

	shell_ok("seq 100000 >index.html");
	scene_client(scene, server->socket, 1, 0, "GET / HTTP/1.1\r\nHost: shop\r\nAccept-Encoding: gzip\r\n\r\n",
		     "\r\n0\r\n\r\n");
}

static void nginx_with_quota(struct scene *scene, unsigned quota_us, unsigned pause_ms)
{
	const struct cgroup *group = cgroup_new("cpu");
	struct server *server = aim_at(scene, nginx_start(cgroup_wrapper(group), "", ""));

	file_write("index.html", HTTP_REPLY_END);
	cgroup_limit_cpu(group, quota_us, 50000);
	scene_client(scene, server->socket, 8, pause_ms, HTTP_REQUEST, HTTP_REPLY_END);
	scene->culprit = group->name;
}

void stage_nginx_under_quota(struct scene *scene)
{
	nginx_with_quota(scene, 5000, 0);
}

void stage_nginx_within_quota(struct scene *scene)
{
	nginx_with_quota(scene, 40000, 10);
}

/* redis-server: the table gives a client's command, whose reply is one line */

static struct server *start_redis(struct scene *scene)
{
	require_program("redis-cli");
	return aim_at(scene, redis_start(on_one_cpu()));
}

static void redis_client(struct scene *scene, const struct server *server, unsigned connections, unsigned pause_ms,
			 const char *command)
{
	scene_client(scene, server->socket, connections, pause_ms, fmt("%s\r\n", command), "\r\n");
}

static void redis_command(const struct server *server, const char *const *command)
{
	run_ok(argv_join(ARGV("redis-cli", "-e", "-s", server->socket), command));
}

void stage_redis_idle(struct scene *scene)
{
	start_redis(scene);
}

/* One client that never pauses, which leaves the server time to spare. */
void stage_redis_flat_out(struct scene *scene)
{
	redis_client(scene, start_redis(scene), 1, 0, scene->with);
}

/* A dashboard runs the command now and then, on a large database that others use without a pause. */
void stage_redis_periodic_command(struct scene *scene)
{
	struct server *server = start_redis(scene);

	redis_command(server, ARGV("eval", "for n = 1, 600000 do redis.call('set', 'session:' .. n, n) end", "0"));
	redis_client(scene, server, 2, 0, "EXISTS session:1");
	redis_client(scene, server, 1, 800, scene->with);
}

void stage_redis_fsync(struct scene *scene)
{
	struct server *server = start_redis(scene);

	redis_command(server, ARGV("config", "set", "appendonly", "yes", "appendfsync", "always"));
	process_expect(server->process, "Background AOF rewrite finished successfully");
	redis_client(scene, server, 2, 0, scene->with);
}

/* A queue whose consumer is gone. */
void stage_redis_backlog(struct scene *scene)
{
	redis_client(scene, start_redis(scene), 4, 1, fmt("%s job-%02000d", scene->with, 0));
}

/* memcached */

static void load_memcached(struct scene *scene, const char *const *wrapper, unsigned pause_ms)
{
	struct server *server = aim_at(scene, memcached_start(wrapper));

	scene_client(scene, server->socket, 8, pause_ms, "set cart 0 0 4\r\nfull\r\nget cart\r\n", "END\r\n");
}

void stage_memcached(struct scene *scene)
{
	load_memcached(scene, NULL, 2);
}

/* Jobs of a higher priority share its CPU. */
void stage_memcached_with_neighbours(struct scene *scene)
{
	const char *const *job = ARGV("nice", "-n", "-5", program_as("batch", "log-cruncher"), "encode");

	load_memcached(scene, on_one_cpu(), 0);
	for (int i = 0; i < 3; i++)
		scene_start(scene, argv_join(on_one_cpu(), job));
}
