/* Stages a server in Java. */
#include "tests/incidents/incidents.h"

#define SOCKET "java.sock"

static void serve(struct scene *scene, unsigned connections, unsigned pause_ms)
{
	require_program("java");
	scene->target = scene_start(scene, ARGV("java", "-cp", PROGRAM("java"), "Bookings", scene->with, SOCKET));
	scene_client(scene, SOCKET, connections, pause_ms, HTTP_REQUEST, HTTP_REPLY_END);
}

void stage_java(struct scene *scene)
{
	serve(scene, 4, 5);
}

void stage_java_flat_out(struct scene *scene)
{
	serve(scene, 1, 0);
}
