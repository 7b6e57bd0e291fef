/* The one definition of each setting: its name, its help and how its value is read. */
#include <stdio.h>
#include <strings.h>

#include "lib/control/container.h"
#include "lib/settings/store_url.h"
#include "lib/settings/values.h"
#include "lib/text/units.h"

#define DAY_NS (NS_PER_SEC * 24 * 3600)
#define DURATION_LIMIT_NS (3650 * DAY_NS)
#define GLOB_LIMIT 64
#define WATCH_LIMIT 4
#define TRIGGER_LIMIT 16
#define CONTAINER_PREFIX_MIN 4
#define SERVICE_LIMIT 255

static bool means_none(const char *value)
{
	return parse_choice(value, "none|off|unlimited|-1", NULL) >= 0;
}

static int duration_within(const char *value, uint64_t min_ns, uint64_t max_ns, uint64_t *ns, struct error *error)
{
	int r = parse_duration(value, ns, error);

	if (r < 0)
		return r;
	if (*ns < min_ns || *ns > max_ns)
		return error_set(error, ERANGE, "'%.64s' is out of range: give %s to %s", value,
				 format_duration_exact(min_ns).text, format_duration_exact(max_ns).text);
	return 0;
}

static int size_from(int (*parse)(const char *, uint64_t *, struct error *), const char *value, uint64_t *bytes,
		     struct error *error)
{
	int r = parse(value, bytes, error);

	if (r < 0)
		return r;
	if (*bytes < KIB)
		return error_set(error, ERANGE, "'%.64s' is too small: give at least 1KiB", value);
	return 0;
}

static int uint32_within(const char *value, uint32_t max, uint32_t *number, struct error *error)
{
	uint64_t wide;

	if (parse_uint(value, 1, max, &wide, error) < 0)
		return -EINVAL;
	*number = wide;
	return 0;
}

static int replace_text(char **text, const char *value)
{
	free(*text);
	*text = xstrdup(value);
	return 0;
}

static int add_glob(string_list *list, const char *value, struct error *error)
{
	if (list->count == GLOB_LIMIT)
		return error_set(error, E2BIG, "it may be given at most %d times: use wider patterns", GLOB_LIMIT);
	vec_push(list, xstrdup(value));
	return 0;
}

#define PARSER(name) static int name(struct settings *settings, const char *value, struct error *error)

PARSER(set_name)
{
	return name_check(value, error) < 0 ? -EINVAL : replace_text(&settings->name, value);
}

PARSER(set_zones)
{
	_free_ char *copy = xstrdup(value);

	for (char *rest = copy, *word; (word = strsep(&rest, ", \t"));)
		settings->profile_named |= strcasecmp(word, "profile") == 0 || strcasecmp(word, "all") == 0;
	settings->zones_named = true;
	return parse_zones(value, &settings->zones, error);
}

PARSER(set_stacks)
{
	settings->stacks = 0;
	return means_none(value) ? 0 : parse_zones(value, &settings->stacks, error);
}

PARSER(set_for)
{
	return duration_within(value, NS_PER_MS, DURATION_LIMIT_NS, &settings->for_ns, error);
}

PARSER(set_max_size)
{
	return size_from(parse_size, value, &settings->max_size_bytes, error);
}

PARSER(set_max_overhead)
{
	settings->overhead_named = true;
	settings->max_overhead_ppm = 0;
	if (means_none(value))
		return 0;
	int r = parse_percent(value, &settings->max_overhead_ppm, error);

	if (r < 0)
		return r;
	if (!settings->max_overhead_ppm)
		return error_set(error, ERANGE, "no capture costs '%.64s': give more, or `none` for no limit", value);
	return 0;
}

PARSER(set_children)
{
	int choice = parse_choice(value, "exact|late|none", error);

	settings->children = MAX(choice, 0);
	return choice;
}

PARSER(set_peers)
{
	int choice = parse_choice(value, "off|on", error);

	settings->peers = choice == 1;
	return choice;
}

