/* A schedule's on_finish command. */
#include "daemon/log.h"
#include "daemon/server/schedule/internal.h"

#define HOOK_LIMIT 16
#define HOOK_TIME_LIMIT_NS (3600 * NS_PER_SEC)

struct hook {
	struct scheduler *scheduler;
	char *schedule, *run;
	pid_t pid;
	sd_event_source *child, *deadline;
};

static void hook_free(struct hook *hook)
{
	struct scheduler *scheduler = hook->scheduler;

	for (size_t i = 0; i < scheduler->hooks.count; i++)
		if (scheduler->hooks.items[i] == hook)
			vec_remove(&scheduler->hooks, i);
	sd_event_source_disable_unref(hook->child);
	sd_event_source_disable_unref(hook->deadline);
	free(hook->schedule);
	free(hook->run);
	free(hook);
}

static void note_failure(const struct hook *hook, const char *how)
{
	const struct schedule *schedule = schedule_find(hook->scheduler, hook->schedule);
	Control__Run *run = schedule ? schedule_find_run(schedule, hook->run) : NULL;
	_free_ char *text = xasprintf("on_finish %s", how);

	log_line(LOG_ERR, "%s: %s", hook->run, text);
	if (!run)
		return;
	run_add_shortfall(run, text);
	schedule_save(hook->scheduler, schedule);
}

static int on_hook_exit(sd_event_source *source, const siginfo_t *info, void *hook)
{
	_free_ char *how = describe_exit(info);

	(void)source;
	if (info->si_code == CLD_CONTINUED)
		return 0;
	if (info->si_code != CLD_EXITED || info->si_status != 0)
		note_failure(hook, how);
	hook_free(hook);
	return 0;
}

static int on_hook_deadline(sd_event_source *source, uint64_t now_us, void *context)
{
	const struct hook *hook = context;

	(void)source;
	(void)now_us;
	note_failure(hook, "took over an hour");
	kill(-hook->pid, SIGKILL);
	return 0;
}

void scheduler_run_hook(struct scheduler *scheduler, const char *name, const char *run, const char *path)
{
	const struct schedule *schedule = schedule_find(scheduler, name);
	_free_ char *script = NULL;
	struct hook *hook;

	if (!schedule || !schedule->settings.on_finish)
		return;
	/* The path is an argument of the shell's, and never part of its script. */
	script = xasprintf("%s \"$1\"", schedule->settings.on_finish);
	char *const argv[] = {"sh", "-c", script, "on_finish", (char *)path, NULL};

	hook = xcalloc(1, sizeof(*hook));
	*hook = (struct hook){.scheduler = scheduler, .schedule = xstrdup(name), .run = xstrdup(run), .pid = -EAGAIN};
	if (scheduler->hooks.count < HOOK_LIMIT)
		hook->pid = server_spawn(scheduler->server, "/bin/sh", argv, -1, &hook->child, on_hook_exit, hook);
	if (hook->pid < 0) {
		note_failure(hook, scheduler->hooks.count < HOOK_LIMIT ? "could not be started"
								       : "was left out, as 16 are running");
		hook_free(hook);
		return;
	}
	server_set_timer(scheduler->server, &hook->deadline, HOOK_TIME_LIMIT_NS, on_hook_deadline, hook);
	vec_push(&scheduler->hooks, hook);
}

void scheduler_free_hooks(struct scheduler *scheduler)
{
	while (scheduler->hooks.count)
		hook_free(scheduler->hooks.items[0]);
	vec_free(&scheduler->hooks);
}
