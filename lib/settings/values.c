#include "lib/settings/values.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>

#include "lib/text/out.h"
#include "lib/text/suggest.h"
#include "lib/text/units.h"
#include "proto/events.h"

#define EVERY_DAY 0x7f
#define WEEKEND 0x41
#define MIN_RESIDENT_BYTES 1000000

char *text_trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

char *lower_case_copy(const char *text)
{
	char *copy = xstrdup(text);

	for (char *c = copy; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return copy;
}

int parse_choice(const char *text, const char *words, struct error *error)
{
	const char *word = words;

	for (int i = 0; *word; i++) {
		size_t length = strcspn(word, "|");

		if (length == strlen(text) && strncasecmp(word, text, length) == 0)
			return i;
		word += length + (word[length] == '|');
	}
	return error_set(error, EINVAL, "'%.64s' is none of %s", text, words);
}

struct zone_list zones_to_text(uint32_t zones, const char *separator)
{
	struct zone_list list = {};
	size_t used = 0;

	for (unsigned zone = 0; zone < ZONE_COUNT && used < sizeof(list.text); zone++)
		if (zones & ZONE_BIT(zone))
			used += snprintf(list.text + used, sizeof(list.text) - used, "%s%s", used ? separator : "",
					 zone_name(zone));
	return list;
}

static int unknown_zone(const char *word, struct error *error)
{
	struct zone_list names = zones_to_text(ZONES_ALL, ", ");
	struct suggestion suggestion = {.typed = word};

	for (int zone = 0; zone < ZONE_COUNT; zone++)
		suggestion_offer(&suggestion, zone_name(zone));
	if (suggestion.best)
		return error_set(error, EINVAL, "unknown zone '%.64s' (did you mean %s?): the zones are %s", word,
				 suggestion.best, names.text);
	return error_set(error, EINVAL, "unknown zone '%.64s': the zones are %s", word, names.text);
}

int parse_zones(const char *text, uint32_t *zones, struct error *error)
{
	_free_ char *copy = lower_case_copy(text);
	uint32_t found = 0;

	for (char *rest = copy, *word; (word = strsep(&rest, ", \t"));) {
		int zone = zone_by_name(word, strlen(word));

		if (zone >= 0)
			found |= ZONE_BIT(zone);
		else if (streq(word, "default"))
			found |= ZONES_DEFAULT;
		else if (streq(word, "all")) /* the memory zone comes with --memory or --watch */
			found |= ZONES_ALL & ~ZONE_BIT(ZONE_MEMORY);
		else if (*word)
			return unknown_zone(word, error);
	}
	if (!found)
		return error_set(error, EINVAL, "'%.64s' names no zone: give a list such as sched,lockwait", text);
	*zones |= found;
	return 0;
}

static int parse_signal(const char *text, uint64_t *number, struct error *error)
{
	const char *name = strncasecmp(text, "sig", strlen("sig")) == 0 ? text + strlen("sig") : text;

	for (int candidate = 1; candidate < NSIG; candidate++) {
		if (sigabbrev_np(candidate) && strcasecmp(sigabbrev_np(candidate), name) == 0) {
			*number = candidate;
			return 0;
		}
	}
	if (parse_uint(text, 1, NSIG - 1, number, NULL) < 0)
		return error_set(error, EINVAL, "'%.64s' is no signal: give a name such as SEGV, or a number", text);
	return 0;
}

/* Other sizes may be bare bytes, but here a bare number is as likely to be the kilobytes of ps or the megabytes of top.
 */
static int parse_resident_size(const char *text, uint64_t *bytes, struct error *error)
{
	if (*text && !text[strspn(text, "0123456789. ")])
		return error_set(error, EINVAL, "'%.64s' has no unit: write it like rss>500MB or rss>1.5GiB", text);
	int r = parse_size(text, bytes, error);

	if (r == -ENOTUNIQ)
		return r;
	if (r < 0)
		return error_set(error, EINVAL, "'%.64s' is not a size: write it like rss>500MB or rss>1.5GiB", text);
	if (*bytes < MIN_RESIDENT_BYTES)
		return error_set(error, EINVAL, "nearly every process has over %s resident: give 1MB or more",
				 format_size(*bytes).text);
	return 0;
}

int parse_trigger(const char *text, struct trigger *trigger, struct error *error)
{
	static const struct {
		const char *word;
		char sign;
		enum trigger_kind kind;
	} forms[] = {
		{"lock-wait", '>', TRIGGER_LOCK_WAIT},
		{"lockwait", '>', TRIGGER_LOCK_WAIT},
		{"lock_wait", '>', TRIGGER_LOCK_WAIT},
		{"syscall", '>', TRIGGER_SYSCALL},
		{"stall", '>', TRIGGER_STALL},
		{"signal", '=', TRIGGER_SIGNAL},
		{"deadlock", 0, TRIGGER_DEADLOCK},
		{"exit", 0, TRIGGER_EXIT},
		{"rss", '>', TRIGGER_RSS},
		{"oom", 0, TRIGGER_OOM},
	};
	_free_ char *copy = xstrdup(text);
	char *split = copy + strcspn(copy, ">="), sign = *split;
	const char *operand = sign ? text_trim(split + 1) : "", *word;

	*split = '\0';
	word = text_trim(copy);
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		if (strcasecmp(word, forms[i].word) != 0 || sign != forms[i].sign)
			continue;
		*trigger = (struct trigger){.kind = forms[i].kind};
		if (trigger->kind == TRIGGER_RSS)
			return parse_resident_size(operand, &trigger->value, error);
		if (sign == '=')
			return parse_signal(operand, &trigger->value, error);
		int r = sign == '>' ? parse_duration(operand, &trigger->value, error) : 0;

		if (r < 0)
			return r;
		if (sign == '>' && !trigger->value)
			return error_set(error, EINVAL, "'%.64s' would always hold: give a duration above 0", text);
		return 0;
	}
	return error_set(error, EINVAL,
			 "'%.64s' is none of lock-wait>DURATION, syscall>DURATION, stall>DURATION, rss>SIZE, "
			 "signal=NAME, deadlock, oom and exit (in a shell, put quotes around one with a >)",
			 text);
}

