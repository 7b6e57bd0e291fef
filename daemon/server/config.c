#include "daemon/server/config.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/server/ambiguous.h"
#include "daemon/server/config_lines.h"
#include "daemon/server/state_files.h"
#include "lib/settings/values.h"
#include "lib/text/units.h"

#define FILE_LIMIT (64 * KIB)
#define SUFFIX ".conf"
#define SAID_TWICE "it is set on an earlier line too: keep one of them"

struct limits_reading {
	struct limits *limits;
	unsigned seen;
	bool takes_ambiguous;
};

static int set_metrics_file(struct limits *limits, const char *value, struct error *error)
{
	if (limits->metrics_file[0])
		return error_set(error, EINVAL, SAID_TWICE);
	if (value[0] != '/' || !streq(strrchr(value, '.') ?: "", ".prom"))
		return error_set(error, EINVAL,
				 "give a whole path that ends in .prom, as node_exporter reads no other");
	if (strlen(value) >= sizeof(limits->metrics_file))
		return error_set(error, E2BIG, "the path is over the limit of %zu bytes",
				 sizeof(limits->metrics_file) - 1);
	memcpy(limits->metrics_file, value, strlen(value) + 1);
	return 0;
}

static int read_disk_size(const struct limits_reading *reading, const char *value, uint64_t *bytes, struct error *error)
{
	int r = parse_disk_size(value, bytes, error);

	if (r != -ENOTUNIQ || !reading->takes_ambiguous)
		return r;
	_free_ char *lower = lower_case_copy(value), *in_bytes = xasprintf("%sB", value);

	return parse_size(lower, bytes, NULL) == 0 ? 0 : parse_size(in_bytes, bytes, error);
}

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
				   : read_disk_size(reading, value, rows[i].number, error);
	}
	if (streq(key, "metrics-file"))
		return set_metrics_file(reading->limits, value, error);
	if (setting_find(key))
		return error_set(error, EINVAL, "this is a setting of a capture: put it in captures.d/NAME.conf");
	return error_set(
		error, EINVAL,
		"there is no such setting: this file has min-free, max-captures, max-clients and metrics-file");
}

int config_parse_limits(const char *file, struct bytes text, struct limits *limits, struct error *error)
{
	struct limits_reading reading = {.limits = limits};

	return config_read_lines(file, text, set_limit, &reading, error);
}

struct schedule_reading {
	setting_list *written;
	setting_list list; /* with ambiguous values respelled */
	bool takes_ambiguous;
};

/* Finds, at its line, a setting that cannot stand beside the earlier ones, such as a second target. */
static int check_beside_others(const struct schedule_reading *reading, struct error *error)
{
	_cleanup_(settings_free) struct settings scratch = {0};

	VEC_FOREACH(setting, &reading->list) {
		uint64_t keep_ns = scratch.keep_ns, keep_count = scratch.keep_count;

		if (setting_find(setting->key)->parse(&scratch, setting->value, error) < 0)
			return -EINVAL;
		/* One age and one number may go together. */
		if (!reading->takes_ambiguous &&
		    ((keep_ns && keep_ns != scratch.keep_ns) || (keep_count && keep_count != scratch.keep_count)))
			return error_set(error, EINVAL, SAID_TWICE);
	}
	return 0;
}

static int add_setting(void *context, const char *key, const char *value, struct error *error)
{
	struct schedule_reading *reading = context;
	const struct setting *row = setting_find(key);
	_free_ char *spelling = reading->takes_ambiguous ? ambiguous_respell(key, value) : NULL;

	if (row && !(row->flags & SETTING_REPEATS) && setting_list_has(&reading->list, row->key))
		return error_set(error, EINVAL, SAID_TWICE);
	if (setting_list_add(&reading->list, key, spelling ?: value, error) < 0 || !row)
		return -EINVAL;
	vec_push(reading->written, (struct setting_text){.key = xstrdup(row->key), .value = xstrdup(value)});
	return check_beside_others(reading, error);
}

static int parse_schedule(const char *file, struct bytes text, bool takes_ambiguous, setting_list *written,
			  struct error *error)
{
	struct schedule_reading reading = {.written = written, .takes_ambiguous = takes_ambiguous};
	_cleanup_(settings_free) struct settings settings = {0};
	struct error why;
	int r = config_read_lines(file, text, add_setting, &reading, error);

	if (r == 0 && written->count && settings_parse(&reading.list, SETTINGS_FOR_SCHEDULE, &settings, &why) < 0)
		r = error_set(error, EINVAL, "%s: %s", file, why.text);
	setting_list_free(&reading.list);
	if (r < 0)
		setting_list_free(written);
	return r;
}

