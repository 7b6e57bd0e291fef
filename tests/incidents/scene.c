/* The processes of a staged incident. */
#include <sched.h>

#include "tests/incidents/incidents.h"

struct process *scene_add(struct scene *scene, struct process *actor)
{
	assert_true(scene->actor_count < MAX_ACTORS);
	scene->actors[scene->actor_count++] = actor;
	return actor;
}

struct process *scene_start(struct scene *scene, const char *const *command)
{
	return scene_add(scene, workload_start(command));
}

/* The first CPU that this process may use, counting from `cpu` in steps of `step`. */
static const char *const *on_cpu_from(int cpu, int step)
{
	cpu_set_t allowed;

	check(sched_getaffinity(0, sizeof(allowed), &allowed) == 0, "sched_getaffinity: %m");
	while (!CPU_ISSET(cpu, &allowed))
		cpu += step;
	return argv_join(ARGV("taskset", "-c", fmt("%d", cpu)), NULL);
}

const char *const *on_one_cpu(void)
{
	return on_cpu_from(CPU_SETSIZE - 1, -1);
}

/* The scheduler tends to put a client that never pauses on its server's CPU, which would be a fault of its own. */
void scene_client(struct scene *scene, const char *address, unsigned connections, unsigned pause_ms,
		  const char *request, const char *reply_end)
{
	const char *const *command =
		ARGV(PROGRAM("client"), address, fmt("%u", connections), fmt("%u", pause_ms), request, reply_end);

	scene_start(scene, argv_join(pause_ms == 0 ? on_cpu_from(0, 1) : NULL, command));
}

const char *program_as(const char *program, const char *name)
{
	const char *path = scratch_path(name);

	if (access(path, X_OK) < 0)
		run_ok(ARGV("cp", PROGRAM(program), path));
	return path;
}
