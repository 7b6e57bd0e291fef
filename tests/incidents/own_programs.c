/* Stages the programs of programs/. The table gives the mode. */
#include <sys/stat.h>

#include "tests/incidents/incidents.h"

#define SOCKET "service.sock"
#define DATA_FILE "records.db"

/* On the disk, and not in the page cache. */
static const char *make_data_file(void)
{
	shell_ok("dd if=/dev/urandom of=%s bs=1M count=64 oflag=direct conv=fsync", DATA_FILE);
	return DATA_FILE;
}

static void serve(struct scene *scene, const char *const *command, unsigned connections, unsigned pause_ms)
{
	scene->target = scene_start(scene, command);
	scene_client(scene, truth_text(scene->target, "address"), connections, pause_ms, HTTP_REQUEST, HTTP_REPLY_END);
}

void stage_service(struct scene *scene)
{
	serve(scene, ARGV(PROGRAM("service"), scene->with, "0"), 4, 10);
}

void stage_service_flat_out(struct scene *scene)
{
	serve(scene, ARGV(PROGRAM("service"), scene->with, SOCKET), 1, 0);
}

void stage_service_with_archive(struct scene *scene)
{
	serve(scene, ARGV(PROGRAM("service"), scene->with, SOCKET, make_data_file()), 1, 2);
}

void stage_service_with_helper(struct scene *scene)
{
	serve(scene, ARGV(PROGRAM("service"), scene->with, SOCKET, program_as("batch", "thumbnailer")), 1, 0);
}

/* The target is a frontend, and the mode is that of the server which it calls. */
static void call_backend_at(struct scene *scene, const char *address)
{
	struct process *backend = scene_start(scene, ARGV(program_as("service", "inventory"), scene->with, address));

	serve(scene, ARGV(PROGRAM("service"), "frontend", SOCKET, truth_text(backend, "address")), 3, 10);
}

void stage_backend(struct scene *scene)
{
	call_backend_at(scene, "0");
}

void stage_backend_on_unix_socket(struct scene *scene)
{
	call_backend_at(scene, "backend.sock");
}

void stage_event_loop(struct scene *scene)
{
	serve(scene, ARGV(PROGRAM("event_loop"), scene->with, SOCKET), 4, 5);
}

void stage_event_loop_flat_out(struct scene *scene)
{
	serve(scene, argv_join(on_one_cpu(), ARGV(PROGRAM("event_loop"), scene->with, SOCKET)), 8, 0);
}

static void run_batch(struct scene *scene, const char *const *wrapper, const char *argument)
{
	scene->target = scene_start(scene, argv_join(wrapper, ARGV(PROGRAM("batch"), scene->with, argument)));
}

void stage_batch(struct scene *scene)
{
	run_batch(scene, NULL, "queue.lock");
}

void stage_batch_with_data(struct scene *scene)
{
	run_batch(scene, NULL, make_data_file());
}

void stage_batch_short_of_memory(struct scene *scene)
{
	const struct cgroup *group = cgroup_new("memory");

	cgroup_limit_memory(group, 12 * MIB);
	run_batch(scene, cgroup_wrapper(group), make_data_file());
}

void stage_batch_under_quota(struct scene *scene)
{
	const struct cgroup *group = cgroup_new("cpu");

	cgroup_limit_cpu(group, 20000, 100000);
	run_batch(scene, cgroup_wrapper(group), NULL);
	scene->culprit = group->name;
}

void stage_batch_at_low_priority(struct scene *scene)
{
	scene_start(scene, argv_join(on_one_cpu(), ARGV(program_as("batch", "indexer"), "encode")));
	run_batch(scene, argv_join(on_one_cpu(), ARGV("nice", "-n", "10")), NULL);
}

void stage_pipeline(struct scene *scene)
{
	check(mkfifo("rows.fifo", 0600) == 0, "mkfifo: %m");
	scene_start(scene, ARGV(program_as("batch", "compressor"), "import", "rows.fifo"));
	run_batch(scene, NULL, "rows.fifo");
}

static bool main_thread_sleeps(pid_t pid)
{
	return strstr(file_text(fmt("/proc/%d/status", pid)), "State:\tS");
}

void stage_stuck(struct scene *scene)
{
	scene->target = scene_start(scene, ARGV(PROGRAM("stuck"), scene->with));
	WAIT_UNTIL(main_thread_sleeps(scene->target->pid));
}

void stage_ledger(struct scene *scene)
{
	scene->target = scene_start(scene, ARGV(PROGRAM("ledger"), scene->with));
}

void stage_ranking(struct scene *scene)
{
	scene->target = scene_start(scene, ARGV(PROGRAM("ranking")));
}
