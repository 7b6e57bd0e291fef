#include "daemon/worker/zone_switcher.h"

#include <stdio.h>

#include "daemon/worker/arch/shadow_stack.h"
#include "daemon/worker/budget/calibration.h"
#include "daemon/worker/clock.h"
#include "lib/text/out.h"
#include "lib/text/units.h"
#include "proto/events.h"

#define MILLION 1e6

static uint32_t zones_of(const struct settings *settings)
{
	return settings->level == LEVEL_OFF ? ZONE_BIT(ZONE_PROCESS) : settings->zones;
}

/* What is left of the process zone always runs, since the others depend on it. */
static uint32_t available(const struct zone_switcher *zones, uint32_t wanted)
{
	return wanted & (~zones->unavailable | ZONE_BIT(ZONE_PROCESS));
}

static uint32_t recording(const struct zone_switcher *zones)
{
	if (zones->stopped)
		return 0;
	return zones->paused ? ZONE_BIT(ZONE_PROCESS) : available(zones, zones->wanted & ~zones->shed);
}

static uint32_t still_shed(const struct zone_switcher *zones, const setting_list *changes)
{
	return setting_list_has(changes, "zones") || setting_list_has(changes, "max-overhead") ? 0 : zones->shed;
}

static int attach_hooks(struct zone_switcher *zones, uint32_t wanted, struct error *error)
{
	volatile struct costs *costs = &kernel_control(zones->kernel)->costs;
	bool measures = wanted & ~zones->attached & ZONES_HOOKING_SYSCALLS;

	if (wanted & ~zones->attached & ZONE_BIT(ZONE_PROFILE))
		costs->tick_ns = calibration_tick_ns();
	uint32_t earlier_ns = zones->attached & ZONES_HOOKING_SYSCALLS ? costs->syscall_hooks_ns : 0;
	uint32_t bare_ns = measures ? calibration_syscall_ns() : 0;
	int r = kernel_attach(zones->kernel, wanted, error);

	if (r < 0) {
		kernel_attach(zones->kernel, zones->attached, NULL);
		return r;
	}
	if (measures) {
		uint32_t hooked_ns = calibration_syscall_ns();

		costs->syscall_hooks_ns = earlier_ns + hooked_ns - MIN(hooked_ns, bare_ns);
	}
	return 0;
}

/* NULL if they may be used. */
static const char *objection_to_return_probes(struct zone_switcher *zones)
{
	if (shadow_stacks_are_offered() && !shadow_stacks_follow_return_probes())
		return "on this kernel they would kill a process that has a shadow stack";
	int r = calibration_return_cost(zones->kernel, &zones->calibration_links);
	if (r == 0)
		r = calibration_return_under_seccomp(zones->kernel, &zones->calibration_links);
	if (r == -ECANCELED)
		return "on this kernel they would kill a process that has a seccomp filter";
	return r < 0 ? strerror(-r) : NULL;
}

static void try_return_probes(struct zone_switcher *zones)
{
	zones->returns_tried = true;
	if (!kernel_has_return_probes(zones->kernel))
		return;
	const char *objection = objection_to_return_probes(zones);
	if (objection)
		inbox_note(zones->inbox, NOTE_PROBE, ZONE_PROCESS, "return probes are off, so calls cost more: %s",
			   objection);
	else
		prober_allow_return_probes(zones->prober);
}

/* If uprobes do not work, the prober finds that out too, and says so for each zone. */
static void try_traps(struct zone_switcher *zones, uint32_t wanted)
{
	if ((wanted & ZONES_UPROBE) && !zones->traps_tried) {
		zones->traps_tried = true;
		calibration_trap_costs(zones->kernel, kernel_has_multi(zones->kernel), &zones->calibration_links);
	}
	if ((wanted & (ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_HEAP))) && !zones->returns_tried)
		try_return_probes(zones);
}

static void warn_of_limits(struct zone_switcher *zones, enum zone zone)
{
	error_list limits = {};

	kernel_zone_limits(zones->kernel, zone, &limits);
	VEC_FOREACH(limit, &limits)
		inbox_note(zones->inbox, NOTE_WARNING, zone, "in the %s zone, %s", zone_name(zone), limit->text);
	vec_free(&limits);
}