static const char *describe_zones(void)
{
	static char help[600];

	snprintf(help, sizeof(help), "the groups of events to record (default: %s; others: %s)",
		 zones_to_text(ZONES_DEFAULT, ", ").text,
		 zones_to_text(ZONES_ALL & ~ZONES_DEFAULT & ~ZONE_BIT(ZONE_PROCESS), ", ").text);
	return help;
}

static const char *describe_stacks(void)
{
	static char help[320];

	snprintf(help, sizeof(help), "the zones that record stacks (default: %s)",
		 zones_to_text(ZONES_DEFAULT_STACKS, ",").text);
	return help;
}

PARSER(set_return_probes)
{
	int choice = parse_choice(value, "auto|on|off", error);

	settings->return_probes = MAX(choice, 0);
	return choice;
}

PARSER(set_frequency)
{
	return uint32_within(value, 50000, &settings->frequency_hz, error);
}

PARSER(set_buffer_size)
{
	uint64_t bytes;
	int r = parse_size(value, &bytes, error);

	if (r < 0)
		return r;
	if (bytes < 4 * KIB || bytes > 256 * MIB || (bytes & (bytes - 1)))
		return error_set(error, ERANGE, "'%.64s' is not a power of two from 4K to 256M, such as 8M", value);
	settings->buffer_bytes = bytes;
	return 0;
}

PARSER(set_slice_size)
{
	return size_from(parse_size, value, &settings->slice_bytes, error);
}

PARSER(set_ring)
{
	return duration_within(value, 100 * NS_PER_MS, DAY_NS, &settings->ring_ns, error);
}

PARSER(set_dump_on)
{
	_free_ char *copy = xstrdup(value);

	for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
		struct trigger trigger;
		int r = parse_trigger(word, &trigger, error);

		if (r < 0)
			return r;
		if (settings->dump_on.count == TRIGGER_LIMIT)
			return error_set(error, E2BIG, "there may be at most %d conditions", TRIGGER_LIMIT);
		vec_push(&settings->dump_on, trigger);
	}
	return 0;
}

PARSER(set_after)
{
	return duration_within(value, 0, DAY_NS, &settings->after_ns, error);
}

PARSER(set_cooldown)
{
	return duration_within(value, 0, DURATION_LIMIT_NS, &settings->cooldown_ns, error);
}

PARSER(set_keep)
{
	if (!value[strspn(value, "0123456789")])
		return parse_uint(value, 1, UINT32_MAX, &settings->keep_count, error);
	return duration_within(value, NS_PER_SEC, DURATION_LIMIT_NS, &settings->keep_ns, error);
}

PARSER(set_max_disk)
{
	return size_from(parse_disk_size, value, &settings->max_disk_bytes, error);
}

PARSER(set_level)
{
	int choice = parse_choice(value, "off|timestamps|data|tensors", error);

	settings->level = MIN(MAX(choice, 0), LEVEL_DATA);
	return choice;
}

PARSER(set_rate)
{
	return uint32_within(value, UINT32_MAX, &settings->rate, error);
}

PARSER(set_count)
{
	settings->count = 0;
	if (!means_none(value) && parse_uint(value, 1, INT64_MAX, &settings->count, NULL) < 0)
		return error_set(error, EINVAL, "'%.64s' is not a number of calls from 1 up, or -1 for no limit",
				 value);
	return 0;
}

PARSER(set_log_frequency)
{
	return parse_uint(value, 0, INT64_MAX, &settings->log_frequency, error);
}

PARSER(set_function)
{
	return add_glob(&settings->functions, value, error);
}

PARSER(set_memory)
{
	return add_glob(&settings->memory, value, error);
}

PARSER(set_usdt)
{
	return add_glob(&settings->usdts, value, error);
}