int config_parse_schedule(const char *file, struct bytes text, setting_list *list, struct error *error)
{
	return parse_schedule(file, text, false, list, error);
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

static int load_limits(const char *directory, struct config *config, struct error *error)
{
	_free_ char *file = xasprintf("%s/tracerd.conf", directory);
	_free_ char *text = NULL;
	struct limits_reading reading = {.limits = &config->limits, .takes_ambiguous = true};
	struct limits scratch = LIMITS_DEFAULT;
	struct stat status;
	struct error why;
	size_t size;
	int result = read_text(file, &text, &size, &status, error);

	config->limits = LIMITS_DEFAULT;
	if (result < 0)
		return result == -ENOENT ? 0 : result;
	result = config_read_lines(file, (struct bytes){(uint8_t *)text, size}, set_limit, &reading, error);
	if (result == 0 && config_parse_limits(file, (struct bytes){(uint8_t *)text, size}, &scratch, &why) < 0)
		config->ambiguity = xstrdup(why.text);
	return result;
}

static int check_owner(const struct config_schedule *schedule, const struct stat *status, struct error *error)
{
	if ((status->st_uid == 0 || status->st_uid == geteuid()) && !(status->st_mode & (S_IWGRP | S_IWOTH)))
		return 0;
	VEC_FOREACH(setting, &schedule->list)
		if (setting_find(setting->key)->flags & SETTING_ROOT)
			return error_set(error, EPERM,
					 "%s sets %s, and others than root can write it: chown root and chmod go-w it",
					 schedule->file, setting->key);
	return 0;
}

static int load_schedule(struct config_schedule *schedule, struct error *error)
{
	_cleanup_(setting_list_free) setting_list scratch = {0};
	_free_ char *text = NULL;
	struct stat status;
	struct error why;
	size_t size;

	if (name_check(schedule->name, &why) < 0)
		return error_set(error, EINVAL, "%s names its schedule, so rename it: %s", schedule->file, why.text);
	if (read_text(schedule->file, &text, &size, &status, error) < 0)
		return -EINVAL;
	struct bytes content = {(uint8_t *)text, size};

	if (parse_schedule(schedule->file, content, true, &schedule->list, error) < 0 ||
	    check_owner(schedule, &status, error) < 0)
		return -EINVAL;
	if (config_parse_schedule(schedule->file, content, &scratch, &why) < 0)
		schedule->fault = xstrdup(why.text);
	return 0;
}

static void schedule_clear(struct config_schedule *schedule)
{
	free(schedule->name);
	free(schedule->file);
	free(schedule->fault);
	setting_list_free(&schedule->list);
}

/* Takes the text. */
static void set_fault(struct config_schedule *schedule, char *fault)
{
	free(schedule->fault);
	schedule->fault = fault;
	setting_list_free(&schedule->list);
}

static void load_named(const char *folder, const char *name, struct config *config)
{
	_cleanup_(schedule_clear) struct config_schedule schedule = {0};
	const char *suffix = strrchr(name, '.');
	struct error error;

	if (!suffix || strcasecmp(suffix, SUFFIX) != 0) {
		log_line(LOG_NOTICE, "passing over %s/%s, whose name does not end in " SUFFIX, folder, name);
		return;
	}
	schedule.name = xstrndup(name, suffix - name);
	schedule.file = xasprintf("%s/%s", folder, name);
	if (load_schedule(&schedule, &error) < 0)
		set_fault(&schedule, xstrdup(error.text));
	/* A file of comments is an example, or a schedule that is switched off. */
	if (!schedule.list.count && !schedule.fault) {
		log_line(LOG_NOTICE, "passing over %s, which has no settings", schedule.file);
		return;
	}
	VEC_FOREACH(other, &config->schedules) {
		if (streq(other->name, schedule.name)) {
			set_fault(other, xasprintf("%s and %s name one schedule: keep one of them", other->file,
						   schedule.file));
			return;
		}
	}
	if (config->schedules.count >= SCHEDULE_LIMIT)
		set_fault(&schedule,
			  xasprintf("%s is past the limit of %d schedules: remove one", schedule.file, SCHEDULE_LIMIT));
	vec_push(&config->schedules, TAKE(schedule, (struct config_schedule){0}));
}

int config_load(const char *directory, struct config *config, struct error *error)
{
	_free_ char *folder = xasprintf("%s/captures.d", directory);
	_cleanup_(string_list_free) string_list names = {0};
	_close_ int folder_fd = -1;
	int result = load_limits(directory, config, error);

	if (result < 0)
		return result;
	folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	result = folder_fd < 0 ? -errno : directory_names(folder_fd, &names);
	if (result < 0 && result != -ENOENT)
		return error_set(error, result, "cannot read %s: %m", folder);
	VEC_FOREACH(name, &names)
		load_named(folder, *name, config);
	return 0;
}

void config_free(struct config *config)
{
	VEC_FOREACH(schedule, &config->schedules)
		schedule_clear(schedule);
	vec_free(&config->schedules);
	free(TAKE_PTR(config->ambiguity));
}
