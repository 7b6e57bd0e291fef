#include "daemon/worker/zone_switcher.h"

#include "daemon/log.h"
#include "daemon/worker/arch/shadow_stack.h"
#include "daemon/worker/budget/calibration.h"
#include "proto/events.h"

/* A dormant zone of uprobes keeps its tracepoints, which cost nothing to speak of. */
static uint32_t hooked(uint32_t attached, uint32_t dormant)
{
	return attached & ~(dormant & ~ZONES_UPROBE);
}

static int attach_hooks(struct zone_switcher *switcher, uint32_t attached, uint32_t wanted, struct error *error)
{
	bool measures = wanted & ~attached & ZONES_HOOKING_SYSCALLS;

	if (wanted & ~attached & ZONE_BIT(ZONE_PROFILE))
		capture_state_set_tick_ns(switcher->state, calibration_tick_ns());
	uint32_t earlier_ns =
		attached & ZONES_HOOKING_SYSCALLS ? capture_state_costs(switcher->state).syscall_hooks_ns : 0;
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
			  uint32_t dormant, struct error *error)
{
	struct error why;

	if (settings->max_overhead_ppm && !kernel_can_calibrate(switcher->kernel, &why))
		return error_set(error, EOPNOTSUPP,
				 "no overhead limit can be kept, so name the zones to record them without one: %s",
				 why.text);
	pthread_mutex_lock(&switcher->lock);
	struct zone_sets zones = capture_state_zones(switcher->state);
	uint32_t wanted = zones.attached | capture_state_needed(switcher->state, settings, changes);

	/* That brings more programs, of whose failure the capture must be told. */
	if (settings->max_overhead_ppm && !TAKE(switcher->expects_limit, true)) {
		kernel_expect_limit(switcher->kernel);
		switcher->checked &= ~ZONES_OF_WAITS;
	}
	dormant = settings->max_overhead_ppm ? dormant | (zones.sampled & ZONES_IN_BURSTS) : 0;
	int r = attach_hooks(switcher, hooked(zones.attached, zones.dormant), hooked(wanted, dormant), error);

	if (r == 0) {
		check_programs(switcher, wanted);
		wanted = capture_state_available(switcher->state, wanted);
		capture_state_begin_change(switcher->state);
		try_traps(switcher, wanted);
		prober_set_zones(switcher->prober, wanted, dormant & wanted, "the settings ask for it");
	}
	pthread_mutex_unlock(&switcher->lock);
	return r;
}

/* Returns the zones that have their hooks. One that had them before can fail too, as when descriptors have run out. */
static uint32_t rehook(struct zone_switcher *switcher, uint32_t zones)
{
	kernel_attach(switcher->kernel, zones, NULL);
	check_programs(switcher, capture_state_available(switcher->state, zones & ZONES_IN_BURSTS));
	return capture_state_available(switcher->state, zones);
}

static void attach_only(struct zone_switcher *switcher, uint32_t attached, uint32_t dormant, const char *why)
{
	rehook(switcher, hooked(attached, dormant));
	prober_set_zones(switcher->prober, attached, dormant & attached, why);
}

static void detach_unused(struct zone_switcher *switcher, const char *why)
{
	struct zone_sets zones = capture_state_zones(switcher->state);

	attach_only(switcher, zones.attached & zones.active & ~zones.shed, zones.sampled & ZONES_IN_BURSTS, why);
}

void zone_switcher_apply(struct zone_switcher *switcher, const struct settings *settings, const setting_list *changes,
			 uint64_t time_ns)
{
	pthread_mutex_lock(&switcher->lock);
	uint32_t came_on = capture_state_apply(switcher->state, settings, changes, time_ns);

	if (came_on & ZONES_OF_WAITS)
		prober_look_again(switcher->prober);
	detach_unused(switcher, "the settings no longer ask for it");
	links_close(&switcher->calibration_links);
	pthread_mutex_unlock(&switcher->lock);
}

