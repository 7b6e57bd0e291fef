#include "daemon/server/config_check.h"

#include <unistd.h>

#include "daemon/log.h"
#include "daemon/server/config.h"
#include "lib/settings/values.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"

static void print_size(struct out *out, uint64_t bytes)
{
	out_printf(out, "%s  # %s bytes", format_size_exact(bytes).text, format_count(bytes).text);
}

static void print_time_of_day(struct out *out, const struct timing *timing)
{
	static const char *const days[] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
	const char *separator = "";

	for (size_t i = 1; i <= ARRAY_SIZE(days); i++) {
		size_t day = i % ARRAY_SIZE(days);

		if (timing->weekdays & 1U << day)
			out_printf(out, "%s%s", TAKE(separator, ","), days[day]);
	}
	out_printf(out, " %02u:%02u:%02u  # local time, on a 24-hour clock", timing->second_of_day / 3600,
		   timing->second_of_day / 60 % 60, timing->second_of_day % 60);
}

static void print_conditions(struct out *out, const char *value)
{
	_free_ char *copy = xstrdup(value);

	for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
		char *sign = strchr(word, '>');
		struct trigger trigger = {0};

		parse_trigger(word, &trigger, NULL);
		if (sign)
			*sign = '\0';
		out_escaped(out, text_trim(word));
		if (sign)
			out_printf(
				out, ">%s",
				(trigger.kind == TRIGGER_RSS ? format_size_exact : format_duration_exact)(trigger.value)
					.text);
		out_text(out, rest ? ", " : "");
	}
}

/* A row's `argument` says which grammar its value has. */
static void print_value(struct out *out, const struct setting *row, const char *value)
{
	_cleanup_(settings_free) struct settings parsed = {0};
	const char *kind = row->argument ?: "";
	uint64_t number;

	row->parse(&parsed, value, NULL);
	if (parsed.keep_count)
		out_printf(out, "%ju  # the number of captures", parsed.keep_count);
	else if (starts_with(kind, "DURATION") && parse_duration(value, &number, NULL) == 0)
		out_printf(out, "%s%s", format_duration_exact(number).text, parsed.keep_ns ? "  # their age" : "");
	else if (streq(kind, "SIZE") && parse_size(value, &number, NULL) == 0)
		print_size(out, number);
	else if (parsed.overhead_named)
		out_text(out, parsed.max_overhead_ppm ? format_percent_exact(parsed.max_overhead_ppm).text : "none");
	else if (parsed.timing.weekdays)
		print_time_of_day(out, &parsed.timing);
	else if (parsed.dump_on.count)
		print_conditions(out, value);
	else if (parsed.zones | parsed.stacks)
		out_text(out, zones_to_text(parsed.zones | parsed.stacks, ",").text);
	else
		out_escaped(out, parsed.target.text ?: value);
}

static void print_limits(struct out *out, const struct limits *limits)
{
	out_text(out, "\ntracerd.conf\n  min-free = ");
	print_size(out, limits->min_free_bytes);
	out_printf(out, "\n  max-captures = %ju\n  max-clients = %ju\n", limits->max_captures, limits->max_clients);
	if (!limits->metrics_file[0])
		return;
	out_text(out, "  metrics-file = ");
	out_escaped(out, limits->metrics_file);
	out_char(out, '\n');
}

static void print_schedule(struct out *out, const struct config_schedule *schedule)
{
	out_printf(out, "\n%s\n", schedule->name);
	VEC_FOREACH(setting, &schedule->list) {
		out_printf(out, "  %s = ", setting->key);
		print_value(out, setting_find(setting->key), setting->value);
		out_char(out, '\n');
	}
}

static size_t log_faults(const struct config *config)
{
	size_t count = config->ambiguity != NULL;

	if (config->ambiguity)
		log_line(LOG_ERR, "%s", config->ambiguity);
	VEC_FOREACH(schedule, &config->schedules) {
		if (schedule->fault)
			log_line(LOG_ERR, "%s", schedule->fault);
		count += schedule->fault != NULL;
	}
	return count;
}

bool config_check(const char *directory)
{
	_cleanup_(config_free) struct config config = {0};
	_cleanup_(out_free) struct out out = OUT_TO_FD(STDOUT_FILENO);
	struct error error;
	int r = config_load(directory, &config, &error);

	if (r == 0 && access(directory, F_OK) < 0)
		r = error_set(&error, errno, "cannot read %s: %m; name the directory with --config-dir", directory);
	if (r < 0) {
		log_line(LOG_ERR, "%s", error.text);
		return false;
	}
	size_t faults = log_faults(&config);

	out_escaped(&out, directory);
	if (faults)
		out_printf(&out, " has %zu bad file%s; these are the others\n", faults, faults == 1 ? "" : "s");
	else
		out_printf(&out, " is good; schedules in it: %zu\n", config.schedules.count);
	if (!config.ambiguity)
		print_limits(&out, &config.limits);
	VEC_FOREACH(schedule, &config.schedules)
		if (!schedule->fault)
			print_schedule(&out, schedule);
	return out_flush(&out) == 0 && !faults;
}
