/* The set of schedules, and its files. */
#include <fcntl.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/server/schedule/internal.h"
#include "daemon/server/state_files.h"

struct schedule *schedule_find(const struct scheduler *scheduler, const char *name)
{
	for (size_t i = 0; i < scheduler->schedules.count; i++)
		if (streq(scheduler->schedules.items[i]->kept->name, name))
			return scheduler->schedules.items[i];
	return NULL;
}

void schedule_save(struct scheduler *scheduler, const struct schedule *schedule)
{
	const Control__Schedule *kept = schedule->kept;
	int result =
		kept->broken ? 0 : message_save(scheduler->server->store->schedules_fd, kept->name, &kept->base, true);

	if (result < 0)
		log_line(LOG_WARNING, "cannot keep the schedule %s: %s", kept->name, strerror(-result));
	scheduler_update_metrics(scheduler);
}

int scheduler_new(struct server *server, struct scheduler **scheduler, struct error *error)
{
	_cleanup_(string_list_free) string_list names = {0};
	struct scheduler *made = xcalloc(1, sizeof(*made));
	int result;

	made->server = server;
	result = scheduler_start_timer(made);
	if (result >= 0)
		result = directory_names(server->store->schedules_fd, &names);
	if (result < 0) {
		scheduler_free(made);
		return error_set(error, result, "cannot load the schedules: %m");
	}
	VEC_FOREACH(name, &names)
		vec_push(&made->schedules, schedule_load(server->store->schedules_fd, *name));
	*scheduler = made;
	return 0;
}

void scheduler_free(struct scheduler *scheduler)
{
	if (!scheduler)
		return;
	scheduler_free_hooks(scheduler);
	scheduler_free_tasks(scheduler);
	sd_event_source_disable_unref(scheduler->metrics_timer);
	VEC_FOREACH(schedule, &scheduler->schedules)
		schedule_free(*schedule);
	vec_free(&scheduler->schedules);
	sd_event_source_disable_unref(scheduler->timer);
	closep(&scheduler->timer_fd);
	free(scheduler);
}

static void finish_run(struct scheduler *scheduler, const struct schedule *schedule, const char *reason)
{
	struct job *job = job_find(scheduler->server, schedule->kept->name);

	if (job && job->schedule)
		job_finish(job, reason);
}

static void take_out(struct scheduler *scheduler, struct schedule *schedule)
{
	for (size_t i = 0; i < scheduler->schedules.count; i++)
		if (scheduler->schedules.items[i] == schedule)
			vec_remove(&scheduler->schedules, i);
	schedule_free(schedule);
}

static void discard(struct scheduler *scheduler, struct schedule *schedule)
{
	if (push_review_backlog(scheduler->server->store, schedule))
		log_line(LOG_WARNING, "the schedule %s is gone, and leaves unsent captures: %u", schedule->kept->name,
			 schedule->kept->backlog->captures);
	finish_run(scheduler, schedule, "its schedule was removed");
	unlinkat(scheduler->server->store->schedules_fd, schedule->kept->name, 0);
	take_out(scheduler, schedule);
	scheduler_update_metrics(scheduler);
}

static bool has_settings(const Control__Schedule *kept, const setting_list *list)
{
	for (size_t i = 0; kept->n_settings == list->count && i < list->count; i++)
		if (!streq(kept->settings[i]->key, list->items[i].key) ||
		    !streq(kept->settings[i]->value, list->items[i].value))
			return false;
	return kept->n_settings == list->count;
}

