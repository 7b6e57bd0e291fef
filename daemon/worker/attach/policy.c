#include "daemon/worker/attach/policy.h"

#include <assert.h>

struct policy policy_new(bool whole_system)
{
	return (struct policy){
		.whole_system = whole_system,
		.processes = MAP_OF(struct probed_process),
		.needs = MAP_OF(struct need),
	};
}

void policy_free(struct policy *policy)
{
	map_free(&policy->processes);
	map_free(&policy->needs);
}

struct probed_process *policy_process(struct policy *policy, pid_t pid)
{
	struct probed_process *process = map_get(&policy->processes, pid);

	if (process)
		return process;
	process = map_put(&policy->processes, pid, NULL);
	*process = (struct probed_process){.pid = pid, .anchor = pid};
	return process;
}

bool policy_heeds(const struct record *record)
{
	const union record_args *args = record_args(record);
	bool held = record->marks & RECORD_HELD;

	switch (record->type) {
	case RECORD_THREAD:
		return (args->thread.origin == ORIGIN_FORK && !held) || args->thread.origin == ORIGIN_JOINED;
	case RECORD_THREAD_EXIT:
	case RECORD_ADVICE:
		return true;
	case EV_PROCESS_EXEC:
	case RECORD_MAP:
		return !held;
	default:
		return false;
	}
}

static void set_due(struct policy *policy, uint64_t now_ns)
{
	if (!policy->due_ns)
		policy->due_ns = now_ns + POLICY_DEFER_NS;
}

static void defer_sync(struct probed_process *process, uint64_t since_ns)
{
	if (!(process->deferred_steps & STEP_SYNC))
		process->deferred_ns = since_ns;
	process->deferred_steps |= STEP_SYNC;
}

static struct decision take_advice(struct policy *policy, const struct record *notice, uint64_t now_ns)
{
	const union record_args *args = record_args(notice);
	struct probed_process *process = map_get(&policy->processes, notice->pid);
	struct decision decision = {.pid = notice->pid};

	if (args->advice.kind == ADVICE_SIGNAL_STACK) {
		decision.steps = STEP_CHECK_SIGNAL_STACKS;
		return decision;
	}
	if (args->advice.kind == ADVICE_LOOK_AGAIN) {
		policy->look_again = true;
		set_due(policy, now_ns);
	}
	if (!process)
		return decision;
	if (args->advice.kind == ADVICE_STRAY_CHILD)
		process->deferred_steps |= STEP_SWEEP;
	if (args->advice.kind == ADVICE_MISSED_NAME)
		process->deferred_steps |= STEP_READ_NAMES;
	if (args->advice.kind == ADVICE_NEW_CODE && !(process->deferred_steps & STEP_SYNC)) {
		defer_sync(process, notice->args > 1 ? args->advice.since_ns : notice->time_ns);
		decision.why = "deferred, because it may make more code executable soon";
	}
	set_due(policy, now_ns);
	return decision;
}

/* A sync that was deferred is still carried out, and so records the gap. */
static struct decision forget(const struct policy *policy, pid_t pid, const char *why)
{
	const struct probed_process *process = map_get(&policy->processes, pid);
	struct decision decision = {.pid = pid, .steps = STEP_FORGET, .why = why};

	if (process && (process->deferred_steps & STEP_SYNC)) {
		decision.steps |= STEP_SYNC;
		decision.reason.since_ns = process->deferred_ns;
	}
	return decision;
}

static struct need *need_sync(struct policy *policy, const struct record *notice, const char *why)
{
	struct need *need = map_put(&policy->needs, notice->pid, NULL);

	if (!need->reason.since_ns) {
		need->reason.since_ns = notice->time_ns;
		need->why = why;
	}
	return need;
}

static void take_exit(struct policy *policy, const struct record *notice)
{
	const struct exit_args *exit = &record_args(notice)->exit;
	const struct probed_process *process = map_get(&policy->processes, notice->pid);
	pid_t tid = notice->tid;

	if (exit->is_last) {
		struct need *need = map_put(&policy->needs, notice->pid, NULL);

		need->ended = true;
		policy->calm_ns = MAX(policy->calm_ns, notice->time_ns) + STORM_END_NS;
		policy->calm_ns = MIN(policy->calm_ns, notice->time_ns + 2 * STORM_ENDS * STORM_END_NS);
		return;
	}
	/* Probes need another anchor only if the program goes on without this one. */
	if (process && (tid == process->anchor || tid == process->former_anchor) && !exit->ends_all)
		need_sync(policy, notice, "the thread that its probes are attached through has exited");
}

/* A server may fork to become a daemon before it moves its code. */
static void inherit_start_up(struct policy *policy, const struct record *notice, uint64_t now_ns)
{
	const struct probed_process *parent = map_get(&policy->processes, record_args(notice)->thread.parent_pid);
	uint64_t due_ns = parent ? parent->own_code_due_ns : 0;

	if (due_ns > now_ns)
		policy_process(policy, notice->pid)->own_code_due_ns = due_ns;
}

