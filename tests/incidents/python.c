/* Stages servers in Python. */
#include "tests/incidents/incidents.h"

#define SOCKET "python.sock"

static void serve(struct scene *scene, const char *script, unsigned connections, unsigned pause_ms)
{
	const char *path = source_path(fmt("tests/incidents/programs/%s", script));

	require_program("/usr/bin/python3");
	scene->target = scene_start(scene, ARGV("/usr/bin/python3", path, scene->with, SOCKET));
	scene_client(scene, SOCKET, connections, pause_ms, HTTP_REQUEST, HTTP_REPLY_END);
}

void stage_python(struct scene *scene)
{
	serve(scene, "tracker.py", 1, 2);
}

void stage_python_threads(struct scene *scene)
{
	serve(scene, "checkout.py", 4, 5);
}

void stage_python_threads_flat_out(struct scene *scene)
{
	serve(scene, "checkout.py", 1, 0);
}
