/* Causes `disk` and `paging`, and `kernel` for a wait in the kernel that the capture cannot tell more of. */
#include "cli/diagnosis/diagnosis.h"

/* Time on a CPU counts towards a disk only if the threads wait for it too. Otherwise the file is in memory. */
#define MIN_BLOCKED_SHARE 0.2

static void find_disk(struct diagnosis *diagnosis, const struct cost_group *group)
{
	if (share_of(group->ns - group->running_ns, group->ns) < MIN_BLOCKED_SHARE)
		return;
	_free_ char *call = doing_text(diagnosis->report, &group->doing);
	struct finding *finding = finding_add(&diagnosis->findings, CAUSE_DISK, "waits", "%s spent %s in %s%s.",
					      phrase_threads(&group->threads).text,
					      phrase_share(&diagnosis->evidence, &group->threads).text, call,
					      cost_group_has_many_objects(group) ? " and other files" : "");

	finding_take_group(diagnosis, finding, group, "waiting in");
}

/* The innermost cgroup of the thread whose limit was reached during the capture. */
static const struct cgroup *full_cgroup(const struct thread *thread)
{
	const struct cgroup *cgroup = thread->process->counters.memory_cgroup;

	for (unsigned depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; cgroup = cgroup->above, depth++)
		if (COUNTER_RISE(&cgroup->memory, limit_hits) + COUNTER_RISE(&cgroup->memory, high_hits) > 0)
			return cgroup;
	return NULL;
}

static void tell_memory_limit(struct finding *finding, const struct cost_group *group)
{
	const struct cgroup *cgroup = full_cgroup(finding->thread);
	const struct resource *limit = group->doing.limit;

	if (cgroup) {
		bool is_high = COUNTER_RISE(&cgroup->memory, high_hits) > 0;

		finding_detail(finding, "limit", "the cgroup %s is at its memory limit of %s%s", cgroup->path,
			       format_size(is_high ? cgroup->memory.last.high : cgroup->memory.last.limit).text,
			       is_high ? " (memory.high)" : "");
	} else if (limit && limit->amount) {
		finding_detail(finding, "limit", "the cgroup %s is at its memory limit of %s", limit->name,
			       format_size(limit->amount).text);
	} else if (limit) {
		finding_detail(finding, "limit", "the machine is short of memory");
	}
}

static void find_paging(struct diagnosis *diagnosis, const struct cost_group *group)
{
	const struct doing *doing = &group->doing;
	bool is_fault = doing->action == ACTION_FAULT && doing->resource;
	struct finding *finding = finding_add(
		&diagnosis->findings, CAUSE_PAGING, "waits", "%s spent %s %s%s.", phrase_threads(&group->threads).text,
		phrase_share(&diagnosis->evidence, &group->threads).text,
		is_fault ? "in major page faults on " : "waiting for memory to be reclaimed or read in",
		is_fault ? doing->resource->name : "");

	finding_take_group(diagnosis, finding, group, "touched in");
	tell_memory_limit(finding, group);
}

static void find_kernel(struct diagnosis *diagnosis, const struct cost_group *group)
{
	_free_ char *call = doing_text(diagnosis->report, &group->doing);
	struct finding *finding = finding_add(
		&diagnosis->findings, CAUSE_KERNEL, "waits", "%s spent %s blocked inside the kernel: %s.",
		phrase_threads(&group->threads).text, phrase_share(&diagnosis->evidence, &group->threads).text, call);

	finding_take_group(diagnosis, finding, group, "waiting in");
}

void diagnose_storage(struct diagnosis *diagnosis)
{
	VEC_FOREACH(group, &diagnosis->costs) {
		size_t before = diagnosis->findings.count;

		if (!cost_group_stands_out(&diagnosis->evidence, group))
			continue;
		if (group->class == WAIT_DISK)
			find_disk(diagnosis, group);
		else if (group->class == WAIT_PAGING)
			find_paging(diagnosis, group);
		else if (group->class == WAIT_KERNEL)
			find_kernel(diagnosis, group);
		if (diagnosis->findings.count > before && group->doing.stack)
			vec_push(&diagnosis->explained, site_function(diagnosis->report, group->doing.stack));
	}
}
