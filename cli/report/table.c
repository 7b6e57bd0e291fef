/* The reports, in the order of the help. */
#include "cli/report/report.h"
#include "lib/text/suggest.h"

const struct report_kind *const report_kinds[] = {
	&summary_report,
	&locks_report,
	&deadlock_report,
	&heap_report,
	&threads_report,
	&syscalls_report,
	&critical_path_report,
	&cpu_report,
	&functions_report,
	&races_report,
	NULL,
};

int report_kind_find(const char *name, bool for_diff, const struct report_kind **found, struct error *error)
{
	_cleanup_(out_free) struct out all = OUT_TO_MEMORY;
	struct suggestion suggestion = {name};

	for (const struct report_kind *const *kind = report_kinds; *kind; kind++) {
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