bool zone_switcher_sample(struct zone_switcher *switcher, const struct sampling *sampling, struct overhead_limit limit)
{
	pthread_mutex_lock(&switcher->lock);
	struct overhead_limit now = capture_state_limit(switcher->state);
	struct zone_sets zones = capture_state_zones(switcher->state);
	uint32_t back = (zones.dormant | zones.shed) & zones.active & ~sampling->sampled & ~sampling->shed;
	bool holds = now.ppm == limit.ppm && now.version == limit.version;

	if (holds && back)
		attach_only(switcher, zones.attached | back, zones.dormant & ~back, "it fits the overhead limit again");
	if (holds) {
		capture_state_sample(switcher->state, sampling);
		detach_unused(switcher, "it does not fit the overhead limit");
	}
	pthread_mutex_unlock(&switcher->lock);
	return holds;
}

void zone_switcher_start_sampled(struct zone_switcher *switcher, const struct sampling *sampling)
{
	pthread_mutex_lock(&switcher->lock);
	attach_only(switcher, capture_state_zones(switcher->state).attached, sampling->sampled,
		    "it fits the overhead limit");
	capture_state_sample(switcher->state, sampling);
	pthread_mutex_unlock(&switcher->lock);
}

bool zone_switcher_begin_burst(struct zone_switcher *switcher, struct burst_request *request)
{
	if (pthread_mutex_trylock(&switcher->lock) != 0)
		return false;
	struct zone_sets zones = capture_state_zones(switcher->state);
	uint32_t bit = ZONE_BIT(request->zone);
	bool begun = (zones.dormant & bit) && !switcher->stopped;

	if (begun && (bit & ZONES_UPROBE))
		begun = prober_try_burst(switcher->prober, request);
	else if (begun)
		begun = rehook(switcher, hooked(zones.attached, zones.dormant & ~bit)) & bit;
	if (!begun)
		zone_switcher_end_burst(switcher, request);
	return begun;
}

void zone_switcher_end_burst(struct zone_switcher *switcher, struct burst_request *request)
{
	struct zone_sets zones = capture_state_zones(switcher->state);

	if (ZONE_BIT(request->zone) & ZONES_UPROBE)
		links_close(&request->links);
	else
		kernel_attach(switcher->kernel, hooked(zones.attached, zones.dormant), NULL);
	pthread_mutex_unlock(&switcher->lock);
}

void zone_switcher_choose_growth_kinds(struct zone_switcher *switcher, uint32_t kinds)
{
	pthread_mutex_lock(&switcher->lock);
	struct zone_sets zones = capture_state_zones(switcher->state);

	kernel_choose_growth_kinds(switcher->kernel, kinds);
	if (!switcher->stopped) {
		kernel_attach(switcher->kernel, hooked(zones.attached, zones.dormant), NULL);
		check_programs(switcher,
			       capture_state_available(switcher->state, zones.attached & ZONE_BIT(ZONE_GROWTH)));
	}
	pthread_mutex_unlock(&switcher->lock);
}

void zone_switcher_poll_for_code(struct zone_switcher *switcher)
{
	pthread_mutex_lock(&switcher->lock);
	struct zone_sets zones = capture_state_zones(switcher->state);

	if (!switcher->stopped && kernel_choose_polling(switcher->kernel)) {
		kernel_attach(switcher->kernel, hooked(zones.attached, zones.dormant), NULL);
		inbox_note(
			switcher->inbox, NOTE_PROBE, ZONE_PROCESS,
			"the target maps memory too often to watch each call within the overhead limit, so from now on "
			"libraries are noticed up to 0.2 s late, and not at all if they are gone by then");
	}
	pthread_mutex_unlock(&switcher->lock);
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
	switcher->stopped = true;
	capture_state_stop(switcher->state);
	links_close(&switcher->calibration_links);
	pthread_mutex_unlock(&switcher->lock);
}
