#include "daemon/worker/stream/triggers.h"

#include <stdarg.h>
#include <stdio.h>

#include "daemon/worker/stream/lock_waits.h"
#include "daemon/worker/stream/stalls.h"
#include "lib/arch/host.h"
#include "lib/text/units.h"
#include "proto/events.h"
#include "proto/syscalls.h"

/* By then every holder in a cycle has been read again since the cycle closed. */
#define DEADLOCK_AGE_NS (2 * WAITS_CHECK_NS)
#define MAX_CYCLE 64
/* For the victim's exit to be in the snapshot too. */
#define OOM_EXIT_NS (250 * NS_PER_MS)
/* Resident memory must fall by a tenth before it can cross the same size again. */
#define RSS_REARM_DIVISOR 10

static bool can_fire(const struct triggers *triggers)
{
	const struct slicer *slicer = triggers->tracees->slicer;

	return slicer->open && !triggers->pending && slicer->now_ns >= triggers->quiet_until_ns;
}

_printf_(2, 3) static void fire(struct triggers *triggers, const char *format, ...)
{
	struct slicer *slicer = triggers->tracees->slicer;
	char *text = triggers->condition.text;
	va_list args;

	if (!can_fire(triggers))
		return;
	triggers->pending = true;
	triggers->due_ns = slicer->now_ns + slicer->settings->after_ns;
	triggers->quiet_until_ns = slicer->now_ns + slicer->settings->cooldown_ns;
	va_start(args, format);
	vsnprintf(text, sizeof(triggers->condition.text), format, args);
	va_end(args);
	slicer_emit(slicer, (struct entry){ENTRY_OF(MARK, .baseline = false), TEXT(text)});
}

static bool is_blocked_on_lock(const struct traced_wait *wait)
{
	return wait->futex && !wait->woken && lock_kind_contends(wait->kind);
}

/* Marks every wait of the cycle, so that it fires once. */
static bool is_deadlocked(const struct tracees *tracees, struct traced_thread *first)
{
	struct traced_thread *cycle[MAX_CYCLE], *thread = first;

	for (unsigned length = 0; thread && length < MAX_CYCLE; thread = tracees_thread(tracees, thread->wait.holder)) {
		const struct traced_wait *wait = &thread->wait;

		if (!wait->futex || wait->woken || (wait->fired & 1 << TRIGGER_DEADLOCK) ||
		    tracees->slicer->now_ns < wait->since_ns + DEADLOCK_AGE_NS)
			return false;
		cycle[length++] = thread;
		if (wait->holder == first->tid || wait->dead_owner) {
			while (length--)
				cycle[length]->wait.fired |= 1 << TRIGGER_DEADLOCK;
			return true;
		}
	}
	return false;
}

/* While the syscall zone is sampled, a call is timed from when it blocked. */
static void check_syscall(struct triggers *triggers, const struct trigger *trigger, struct traced_thread *thread)
{
	const struct off_cpu *off_cpu = &thread->off_cpu;
	bool has_entry = thread->syscall_since_ns;
	uint64_t since_ns = has_entry ? thread->syscall_since_ns : off_cpu->blocked_ns;
	int64_t number = has_entry ? thread->syscall : off_cpu->syscall;

	if (!since_ns || number < 0 || thread->syscall_has_fired ||
	    triggers->tracees->slicer->now_ns <= since_ns + trigger->value)
		return;
	struct syscall_abi abi = host_syscall_abi(has_entry ? thread->syscall_is_compat : off_cpu->is_compat);
	const char *name = syscall_name(number, abi) ?: "a syscall";

	thread->syscall_has_fired = true;
	if (!syscall_waits_for_work(name))
		fire(triggers, "dump-on: thread %u has been in %s for over %s", thread->tid, name,
		     format_duration(trigger->value).text);
}

static void check_thread(struct triggers *triggers, const struct trigger *trigger, struct traced_thread *thread)
{
	uint64_t now_ns = triggers->tracees->slicer->now_ns;
	struct traced_wait *wait = &thread->wait;

	if (trigger->kind == TRIGGER_LOCK_WAIT && is_blocked_on_lock(wait) && !(wait->fired & 1 << TRIGGER_LOCK_WAIT) &&
	    now_ns > wait->since_ns + trigger->value) {
		wait->fired |= 1 << TRIGGER_LOCK_WAIT;
		fire(triggers, "dump-on: thread %u has waited for a lock for over %s", thread->tid,
		     format_duration(trigger->value).text);
	} else if (trigger->kind == TRIGGER_SYSCALL) {
		check_syscall(triggers, trigger, thread);
	} else if (trigger->kind == TRIGGER_DEADLOCK && can_fire(triggers) &&
		   is_deadlocked(triggers->tracees, thread)) {
		fire(triggers, "dump-on: thread %u is in a deadlock", thread->tid);
	}
}

/* A crossing that comes during the cooldown fires after it, if the process is still that large. */
static void check_resident(struct triggers *triggers, const struct trigger *trigger,
			   const struct args_of_PROCESS_RESOURCES *resources)
{
	struct traced_process *process = tracees_process(triggers->tracees, resources->pid);
	uint64_t bytes = resources->anonymous + resources->file + resources->shared;
	uint32_t bit = 1U << (trigger - triggers->tracees->slicer->settings->dump_on.items);

	if (!process || process->peer_of)
		return;
	if (bytes < trigger->value - trigger->value / RSS_REARM_DIVISOR)
		process->sizes_crossed &= ~bit;
	if (bytes <= trigger->value || (process->sizes_crossed & bit) || !can_fire(triggers))
		return;
	process->sizes_crossed |= bit;
	fire(triggers, "dump-on: %s/%u has over %s resident", process->name, process->pid,
	     format_size_exact(trigger->value).text);
}

