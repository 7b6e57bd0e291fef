/* Cause `lock`: threads wait for a lock. What its holder does meanwhile is a part of the same finding. */
#include "cli/diagnosis/diagnosis.h"
#include "cli/model/known_frames.h"

/* If the holder cannot get a CPU for more than this share of the wait, the lock only passes that shortage on. */
#define STARVED_SHARE 0.6

static bool join_shortage(struct diagnosis *diagnosis, const struct cost_group *group)
{
	uint64_t starved_ns = 0;

	VEC_FOREACH(share, &group->shares)
		if (share->root.class == WAIT_NO_CPU || share->root.class == WAIT_THROTTLED)
			starved_ns += share->ns;
	if (share_of(starved_ns, group->ns) < STARVED_SHARE)
		return false;
	VEC_FOREACH(finding, &diagnosis->findings) {
		/* Threads that crowd each other out around a lock do so because of the lock. */
		bool is_from_outside = finding->cause == CAUSE_NO_CPU &&
				       !evidence_is_target(&diagnosis->evidence, finding->other.thread);

		if (!is_from_outside && finding->cause != CAUSE_THROTTLED)
			continue;
		_free_ char *lock = doing_phrase(diagnosis->report, &group->doing);

		finding->ns += starved_ns;
		finding_detail(finding, "behind it", "%s, %s", phrase_threads(&group->threads).text, lock);
		return true;
	}
	return false;
}

static char *lock_name(const struct report *report, const struct cost_group *group)
{
	const struct doing *doing = &group->doing;
	const struct object *object = doing->cause.object;
	_free_ char *name = doing_object(report, doing);

	if (object && (doing->cause.kind == LOCK_CONDITION || doing->cause.kind == LOCK_SEMAPHORE) && !doing->known)
		return xasprintf("their turn at the %s %s",
				 doing->cause.kind == LOCK_CONDITION ? "condition" : "semaphore", name);
	if (cost_group_has_many_objects(group) && object && !object->has_symbol)
		return xasprintf("%s locks in one place", format_count(group->objects).text);
	if (cost_group_has_many_objects(group))
		return xasprintf("%s and %s more in the same place", name, format_count(group->objects - 1).text);
	if (object && object->has_symbol)
		return doing->known ? xasprintf("%s (%s)", name, doing->known->name) : TAKE_PTR(name);
	if (object)
		return xasprintf("the %s at %s", doing->known ? doing->known->name : "lock", name);
	if (doing->resource && doing->resource->kind == RESOURCE_FILE_LOCK)
		return xasprintf("a lock on %s", name);
	if (doing->known)
		return xasprintf("%s %s", strchr("aeiouAEIOL", name[0]) ? "an" : "a", name);
	return doing_text(report, doing);
}

void diagnose_locks(struct diagnosis *diagnosis)
{
	VEC_FOREACH(group, &diagnosis->costs) {
		if (group->class != WAIT_LOCK || !cost_group_stands_out(&diagnosis->evidence, group) ||
		    join_shortage(diagnosis, group))
			continue;
		_free_ char *name = lock_name(diagnosis->report, group);
		struct finding *finding =
			finding_add(&diagnosis->findings, CAUSE_LOCK, group->doing.cause.object ? "locks" : "waits",
				    "%s spent %s waiting for %s.", phrase_threads(&group->threads).text,
				    phrase_share(&diagnosis->evidence, &group->threads).text, name);

		finding_take_group(diagnosis, finding, group, "waiting in");
		finding_take_other_end(diagnosis, finding, group, "held by");
	}
}
