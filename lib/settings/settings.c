/* Defaults, and the rules that hold between settings. */
#include "lib/settings/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "lib/text/suggest.h"
#include "lib/text/units.h"

#define NAMED_PROFILE_HZ 999
#define DEFAULT_OVERHEAD_PPM 20000
#define VALUE_LIMIT 4096
#define LIST_LIMIT 512
#define NAME_STEM_LIMIT 32

static int unknown_setting(const char *key, struct error *error)
{
	struct suggestion suggestion = {.typed = key};

	for (const struct setting *row = setting_table; row->key; row++)
		suggestion_offer(&suggestion, row->key);
	if (suggestion.best)
		return error_set(error, EINVAL, "there is no such setting; did you mean %s?", suggestion.best);
	return error_set(error, EINVAL, "there is no such setting: `tracectl schedule add --help` lists them all");
}

int setting_list_add(setting_list *list, const char *key, const char *value, struct error *error)
{
	_cleanup_(settings_free) struct settings scratch = {0};
	const struct setting *row = setting_find(key);

	if (!row)
		return unknown_setting(key, error);
	if (!*value)
		return error_set(error, EINVAL, "the value is empty: give %s", row->argument ?: "yes or no");
	if (strlen(value) > VALUE_LIMIT)
		return error_set(error, E2BIG, "the value is over the limit of %d bytes", VALUE_LIMIT);
	if (list->count == LIST_LIMIT)
		return error_set(error, E2BIG, "there are more than %d settings", LIST_LIMIT);
	int r = row->parse(&scratch, value, error);

	if (r < 0)
		return r == -ENOTUNIQ ? r : -EINVAL;
	vec_push(list, (struct setting_text){.key = xstrdup(row->key), .value = xstrdup(value)});
	return 0;
}

void setting_list_free(setting_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->items[i].key);
		free(list->items[i].value);
	}
	vec_free(list);
}

bool setting_list_has(const setting_list *list, const char *key)
{
	for (size_t i = 0; i < list->count; i++)
		if (streq(list->items[i].key, key))
			return true;
	return false;
}

/* `refusal` is for a row with none of the flags in `allowed`. */
static int apply(const setting_list *list, unsigned allowed, const char *refusal, struct settings *settings,
		 struct error *error)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct setting *row = setting_find(list->items[i].key);
		struct error why;

		if (!(row->flags & allowed))
			return error_set(error, EINVAL, "--%s %s", row->key, refusal);
		if (row->parse(settings, list->items[i].value, &why) < 0)
			return error_set(error, EINVAL, "--%s: %s", row->key, why.text);
	}
	return 0;
}

uint32_t trigger_zones(enum trigger_kind kind)
{
	switch (kind) {
	case TRIGGER_LOCK_WAIT:
	case TRIGGER_DEADLOCK:
		return ZONE_BIT(ZONE_LOCKWAIT);
	case TRIGGER_SYSCALL:
		return ZONE_BIT(ZONE_SYSCALL);
	case TRIGGER_RSS:
		return ZONE_BIT(ZONE_COUNTERS);
	case TRIGGER_STALL:
		return ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_PROFILE);
	default:
		return ZONE_BIT(ZONE_PROCESS);
	}
}

static uint32_t zones_of_conditions(const struct settings *settings)
{
	uint32_t zones = ZONE_BIT(ZONE_PROCESS);

	VEC_FOREACH(trigger, &settings->dump_on)
		zones |= trigger_zones(trigger->kind);
	return zones;
}

/* Under an overhead limit syscalls may be sampled. One that blocks is then known from its wait. */
static void add_zones_for_limit(struct settings *settings)
{
	if (settings->max_overhead_ppm && (zones_of_conditions(settings) & ZONE_BIT(ZONE_SYSCALL)))
		settings->zones |= ZONE_BIT(ZONE_SCHED);
}

/* The zones that other settings need. */
static uint32_t implied_zones(const struct settings *settings)
{
	uint32_t zones = zones_of_conditions(settings);

	if (settings->functions.count)
		zones |= ZONE_BIT(ZONE_FUNCTION);
	if (settings->memory.count || settings->watches.count)
		zones |= ZONE_BIT(ZONE_MEMORY);
	if (settings->usdts.count)
		zones |= ZONE_BIT(ZONE_USER);
	if (settings->frequency_hz)
		zones |= ZONE_BIT(ZONE_PROFILE);
	return zones;
}

