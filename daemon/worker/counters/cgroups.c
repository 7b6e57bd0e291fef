#include "daemon/worker/counters/cgroups.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/worker/proc.h"

#define FILE_LIMIT (4 * KIB)
/* cgroup v1 spells "no limit" as a number just below 2^63. */
#define V1_NO_LIMIT (UINT64_C(1) << 62)

static const char *const controller_names[CONTROLLER_COUNT] = {
	[CONTROLLER_CPU] = "cpu", [CONTROLLER_MEMORY] = "memory"};

static bool lists(const char *list, const char *name)
{
	_free_ char *copy = xstrdup(list);

	for (char *rest = copy, *item; (item = strsep(&rest, ","));)
		if (streq(item, name))
			return true;
	return false;
}

/* mountinfo writes a space as \040. */
static char *unescape(const char *text)
{
	char *plain = xstrdup(text), *to = plain;

	for (; *text; text++) {
		if (*text == '\\' && strspn(text + 1, "01234567") >= 3) {
			*to++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
			text += 3;
		} else {
			*to++ = *text;
		}
	}
	*to = '\0';
	return plain;
}

static void hierarchy_free(struct hierarchy *hierarchy)
{
	free(hierarchy->mount_point);
	free(hierarchy->root);
}

/* "id parent device root mount-point options [tags] - type source super-options" */
static void add_mount(struct cgroups *cgroups, char *line)
{
	char *tail = strstr(line, " - "), *fields[5];

	if (!tail)
		return;
	tail += strlen(" - ");
	const char *type = strsep(&tail, " ");
	bool is_v1 = streq(type, "cgroup");

	strsep(&tail, " ");
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = strsep(&line, " ");
	if (!fields[4] || !tail || (!is_v1 && !streq(type, "cgroup2")))
		return;
	const char *root = streq(fields[3], "/") ? "" : fields[3];

	for (unsigned controller = 0; controller < CONTROLLER_COUNT; controller++) {
		struct hierarchy *known = &cgroups->hierarchies[controller];

		if (is_v1 && !lists(tail, controller_names[controller]))
			continue;
		/* A controller that v1 has is not in v2. Of two mounts of one hierarchy, the wider one is better. */
		if (known->mount_point && (known->is_v1 == is_v1 ? strlen(root) >= strlen(known->root) : known->is_v1))
			continue;
		hierarchy_free(known);
		*known = (struct hierarchy){.mount_point = unescape(fields[4]), .root = unescape(root), .is_v1 = is_v1};
	}
}

void cgroups_init(struct cgroups *cgroups, const char *mountinfo)
{
	_free_ char *copy = xstrdup(mountinfo);

	*cgroups = (struct cgroups){.read = MAP_OF(uint64_t)};
	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
		add_mount(cgroups, line);
}

void cgroups_free(struct cgroups *cgroups)
{
	for (unsigned controller = 0; controller < CONTROLLER_COUNT; controller++)
		hierarchy_free(&cgroups->hierarchies[controller]);
	map_free(&cgroups->read);
}

void cgroups_next_round(struct cgroups *cgroups)
{
	map_free(&cgroups->read);
}

/* NULL if it cannot be read. */
static char *read_text(int dir_fd, const char *name)
{
	char *text = NULL;

	read_file_at(dir_fd, name, FILE_LIMIT, &text, NULL);
	return text;
}

/* 0 for "max", for -1, and for a file that is missing. */
static uint64_t read_number(int dir_fd, const char *name)
{
	_free_ char *text = read_text(dir_fd, name);
	uint64_t number = text ? strtoull(text, NULL, 10) : 0;

	return number < V1_NO_LIMIT ? number : 0;
}

/* Returns whether the cgroup has a quota. */
static bool read_cpu(int dir_fd, bool is_v1, struct args_of_CGROUP_CPU *cpu)
{
	if (is_v1) {
		cpu->quota = read_number(dir_fd, "cpu.cfs_quota_us") * NS_PER_US;
		cpu->period = cpu->quota ? read_number(dir_fd, "cpu.cfs_period_us") * NS_PER_US : 0;
	} else {
		_free_ char *max = read_text(dir_fd, "cpu.max");
		char *period = max;

		cpu->quota = max ? strtoull(max, &period, 10) * NS_PER_US : 0;
		cpu->period = cpu->quota ? strtoull(period, NULL, 10) * NS_PER_US : 0;
	}
	_free_ char *stat = cpu->quota ? read_text(dir_fd, "cpu.stat") : NULL;

	if (!stat)
		return false;
	cpu->periods = proc_number(stat, "nr_periods ");
	cpu->throttled_periods = proc_number(stat, "nr_throttled ");
	cpu->throttled =
		is_v1 ? proc_number(stat, "throttled_time ") : proc_number(stat, "throttled_usec ") * NS_PER_US;
	return true;
}