/* A name may have a slash too, as kworker/0:1 has, or spaces, as "npm run dev" has. */
static bool is_path(const char *text)
{
	return strchr(text, '/') && (strchr("/.~", text[0]) || strlen(text) >= COMM_SIZE);
}

int parse_comm(const char *text, char comm[COMM_SIZE], struct error *error)
{
	const char *name = is_path(text) ? strrchr(text, '/') + 1 : text;

	if (!*name)
		return error_set(error, EINVAL, "'%.64s' is a directory: give the name of a program", text);
	if (is_path(text) && strpbrk(text, " \t"))
		return error_set(error, EINVAL,
				 "'%.64s' looks like a command line: give only the name that `ps -eo comm` shows",
				 text);
	snprintf(comm, COMM_SIZE, "%s", name); /* the kernel keeps no more of a name */
	return 0;
}

static int weekday_by_name(const char *name, size_t length)
{
	static const char *const days[] = {"sunday",   "monday", "tuesday", "wednesday",
					   "thursday", "friday", "saturday"};

	for (size_t day = 0; length >= 3 && day < ARRAY_SIZE(days); day++)
		if (strncmp(days[day], name, length) == 0)
			return (int)day;
	return -1;
}

/* "sat", "mon-fri", "fri..mon". 0 if it is no such thing. */
static uint32_t parse_weekdays(const char *word)
{
	size_t length = strcspn(word, "-.");
	const char *end = word[length] ? word + length + strspn(word + length, "-.") : word;
	int day = weekday_by_name(word, length), last = weekday_by_name(end, strlen(end));
	uint32_t days = 0;

	if (streq(word, "daily"))
		return EVERY_DAY;
	if (streq(word, "weekdays"))
		return EVERY_DAY & ~WEEKEND;
	if (streq(word, "weekends"))
		return WEEKEND;
	if (day < 0 || last < 0)
		return 0;
	for (; day != last; day = (day + 1) % 7)
		days |= 1U << day;
	return days | 1U << last;
}

/* H:MM or H:MM:SS as seconds, or -1. */
static int parse_clock(char *word)
{
	int seconds = 0, fields = 0;

	for (char *field; (field = strsep(&word, ":")); fields++) {
		size_t digits = strspn(field, "0123456789");
		int value;

		if (fields == 3 || field[digits] || digits > 2 || digits < (fields ? 2U : 1U))
			return -1;
		value = (int)strtol(field, NULL, 10);
		if (value > (fields ? 59 : 23))
			return -1;
		seconds = seconds * 60 + value;
	}
	return fields == 3 ? seconds : fields == 2 ? seconds * 60 : -1;
}

int parse_time_of_day(const char *text, struct timing *timing, struct error *error)
{
	_free_ char *copy = lower_case_copy(text);
	uint32_t weekdays = 0;
	int second = -1;
	bool good = true;

	for (char *rest = copy, *word; good && (word = strsep(&rest, ", \t"));) {
		if (strchr(word, ':')) {
			good = second < 0 && (second = parse_clock(word)) >= 0;
		} else if (*word) {
			good = parse_weekdays(word);
			weekdays |= parse_weekdays(word);
		}
	}
	if (!good || second < 0)
		return error_set(
			error, EINVAL,
			"'%.64s' is not one time of day: write 02:00, 14:30:15, 'Sat,Sun 02:00' or 'Mon-Fri 02:00'",
			text);
	timing->weekdays = weekdays ?: EVERY_DAY;
	timing->second_of_day = second;
	return 0;
}

/* Decimal, or hexadecimal after 0x. */
static bool parse_address(const char *text, uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	return isdigit((unsigned char)text[0]) && !*end && errno == 0;
}

/* Cuts off what follows the last separator, if it begins as a number does. Returns false if it is none. */
static bool take_suffix(char *text, char separator, uint64_t *value)
{
	char *at = strrchr(text, separator);

	if (!at || !isdigit((unsigned char)at[1]))
		return true;
	*at = '\0';
	return parse_address(at + 1, value);
}

int parse_watch(const char *text, struct watch *watch, struct error *error)
{
	const uint64_t unset = UINT64_MAX;
	struct watch parsed = {0};
	uint64_t length = unset;
	bool is_address = isdigit((unsigned char)text[0]);

	if (snprintf(parsed.symbol, sizeof(parsed.symbol), "%s", text) >= (int)sizeof(parsed.symbol) ||
	    !take_suffix(parsed.symbol, ':', &length) ||
	    !(is_address ? parse_address(parsed.symbol, &parsed.address)
			 : take_suffix(parsed.symbol, '+', &parsed.address)) ||
	    !parsed.symbol[0])
		return error_set(error, EINVAL, "'%.64s' is not like counter, stats+16:4 or 0x404028:4", text);
	if (is_address && length == unset)
		length = parsed.address % 8 ? parsed.address & -parsed.address : 8;
	if (length != unset && !watch_fits(is_address ? parsed.address : 0, length))
		return error_set(error, EINVAL,
				 "'%.64s' cannot be watched: LEN is 1, 2, 4 or 8, and the address a multiple of it",
				 text);
	if (is_address)
		parsed.symbol[0] = '\0';
	parsed.length = length == unset ? 0 : length;
	*watch = parsed;
	return 0;
}
