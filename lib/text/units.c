#include "lib/text/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#define NS_PER_MINUTE (60 * NS_PER_SEC)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)
#define KB UINT64_C(1000)
#define PPM_PER_PERCENT 10000
#define UNIT_ENDS "0123456789. \t"
#define BARE_DISK_SIZE_MIN (64 * KIB)

/* A list of units rises, and ends with a factor of 0. */
struct unit {
	uint64_t factor;
	const char *names[6]; /* the first one is printed */
	unsigned shown_below; /* rounded values move on to the next unit here; 0 if this one is not used for them */
};

static const struct unit duration_units[] = {
	{1, {"ns", "nsec", "nanosecond", "nanoseconds"}, 1000},
	{NS_PER_US, {"us", "usec", "\xc2\xb5s", "\xce\xbcs", "microsecond", "microseconds"}, 1000},
	{NS_PER_MS, {"ms", "msec", "millisecond", "milliseconds"}, 1000},
	{NS_PER_SEC, {"s", "sec", "secs", "second", "seconds"}, 600},
	{NS_PER_MINUTE, {"min", "m", "mins", "minute", "minutes"}, 120},
	{NS_PER_HOUR, {"h", "hr", "hrs", "hour", "hours"}, 48},
	{NS_PER_DAY, {"d", "day", "days"}, UINT32_MAX},
	{7 * NS_PER_DAY, {"w", "week", "weeks"}},
	{0},
};

static const struct unit size_units[] = {
	{1, {"B", "", "byte", "bytes"}, 1000},
	{KB, {"KB"}, 1000},
	{KIB, {"KiB", "K", "Ki"}},
	{1000 * KB, {"MB"}, 1000},
	{MIB, {"MiB", "M", "Mi"}},
	{1000000 * KB, {"GB"}, 1000},
	{1024 * MIB, {"GiB", "G", "Gi"}},
	{1000000000 * KB, {"TB"}, UINT32_MAX},
	{1048576 * MIB, {"TiB", "T", "Ti"}},
	{0},
};

static const struct unit percent_units[] = {{PPM_PER_PERCENT, {"%", ""}}, {0}};

_printf_(1, 2) static struct formatted formatted(const char *format, ...)
{
	struct formatted result;
	va_list args;

	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	return result;
}

/* Without printf, because dump prints a duration for every other entry. */
static struct formatted number_with_unit(uint64_t value, bool in_tenths, const char *unit)
{
	struct formatted result;
	char digits[24], *first = digits + sizeof(digits) - 1;

	*first = '\0';
	if (in_tenths) {
		*--first = (char)('0' + value % 10);
		*--first = '.';
		value /= 10;
	}
	do
		*--first = (char)('0' + value % 10);
	while (value /= 10);
	stpcpy(stpcpy(stpcpy(result.text, first), " "), unit);
	return result;
}

static uint64_t divide_rounding(uint64_t value, uint64_t divisor)
{
	return value / divisor + (value % divisor >= (divisor + 1) / 2);
}

static struct formatted format_rounded(uint64_t value, const struct unit *unit)
{
	while (unit->shown_below == 0 || divide_rounding(value, unit->factor) >= unit->shown_below)
		unit++;
	if (unit->factor >= 10) {
		uint64_t tenths = divide_rounding(value, unit->factor / 10);

		if (tenths < 100)
			return number_with_unit(tenths, true, unit->names[0]);
	}
	return number_with_unit(divide_rounding(value, unit->factor), false, unit->names[0]);
}

struct formatted format_duration(uint64_t ns)
{
	return ns ? format_rounded(ns, duration_units) : formatted("0");
}

struct formatted format_size(uint64_t bytes)
{
	return format_rounded(bytes, size_units);
}

struct formatted format_count(uint64_t count)
{
	struct formatted digits = formatted("%" PRIu64, count), result = {0};
	size_t length = strlen(digits.text);
	char *at = result.text;

	for (size_t i = 0; i < length; i++) {
		if (i > 0 && (length - i) % 3 == 0)
			*at++ = ',';
		*at++ = digits.text[i];
	}
	return result;
}

