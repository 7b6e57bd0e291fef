#include "daemon/worker/degraded.h"

#include "lib/text/out.h"
#include "lib/text/units.h"
#include "proto/events.h"

static const char *const condition_names[] = {
	[TRIGGER_LOCK_WAIT] = "lock-wait",
	[TRIGGER_DEADLOCK] = "deadlock",
	[TRIGGER_SYSCALL] = "syscall",
	[TRIGGER_SIGNAL] = "signal",
	[TRIGGER_EXIT] = "exit",
	[TRIGGER_STALL] = "stall",
	[TRIGGER_RSS] = "rss",
	[TRIGGER_OOM] = "oom",
};

static bool is_missing(const struct zone_status *zone)
{
	return zone->state == ZONE_SHED || zone->state == ZONE_UNAVAILABLE;
}

static char *missing_zone(const struct capture_status *status, enum zone zone, const char *name, const char *effect)
{
	return xasprintf("the %s condition %s, because the %s zone is %s", name, effect, zone_name(zone),
			 arg_value_name(ARG_ZONE_STATE, status->zones[zone].state));
}

/* NULL if the condition sees every wait that is long enough for it. */
static char *missed_waits(const struct trigger *trigger, const struct capture_status *status, enum zone zone)
{
	if (status->zones[zone].state != ZONE_SAMPLED || trigger->value >= status->long_wait_ns)
		return NULL;
	return xasprintf("the %s condition may miss waits of less than %s, because the %s zone is sampled",
			 condition_names[trigger->kind], format_duration(status->long_wait_ns).text, zone_name(zone));
}

static char *missed_syscalls(const struct trigger *trigger, const struct capture_status *status)
{
	if (status->zones[ZONE_SYSCALL].state == ZONE_ON)
		return NULL;
	if (status->zones[ZONE_SCHED].state == ZONE_OFF || is_missing(&status->zones[ZONE_SCHED]))
		return missing_zone(status, ZONE_SYSCALL, "syscall", "cannot fire");
	_free_ char *effect = xasprintf("sees only calls that block for %s at a time",
					format_duration(MAX(trigger->value, status->long_wait_ns)).text);

	return missing_zone(status, ZONE_SYSCALL, "syscall", effect);
}

static char *missed_by(const struct trigger *trigger, const struct capture_status *status)
{
	if (trigger->kind == TRIGGER_SYSCALL)
		return missed_syscalls(trigger, status);
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		if ((trigger_zones(trigger->kind) & ZONE_BIT(zone)) && is_missing(&status->zones[zone]))
			return missing_zone(status, zone, condition_names[trigger->kind],
					    trigger->kind == TRIGGER_STALL ? "misses stalls" : "cannot fire");
	return trigger->kind == TRIGGER_LOCK_WAIT ? missed_waits(trigger, status, ZONE_LOCKWAIT) : NULL;
}

char *degraded_reason(const struct settings *settings, const struct capture_status *status, bool is_losing)
{
	struct out text = OUT_TO_MEMORY;
	uint32_t zones = 0;

	VEC_FOREACH(trigger, &settings->dump_on)
		zones |= trigger_zones(trigger->kind);
	if ((zones & ~ZONE_BIT(ZONE_PROCESS)) && settings->level == LEVEL_OFF)
		return xstrdup("it is paused, so only a signal or an exit can fire a condition");
	VEC_FOREACH(trigger, &settings->dump_on) {
		_free_ char *missed = missed_by(trigger, status);

		if (missed && !strstr(out_string(&text), missed))
			out_printf(&text, "%s%s", text.used ? "; " : "", missed);
	}
	if (zones && is_losing)
		out_printf(&text, "%sevents are being lost, so a condition may be missed", text.used ? "; " : "");
	return out_take(&text);
}