PARSER(set_watch)
{
	if (parse_watch(value, &(struct watch){0}, error) < 0)
		return -EINVAL;
	if (settings->watches.count == WATCH_LIMIT)
		return error_set(
			error, E2BIG,
			"'%.64s' would be a fifth watchpoint, and the processor has %d: leave one out, or use --memory",
			value, WATCH_LIMIT);
	return add_glob(&settings->watches, value, error);
}

static int set_target(struct target *target, enum target_kind kind, const char *text, struct error *error)
{
	if (target->kind != TARGET_NONE && (target->kind != TARGET_PIDS || kind != TARGET_PIDS))
		return error_set(error, EINVAL,
				 "a capture has one target: give just one of -p, --comm, --unit, --cgroup, --container "
				 "and -a");
	target->kind = kind;
	return text ? replace_text(&target->text, text) : 0;
}

PARSER(set_pid)
{
	_free_ char *copy = xstrdup(value);
	struct target *target = &settings->target;

	for (char *rest = copy, *word; (word = strsep(&rest, ", \t\n"));) {
		uint32_t pid;
		bool known = false;

		if (!*word)
			continue;
		if (uint32_within(word, INT32_MAX, &pid, NULL) < 0)
			return error_set(error, EINVAL, "'%.64s' is not a process id: for a name, use --comm", word);
		for (size_t i = 0; i < target->pids.count; i++)
			known |= target->pids.items[i] == pid;
		if (!known)
			vec_push(&target->pids, pid);
		if (target->pids.count > TARGET_PID_LIMIT)
			return error_set(error, E2BIG,
					 "there may be at most %d processes: use --comm, --unit or --cgroup",
					 TARGET_PID_LIMIT);
	}
	if (!target->pids.count)
		return error_set(error, EINVAL, "'%.64s' names no process: give ids such as 812,813", value);
	return set_target(target, TARGET_PIDS, NULL, error);
}

PARSER(set_comm)
{
	char comm[COMM_SIZE];

	return parse_comm(value, comm, error) < 0 ? -EINVAL : set_target(&settings->target, TARGET_COMM, comm, error);
}

PARSER(set_unit)
{
	if (strchr(value, '/'))
		return error_set(error, EINVAL, "'%.64s' is not the name of a unit: for a path, use --cgroup", value);
	return set_target(&settings->target, TARGET_UNIT, value, error);
}

PARSER(set_cgroup)
{
	return set_target(&settings->target, TARGET_CGROUP, value, error);
}

/* kubectl prints an id after its runtime: containerd://ID. */
PARSER(set_container)
{
	const char *scheme_end = strstr(value, "://");
	_free_ char *id = lower_case_copy(scheme_end ? scheme_end + strlen("://") : value);
	size_t length = strspn(id, "0123456789abcdef");

	if (id[length] || length < CONTAINER_PREFIX_MIN || length > CONTAINER_ID_LENGTH)
		return error_set(error, EINVAL,
				 "'%.80s' is not a container's id: give %d to %d of its hexadecimal digits, which "
				 "`docker ps` or `crictl ps` shows",
				 value, CONTAINER_PREFIX_MIN, CONTAINER_ID_LENGTH);
	return set_target(&settings->target, TARGET_CONTAINER, id, error);
}

PARSER(set_all)
{
	int choice = parse_choice(value, "yes|no|true|false|on|off|1|0", error);

	return choice < 0 || choice % 2 ? choice : set_target(&settings->target, TARGET_SYSTEM, NULL, error);
}

PARSER(set_every)
{
	return duration_within(value, NS_PER_SEC, DURATION_LIMIT_NS, &settings->timing.every_ns, error);
}

PARSER(set_at)
{
	return parse_time_of_day(value, &settings->timing, error);
}

PARSER(set_jitter)
{
	return duration_within(value, 0, DURATION_LIMIT_NS, &settings->timing.jitter_ns, error);
}

PARSER(set_on_finish)
{
	(void)error;
	return replace_text(&settings->on_finish, value);
}

PARSER(set_store)
{
	return store_url_parse(value, &(struct store_url){0}, error) < 0 ? -EINVAL
									 : replace_text(&settings->push.url, value);
}