static void fill_defaults(struct settings *settings, const setting_list *list, enum settings_use use)
{
	if (!settings->zones_named)
		settings->zones =
			settings->target.kind == TARGET_SYSTEM ? ZONES_DEFAULT & ~ZONES_UPROBE : ZONES_DEFAULT;
	settings->zones |= implied_zones(settings);
	if (!settings->frequency_hz) {
		bool comes_unasked = (settings->zones & ZONE_BIT(ZONE_PROFILE)) && !settings->profile_named;

		settings->frequency_hz = comes_unasked ? DEFAULT_PROFILE_HZ : NAMED_PROFILE_HZ;
	}
	/* A stall is recognised by its stacks. */
	VEC_FOREACH(trigger, &settings->dump_on)
		if (trigger->kind == TRIGGER_STALL)
			settings->stacks |= trigger_zones(TRIGGER_STALL);
	if (!setting_list_has(list, "peers"))
		settings->peers = !settings->zones_named && use != SETTINGS_FOR_COMMAND;
	else if (settings->peers)
		settings->zones |= ZONE_BIT(ZONE_SCHED);
	if (!setting_list_has(list, "cooldown"))
		settings->cooldown_ns = settings->ring_ns;
	if (settings->overhead_named)
		return;
	if (use == SETTINGS_FOR_SCHEDULE || (use == SETTINGS_FOR_TARGET && !settings->zones_named))
		settings->max_overhead_ppm = DEFAULT_OVERHEAD_PPM;
}

static int check_target(struct settings *settings, enum settings_use use, struct error *error)
{
	if (use == SETTINGS_FOR_COMMAND) {
		if (settings->target.kind != TARGET_NONE)
			return error_set(error, EINVAL,
					 "a capture has one target: give a COMMAND or a TARGET, not both");
		settings->target.kind = TARGET_COMMAND;
		return 0;
	}
	if (settings->target.kind == TARGET_NONE)
		return error_set(error, EINVAL,
				 "there is no target: give -p PID, --comm NAME, --unit UNIT, --cgroup PATH, "
				 "--container ID or -a");
	if (settings->children == CHILDREN_EXACT)
		return error_set(error, EINVAL,
				 "--children exact needs a launched command, as a running process is never held: use "
				 "--children late");
	return 0;
}

static int check_zones(const struct settings *settings, struct error *error)
{
	if (settings->zones & ZONE_BIT(ZONE_MEMORY) && !settings->memory.count && !settings->watches.count)
		return error_set(error, EINVAL,
				 "the memory zone needs to know where to look: begin the capture with --memory GLOB or "
				 "--watch SYMBOL");
	/* Which accesses meet a watch is known only when they run. Each would be recorded twice, and an emulated
	 * processor may hang at a watchpoint in a single-stepped instruction. */
	if (settings->memory.count && settings->watches.count)
		return error_set(error, EINVAL,
				 "--memory and --watch cannot be used together, as they could meet on one instruction: "
				 "use --memory for a function's accesses, or --watch for a variable's");
	return 0;
}

static int check_ring(const struct settings *settings, const setting_list *list, enum settings_use use,
		      struct error *error)
{
	if (settings->dump_on.count && !settings->ring_ns)
		return error_set(error, EINVAL, "--dump-on saves the history that --ring keeps: add --ring 10s");
	if ((setting_list_has(list, "after") || setting_list_has(list, "cooldown")) && !settings->dump_on.count)
		return error_set(error, EINVAL,
				 "--after and --cooldown count from a condition: add --dump-on CONDITION");
	if (settings->after_ns && settings->after_ns >= settings->ring_ns)
		return error_set(error, EINVAL,
				 "after %s the condition would have left a ring of %s: make --ring longer than --after",
				 format_duration_exact(settings->after_ns).text,
				 format_duration_exact(settings->ring_ns).text);
	if (settings->ring_ns && settings->max_size_bytes)
		return error_set(error, EINVAL,
				 "--ring writes only snapshots, so --max-size has nothing to bound: use --max-disk");
	if (settings_have_retention(settings) && !settings->ring_ns && use != SETTINGS_FOR_SCHEDULE)
		return error_set(error, EINVAL,
				 "--keep and --max-disk remove old runs of a schedule or snapshots of a --ring: to "
				 "bound one capture, use --max-size");
	return 0;
}

static int check_schedule(const struct settings *settings, struct error *error)
{
	const struct timing *timing = &settings->timing;
	const struct push_settings *push = &settings->push;
	uint64_t period_ns = timing->every_ns ?: NS_PER_SEC * 24 * 3600;

	if (settings->name)
		return error_set(error, EINVAL, "the runs of a schedule are named after it: leave out --name");
	if (timing->every_ns && timing->weekdays)
		return error_set(error, EINVAL, "give --every or --at, not both");
	if (!timing_is_set(timing) && (!settings->ring_ns || timing->jitter_ns))
		return error_set(error, EINVAL, "a schedule needs a time: add --every DURATION or --at WHEN");
	if (timing->jitter_ns >= period_ns)
		return error_set(error, EINVAL, "--jitter must be shorter than the %s between runs",
				 format_duration_exact(period_ns).text);
	if (!settings->for_ns && !settings->count && !settings->max_size_bytes && !settings->ring_ns)
		return error_set(error, EINVAL, "a run of this schedule would never end: add --for DURATION");
	if (!push->url && (push->user || push->password_file || push->ca_file || push->labels.count))
		return error_set(error, EINVAL,
				 "--label and the settings that begin with --store- are for pushing: add --store URL");
	if (push->ca_file && strncasecmp(push->url, "https:", strlen("https:")) != 0)
		return error_set(error, EINVAL, "--store-ca-file goes with an https:// store");
	return 0;
}