static void check_programs(struct zone_switcher *zones, uint32_t wanted)
{
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		if (!(wanted & ZONE_BIT(zone)))
			continue;
		if (kernel_zone_failed(zones->kernel, zone, NULL))
			zones->unavailable |= ZONE_BIT(zone);
		if (available(zones, ZONE_BIT(zone)) && !(zones->checked & ZONE_BIT(zone)))
			warn_of_limits(zones, zone);
	}
	zones->checked |= wanted;
}

int zone_switcher_prepare(struct zone_switcher *zones, const struct settings *settings, const setting_list *changes,
			  struct error *error)
{
	struct error why;

	if (settings->max_overhead_ppm && !kernel_can_calibrate(zones->kernel, &why))
		return error_set(error, EOPNOTSUPP,
				 "no overhead limit can be kept, so name the zones to record them without one: %s",
				 why.text);
	pthread_mutex_lock(&zones->lock);
	uint32_t wanted = zones->attached | (zones_of(settings) & ~still_shed(zones, changes));
	int r = attach_hooks(zones, wanted, error);

	if (r == 0) {
		check_programs(zones, wanted);
		zones->attached = available(zones, wanted);
		zones->preparing = true;
		try_traps(zones, zones->attached);
		prober_set_zones(zones->prober, zones->attached);
	}
	pthread_mutex_unlock(&zones->lock);
	return r;
}

static bool has_failed(struct zone_switcher *zones, enum zone zone, struct error *why)
{
	if (zones->unavailable & ZONE_BIT(zone))
		return kernel_zone_failed(zones->kernel, zone, why);
	return prober_zone_failed(zones->prober, zone, why);
}

bool zone_switcher_has_failed(struct zone_switcher *zones, enum zone zone, struct error *why)
{
	pthread_mutex_lock(&zones->lock);
	bool failed = has_failed(zones, zone, why);
	pthread_mutex_unlock(&zones->lock);
	return failed;
}

static void announce(struct zone_switcher *zones, enum zone zone, uint64_t time_ns, uint64_t took_ns)
{
	const struct zone_status *status = &zones->status[zone];

	inbox_add(zones->inbox,
		  (struct record){.time_ns = time_ns, .type = EV_ZONE_STATE, .args = EVENT_ARG_COUNT(ZONE_STATE)},
		  &(union record_args){.ZONE_STATE = {.zone = zone,
						      .state = status->state,
						      .cost_ppm = status->cost_ppm,
						      .took = took_ns}},
		  status->reason);
	notifier_post(zones->notifier, CAPTURE_NOTIFY_ZONES);
}

static void update_states(struct zone_switcher *zones, uint64_t time_ns)
{
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		struct zone_status status = {zones->wanted & ZONE_BIT(zone) ? ZONE_ON : ZONE_OFF};
		struct error why;

		if (zones->shed & ZONE_BIT(zone))
			continue;
		if (status.state == ZONE_ON && has_failed(zones, zone, &why)) {
			status.state = ZONE_UNAVAILABLE;
			snprintf(status.reason, sizeof(status.reason), "%s", why.text);
		}
		if (status.state != zones->status[zone].state) {
			zones->status[zone] = status;
			announce(zones, zone, time_ns, 0);
		}
	}
}

static void detach_unused(struct zone_switcher *zones)
{
	zones->attached &= recording(zones);
	kernel_attach(zones->kernel, zones->attached, NULL);
	prober_set_zones(zones->prober, zones->attached);
}

static void set_sampling(struct zone_switcher *zones, const struct settings *settings, bool new_count)
{
	volatile struct control *control = kernel_control(zones->kernel);

	/* Blocks that were recorded without sampling are in no map, and their frees must not go missing. */
	if ((zones_of(settings) & ZONE_BIT(ZONE_HEAP)) && settings->rate <= 1)
		control->all_frees = true;
	control->level = settings->level;
	control->rate = settings->rate;
	if (new_count) {
		control->counting = false;
		control->calls_left = (int64_t)settings->count;
		control->counting = settings->count != 0;
	}
}

static char *describe_changes(const setting_list *changes)
{
	struct out text = OUT_TO_MEMORY;

	for (size_t i = 0; i < changes->count; i++)
		out_printf(&text, "%s--%s %s", i ? " " : "", changes->items[i].key, changes->items[i].value);
	return out_take(&text);
}

