/* The set of schedules, and its files. */
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/server/schedule/internal.h"
#include "daemon/server/state_files.h"

static void schedule_free(struct schedule *schedule)
{
	if (!schedule)
		return;
	message_free(schedule->kept);
	settings_free(&schedule->settings);
	free(schedule->series);
	free(schedule);
}
DEFINE_CLEANUP(struct schedule *, schedule_free)

static int schedule_new(const Control__Schedule *kept, struct schedule **schedule, struct error *error)
{
	_cleanup_(setting_list_free) setting_list list = {0};
	struct settings settings;

	if (name_check(kept->name, error) < 0 ||
	    settings_from_message(kept->settings, kept->n_settings, &list, error) < 0 ||
	    settings_parse(&list, SETTINGS_FOR_SCHEDULE, &settings, error) < 0)
		return -EINVAL;
	*schedule = xcalloc(1, sizeof(**schedule));
	**schedule = (struct schedule){message_copy(&kept->base), settings, series_of_schedule(kept->name)};
	return 0;
}

struct schedule *schedule_find(const struct scheduler *scheduler, const char *name)
{
	for (size_t i = 0; i < scheduler->schedules.count; i++)
		if (streq(scheduler->schedules.items[i]->kept->name, name))
			return scheduler->schedules.items[i];
	return NULL;
}

void schedule_save(const struct scheduler *scheduler, const struct schedule *schedule)
{
	int result = message_save(scheduler->server->store->schedules_fd, schedule->kept->name, &schedule->kept->base,
				  false);

	if (result < 0)
		log_line(LOG_WARNING, "cannot keep the schedule %s: %s", schedule->kept->name, strerror(-result));
}

static void load(struct scheduler *scheduler, const char *name)
{
	_message_ Control__Schedule *kept =
		message_load(scheduler->server->store->schedules_fd, name, &control__schedule__descriptor);
	struct error error = {"it is damaged"};
	struct schedule *schedule;

	if (!kept || !streq(kept->name, name) || schedule_new(kept, &schedule, &error) < 0) {
		log_line(LOG_ERR, "the schedule %s cannot be read and will not run, so add it again: %s", name,
			 error.text);
		return;
	}
	for (size_t i = 0; i < schedule->kept->n_runs; i++) {
		Control__Run *run = schedule->kept->runs[i];

		if (run->outcome == CONTROL__OUTCOME__OUTCOME_RUNNING) {
			run->outcome = CONTROL__OUTCOME__OUTCOME_FAILED;
			message_set_text(&run->why, "tracerd was killed during the run");
		}
	}
	vec_push(&scheduler->schedules, schedule);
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
		load(made, *name);
	*scheduler = made;
	return 0;
}

void scheduler_free(struct scheduler *scheduler)
{
	if (!scheduler)
		return;
	scheduler_free_hooks(scheduler);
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
	finish_run(scheduler, schedule, "its schedule was removed");
	unlinkat(scheduler->server->store->schedules_fd, schedule->kept->name, 0);
	take_out(scheduler, schedule);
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
	bool changed = !old || !has_settings(old->kept, &definition->list);

	kept.name = definition->name;
	kept.file = definition->file;
	kept.settings = rows;
	kept.n_settings = definition->list.count;
	if (schedule_new(&kept, &schedule, NULL) < 0)
		abort(); /* config_load has checked it */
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

int scheduler_configure(struct scheduler *scheduler, const struct config *config, struct error *error)
{
	for (size_t i = 0; i < config->schedules.count; i++) {
		const struct config_schedule *definition = &config->schedules.items[i];
		const struct schedule *old = schedule_find(scheduler, definition->name);

		if (old && !*old->kept->file)
			return error_set(error, EEXIST,
					 "%s: tracectl has added a schedule named %s already: rename the file, or "
					 "remove that schedule first",
					 definition->file, definition->name);
	}
	for (size_t i = scheduler->schedules.count; i-- > 0;) {
		struct schedule *schedule = scheduler->schedules.items[i];

		if (*schedule->kept->file && !is_configured(config, schedule->kept->name))
			discard(scheduler, schedule);
	}
	for (size_t i = 0; i < config->schedules.count; i++)
		define_from_file(scheduler, &config->schedules.items[i]);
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
	if (schedule->settings.on_finish && peer->uid != 0)
		return error_set(error, EPERM, "only root may set --on-finish, as the daemon runs it: use sudo");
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
		vec_push(&found, kept);
	}
	vec_sort(&found, compare_names);
	*count = found.count;
	return found.items;
}
