/* Stages a server in node. */
#include "tests/incidents/incidents.h"

#define SOCKET "node.sock"

static void serve(struct scene *scene, unsigned connections, unsigned pause_ms)
{
	require_program("node");
	scene->target = scene_start(
		scene, ARGV("node", source_path("tests/incidents/programs/storefront.js"), scene->with, SOCKET));
	scene_client(scene, SOCKET, connections, pause_ms, HTTP_REQUEST, HTTP_REPLY_END);
}

void stage_node(struct scene *scene)
{
	serve(scene, 4, 10);
}

void stage_node_flat_out(struct scene *scene)
{
	serve(scene, 2, 0);
}
