/* Stages targets that grow, and healthy ones that could be taken for them. */
#include "tests/incidents/incidents.h"

#define SOCKET "shop.sock"

static void open_shop(struct scene *scene, unsigned connections, unsigned pause_ms)
{
	scene->target = scene_start(scene, ARGV(PROGRAM("shop"), scene->with, SOCKET));
	scene_client(scene, SOCKET, connections, pause_ms, HTTP_REQUEST, HTTP_REPLY_END);
}

/* About 100 requests a second. */
void stage_shop(struct scene *scene)
{
	open_shop(scene, 2, 20);
}

/* About 3,000. */
void stage_busy_shop(struct scene *scene)
{
	open_shop(scene, 4, 1);
}

/* Among clients that behave, one makes a new connection for each request and closes none. */
void stage_nginx_forgotten_connections(struct scene *scene)
{
	struct server *server = nginx_start(NULL, "", "");

	scene->target = scene_add(scene, server->process);
	file_write("index.html", HTTP_REPLY_END);
	scene_client(scene, server->socket, 4, 2, HTTP_REQUEST, HTTP_REPLY_END);
	scene_start(scene, ARGV(PROGRAM("forgetful_client"), server->socket, "20", HTTP_REQUEST, HTTP_REPLY_END));
}

/* Every request stores a new key, for which an old one is evicted. */
void stage_redis_full_cache(struct scene *scene)
{
	const char *store = "redis.call('set', 'page:' .. redis.call('incr', 'pages'), string.rep('x', 2000))";
	const char *const *cli;
	struct server *server;

	require_program("redis-cli");
	server = redis_start(on_one_cpu());
	scene->target = scene_add(scene, server->process);
	cli = ARGV("redis-cli", "-e", "-s", server->socket);
	run_ok(argv_join(cli, ARGV("config", "set", "maxmemory", "16mb", "maxmemory-policy", "allkeys-lru")));
	run_ok(argv_join(cli, ARGV("-r", "15000", "eval", store, "0")));
	assert_lacks(run_ok(argv_join(cli, ARGV("info", "stats")))->out, "evicted_keys:0");
	scene_client(scene, server->socket, 4, 1, fmt("EVAL \"%s\" 0\r\n", store), "\r\n");
}