static struct decision take_new_process(struct policy *policy, const struct record *notice)
{
	bool joined = record_args(notice)->thread.origin == ORIGIN_JOINED;
	struct need *need = need_sync(policy, notice, joined ? "it has come into scope" : "it was forked");

	need->adopt |= joined;
	need->reason.all_images |= joined;
	if (!need->ended)
		return (struct decision){.pid = notice->pid};
	need->ended = false;
	return forget(policy, notice->pid, "it has ended, and a new process has its id");
}

struct decision policy_notice(struct policy *policy, const struct record *notice, uint64_t now_ns)
{
	struct decision decision = {.pid = notice->pid};
	struct need *need;

	assert(policy_heeds(notice));
	switch (notice->type) {
	case RECORD_THREAD:
		inherit_start_up(policy, notice, now_ns);
		return take_new_process(policy, notice);
	case RECORD_THREAD_EXIT:
		take_exit(policy, notice);
		break;
	case EV_PROCESS_EXEC:
		need = need_sync(policy, notice, "it has called exec");
		need->reason.all_images = true;
		decision.steps = STEP_CHECK_LEADER;
		break;
	case RECORD_MAP:
		need_sync(policy, notice, "it has mapped code");
		break;
	default:
		if (record_args(notice)->advice.kind != ADVICE_MISSED_CODE)
			return take_advice(policy, notice, now_ns);
		need = need_sync(policy, notice, "its code has changed without a record");
		need->reason.all_images = true;
		need->reason.may_have_unmapped = true;
	}
	return decision;
}

static bool waits_out_storm(const struct policy *policy, const struct probed_process *process, uint32_t zones,
			    uint64_t since_ns)
{
	bool is_storm = policy->calm_ns >= since_ns + STORM_ENDS * STORM_END_NS;
	bool is_new = !process->seen && !process->attachments.count;

	return is_storm && is_new && !policy->whole_system && (zones & ZONES_UPROBE);
}

struct decision policy_serve(struct policy *policy, const struct need *need, uint32_t zones, uint64_t now_ns)
{
	struct decision decision = {.pid = map_key(need), .reason = need->reason, .why = need->why};

	if (!need->reason.since_ns)
		return decision;
	struct probed_process *process = policy_process(policy, decision.pid);

	if (need->adopt) {
		decision.steps = STEP_ADOPT | STEP_SYNC | STEP_SNAPSHOT;
	} else if (waits_out_storm(policy, process, zones, need->reason.since_ns)) {
		defer_sync(process, need->reason.since_ns);
		set_due(policy, now_ns);
		decision.why = "deferred, because many processes are ending soon after they begin";
	} else {
		decision.steps = STEP_SYNC;
	}
	return decision;
}

struct decision policy_finish(struct policy *policy, const struct need *need)
{
	pid_t pid = map_key(need);

	return need->ended ? forget(policy, pid, "it has ended") : (struct decision){.pid = pid};
}

struct decision policy_take_deferred(struct probed_process *process, bool reports_images)
{
	struct decision decision = {.pid = process->pid, .steps = process->deferred_steps};

	if (decision.steps)
		decision.why = "what was deferred is due";
	if (decision.steps & STEP_SYNC)
		decision.reason = (struct sync_reason){
			.since_ns = process->deferred_ns, .all_images = true, .may_have_unmapped = !reports_images};
	process->deferred_steps = 0;
	return decision;
}

bool policy_end_deferred(struct policy *policy, uint64_t now_ns)
{
	policy->due_ns = 0;
	if (!policy->look_again)
		return false;
	if (policy->looked_ns && now_ns < policy->looked_ns + POLICY_LOOK_PERIOD_NS) {
		set_due(policy, now_ns);
		return false;
	}
	policy->look_again = false;
	policy->looked_ns = now_ns;
	return true;
}

struct zone_change policy_change_zones(struct policy *policy, uint32_t before, uint32_t after)
{
	struct zone_change change = {.added = after & ~before, .removed = before & ~after};

	change.waits = change.added & policy->ever_attached & ZONES_UPROBE;
	policy->ever_attached |= after;
	return change;
}

enum file_verdict policy_judge_file(const struct probed_process *process, const struct mapped_file *file,
				    enum zone zone, size_t probe_count)
{
	VEC_FOREACH(attachment, &process->attachments)
		if (attachment->file == file && attachment->zone == zone)
			return attachment->refused ? FILE_WAS_REFUSED : FILE_IS_PROBED;
	return probe_count ? FILE_TO_PROBE : FILE_HAS_NO_SITES;
}

void policy_note_attachment(struct probed_process *process, struct attachment attachment, int result)
{
	assert(result == 0 || attachment.links.count == 0);
	attachment.refused = result < 0;
	if (result != -ESRCH)
		vec_push(&process->attachments, attachment);
}