static void define_from_file(struct scheduler *scheduler, const struct config_schedule *definition)
{
	struct schedule *old = schedule_find(scheduler, definition->name), *schedule;
	Control__Schedule kept = old ? *old->kept : (Control__Schedule)CONTROL__SCHEDULE__INIT;
	_free_ Control__Setting **rows = settings_to_message(&definition->list);
	bool changed = !old || old->kept->broken || !has_settings(old->kept, &definition->list);

	kept.name = definition->name;
	kept.file = definition->file;
	kept.settings = rows;
	kept.n_settings = definition->list.count;
	if (schedule_new(&kept, &schedule, NULL) < 0)
		abort(); /* config_load has checked it */
	if (definition->fault)
		schedule_set_fault(schedule, definition->fault, RUNS_AS_BEFORE);
	if (old && old->stored_fault && old->kept->broken)
		log_line(LOG_WARNING, "schedule %s: %s, so it is made anew from %s", kept.name, old->stored_fault,
			 kept.file);
	if (changed)
		schedule->kept->process_stamp = process_stamp(&schedule->settings.target);
	if (old && memcmp(&old->settings.timing, &schedule->settings.timing, sizeof(struct timing)) != 0)
		schedule->kept->due_ns = schedule->kept->next_ns = 0;
	if (old && changed && !old->settings.for_ns) /* it would never take up the new settings */
		finish_run(scheduler, old, "its schedule was changed");
	if (old)
		take_out(scheduler, old);
	vec_push(&scheduler->schedules, schedule);
	schedule_plan(scheduler, schedule);
	schedule_save(scheduler, schedule);
}

static bool is_configured(const struct config *config, const char *name)
{
	for (size_t i = 0; i < config->schedules.count; i++)
		if (streq(config->schedules.items[i].name, name))
			return true;
	return false;
}

static void note_bad_file(struct scheduler *scheduler, const struct config_schedule *definition)
{
	struct schedule *schedule = schedule_find(scheduler, definition->name);
	Control__Schedule blank = CONTROL__SCHEDULE__INIT;

	if (!schedule) {
		blank.name = definition->name;
		schedule = schedule_new_broken(&blank);
		vec_push(&scheduler->schedules, schedule);
	}
	message_set_text(&schedule->kept->file, definition->file);
	schedule_set_fault(schedule, definition->fault,
			   schedule->kept->broken
				   ? DOES_NOT_RUN
				   : "it runs with its last good settings, but removes no capture by age");
}

static void note_clash(struct schedule *added, const struct config_schedule *definition)
{
	Control__Schedule *kept = added->kept;
	_free_ char *text =
		xasprintf("%s%s%s is ignored, because tracectl has added a schedule of that name: rename the "
			  "file, or remove the schedule and reload",
			  kept->fault, *kept->fault ? ". " : "", definition->file);

	log_line(LOG_ERR, "schedule %s: %s", kept->name, text);
	message_set_text(&kept->fault, text);
}

void scheduler_configure(struct scheduler *scheduler, const struct config *config)
{
	for (size_t i = scheduler->schedules.count; i-- > 0;) {
		struct schedule *schedule = scheduler->schedules.items[i];
		bool has_file = is_configured(config, schedule->kept->name), broken = schedule->kept->broken;

		message_set_text(&schedule->kept->fault, "");
		schedule->push_retry_ns = 0; /* its password may have been put right */
		if (*schedule->kept->file && !has_file)
			discard(scheduler, schedule);
		else if (!*schedule->kept->file && schedule->stored_fault && !(broken && has_file))
			schedule_set_fault(schedule, schedule->stored_fault, broken ? DOES_NOT_RUN : RUNS_AS_BEFORE);
	}
	VEC_FOREACH(definition, &config->schedules) {
		struct schedule *old = schedule_find(scheduler, definition->name);

		if (old && !*old->kept->file && !old->kept->broken)
			note_clash(old, definition);
		else if (definition->list.count)
			define_from_file(scheduler, definition);
		else
			note_bad_file(scheduler, definition);
	}
	scheduler_review_tasks(scheduler);
	scheduler_update_metrics(scheduler);
}

bool scheduler_has_fault(const struct scheduler *scheduler)
{
	VEC_FOREACH(schedule, &scheduler->schedules)
		if (*(*schedule)->kept->fault)
			return true;
	return false;
}

/* Else a mistyped path would show only at the first push. */
static int check_readable(const char *key, const char *path, struct error *error)
{
	if (path && faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0)
		return error_set(error, errno, "--%s: tracerd cannot read %s: %m", key, path);
	return 0;
}

