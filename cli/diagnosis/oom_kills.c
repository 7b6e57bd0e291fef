/* Targets that the OOM killer ended. What they grew by is a finding of its own. */
#include "cli/diagnosis/diagnosis.h"

#define MAX_OTHERS_SHOWN 3

void diagnose_oom_kills(struct diagnosis *diagnosis)
{
	struct report *report = diagnosis->report;
	const struct filter *filter = &report->input->options->filter;
	struct finding *finding = NULL;
	size_t others = 0;

	VEC_FOREACH(kill, &report->input->summary->oom_kills) {
		if (!filter_has_time(filter, kill->time_ns) || !id_list_allows(&filter->pids, kill->pid))
			continue;
		/* A model may have been given only some of the capture's processes. */
		if (report->input->is_partial &&
		    !model_end_process(report->input->model, &(struct other_end){.pid = kill->pid}))
			continue;
		struct formatted when = format_duration(kill->time_ns);

		if (finding) {
			if (++others <= MAX_OTHERS_SHOWN)
				finding_detail(finding, others == 1 ? "and then" : "", "%s/%u, at %s", kill->name,
					       kill->pid, when.text);
			continue;
		}
		finding = finding_add(&diagnosis->findings, CAUSE_OOM_KILL, "growth", "%s, %s into the capture.",
				      oom_kill_text(kill).text, when.text);
		finding->object = xasprintf("%s/%u", kill->name, kill->pid);
		if (!kill->limit_bytes)
			finding_detail(finding, "limit",
				       "no cgroup of it was full, so the machine may have run out of memory");
	}
	if (others > MAX_OTHERS_SHOWN)
		finding_detail(finding, "", "and others");
}
