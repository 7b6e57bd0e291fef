/* The bursts of sampled zones: where they cut calls, what the calls stand for, and the waits that they do not see. */
#include "cli/model/internal.h"

static void end_burst(struct model *model, enum zone zone, uint64_t time_ns)
{
	model->open_bursts &= ~ZONE_BIT(zone);
	model->at_ns = model->now_ns = MAX(model->now_ns, time_ns);
	/* Library calls in a burst are never open, and those of the other zone may be. */
	if (zone == ZONE_PTHREAD || zone == ZONE_HEAP || (ZONE_BIT(zone) & ZONES_OF_WAITS))
		return;
	VEC_FOREACH(task, &model->live)
		task_close(model, *task, ZONE_BIT(zone), SPAN_SAMPLED);
}

void bursts_end(struct model *model, uint64_t time_ns)
{
	for (uint32_t rest = model->open_bursts; rest; rest &= rest - 1) {
		enum zone zone = __builtin_ctz(rest);

		if (model->bursts[zone].to_ns < time_ns)
			end_burst(model, zone, model->bursts[zone].to_ns);
	}
}

void bursts_begin(struct model *model, const struct entry *entry)
{
	uint64_t zone = entry->as.BURST.zone;

	if (zone >= ZONE_COUNT || coverage_state(model->coverage, zone) != ZONE_SAMPLED)
		return;
	if (model->open_bursts & ZONE_BIT(zone))
		end_burst(model, zone, entry->time_ns);
	model->bursts[zone] = *coverage_burst(model->coverage, zone);
	model->open_bursts |= ZONE_BIT(zone);
	VEC_FOREACH(task, &model->live) {
		if (zone == ZONE_SYSCALL)
			(*task)->burst_wait_ns = 0;
		if (zone == ZONE_FUNCTION)
			(*task)->outermost_ns = 0;
	}
}

const struct burst *model_burst_of(const struct model *model, const struct entry *entry)
{
	const struct burst *burst = &model->bursts[event_table[entry->type].zone];

	/* Its BURST may lie in a part that is damaged, or before a snapshot. */
	return (entry->flags & ENTRY_IN_BURST) && burst->stands_for_ns > 0 ? burst : NULL;
}

void call_weigh(const struct model *model, struct call *call)
{
	const struct entry *known = call->entry ?: call->exit;
	const struct burst *burst = model_burst_of(model, known);

	call->burst = burst;
	call->weight = call->entry ? coverage_entry_weight(model->coverage, call->entry) : 0;
	call->exit_weight = call->exit ? coverage_entry_weight(model->coverage, call->exit) : 0;
	call->time_weight = model_weight(model, event_table[known->type].zone);
	/* The thread is slower in a burst, so its calls have larger weights than its time has. */
	if (burst)
		call->time_weight *= (double)burst->stands_for_ns / (double)MAX(burst->to_ns - burst->from_ns, 1);
}

/* Whether the thread's interval is spent in a syscall, and in which. A woken thread is still in the one that blocked.
 */
static bool find_syscall(const struct task *task, const struct interval *interval, struct syscall_wait *wait)
{
	if (interval->activity == ACTIVITY_BLOCKED) {
		wait->syscall = interval->syscall;
		wait->abi = interval->abi;
		return interval->syscall != NO_SYSCALL;
	}
	wait->syscall = task->last_block.syscall;
	wait->abi = task->last_block.abi;
	return interval->activity == ACTIVITY_RUNNABLE && !interval->preempted && task->last_block.span.end_ns > 0 &&
	       task->last_block.span.end_ns == interval->span.begin_ns;
}

static uint64_t wait_in_burst_ns(const struct model *model, const struct task *task, const struct interval *interval,
				 uint64_t end_ns)
{
	const struct burst *burst = &model->bursts[ZONE_SYSCALL];
	uint64_t begin_ns = MAX(MAX(interval->span.begin_ns, burst->from_ns), task->last_syscall_ns);

	end_ns = MIN(end_ns, burst->to_ns);
	return interval->weight <= 1 && end_ns > begin_ns ? end_ns - begin_ns : 0;
}

static bool was_entered_while_sampled(const struct model *model, const struct task *task,
				      const struct interval *interval)
{
	enum zone_state state = coverage_state(model->coverage, ZONE_SYSCALL);

	if (state == ZONE_SAMPLED || interval->span.begin_ns < model->syscalls_whole_ns)
		return true;
	/* The zone is whole again, but has not seen this thread yet. */
	return state == ZONE_ON && model->syscalls_whole_ns > 0 && !task->in_syscall &&
	       task->last_syscall_ns <= model->syscalls_whole_ns;
}

void bursts_see_interval(struct model *model, struct task *task, const struct interval *interval)
{
	struct syscall_wait wait = {.span = interval->span};

	if (!was_entered_while_sampled(model, task, interval) || !find_syscall(task, interval, &wait))
		return;
	if (interval->activity == ACTIVITY_BLOCKED)
		task->last_block = wait;
	task->burst_wait_ns += wait_in_burst_ns(model, task, interval, interval->span.end_ns);
	wait.interval = interval;
	if (task->charged_ns > wait.span.begin_ns) {
		wait.span.begin_ns = task->charged_ns;
		wait.span.flags |= SPAN_SAMPLED;
	}
	if (wait.span.end_ns > wait.span.begin_ns)
		NOTIFY(model, syscall_wait, &wait);
}

uint64_t bursts_take_wait_ns(const struct model *model, struct task *task)
{
	uint64_t wait_ns = TAKE(task->burst_wait_ns, 0);

	if (find_syscall(task, &task->interval, &(struct syscall_wait){}))
		wait_ns += wait_in_burst_ns(model, task, &task->interval, model->at_ns);
	return wait_ns;
}
