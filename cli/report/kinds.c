/* The reports that have registered themselves with REPORT(). */
#include "cli/report/report.h"
#include "lib/text/suggest.h"

extern const struct report_kind *const __start_reports[], *const __stop_reports[];

static int in_help_order(const void *a, const void *b)
{
	const struct report_kind *x = *(const struct report_kind *const *)a, *y = *(const struct report_kind *const *)b;

	return COMPARE(x->help_order, y->help_order) ?: strcmp(x->name, y->name);
}

const struct report_kind *const *report_kinds(void)
{
	static VEC(const struct report_kind *) kinds;

	if (kinds.count > 0)
		return kinds.items;
	for (const struct report_kind *const *row = __start_reports; row < __stop_reports; row++)
		vec_push(&kinds, *row);
	vec_sort(&kinds, in_help_order);
	vec_push(&kinds, NULL);
	return kinds.items;
}

int report_kind_find(const char *name, bool for_diff, const struct report_kind **found, struct error *error)
{
	_cleanup_(out_free) struct out all = OUT_TO_MEMORY;
	struct suggestion suggestion = {.typed = name};

	for (const struct report_kind *const *kind = report_kinds(); *kind; kind++) {
		if (for_diff && !(*kind)->measure)
			continue;
		if (streq((*kind)->name, name)) {
			*found = *kind;
			return 0;
		}
		suggestion_offer(&suggestion, (*kind)->name);
		out_printf(&all, "%s%s", all.used ? ", " : "", (*kind)->name);
	}
	if (suggestion.best)
		return error_set(error, EINVAL, "unknown kind '%s' (did you mean '%s'?)", name, suggestion.best);
	return error_set(error, EINVAL, "unknown kind '%s': it is one of %s", name, out_string(&all));
}
