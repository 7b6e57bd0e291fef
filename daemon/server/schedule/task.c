#include "daemon/server/schedule/task.h"

#include <time.h>

/* A schedule has one task at a time, so a store that hangs holds up only a few. */
#define TASK_LIMIT 4

/* It goes by names, because a reload replaces the schedule. */
struct task {
	struct scheduler *scheduler;
	const struct task_kind *kind;
	char *schedule, *capture;
	struct unprivileged *process;
	bool is_cancelled;
};

static void task_free(struct task *task)
{
	struct scheduler *scheduler = task->scheduler;

	for (size_t i = 0; i < scheduler->tasks.count; i++)
		if (scheduler->tasks.items[i] == task)
			vec_remove(&scheduler->tasks, i);
	unprivileged_free(task->process);
	free(task->schedule);
	free(task->capture);
	free(task);
}

static void on_task_ended(void *context, const struct unprivileged_result *result)
{
	struct task *task = context;
	struct scheduler *scheduler = task->scheduler;
	struct schedule *schedule = schedule_find(scheduler, task->schedule);
	const Control__Capture *capture = store_find(scheduler->server->store, task->capture);

	if (schedule && capture && !task->is_cancelled) {
		task->kind->conclude(scheduler, schedule, capture, result);
		schedule_save(scheduler, schedule);
	}
	task_free(task);
	scheduler_review_tasks(scheduler);
}

static void start_task(struct scheduler *scheduler, const struct schedule *schedule, const struct task_kind *kind,
		       const Control__Capture *capture)
{
	struct task *task = xcalloc(1, sizeof(*task));
	struct unprivileged_order order = {.capture = capture->name, .ended = on_task_ended, .context = task};
	struct error error;

	*task = (struct task){.scheduler = scheduler,
			      .kind = kind,
			      .schedule = xstrdup(schedule->kept->name),
			      .capture = xstrdup(capture->name)};
	vec_push(&scheduler->tasks, task);
	kind->prepare(schedule, capture, &order);
	if (unprivileged_start(scheduler->server, &order, &task->process, &error) < 0)
		on_task_ended(task, &(struct unprivileged_result){.status = -1, .output = "", .failure = error.text});
	string_list_free(&order.arguments);
}

static bool has_task(const struct scheduler *scheduler, const struct schedule *schedule)
{
	VEC_FOREACH(task, &scheduler->tasks)
		if (streq((*task)->schedule, schedule->kept->name))
			return true;
	return false;
}

static void start_due_tasks(struct scheduler *scheduler, const struct task_kind *kind)
{
	VEC_FOREACH(schedule, &scheduler->schedules) {
		if (scheduler->tasks.count == TASK_LIMIT || (*schedule)->kept->broken || has_task(scheduler, *schedule))
			continue;
		const Control__Capture *capture = kind->choose(scheduler, *schedule);

		if (capture)
			start_task(scheduler, *schedule, kind, capture);
	}
}

static int on_task_timer(sd_event_source *source, uint64_t now_us, void *context)
{
	struct scheduler *scheduler = context;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), wake_ns = UINT64_MAX;

	(void)source;
	(void)now_us;
	if (scheduler->server->stopping)
		return 0;
	/* First, because a task that cannot start asks for an earlier look. */
	VEC_FOREACH(schedule, &scheduler->schedules)
		if ((*schedule)->push_retry_ns > now_ns)
			wake_ns = MIN(wake_ns, (*schedule)->push_retry_ns);
	if (wake_ns != UINT64_MAX)
		server_set_timer(scheduler->server, &scheduler->task_timer, wake_ns - now_ns, on_task_timer, scheduler);
	store_refresh(scheduler->server->store);
	start_due_tasks(scheduler, &summary_task);
	start_due_tasks(scheduler, &push_task);
	return 0;
}

void scheduler_review_tasks(struct scheduler *scheduler)
{
	server_set_timer(scheduler->server, &scheduler->task_timer, 0, on_task_timer, scheduler);
}

void scheduler_cancel_task(struct scheduler *scheduler, const char *capture)
{
	VEC_FOREACH(task, &scheduler->tasks) {
		if (streq((*task)->capture, capture)) {
			(*task)->is_cancelled = true;
			unprivileged_kill((*task)->process);
		}
	}
}

void scheduler_free_tasks(struct scheduler *scheduler)
{
	while (scheduler->tasks.count)
		task_free(scheduler->tasks.items[0]);
	vec_free(&scheduler->tasks);
	sd_event_source_disable_unref(scheduler->task_timer);
}
