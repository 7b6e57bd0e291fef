/* What to record. One table defines each setting for flags, configuration files, the control protocol and help. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vec.h"
#include "proto/taxonomy.h"

enum return_probes {
	RETURN_PROBES_AUTO,
	RETURN_PROBES_ON, /* until a signal stack is seen that they would be unsafe with */
	RETURN_PROBES_OFF,
};

enum children {
	CHILDREN_EXACT,
	CHILDREN_LATE,
	CHILDREN_NONE,
};

enum trigger_kind {
	TRIGGER_LOCK_WAIT,
	TRIGGER_DEADLOCK,
	TRIGGER_SYSCALL,
	TRIGGER_SIGNAL,
	TRIGGER_EXIT,
	TRIGGER_STALL,
	TRIGGER_RSS,
	TRIGGER_OOM, /* every flight recorder has it; naming it allows --after and --cooldown */
};

/* One --dump-on condition. */
struct trigger {
	enum trigger_kind kind;
	uint64_t value; /* nanoseconds, bytes, or a signal's number */
};

/* The zones that a condition of this kind needs, and so turns on. */
uint32_t trigger_zones(enum trigger_kind kind);

typedef VEC(char *) string_list;

void string_list_free(string_list *list);

enum target_kind {
	TARGET_NONE,
	TARGET_PIDS,
	TARGET_COMM,
	TARGET_UNIT,
	TARGET_CGROUP,
	TARGET_CONTAINER,
	TARGET_SYSTEM,
	TARGET_COMMAND,
};

#define TARGET_PID_LIMIT 64
#define DEFAULT_PROFILE_HZ 99

struct target {
	enum target_kind kind;
	VEC(uint32_t) pids;
	char *text; /* the process name, the unit, the cgroup's path, or the beginning of a container's id */
};

/* When a schedule runs. */
struct timing {
	uint64_t every_ns, jitter_ns;
	uint32_t weekdays; /* for --at: bit 0 is Sunday; 0 without --at */
	uint32_t second_of_day;
};

/* Where a schedule pushes its captures. What is not given is NULL. */
struct push_settings {
	char *url, *user, *password_file, *ca_file;
	string_list labels; /* KEY=VALUE */
};

/* Defaults are filled in. For limits, 0 is none. */
struct settings {
	char *name;
	uint32_t zones;   /* ZONE_BITs, ZONE_PROCESS among them */
	bool zones_named; /* the user chose them */
	uint32_t stacks;  /* the zones whose events carry stacks */
	enum children children;
	bool peers; /* processes that the target mostly waits for are sampled too */
	enum return_probes return_probes;
	uint64_t for_ns;
	uint64_t max_size_bytes;
	uint32_t max_overhead_ppm;
	bool overhead_named;   /* the user chose it */
	uint64_t buffer_bytes; /* --buffer-size: each kernel ring, a power of two from 4 KiB; 0 to go by CPU count */
	uint64_t slice_bytes;  /* --slice-size: compressed bytes after which a new slice begins */
	uint32_t frequency_hz;
	bool profile_named; /* and not only meant by `default` */

	uint64_t ring_ns, after_ns, cooldown_ns;
	VEC(struct trigger) dump_on;
	uint64_t keep_ns, keep_count, max_disk_bytes;

	enum level level;
	uint32_t rate;
	uint64_t count, log_frequency;
	string_list functions, memory, watches, usdts;

	struct target target;
	struct timing timing;
	char *on_finish, *service;
	struct push_settings push;
	bool scheduled;
};

static inline bool settings_have_retention(const struct settings *settings)
{
	return settings->keep_ns || settings->keep_count || settings->max_disk_bytes;
}

/* A schedule without a time is a flight recorder that runs whenever its target does. */
static inline bool timing_is_set(const struct timing *timing)
{
	return timing->every_ns || timing->weekdays;
}

enum setting_flag {
	SETTING_CAPTURE = 1 << 0,
	SETTING_TARGET = 1 << 1,
	SETTING_SCHEDULE = 1 << 2,
	SETTING_LIVE = 1 << 3,    /* `set` may change it while recording */
	SETTING_REPEATS = 1 << 4, /* each mention adds to the others */
	SETTING_ROOT = 1 << 5,    /* the daemon acts on it with its own rights, so only root may set it */
};

struct setting {         /* NOLINT(clang-analyzer-optin.performance.Padding): the order is that of the table's rows */
	const char *key; /* the flag without its dashes */
	const char *argument; /* for help; NULL if the flag takes none, and then its value is "yes" */
	unsigned flags;
	const char *help;
	int (*parse)(struct settings *settings, const char *value, struct error *error);
	char letter;
	const char *(*make_help)(void); /* in place of `help`, where that is not a constant */
};

/* Ends with a row that has no key. */
extern const struct setting setting_table[];

/* Letter case, and '_' for '-', do not matter. */
const struct setting *setting_find(const char *key);

/* Settings as the user wrote them, which is how they travel and are kept. */
struct setting_text {
	char *key, *value;
};
typedef VEC(struct setting_text) setting_list;

/* Checks the value by itself, and appends it if it is good. The error does not name the key.
 * -ENOTUNIQ is for a value that can be read in two ways, such as 1M for a duration. */
int setting_list_add(setting_list *list, const char *key, const char *value, struct error *error);
bool setting_list_has(const setting_list *list, const char *key);
void setting_list_free(setting_list *list);

enum settings_use {
	SETTINGS_FOR_TARGET,  /* a capture of what is already running */
	SETTINGS_FOR_COMMAND, /* a capture of a launched command */
	SETTINGS_FOR_SCHEDULE,
};

/* Parses the list, fills in the defaults for its kind of target, and checks the settings against each other. */
int settings_parse(const setting_list *list, enum settings_use use, struct settings *settings, struct error *error);
/* Applies changes of SETTING_LIVE rows to `settings`, or leaves it as it was. */
int settings_change(struct settings *settings, const setting_list *changes, struct error *error);
void settings_free(struct settings *settings);

#define NAME_LIMIT 64

/* A name of a capture or a schedule is a safe file name, and never all digits or `last`. */
int name_check(const char *name, struct error *error);
/* Makes such a name of any text, such as a process name, with room left for a number or a timestamp. */
char *name_from_text(const char *text);
/* NAME-20260131-020000, in local time. */
char *name_with_time(const char *name, uint64_t realtime_ns);