PARSER(set_store_user)
{
	/* What follows a colon would be a password, so the error does not quote the value. */
	if (strchr(value, ':'))
		return error_set(error, EINVAL,
				 "a user's name has no colon: put the password in --store-password-file");
	return replace_text(&settings->push.user, value);
}

/* The error does not quote the value, which may be the password itself. */
static int replace_path(char **path, const char *value, struct error *error)
{
	if (value[0] != '/')
		return error_set(error, EINVAL, "tracerd opens this file, so give its whole path, beginning with /");
	return replace_text(path, value);
}

PARSER(set_store_password_file)
{
	return replace_path(&settings->push.password_file, value, error);
}

PARSER(set_store_ca_file)
{
	return replace_path(&settings->push.ca_file, value, error);
}

PARSER(set_service)
{
	if (strlen(value) > SERVICE_LIMIT)
		return error_set(error, E2BIG, "the name is over the limit of %d bytes", SERVICE_LIMIT);
	return replace_text(&settings->service, value);
}

PARSER(set_label)
{
	string_list *labels = &settings->push.labels;
	int key_length = (int)strcspn(value, "=");

	if (label_check(value, error) < 0)
		return -EINVAL;
	if (labels->count == LABELS_MAX)
		return error_set(error, E2BIG, "there may be at most %d labels", LABELS_MAX);
	VEC_FOREACH(other, labels)
		if (strncmp(*other, value, key_length + 1) == 0)
			return error_set(error, EINVAL, "the label %.*s is given twice: keep one", key_length, value);
	vec_push(labels, xstrdup(value));
	return 0;
}

#define CAPTURE SETTING_CAPTURE
#define LIVE (SETTING_CAPTURE | SETTING_LIVE)
#define ROOT (SETTING_SCHEDULE | SETTING_ROOT)
#define REPEATS (SETTING_CAPTURE | SETTING_REPEATS)