void zone_switcher_apply(struct zone_switcher *zones, const struct settings *settings, const setting_list *changes,
			 uint64_t time_ns)
{
	_free_ char *change = describe_changes(changes);

	pthread_mutex_lock(&zones->lock);
	zones->preparing = false;
	zones->shed = still_shed(zones, changes);
	zones->wanted = settings->zones;
	zones->paused = settings->level == LEVEL_OFF;
	zones->limit_ppm = settings->max_overhead_ppm;
	zones->limit_is_default = !settings->overhead_named && !settings->scheduled;
	kernel_control(zones->kernel)->zones &= recording(zones);
	inbox_add(zones->inbox,
		  (struct record){.time_ns = time_ns, .type = EV_SETTINGS, .args = RECORD_ARG_COUNT(settings)},
		  &(union record_args){.settings = {.level = settings->level,
						    .rate = settings->rate,
						    .log_frequency = settings->log_frequency}},
		  change);
	update_states(zones, time_ns);
	set_sampling(zones, settings, !changes->count || setting_list_has(changes, "count"));
	if (!(kernel_control(zones->kernel)->zones & ZONE_BIT(ZONE_SYSCALL)))
		kernel_control(zones->kernel)->syscall_epoch++;
	uint32_t before = TAKE(kernel_control(zones->kernel)->zones, recording(zones));

	if (before && (recording(zones) & ~before & (ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT))))
		prober_look_again(zones->prober);
	detach_unused(zones);
	links_close(&zones->calibration_links);
	pthread_mutex_unlock(&zones->lock);
}

static void describe_shedding(struct zone_switcher *zones, enum zone zone, uint32_t cost_ppm, uint32_t shared_ppm)
{
	struct zone_status *status = &zones->status[zone];
	_free_ char *shared = xasprintf(" beside %s for other captures", format_percent(shared_ppm / MILLION).text);

	*status = (struct zone_status){ZONE_SHED, cost_ppm};
	snprintf(status->reason, sizeof(status->reason), "it cost %s%s, and the limit is %s; %s to keep it",
		 format_cost(cost_ppm).text, shared_ppm ? shared : "", format_percent_exact(zones->limit_ppm).text,
		 zones->limit_is_default ? "name it in --zones" : "raise --max-overhead");
}

bool zone_switcher_enforce(struct zone_switcher *zones, const struct cost *cost, uint32_t shared_ppm)
{
	pthread_mutex_lock(&zones->lock);
	uint32_t excess = zones->limit_ppm && !zones->preparing
				  ? budget_excess(cost, recording(zones), shared_ppm, zones->limit_ppm)
				  : 0;

	if (excess) {
		zones->shed |= excess;
		zones->shed_ns = zones->leaving ? zones->shed_ns : kernel_now_ns();
		zones->leaving |= excess;
		kernel_control(zones->kernel)->zones = recording(zones);
	}
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		if (excess & ZONE_BIT(zone)) {
			describe_shedding(zones, zone, cost->zone_ppm[zone], shared_ppm);
			announce(zones, zone, 0, 0);
		}
	}
	if (excess)
		detach_unused(zones);
	pthread_mutex_unlock(&zones->lock);
	return excess;
}

static void note_removal(struct zone_switcher *zones, enum zone zone)
{
	uint64_t took_ns = kernel_now_ns() - zones->shed_ns;
	char *reason = zones->status[zone].reason;
	size_t length = strlen(reason);

	snprintf(reason + length, sizeof(zones->status[zone].reason) - length, "; detaching took %s",
		 format_duration(took_ns).text);
	announce(zones, zone, 0, took_ns);
}

void zone_switcher_tick(struct zone_switcher *zones)
{
	if (pthread_mutex_trylock(&zones->lock) != 0)
		return;
	uint32_t gone = zones->leaving & zones->shed & ~(links_are_closing() ? ZONES_UPROBE : 0);

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		if (gone & ZONE_BIT(zone))
			note_removal(zones, zone);
	zones->leaving &= zones->shed & ~gone;
	update_states(zones, 0);
	kernel_tick(zones->kernel, zones->inbox);
	pthread_mutex_unlock(&zones->lock);
}

void zone_switcher_stop(struct zone_switcher *zones)
{
	pthread_mutex_lock(&zones->lock);
	zones->stopped = true;
	kernel_control(zones->kernel)->zones = 0;
	links_close(&zones->calibration_links);
	pthread_mutex_unlock(&zones->lock);
}

void zone_switcher_status(struct zone_switcher *zones, struct zone_status status[ZONE_COUNT])
{
	pthread_mutex_lock(&zones->lock);
	memcpy(status, zones->status, sizeof(zones->status));
	pthread_mutex_unlock(&zones->lock);
}