/* Returns whether the cgroup has a limit, or with `even_unlimited` whether it counts memory at all. */
static bool read_memory(int dir_fd, bool is_v1, bool even_unlimited, struct args_of_CGROUP_MEMORY *memory)
{
	memory->limit = read_number(dir_fd, is_v1 ? "memory.limit_in_bytes" : "memory.max");
	memory->high = is_v1 ? 0 : read_number(dir_fd, "memory.high");
	if (!memory->limit && !memory->high && !even_unlimited)
		return false;
	_free_ char *events = read_text(dir_fd, is_v1 ? "memory.oom_control" : "memory.events");

	if (!events)
		return false;
	memory->used = read_number(dir_fd, is_v1 ? "memory.usage_in_bytes" : "memory.current");
	memory->limit_hits = is_v1 ? read_number(dir_fd, "memory.failcnt") : proc_number(events, "max ");
	memory->high_hits = proc_number(events, "high ");
	memory->oom_kills = proc_number(events, "oom_kill ");
	return true;
}

/* Returns the cgroup's id if it is worth a record, and otherwise `above`. */
static uint64_t read_level(const struct hierarchy *hierarchy, enum controller controller, const char *path,
			   uint64_t above, bool even_unlimited, record_list *records)
{
	_free_ char *directory = xasprintf("%s%s", hierarchy->mount_point, path + strlen(hierarchy->root));
	_close_ int dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct record head = {.cpu = RECORD_NO_CPU};
	union record_args args;
	struct stat status;

	if (dir_fd < 0 || fstat(dir_fd, &status) < 0)
		return above;
	uint64_t id = status.st_ino * CONTROLLER_COUNT + controller;

	if (controller == CONTROLLER_CPU) {
		head.type = EV_CGROUP_CPU;
		head.args = EVENT_ARG_COUNT(CGROUP_CPU);
		args.CGROUP_CPU = (struct args_of_CGROUP_CPU){.id = id, .above = above};
		if (!read_cpu(dir_fd, hierarchy->is_v1, &args.CGROUP_CPU))
			return above;
	} else {
		head.type = EV_CGROUP_MEMORY;
		head.args = EVENT_ARG_COUNT(CGROUP_MEMORY);
		args.CGROUP_MEMORY = (struct args_of_CGROUP_MEMORY){.id = id, .above = above};
		if (!read_memory(dir_fd, hierarchy->is_v1, even_unlimited, &args.CGROUP_MEMORY))
			return above;
	}
	record_add(records, &head, &args, *path ? path : "/");
	return id;
}

/* `path` is within the hierarchy's root, and "" is the root of all. */
static uint64_t read_levels(struct cgroups *cgroups, enum controller controller, const char *path, bool is_own,
			    record_list *records)
{
	const struct hierarchy *hierarchy = &cgroups->hierarchies[controller];
	uint64_t key = hash_mix(0, 2 * controller + is_own), id = 0;

	for (const char *at = path; *at; at++)
		key = hash_mix(key, (uint8_t)*at);
	const uint64_t *known = map_get(&cgroups->read, key);

	if (known)
		return *known;
	if (is_own) {
		id = read_levels(cgroups, controller, path, false, records);
		if (!id && controller == CONTROLLER_MEMORY)
			id = read_level(hierarchy, controller, path, 0, true, records);
	} else {
		if (!streq(path, hierarchy->root)) {
			_free_ char *parent = xstrndup(path, strrchr(path, '/') - path);

			id = read_levels(cgroups, controller, parent, false, records);
		}
		id = read_level(hierarchy, controller, path, id, false, records);
	}
	*(uint64_t *)map_put(&cgroups->read, key, NULL) = id;
	return id;
}

/* The kernel gives a cgroup outside our cgroup namespace a path that begins by going up. */
static bool is_visible(const struct hierarchy *hierarchy, const char *path)
{
	size_t length = strlen(hierarchy->root);

	if (!starts_with(path, hierarchy->root) || (path[length] && path[length] != '/'))
		return false;
	return !starts_with(path + length, "/../") && !streq(path + length, "/..");
}

uint64_t cgroups_read(struct cgroups *cgroups, enum controller controller, const char *membership, record_list *records)
{
	const struct hierarchy *hierarchy = &cgroups->hierarchies[controller];
	_free_ char *copy = xstrdup(membership);

	/* "number:controllers:path", with no controllers for v2. */
	for (char *rest = copy, *line; hierarchy->mount_point && (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");

		if (!line || (hierarchy->is_v1 ? !lists(controllers, controller_names[controller]) : *controllers))
			continue;
		const char *path = streq(line, "/") ? "" : line;

		return is_visible(hierarchy, path) ? read_levels(cgroups, controller, path, true, records) : 0;
	}
	return 0;
}