const struct setting setting_table[] = {
	{"pid", "PID[,PID]", SETTING_TARGET | SETTING_REPEATS, "these processes and their descendants", set_pid, 'p'},
	{"comm", "NAME", SETTING_TARGET, "every process of that name, now or later; of a path, its last part",
	 set_comm},
	{"unit", "UNIT", SETTING_TARGET, "every process of a systemd unit, now or later", set_unit},
	{"cgroup", "PATH", SETTING_TARGET, "every process in that cgroup or below it, now or later", set_cgroup},
	{"container", "ID", SETTING_TARGET, "every process of the container whose id begins so", set_container},
	{"all", NULL, SETTING_TARGET, "the whole system", set_all, 'a'},

	{"name", "NAME", CAPTURE, "what to call the capture", set_name},
	{"zones", "LIST", LIVE | SETTING_REPEATS, .parse = set_zones, .make_help = describe_zones},
	{"for", "DURATION", CAPTURE, "end the capture after this long", set_for},
	{"max-size", "SIZE", CAPTURE, "end the capture at this size", set_max_size},
	{"max-overhead", "PERCENT", LIVE,
	 "sample the most expensive zones to keep the slowdown under this, or `none` (default: 2% for schedules, and "
	 "for "
	 "running processes without --zones)",
	 set_max_overhead},
	{"stacks", "ZONES|none", CAPTURE, .parse = set_stacks, .make_help = describe_stacks},
	{"children", "exact|late|none", CAPTURE,
	 "how to follow new processes; none leaves out existing descendants too (default: exact for a command, else "
	 "late)",
	 set_children},
	{"peers", "on|off", CAPTURE,
	 "also sample the local processes that the target mostly waits for (default: on for a running target without "
	 "--zones)",
	 set_peers},
	{"return-probes", "auto|on|off", CAPTURE,
	 "on makes library calls cheaper to trace, but can crash a program whose signal handlers throw, switch "
	 "contexts, end their thread, or get a stack of their own during the capture (default: auto, the same as off)",
	 set_return_probes},
	{"frequency", "HZ", CAPTURE,
	 "turn on the profile zone with this many samples a second (default: 99, or 999 if --zones names it)",
	 set_frequency},
	{"function", "GLOB", REPEATS, "record entry and exit of the matching functions", set_function},
	{"memory", "GLOB", REPEATS, "record the loads, stores and atomics of the matching functions", set_memory},
	{"watch", "SYMBOL|ADDRESS[:LEN]", REPEATS, "record the accesses to a variable; at most four", set_watch},
	{"usdt", "GLOB", REPEATS, "record the matching USDT probes", set_usdt},
	{"level", "off|timestamps|data", LIVE,
	 "off pauses; timestamps (the default) records times, numbers and paths; data adds payloads, such as the first "
	 "bytes of each read and write",
	 set_level},
	{"rate", "N", LIVE, "sample one call in N (default: 1)", set_rate},
	{"count", "N", LIVE, "end the capture after N sampled calls; -1 is no limit", set_count},
	{"log-frequency", "N", LIVE, "begin a new slice after N sampled calls; 0 is never", set_log_frequency},
	{"ring", "DURATION", CAPTURE, "keep this much history in memory, and write only snapshots", set_ring},
	{"dump-on", "CONDITION", REPEATS,
	 "take a snapshot on 'lock-wait>DURATION', 'syscall>DURATION', 'stall>DURATION', 'rss>SIZE', signal=NAME, "
	 "deadlock, oom or exit",
	 set_dump_on},
	{"after", "DURATION", CAPTURE, "record this much more before that snapshot", set_after},
	{"cooldown", "DURATION", CAPTURE, "ignore conditions for this long after one (default: as long as --ring)",
	 set_cooldown},
	{"keep", "DURATION|COUNT", REPEATS, "remove runs and snapshots past this age or number", set_keep},
	{"max-disk", "SIZE", CAPTURE, "remove the oldest runs and snapshots when their total size exceeds this",
	 set_max_disk},
	{"buffer-size", "SIZE", CAPTURE, "the size of each event buffer in the kernel, a power of two",
	 set_buffer_size},
	{"slice-size", "SIZE", CAPTURE, "begin a new slice at this size (default: 32M)", set_slice_size},

	{"every", "DURATION", SETTING_SCHEDULE, "run at this interval", set_every},
	{"at", "WHEN", SETTING_SCHEDULE, "run at a local time: 02:00, 'Sat,Sun 02:00', 'Mon-Fri 14:30'", set_at},
	{"jitter", "DURATION", SETTING_SCHEDULE, "delay each run by a random time up to this", set_jitter},
	{"on-finish", "COMMAND", ROOT, "run this with each finished capture's path; only root may set it",
	 set_on_finish},
	{"store", "URL", ROOT, "push each capture and snapshot to this ClickHouse server; only root may set it",
	 set_store},
	{"store-user", "NAME", ROOT, "the user at the store (default: tracerd's $TRACERD_STORE_USER)", set_store_user},
	{"store-password-file", "FILE", ROOT, "holds that user's password (default: tracerd's $TRACERD_STORE_PASSWORD)",
	 set_store_password_file},
	{"store-ca-file", "FILE", ROOT, "trust these certificates for the store, in place of the system's",
	 set_store_ca_file},
	{"service", "NAME", SETTING_SCHEDULE, "what the store and the metrics call the target", set_service},
	{"label", "KEY=VALUE", SETTING_SCHEDULE | SETTING_REPEATS, "push each capture with this label", set_label},
	{0},
};

const struct setting *setting_find(const char *key)
{
	_free_ char *plain = xstrdup(key);

	for (char *c = plain; *c; c++)
		if (*c == '_' || *c == ' ')
			*c = '-';
	for (const struct setting *row = setting_table; row->key; row++)
		if (strcasecmp(row->key, plain) == 0)
			return row;
	return NULL;
}
