/* The reports, in the order of the help. */
#include "cli/report/report.h"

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
	NULL,
};

const struct report_kind *report_kind_by_name(const char *name)
{
	for (const struct report_kind *const *kind = report_kinds; *kind; kind++)
		if (streq((*kind)->name, name))
			return *kind;
	return NULL;
}
