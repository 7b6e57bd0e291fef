#include "daemon/server/config.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/server/config_lines.h"
#include "daemon/server/state_files.h"
#include "lib/text/units.h"

#define FILE_LIMIT (64 * KIB)
#define SUFFIX ".conf"
#define SAID_TWICE "it is set on an earlier line too: keep one of them"

struct limits_reading {
	struct limits *limits;
	unsigned seen;
};

static int set_limit(void *context, const char *key, const char *value, struct error *error)
{
	struct limits_reading *reading = context;
	const struct {
		const char *key;
		uint64_t *number, max; /* a size has no max */
	} rows[] = {
		{"min-free", &reading->limits->min_free_bytes},
		{"max-captures", &reading->limits->max_captures, 256},
		{"max-clients", &reading->limits->max_clients, 1024},
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (!streq(key, rows[i].key))
			continue;
		if (reading->seen & 1U << i)
			return error_set(error, EINVAL, SAID_TWICE);
		reading->seen |= 1U << i;
		return rows[i].max ? parse_uint(value, 1, rows[i].max, rows[i].number, error)
				   : parse_size(value, rows[i].number, error);
	}
	if (setting_find(key))
		return error_set(error, EINVAL, "this is a setting of a capture: put it in captures.d/NAME.conf");
	return error_set(error, EINVAL,
			 "there is no such setting: this file has min-free, max-captures and max-clients");
}

int config_parse_limits(const char *file, struct bytes text, struct limits *limits, struct error *error)
{
	struct limits_reading reading = {limits};

	return config_read_lines(file, text, set_limit, &reading, error);
}

/* Finds, at its line, a setting that cannot stand beside the earlier ones, such as a second target. */
static int check_beside_others(const setting_list *list, struct error *error)
{
	_cleanup_(settings_free) struct settings scratch = {0};

	for (size_t i = 0; i < list->count; i++)
		if (setting_find(list->items[i].key)->parse(&scratch, list->items[i].value, error) < 0)
			return -EINVAL;
	return 0;
}

static int add_setting(void *context, const char *key, const char *value, struct error *error)
{
	setting_list *list = context;
	const struct setting *row = setting_find(key);

	if (row && !(row->flags & SETTING_REPEATS) && setting_list_has(list, row->key))
		return error_set(error, EINVAL, SAID_TWICE);
	return setting_list_add(list, key, value, error) < 0 ? -EINVAL : check_beside_others(list, error);
}

int config_parse_schedule(const char *file, struct bytes text, setting_list *list, struct error *error)
{
	_cleanup_(settings_free) struct settings settings = {0};
	struct error why;

	if (config_read_lines(file, text, add_setting, list, error) < 0)
		return -EINVAL;
	if (list->count && settings_parse(list, SETTINGS_FOR_SCHEDULE, &settings, &why) < 0)
		return error_set(error, EINVAL, "%s: %s", file, why.text);
	return 0;
}

/* The caller frees *text. */
static int read_text(const char *file, char **text, size_t *size, struct stat *status, struct error *error)
{
	int result = stat(file, status) < 0 ? -errno : 0;

	*size = 0;
	if (result == 0 && !S_ISREG(status->st_mode) &&
	    !S_ISCHR(status->st_mode)) /* a link to /dev/null masks a file */
		return error_set(error, EINVAL, "%s is not a regular file: move it away", file);
	if (result == 0)
		result = read_file_at(AT_FDCWD, file, FILE_LIMIT, text, size);
	if (result == -EFBIG)
		return error_set(error, result, "%s is over the limit of 64 KiB: is it a configuration file?", file);
	return result < 0 ? error_set(error, result, "cannot read %s: %m", file) : 0;
}

static int load_limits(const char *directory, struct limits *limits, struct error *error)
{
	_free_ char *file = xasprintf("%s/tracerd.conf", directory);
	_free_ char *text = NULL;
	struct stat status;
	size_t size;
	int result = read_text(file, &text, &size, &status, error);

	*limits = LIMITS_DEFAULT;
	if (result < 0)
		return result == -ENOENT ? 0 : result;
	return config_parse_limits(file, (struct bytes){(uint8_t *)text, size}, limits, error);
}

static int load_schedule(struct config_schedule *schedule, struct error *error)
{
	_free_ char *text = NULL;
	struct stat status;
	struct error why;
	size_t size;

	if (name_check(schedule->name, &why) < 0)
		return error_set(error, EINVAL, "%s names its schedule, so rename it: %s", schedule->file, why.text);
	if (read_text(schedule->file, &text, &size, &status, error) < 0 ||
	    config_parse_schedule(schedule->file, (struct bytes){(uint8_t *)text, size}, &schedule->list, error) < 0)
		return -EINVAL;
	if (setting_list_has(&schedule->list, "on-finish") &&
	    ((status.st_uid != 0 && status.st_uid != geteuid()) || status.st_mode & (S_IWGRP | S_IWOTH)))
		return error_set(error, EPERM,
				 "%s sets on_finish, and others than root can write it: chown root and chmod go-w it",
				 schedule->file);
	return 0;
}

static void schedule_clear(struct config_schedule *schedule)
{
	free(schedule->name);
	free(schedule->file);
	setting_list_free(&schedule->list);
}

static int load_named(const char *folder, const char *name, struct config *config, struct error *error)
{
	_cleanup_(schedule_clear) struct config_schedule schedule = {0};
	const char *suffix = strrchr(name, '.');

	if (!suffix || strcasecmp(suffix, SUFFIX) != 0) {
		log_line(LOG_NOTICE, "passing over %s/%s, whose name does not end in " SUFFIX, folder, name);
		return 0;
	}
	schedule.name = xstrndup(name, suffix - name);
	schedule.file = xasprintf("%s/%s", folder, name);
	if (load_schedule(&schedule, error) < 0)
		return -EINVAL;
	VEC_FOREACH(other, &config->schedules)
		if (streq(other->name, schedule.name))
			return error_set(error, EEXIST, "%s and %s name one schedule: keep one of them", other->file,
					 schedule.file);
	if (config->schedules.count == SCHEDULE_LIMIT)
		return error_set(error, E2BIG, "%s has more than the limit of %d schedules", folder, SCHEDULE_LIMIT);
	if (schedule.list.count) /* a file of comments is an example, or a schedule that is switched off */
		vec_push(&config->schedules, TAKE(schedule, (struct config_schedule){0}));
	else
		log_line(LOG_NOTICE, "passing over %s, which has no settings", schedule.file);
	return 0;
}

int config_load(const char *directory, struct config *config, struct error *error)
{
	_free_ char *folder = xasprintf("%s/captures.d", directory);
	_cleanup_(string_list_free) string_list names = {0};
	_close_ int folder_fd = -1;
	int result = load_limits(directory, &config->limits, error);

	if (result < 0)
		return result;
	folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	result = folder_fd < 0 ? -errno : directory_names(folder_fd, &names);
	if (result < 0 && result != -ENOENT)
		return error_set(error, result, "cannot read %s: %m", folder);
	VEC_FOREACH(name, &names)
		if (load_named(folder, *name, config, error) < 0)
			return -EINVAL;
	return 0;
}

void config_free(struct config *config)
{
	VEC_FOREACH(schedule, &config->schedules)
		schedule_clear(schedule);
	vec_free(&config->schedules);
}
