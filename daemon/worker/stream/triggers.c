#include "daemon/worker/stream/triggers.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

#include "daemon/worker/stream/lock_waits.h"
#include "lib/arch/host.h"
#include "lib/text/units.h"
#include "proto/syscalls.h"

/* By then every holder in a cycle has been read again since the cycle closed. */
#define DEADLOCK_AGE_NS (2 * WAITS_CHECK_NS)
#define MAX_CYCLE 64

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
	return wait->futex && !wait->woken &&
	       (wait->kind == LOCK_MUTEX || wait->kind == LOCK_RWLOCK || wait->kind == LOCK_LIBC_INTERNAL);
}

/* A server's threads spend their idle time in these. A wait for a lock has a condition of its own. */
static bool waits_for_work(const char *syscall)
{
	static const char *const patterns[] = {"epoll_*wait*", "*poll",          "ppoll_*",        "*select*",
					       "accept*",      "futex*",         "wait*",          "pause",
					       "*sigsuspend",  "*sigtimedwait*", "io_*getevents*", "restart_syscall"};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], syscall, 0) == 0)
			return true;
	return false;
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

static void check_thread(struct triggers *triggers, const struct trigger *trigger, struct traced_thread *thread)
{
	uint64_t now_ns = triggers->tracees->slicer->now_ns;
	struct traced_wait *wait = &thread->wait;

	if (trigger->kind == TRIGGER_LOCK_WAIT && is_blocked_on_lock(wait) && !(wait->fired & 1 << TRIGGER_LOCK_WAIT) &&
	    now_ns > wait->since_ns + trigger->value) {
		wait->fired |= 1 << TRIGGER_LOCK_WAIT;
		fire(triggers, "dump-on: thread %u has waited for a lock for over %s", thread->tid,
		     format_duration(trigger->value).text);
	} else if (trigger->kind == TRIGGER_SYSCALL && thread->syscall_since_ns &&
		   now_ns > thread->syscall_since_ns + trigger->value) {
		const char *name =
			syscall_name(thread->syscall, host_syscall_abi(thread->syscall_is_compat)) ?: "a syscall";

		thread->syscall_since_ns = 0;
		if (!waits_for_work(name))
			fire(triggers, "dump-on: thread %u has been in %s for over %s", thread->tid, name,
			     format_duration(trigger->value).text);
	} else if (trigger->kind == TRIGGER_DEADLOCK && can_fire(triggers) &&
		   is_deadlocked(triggers->tracees, thread)) {
		fire(triggers, "dump-on: thread %u is in a deadlock", thread->tid);
	}
}

void triggers_see(struct triggers *triggers, struct traced_thread *thread, const struct record *record)
{
	const union record_args *args = record_args(record);
	bool ends_wait = record->type == EV_LOCK_WAKE || record->type == EV_LOCK_WAIT_END;

	VEC_FOREACH(trigger, &triggers->tracees->slicer->settings->dump_on) {
		if (thread && (ends_wait || record->type == EV_SYSCALL_EXIT))
			check_thread(triggers, trigger, thread);
		else if (trigger->kind == TRIGGER_SIGNAL && record->type == EV_SIGNAL_RECEIVED &&
			 args->SIGNAL_RECEIVED.signal == trigger->value)
			fire(triggers, "dump-on: thread %u got signal %u", record->tid,
			     (unsigned)args->SIGNAL_RECEIVED.signal);
		else if (trigger->kind == TRIGGER_EXIT && record->type == RECORD_THREAD_EXIT && args->exit.is_last &&
			 thread && !tracees_process(triggers->tracees, thread->process->parent))
			fire(triggers, "dump-on: process %u has exited", record->pid);
	}
}

void triggers_tick(struct triggers *triggers)
{
	VEC_FOREACH(trigger, &triggers->tracees->slicer->settings->dump_on)
		MAP_FOREACH(struct traced_thread *, thread, &triggers->tracees->threads)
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