struct formatted format_percent(double share)
{
	double percent = 100 * share;

	if (!(percent > 0))
		return formatted("0%%");
	if (percent < 0.05)
		return formatted("<0.1%%");
	if (percent >= 99.5 && percent < 100)
		return formatted("%.1f%%", MIN(percent, 99.9));
	return formatted("%.*f%%", percent < 9.95, percent);
}

struct formatted format_cost(uint32_t ppm)
{
	struct formatted percent = format_percent(ppm / 1e6);

	return ppm > 5000000 ? formatted("%s or more", percent.text) : formatted("about %s", percent.text);
}

static struct formatted format_exact(uint64_t value, const struct unit *units, uint64_t largest_factor)
{
	const struct unit *best = units;
	uint64_t count = value;

	for (const struct unit *unit = units; unit->factor && unit->factor <= largest_factor; unit++) {
		if (value % unit->factor == 0) {
			best = unit;
			count = value / unit->factor;
		}
	}
	return formatted("%" PRIu64 "%s", count, value ? best->names[0] : "");
}

struct formatted format_duration_exact(uint64_t ns)
{
	return format_exact(ns, duration_units, NS_PER_DAY);
}

struct formatted format_size_exact(uint64_t bytes)
{
	return format_exact(bytes, size_units, UINT64_MAX);
}

struct formatted format_percent_exact(uint32_t ppm)
{
	return formatted("%.10g%%", (double)ppm / PPM_PER_PERCENT);
}

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

/* digits / scale */
struct decimal {
	__uint128_t digits;
	uint64_t scale;
};

static int scan_decimal(const char **text, struct decimal *number)
{
	const char *at = skip_blanks(*text);
	bool in_fraction = false, has_digit = false;

	*number = (struct decimal){.scale = 1};
	for (;; at++) {
		if (*at == '.' && !in_fraction) {
			in_fraction = true;
			continue;
		}
		if (!isdigit((unsigned char)*at))
			break;
		has_digit = true;
		if (in_fraction && number->scale >= UINT64_C(1000000000000))
			continue; /* finer than anything that we measure */
		number->digits = number->digits * 10 + (*at - '0');
		number->scale *= in_fraction ? 10 : 1;
		if (number->digits / number->scale > UINT64_MAX)
			return -ERANGE;
	}
	*text = skip_blanks(at);
	return has_digit ? 0 : -EINVAL;
}

static const struct unit *scan_unit(const char **text, const struct unit *units)
{
	size_t length = strcspn(*text, UNIT_ENDS);

	for (const struct unit *unit = units; unit->factor; unit++)
		for (size_t i = 0; i < ARRAY_SIZE(unit->names) && unit->names[i]; i++)
			if (strlen(unit->names[i]) == length && strncasecmp(*text, unit->names[i], length) == 0) {
				*text = skip_blanks(*text + length);
				return unit;
			}
	return NULL;
}

/* Letter case is free, except where others give it a meaning: M is a month in systemd, and Mb a megabit. */
static bool case_is_ambiguous(const char *name, size_t length, const struct unit *units)
{
	if (units == duration_units)
		return length == 1 && name[0] == 'M';
	return units == size_units && length > 1 && strchr("KMGT", name[0]) && name[length - 1] == 'b';
}

/* Adds one number with its unit to *sum. -EDOM if it is too small to be told from 0, which often means "no limit". */
static int scan_quantity(const char **text, const struct unit *units, uint64_t *sum)
{
	struct decimal number;
	__uint128_t value;
	int r = scan_decimal(text, &number);

	if (r < 0)
		return r;
	const char *name = *text;
	const struct unit *unit = scan_unit(text, units);

	if (!unit)
		return -EINVAL;
	if (case_is_ambiguous(name, strcspn(name, UNIT_ENDS), units))
		return -ENOTUNIQ;
	if (__builtin_mul_overflow(number.digits, unit->factor, &value) ||
	    __builtin_add_overflow(*sum, value / number.scale, sum))
		return -ERANGE;
	return value > 0 && value < number.scale ? -EDOM : 0;
}