void triggers_see_oom_kill(struct triggers *triggers, const struct oom_kill *kill)
{
	const struct slicer *slicer = triggers->tracees->slicer;

	if (!slicer->settings->ring_ns || slicer->now_ns < triggers->oom_quiet_until_ns)
		return;
	triggers->oom_quiet_until_ns = slicer->now_ns + slicer->settings->cooldown_ns;
	/* A snapshot that is pending will have the kill in it. */
	if (triggers->pending)
		return;
	triggers->quiet_until_ns = 0;
	fire(triggers, "%s", oom_kill_text(kill).text);
	triggers->due_ns = MAX(triggers->due_ns, slicer->now_ns + MIN(OOM_EXIT_NS, slicer->settings->ring_ns / 2));
}

void triggers_see(struct triggers *triggers, struct traced_thread *thread, const struct record *record)
{
	const union record_args *args = record_args(record);
	bool ends_wait = record->type == EV_LOCK_WAKE || record->type == EV_LOCK_WAIT_END;

	VEC_FOREACH(trigger, &triggers->tracees->slicer->settings->dump_on) {
		if (thread && (ends_wait || record->type == EV_SYSCALL_EXIT || record->type == EV_SWITCH_IN))
			check_thread(triggers, trigger, thread);
		else if (trigger->kind == TRIGGER_SIGNAL && record->type == EV_SIGNAL_RECEIVED &&
			 args->SIGNAL_RECEIVED.signal == trigger->value)
			fire(triggers, "dump-on: thread %u got signal %u", record->tid,
			     (unsigned)args->SIGNAL_RECEIVED.signal);
		else if (trigger->kind == TRIGGER_RSS && record->type == EV_PROCESS_RESOURCES)
			check_resident(triggers, trigger, &args->PROCESS_RESOURCES);
		else if (trigger->kind == TRIGGER_EXIT && record->type == RECORD_THREAD_EXIT && args->exit.is_last &&
			 thread && !tracees_process(triggers->tracees, thread->process->parent))
			fire(triggers, "dump-on: process %u has exited", record->pid);
	}
}

/* The shortest that any condition names; 0 if none is about stalls. */
static uint64_t stall_limit_ns(const struct triggers *triggers)
{
	uint64_t limit_ns = 0;

	VEC_FOREACH(trigger, &triggers->tracees->slicer->settings->dump_on)
		if (trigger->kind == TRIGGER_STALL && (!limit_ns || trigger->value < limit_ns))
			limit_ns = trigger->value;
	return limit_ns;
}

static void fire_stall(struct triggers *triggers, const struct traced_thread *thread)
{
	fire(triggers, "dump-on: thread %u has stalled for over %s", thread->tid,
	     format_duration(thread->stalls.min_ns).text);
}

static void follow_off_cpu(struct traced_thread *thread, const struct entry *entry)
{
	struct off_cpu *off_cpu = &thread->off_cpu;

	if (entry->type == EV_SWITCH_OUT) {
		uint64_t state = entry->as.SWITCH_OUT.state;

		*off_cpu = (struct off_cpu){.told_ns = entry->time_ns,
					    .syscall = (int64_t)entry->as.SWITCH_OUT.syscall,
					    .is_compat = entry->flags & ENTRY_COMPAT};
		if (state == THREAD_SLEEPING || state == THREAD_UNINTERRUPTIBLE)
			off_cpu->blocked_ns = entry->time_ns;
		else if (state == THREAD_RUNNABLE)
			off_cpu->runnable_ns = entry->time_ns;
	} else if (entry->type == EV_WAKEUP && off_cpu->blocked_ns && !off_cpu->runnable_ns) {
		off_cpu->runnable_ns = entry->time_ns;
	} else if (entry->type == EV_SWITCH_IN) {
		*off_cpu = (struct off_cpu){};
	}
	if (entry->type == EV_SYSCALL_ENTRY || (entry->type == EV_SWITCH_OUT && !thread->syscall_since_ns))
		thread->syscall_has_fired = false;
}

void triggers_follow(struct triggers *triggers, struct traced_thread *thread, const struct entry *entry)
{
	if (!triggers->tracees->slicer->settings->dump_on.count)
		return;
	thread->stalls.min_ns = stall_limit_ns(triggers);
	if (thread->stalls.min_ns &&
	    stalls_see(thread, triggers->tracees->dictionary, entry, triggers->are_waits_sampled))
		fire_stall(triggers, thread);
	follow_off_cpu(thread, entry);
}

void triggers_tick(struct triggers *triggers)
{
	struct tracees *tracees = triggers->tracees;

	if (stall_limit_ns(triggers))
		MAP_FOREACH(struct traced_thread *, thread, &tracees->threads)
			if (stalls_tick(*thread, tracees->dictionary, tracees->slicer->now_ns))
				fire_stall(triggers, *thread);
	VEC_FOREACH(trigger, &tracees->slicer->settings->dump_on)
		MAP_FOREACH(struct traced_thread *, thread, &tracees->threads)
			check_thread(triggers, trigger, *thread);
}

void triggers_deliver(struct triggers *triggers, bool ending)
{
	struct slicer *slicer = triggers->tracees->slicer;

	if (!triggers->pending || (!ending && slicer->now_ns < triggers->due_ns))
		return;
	triggers->pending = false;
	notifier_trigger(slicer->notifier, &triggers->condition);
}
