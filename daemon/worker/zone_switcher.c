#include "daemon/worker/zone_switcher.h"

#include "daemon/log.h"
#include "daemon/worker/arch/shadow_stack.h"
#include "daemon/worker/budget/calibration.h"
#include "proto/events.h"

static int attach_hooks(struct zone_switcher *switcher, uint32_t attached, uint32_t wanted, struct error *error)
{
	bool measures = wanted & ~attached & ZONES_HOOKING_SYSCALLS;

	if (wanted & ~attached & ZONE_BIT(ZONE_PROFILE))
		calibration_tick_cost(switcher->kernel);
	uint32_t earlier_ns = attached & ZONES_HOOKING_SYSCALLS ? capture_state_syscall_hooks_ns(switcher->state) : 0;
	uint32_t bare_ns = measures ? calibration_syscall_ns() : 0;
	int r = kernel_attach(switcher->kernel, wanted, error);

	if (r < 0) {
		kernel_attach(switcher->kernel, attached, NULL);
		return r;
	}
	if (measures) {
		uint32_t hooked_ns = calibration_syscall_ns();

		capture_state_set_syscall_hooks_ns(switcher->state, earlier_ns + hooked_ns - MIN(hooked_ns, bare_ns));
	}
	return 0;
}

/* NULL if they may be used. */
static const char *objection_to_return_probes(struct zone_switcher *switcher)
{
	if (shadow_stacks_are_offered() && !shadow_stacks_follow_return_probes())
		return "on this kernel they would kill a process that has a shadow stack";
	int r = calibration_return_cost(switcher->kernel, &switcher->calibration_links);
	if (r == 0)
		r = calibration_return_under_seccomp(switcher->kernel, &switcher->calibration_links);
	if (r == -ECANCELED)
		return "on this kernel they would kill a process that has a seccomp filter";
	return r < 0 ? strerror(-r) : NULL;
}

static void try_return_probes(struct zone_switcher *switcher)
{
	switcher->returns_tried = true;
	if (!kernel_has_return_probes(switcher->kernel))
		return;
	const char *objection = objection_to_return_probes(switcher);

	log_debug("return probes: %s", objection ?: "allowed");
	if (objection)
		inbox_note(switcher->inbox, NOTE_PROBE, ZONE_PROCESS, "return probes are off, so calls cost more: %s",
			   objection);
	else
		prober_allow_return_probes(switcher->prober);
}

/* If uprobes do not work, the prober finds that out too, and says so for each zone. */
static void try_traps(struct zone_switcher *switcher, uint32_t wanted)
{
	if ((wanted & ZONES_UPROBE) && !switcher->traps_tried) {
		switcher->traps_tried = true;
		calibration_trap_costs(switcher->kernel, kernel_has_multi(switcher->kernel),
				       &switcher->calibration_links);
	}
	if ((wanted & (ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_HEAP))) && !switcher->returns_tried)
		try_return_probes(switcher);
}

static void warn_of_limits(struct zone_switcher *switcher, enum zone zone)
{
	error_list limits = {};

	kernel_zone_limits(switcher->kernel, zone, &limits);
	VEC_FOREACH(limit, &limits)
		inbox_note(switcher->inbox, NOTE_WARNING, zone, "in the %s zone, %s", zone_name(zone), limit->text);
	vec_free(&limits);
}

static void check_programs(struct zone_switcher *switcher, uint32_t wanted)
{
	struct error why;

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		if (!(wanted & ZONE_BIT(zone)))
			continue;
		if (kernel_zone_failed(switcher->kernel, zone, &why)) {
			log_debug("%s: its hooks failed: %s", zone_name(zone), why.text);
			capture_state_hooks_failed(switcher->state, zone, &why);
		}
		if (capture_state_available(switcher->state, ZONE_BIT(zone) & ~switcher->checked))
			warn_of_limits(switcher, zone);
	}
	switcher->checked |= wanted;
}

int zone_switcher_prepare(struct zone_switcher *switcher, const struct settings *settings, const setting_list *changes,
			  struct error *error)
{
	struct error why;

	if (settings->max_overhead_ppm && !kernel_can_calibrate(switcher->kernel, &why))
		return error_set(error, EOPNOTSUPP,
				 "no overhead limit can be kept, so name the zones to record them without one: %s",
				 why.text);
	pthread_mutex_lock(&switcher->lock);
	uint32_t attached = capture_state_zones(switcher->state).attached;
	uint32_t wanted = attached | capture_state_needed(switcher->state, settings, changes);
	int r = attach_hooks(switcher, attached, wanted, error);

	if (r == 0) {
		check_programs(switcher, wanted);
		attached = capture_state_available(switcher->state, wanted);
		capture_state_begin_change(switcher->state);
		try_traps(switcher, attached);
		prober_set_zones(switcher->prober, attached, "the settings ask for it");
	}
	pthread_mutex_unlock(&switcher->lock);
	return r;
}

static void detach_unused(struct zone_switcher *switcher, const char *why)
{
	struct zone_sets zones = capture_state_zones(switcher->state);

	kernel_attach(switcher->kernel, zones.attached & zones.recording, NULL);
	prober_set_zones(switcher->prober, zones.attached & zones.recording, why);
}

void zone_switcher_apply(struct zone_switcher *switcher, const struct settings *settings, const setting_list *changes,
			 uint64_t time_ns)
{
	pthread_mutex_lock(&switcher->lock);
	uint32_t came_on = capture_state_apply(switcher->state, settings, changes, time_ns);

	if (came_on & (ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT)))
		prober_look_again(switcher->prober);
	detach_unused(switcher, "the settings no longer ask for it");
	links_close(&switcher->calibration_links);
	pthread_mutex_unlock(&switcher->lock);
}

bool zone_switcher_enforce(struct zone_switcher *switcher, const struct cost *cost, uint32_t shared_ppm)
{
	pthread_mutex_lock(&switcher->lock);
	uint32_t shed = capture_state_shed(switcher->state, cost, shared_ppm);

	if (shed)
		detach_unused(switcher, "it is shed for its cost");
	pthread_mutex_unlock(&switcher->lock);
	return shed;
}

void zone_switcher_tick(struct zone_switcher *switcher)
{
	if (pthread_mutex_trylock(&switcher->lock) != 0)
		return;
	capture_state_tick(switcher->state, links_are_closing());
	kernel_tick(switcher->kernel, switcher->inbox);
	pthread_mutex_unlock(&switcher->lock);
}

void zone_switcher_stop(struct zone_switcher *switcher)
{
	pthread_mutex_lock(&switcher->lock);
	capture_state_stop(switcher->state);
	links_close(&switcher->calibration_links);
	pthread_mutex_unlock(&switcher->lock);
}