int scheduler_add(struct scheduler *scheduler, const Control__Request *request, const struct peer *peer,
		  struct error *error)
{
	_cleanup_(schedule_freep) struct schedule *schedule = NULL;
	Control__Schedule kept = CONTROL__SCHEDULE__INIT;
	int result;

	kept.name = request->name;
	kept.settings = request->settings;
	kept.n_settings = request->n_settings;
	kept.added_by = peer->uid;
	if (schedule_new(&kept, &schedule, error) < 0)
		return -EINVAL;
	if (schedule->stored_fault)
		return error_set(error, EINVAL, "%s", schedule->stored_fault);
	VEC_FOREACH(setting, &schedule->list)
		if (setting_find(setting->key)->flags & SETTING_ROOT && peer->uid != 0)
			return error_set(error, EPERM, "only root may set --%s, as the daemon acts on it: use sudo",
					 setting->key);
	if (check_readable("store-password-file", schedule->settings.push.password_file, error) < 0 ||
	    check_readable("store-ca-file", schedule->settings.push.ca_file, error) < 0)
		return -EINVAL;
	if (schedule_find(scheduler, kept.name))
		return error_set(error, EEXIST, "there is a schedule named %s: remove it first, or choose another name",
				 kept.name);
	if (scheduler->schedules.count >= SCHEDULE_LIMIT)
		return error_set(error, E2BIG, "tracerd has its limit of %d schedules: remove one", SCHEDULE_LIMIT);
	schedule->kept->process_stamp = process_stamp(&schedule->settings.target);
	schedule_plan(scheduler, schedule);
	result = message_save(scheduler->server->store->schedules_fd, kept.name, &schedule->kept->base, true);
	if (result < 0)
		return error_set(error, result, "cannot keep the schedule in tracerd's state directory: %m");
	log_line(LOG_INFO, "add schedule %s, by uid %u (pid %d)", kept.name, peer->uid, peer->pid);
	vec_push(&scheduler->schedules, TAKE_PTR(schedule));
	scheduler_review_tasks(scheduler);
	scheduler_update_metrics(scheduler);
	return 0;
}

bool scheduler_has(const struct scheduler *scheduler, const char *name, struct error *error)
{
	if (schedule_find(scheduler, name))
		return true;
	error_format(error, ENOENT, "there is no schedule named '%.100s': see `tracectl schedule list`", name);
	return false;
}

int scheduler_remove(struct scheduler *scheduler, const char *name, const struct peer *peer, struct error *error)
{
	struct schedule *schedule = schedule_find(scheduler, name);

	if (!scheduler_has(scheduler, name, error))
		return -ENOENT;
	if (*schedule->kept->file)
		return error_set(error, EPERM, "%s comes from %s: remove that file, and reload tracerd", name,
				 schedule->kept->file);
	log_line(LOG_INFO, "remove schedule %s, by uid %u (pid %d)", name, peer->uid, peer->pid);
	discard(scheduler, schedule);
	return 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp((*(Control__Schedule *const *)a)->name, (*(Control__Schedule *const *)b)->name);
}

Control__Schedule **scheduler_list(struct scheduler *scheduler, const char *name, size_t *count)
{
	VEC(Control__Schedule *) found = {0};

	store_refresh(scheduler->server->store);
	VEC_FOREACH(each, &scheduler->schedules) {
		Control__Schedule *kept = (*each)->kept;
		const struct job *job = job_find(scheduler->server, kept->name);

		if (name && !streq(kept->name, name))
			continue;
		kept->max_disk_bytes = (*each)->settings.max_disk_bytes;
		kept->disk_bytes = store_series_bytes(scheduler->server->store, (*each)->series);
		if (job && job->schedule && !job->settings.ring_ns)
			kept->disk_bytes += job->status->bytes;
		message_set_text(&kept->degraded, job && job->schedule ? job->status->degraded : "");
		push_review_backlog(scheduler->server->store, *each);
		vec_push(&found, kept);
	}
	vec_sort(&found, compare_names);
	*count = found.count;
	return found.items;
}