int settings_parse(const setting_list *list, enum settings_use use, struct settings *settings, struct error *error)
{
	_cleanup_(settings_free) struct settings parsed = {
		.stacks = ZONES_DEFAULT_STACKS,
		.children = use == SETTINGS_FOR_COMMAND ? CHILDREN_EXACT : CHILDREN_LATE,
		.slice_bytes = 32 * MIB,
		.level = LEVEL_TIMESTAMPS,
		.rate = 1,
		.scheduled = use == SETTINGS_FOR_SCHEDULE,
	};
	unsigned allowed = SETTING_CAPTURE | SETTING_TARGET | (parsed.scheduled ? SETTING_SCHEDULE : 0);

	if (apply(list, allowed, "is for schedules: use `tracectl schedule add`", &parsed, error) < 0 ||
	    check_target(&parsed, use, error) < 0)
		return -EINVAL;
	fill_defaults(&parsed, list, use);
	add_zones_for_limit(&parsed);
	if (check_zones(&parsed, error) < 0 || check_ring(&parsed, list, use, error) < 0 ||
	    (parsed.scheduled && check_schedule(&parsed, error) < 0))
		return -EINVAL;
	*settings = TAKE(parsed, (struct settings){0});
	return 0;
}

int settings_change(struct settings *settings, const setting_list *changes, struct error *error)
{
	struct settings changed = *settings; /* no row that can change owns memory */

	if (!changes->count)
		return error_set(error, EINVAL,
				 "there is nothing to change: give a setting such as --zones or --level");
	if (setting_list_has(changes, "zones"))
		changed.zones = zones_of_conditions(settings);
	if (apply(changes, SETTING_LIVE, "cannot change while recording: stop the capture and start another", &changed,
		  error) < 0 ||
	    check_zones(&changed, error) < 0)
		return -EINVAL;
	if (setting_list_has(changes, "zones") && !changed.overhead_named && !changed.scheduled)
		changed.max_overhead_ppm = 0;
	add_zones_for_limit(&changed);
	*settings = changed;
	return 0;
}

void string_list_free(string_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	vec_free(list);
}

void settings_free(struct settings *settings)
{
	free(settings->name);
	free(settings->on_finish);
	free(settings->service);
	free(settings->push.url);
	free(settings->push.user);
	free(settings->push.password_file);
	free(settings->push.ca_file);
	string_list_free(&settings->push.labels);
	free(settings->target.text);
	vec_free(&settings->target.pids);
	vec_free(&settings->dump_on);
	string_list_free(&settings->functions);
	string_list_free(&settings->memory);
	string_list_free(&settings->watches);
	string_list_free(&settings->usdts);
	*settings = (struct settings){0};
}

static bool is_name_character(char c, bool first)
{
	return isascii(c) && (isalnum(c) || c == '_' || (!first && c && strchr(".-+@", c)));
}

static bool is_reserved(const char *name)
{
	return !name[strspn(name, "0123456789")] || streq(name, "last");
}

int name_check(const char *name, struct error *error)
{
	if (!*name || strlen(name) > NAME_LIMIT)
		return error_set(error, EINVAL, "a name has 1 to %d characters", NAME_LIMIT);
	if (is_reserved(name))
		return error_set(error, EINVAL, "'%s' would be taken for a PID or the last capture: add a letter",
				 name);
	for (const char *c = name; *c; c++)
		if (!is_name_character(*c, c == name))
			return error_set(error, EINVAL,
					 "'%s' cannot be a name: begin with a letter or a digit, and go on with those "
					 "and . - _ + @",
					 name);
	return 0;
}

char *name_from_text(const char *text)
{
	_free_ char *name = xstrndup(text, strnlen(text, NAME_STEM_LIMIT));

	for (char *c = name; *c; c++)
		if (!is_name_character(*c, c == name))
			*c = '_';
	return is_reserved(name) ? xasprintf("capture%s", name) : TAKE_PTR(name);
}

char *name_with_time(const char *name, uint64_t realtime_ns)
{
	time_t seconds = (time_t)(realtime_ns / NS_PER_SEC);
	struct tm local = {0};
	char stamp[32] = "";

	localtime_r(&seconds, &local);
	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", &local);
	return xasprintf("%s-%s", name, stamp);
}