static int refuse(int code, const char *text, const char *what, const char *examples, struct error *error)
{
	if (code == -EINVAL)
		return error_set(error, EINVAL, "\"%s\" is not %s; write it like %s", text, what, examples);
	return error_set(error, ERANGE, "\"%s\" is too %s for %s; write it like %s", text,
			 code == -ERANGE ? "large" : "small", what, examples);
}

int parse_duration(const char *text, uint64_t *ns, struct error *error)
{
	const char *at = text;
	struct decimal bare;
	uint64_t sum = 0;

	if (scan_decimal(&at, &bare) == 0 && *at == '\0') {
		if (bare.digits != 0)
			return error_set(error, EINVAL,
					 "\"%s\" has no unit; write %ss for seconds, or use ms, min, h or d", text,
					 text);
	} else {
		at = text;
		do {
			int r = scan_quantity(&at, duration_units, &sum);

			if (r == -ENOTUNIQ)
				return error_set(error, r,
						 "\"%s\" could be minutes or months; write min for minutes, or a month "
						 "as 30d",
						 text);
			if (r < 0)
				return refuse(r, text, "a duration", "250ms, 5s, 10min, 2h or 7d", error);
		} while (*at);
	}
	*ns = sum;
	return 0;
}

static int parse_quantity(const char *text, const struct unit *units, uint64_t max, uint64_t *value)
{
	int r = scan_quantity(&text, units, value);

	if (r < 0)
		return r;
	return *text ? -EINVAL : *value > max ? -ERANGE : 0;
}

static bool is_bare_number(const char *text)
{
	return !text[strspn(text, UNIT_ENDS)];
}

int parse_size(const char *text, uint64_t *bytes, struct error *error)
{
	uint64_t value = 0;
	int r = parse_quantity(text, size_units, UINT64_MAX, &value);

	if (r == -ENOTUNIQ)
		return error_set(error, r, "\"%s\" could be bits or bytes; write bytes with a capital B, like 2GB",
				 text);
	if (r < 0)
		return refuse(r, text, "a size", "4096, 64K, 500MB or 2G", error);
	if (is_bare_number(text) && strchr(text, '.'))
		return error_set(error, ENOTUNIQ, "\"%s\" has a fraction but no unit; write it like 1500 or 1.5GB",
				 text);
	*bytes = value;
	return 0;
}

int parse_disk_size(const char *text, uint64_t *bytes, struct error *error)
{
	uint64_t value;
	int r = parse_size(text, &value, error);

	if (r < 0)
		return r;
	if (is_bare_number(text) && value > 0 && value < BARE_DISK_SIZE_MIN)
		return error_set(error, ENOTUNIQ, "\"%s\" could be bytes or megabytes; add a unit, like %sMB", text,
				 text);
	*bytes = value;
	return 0;
}

int parse_percent(const char *text, uint32_t *ppm, struct error *error)
{
	uint64_t value = 0;
	int r = parse_quantity(text, percent_units, UINT32_MAX, &value);

	if (r < 0)
		return refuse(r, text, "a percentage", "5% or 0.5%", error);
	if (is_bare_number(text) && value > 0 && value < PPM_PER_PERCENT)
		return error_set(error, ENOTUNIQ, "\"%s\" could be a percentage or a fraction; write %s or %s", text,
				 format_percent_exact(value).text, format_percent_exact(100 * value).text);
	*ppm = value;
	return 0;
}

int parse_uint(const char *text, uint64_t min, uint64_t max, uint64_t *value, struct error *error)
{
	const char *at = text;
	struct decimal number;
	int r = scan_decimal(&at, &number);

	if (r == -EINVAL || (r == 0 && (*at || strchr(text, '.'))))
		return error_set(error, EINVAL, "\"%s\" is not a whole number; write it in digits alone", text);
	if (r == 0 && number.digits < min)
		return error_set(error, ERANGE, "\"%s\" is too small; the least is %" PRIu64, text, min);
	if (r < 0 || number.digits > max)
		return error_set(error, ERANGE, "\"%s\" is too large; the most is %" PRIu64, text, max);
	*value = number.digits;
	return 0;
}
