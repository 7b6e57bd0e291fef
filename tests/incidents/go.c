/* Stages a server in Go. */
#include "tests/incidents/incidents.h"

#define SOCKET "go.sock"

static void stage_with_clients(struct scene *scene, unsigned connections, unsigned pause_ms)
{
	scene->target = scene_start(scene, ARGV(PROGRAM("go-service"), scene->with, SOCKET, HTTP_REPLY_END));
	scene_client(scene, SOCKET, connections, pause_ms, HTTP_REQUEST, HTTP_REPLY_END);
}

void stage_go(struct scene *scene)
{
	stage_with_clients(scene, 8, 10);
}

void stage_go_flat_out(struct scene *scene)
{
	stage_with_clients(scene, 1, 0);
}
