#include "cli/fleet/when.h"

#include "lib/text/units.h"

#define EXAMPLES "write 7d, yesterday, 2026-03-10 or '2026-03-10 14:00'"

static time_t midnight(time_t now, int days_ago)
{
	struct tm day;

	localtime_r(&now, &day);
	return mktime(&(struct tm){
		.tm_year = day.tm_year, .tm_mon = day.tm_mon, .tm_mday = day.tm_mday - days_ago, .tm_isdst = -1});
}

static bool parse_fields(const char *text, struct tm *fields, bool *has_zone)
{
	const char *at = strptime(text, "%Y-%m-%d", fields);

	if (at && (*at == 'T' || *at == ' ') && strchr(at, ':'))
		at = strptime(at + 1, "%H:%M", fields);
	if (at && *at == ':')
		at = strptime(at + 1, "%S", fields);
	if (!at)
		return false;
	*has_zone = *at != '\0';
	if (*has_zone && !streq(at, " UTC"))
		at = strptime(at, "%z", fields);
	return at && (!*at || streq(at, " UTC"));
}

static int parse_date(const char *text, time_t *moment, struct error *error)
{
	struct tm typed = {.tm_isdst = -1};
	bool has_zone;

	if (!parse_fields(text, &typed, &has_zone))
		return error_set(error, EINVAL, "\"%s\" is no time: " EXAMPLES, text);
	struct tm real = typed;

	*moment = has_zone ? timegm(&real) - typed.tm_gmtoff : mktime(&real);
	if (real.tm_mday != typed.tm_mday)
		return error_set(error, EINVAL, "there is no such day as \"%s\"", text);
	return 0;
}

static int parse_age(const char *text, time_t now, time_t *moment, struct error *error)
{
	const char *ago = strstr(text, " ago");
	_free_ char *duration = xstrndup(text, ago && streq(ago, " ago") ? (size_t)(ago - text) : strlen(text));
	uint64_t ns;

	if (parse_duration(duration + (duration[0] == '-'), &ns, error) < 0)
		return error_set(error, EINVAL, "%s; for a time, " EXAMPLES, error->text);
	*moment = now - (time_t)(ns / NS_PER_SEC);
	return 0;
}

int when_parse(const char *text, time_t now, uint64_t *seconds, struct error *error)
{
	time_t moment = now + 1; /* so that what began in this second is before "now" */
	int r = 0;

	if (streq(text, "today") || streq(text, "yesterday"))
		moment = midnight(now, streq(text, "yesterday"));
	else if (strspn(text, "0123456789") == strlen("2026") && text[strlen("2026")] == '-')
		r = parse_date(text, &moment, error);
	else if (!streq(text, "now"))
		r = parse_age(text, now, &moment, error);
	if (r < 0)
		return r;
	*seconds = MIN(MAX(moment, 1), UINT32_MAX);
	return 0;
}
