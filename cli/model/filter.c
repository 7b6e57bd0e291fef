#include "cli/model/filter.h"

#include "cli/term/console.h"
#include "cli/verbs/verb.h"
#include "lib/text/units.h"

int option_time(const struct cli_option *option, const char *text, struct error *error)
{
	const char *point = strchr(text, '.');
	bool pasted = point && strlen(point + 1) == 9 && strspn(point + 1, "0123456789") == 9;
	_free_ char *duration = xasprintf("%s%s", text, pasted ? "s" : "");

	return parse_duration(duration, option->to, error);
}

int filter_check(const struct filter *filter, const char *verb)
{
	if (filter->from_ns <= filter->to_ns)
		return EXIT_DONE;
	return fail_usage(verb, "--from %s is later than --to %s; both count from the capture's beginning",
			  format_duration_exact(filter->from_ns).text, format_duration_exact(filter->to_ns).text);
}

void filter_free(struct filter *filter)
{
	vec_free(&filter->tids);
	vec_free(&filter->pids);
}
