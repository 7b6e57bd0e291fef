#include "cli/decode/types.h"

#include <ctype.h>
#include <fnmatch.h>

#include "lib/text/suggest.h"

#define TYPE_PREFIX "LOG_ENTRY_"

static int add_types(struct type_set *set, const char *typed, struct error *error)
{
	_free_ char *upper = xstrdup(typed);
	bool in_brackets = false, found = false;

	for (char *at = upper; *at; at++) {
		in_brackets = *at == '[' || (in_brackets && *at != ']');
		*at = (char)(*at == '-' && !in_brackets ? '_' : toupper((unsigned char)*at));
	}
	const char *glob = upper + (starts_with(upper, TYPE_PREFIX) ? strlen(TYPE_PREFIX) : 0);
	struct suggestion suggestion = {.typed = glob};
	bool is_part = false;

	for (const struct event *event = event_next(NULL); event; event = event_next(event)) {
		if (fnmatch(glob, event->name, 0) == 0)
			found = set->chosen[event->type] = true;
		is_part |= *glob && strstr(event->name, glob);
		suggestion_offer(&suggestion, event->name);
	}
	if (found)
		return 0;
	if (is_part)
		return error_set(error, EINVAL, "there is no type \"%s\" (did you mean '*%s*'?)", typed, glob);
	if (suggestion.best)
		return error_set(error, EINVAL, "there is no type \"%s\" (did you mean %s?)", typed, suggestion.best);
	return error_set(error, EINVAL, "no type matches \"%s\": `tracectl events` lists them", typed);
}

static int add_zone(struct type_set *set, const char *typed, struct error *error)
{
	_cleanup_(out_free) struct out all = OUT_TO_MEMORY;
	int zone = zone_by_name(typed, strlen(typed));

	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		set->chosen[event->type] |= (int)event->zone == zone;
	if (zone >= 0)
		return 0;
	for (unsigned each = 0; each < ZONE_COUNT; each++)
		out_printf(&all, "%s%s", each ? ", " : "", zone_name(each));
	return error_set(error, EINVAL, "there is no zone \"%s\": the zones are %s", typed, out_string(&all));
}

static int add_each(struct type_set *set, const char *list, int (*add)(struct type_set *, const char *, struct error *),
		    struct error *error)
{
	_free_ char *copy = xstrdup(list);
	char *state, *word = strtok_r(copy, ", ", &state);
	int r = word ? 0 : error_set(error, EINVAL, "the list is empty");

	set->is_narrowed = true;
	for (; word && r == 0; word = strtok_r(NULL, ", ", &state))
		r = add(set, word, error);
	return r;
}

int option_types(const struct cli_option *option, const char *text, struct error *error)
{
	return add_each(option->to, text, add_types, error);
}

int option_zones(const struct cli_option *option, const char *text, struct error *error)
{
	return add_each(option->to, text, add_zone, error);
}
