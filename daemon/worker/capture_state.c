#include "daemon/worker/capture_state.h"

#include <assert.h>
#include <stdio.h>

#include "daemon/worker/budget/cut_reason.h"
#include "daemon/worker/clock.h"
#include "lib/text/out.h"
#include "lib/text/units.h"
#include "proto/events.h"

#define LEAST_TICK_IN_RECORDS 10

struct capture_state {
	struct inbox *inbox;
	struct notifier *notifier;

	pthread_mutex_t lock; /* of all that follows */
	volatile struct control *control;
	struct zone_sets zones;
	struct error failures[ZONE_COUNT];
	struct zone_status status[ZONE_COUNT]; /* as the capture was last told */
	struct sampling sampling;              /* its zones are in `zones` */
	struct overhead_limit limit;
	bool begun, changing, paused, stopped, return_probes;
	uint32_t leaving; /* shed, with probes that the kernel is still removing */
	uint64_t shed_ns;
};

struct capture_state *capture_state_new(volatile struct control *control, struct inbox *inbox,
					struct notifier *notifier)
{
	struct capture_state *state = xcalloc(1, sizeof(*state));

	*state = (struct capture_state){
		.inbox = inbox, .notifier = notifier, .lock = PTHREAD_MUTEX_INITIALIZER, .control = control};
	control->epoch = 1;
	return state;
}

void capture_state_free(struct capture_state *state)
{
	free(state);
}

static uint32_t zones_of(const struct settings *settings)
{
	return settings->level == LEVEL_OFF ? ZONE_BIT(ZONE_PROCESS) : settings->zones;
}

static uint32_t available(const struct capture_state *state, uint32_t zones)
{
	return zones & (~state->zones.hooks_failed | ZONE_BIT(ZONE_PROCESS));
}

static uint32_t active(const struct capture_state *state)
{
	if (state->stopped)
		return 0;
	return state->paused ? ZONE_BIT(ZONE_PROCESS) : available(state, state->zones.wanted);
}

/* Between bursts. */
static uint32_t recording(const struct capture_state *state)
{
	return active(state) & ~state->zones.shed & ~(state->zones.sampled & ZONES_IN_BURSTS);
}

static bool renews_limit(const setting_list *changes)
{
	return setting_list_has(changes, "zones") || setting_list_has(changes, "max-overhead");
}

static uint32_t still_shed(const struct capture_state *state, const setting_list *changes)
{
	return renews_limit(changes) ? 0 : state->zones.shed;
}

static bool has_failed(const struct capture_state *state, enum zone zone)
{
	const struct zone_sets *zones = &state->zones;

	return (zones->hooks_failed | (zones->probes_failed & ~zones->probes_working)) & ZONE_BIT(zone);
}

struct zone_sets capture_state_zones(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	struct zone_sets zones = state->zones;

	zones.active = active(state);
	pthread_mutex_unlock(&state->lock);
	return zones;
}

uint32_t capture_state_available(struct capture_state *state, uint32_t zones)
{
	pthread_mutex_lock(&state->lock);
	zones = available(state, zones);
	pthread_mutex_unlock(&state->lock);
	return zones;
}

uint32_t capture_state_needed(struct capture_state *state, const struct settings *settings, const setting_list *changes)
{
	pthread_mutex_lock(&state->lock);
	uint32_t needed = zones_of(settings) & ~still_shed(state, changes);

	pthread_mutex_unlock(&state->lock);
	return needed;
}

bool capture_state_has_failed(struct capture_state *state, enum zone zone, struct error *why)
{
	pthread_mutex_lock(&state->lock);
	bool failed = has_failed(state, zone);

	if (failed)
		*why = state->failures[zone];
	pthread_mutex_unlock(&state->lock);
	return failed;
}

void capture_state_status(struct capture_state *state, struct zone_status status[ZONE_COUNT])
{
	pthread_mutex_lock(&state->lock);
	memcpy(status, state->status, sizeof(state->status));
	pthread_mutex_unlock(&state->lock);
}

bool capture_state_count_is_reached(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	bool reached = state->control->counting && state->control->calls_left <= 0;

	pthread_mutex_unlock(&state->lock);
	return reached;
}

bool capture_state_is_recording(struct capture_state *state, enum zone zone)
{
	pthread_mutex_lock(&state->lock);
	bool records = state->control->zones & ZONE_BIT(zone);

	pthread_mutex_unlock(&state->lock);
	return records;
}

uint32_t capture_state_long_wait_ns(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	uint32_t long_wait_ns = state->control->wait_rate > 1 ? state->control->long_wait_ns : 0;

	pthread_mutex_unlock(&state->lock);
	return long_wait_ns;
}

struct costs capture_state_costs(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	struct costs costs = state->control->costs;

	pthread_mutex_unlock(&state->lock);
	return costs;
}

struct overhead_limit capture_state_limit(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	struct overhead_limit limit = state->limit;

	if (state->changing || state->stopped)
		limit.ppm = 0;
	pthread_mutex_unlock(&state->lock);
	return limit;
}

bool capture_state_uses_return_probes(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	bool in_use = state->return_probes;

	pthread_mutex_unlock(&state->lock);
	return in_use;
}

void capture_state_set_scope(struct capture_state *state, const struct settings *settings, const char *comm)
{
	pthread_mutex_lock(&state->lock);
	for (size_t i = 0; comm && comm[i] && i < sizeof(state->control->comm) - 1; i++)
		state->control->comm[i] = comm[i];
	state->control->follow_children = settings->children != CHILDREN_NONE;
	pthread_mutex_unlock(&state->lock);
}

void capture_state_set_cgroup(struct capture_state *state, uint64_t cgroup_id)
{
	pthread_mutex_lock(&state->lock);
	state->control->cgroup_id = cgroup_id;
	pthread_mutex_unlock(&state->lock);
}

void capture_state_set_tick_ns(struct capture_state *state, uint32_t cost_ns)
{
	pthread_mutex_lock(&state->lock);
	state->control->costs.tick_ns = MAX(cost_ns, LEAST_TICK_IN_RECORDS * state->control->costs.record_ns);
	pthread_mutex_unlock(&state->lock);
}

void capture_state_set_syscall_hooks_ns(struct capture_state *state, uint32_t cost_ns)
{
	pthread_mutex_lock(&state->lock);
	state->control->costs.syscall_hooks_ns = MAX(cost_ns, state->control->costs.record_ns);
	pthread_mutex_unlock(&state->lock);
}

void capture_state_set_crowd_ns(struct capture_state *state, uint32_t cost_ns)
{
	pthread_mutex_lock(&state->lock);
	/* A store would take the cache line from every CPU. */
	if (state->control->costs.crowd_ns != cost_ns)
		state->control->costs.crowd_ns = cost_ns;
	pthread_mutex_unlock(&state->lock);
}

void capture_state_hooks_failed(struct capture_state *state, enum zone zone, const struct error *why)
{
	pthread_mutex_lock(&state->lock);
	state->zones.hooks_failed |= ZONE_BIT(zone);
	state->failures[zone] = *why;
	pthread_mutex_unlock(&state->lock);
}

void capture_state_begin_change(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	state->changing = true;
	pthread_mutex_unlock(&state->lock);
}

static void announce(struct capture_state *state, enum zone zone, uint64_t time_ns, uint64_t took_ns)
{
	const struct zone_status *status = &state->status[zone];
	bool samples_waits = status->state == ZONE_SAMPLED && (ZONE_BIT(zone) & ZONES_OF_WAITS);
	struct record head = {
		.time_ns = time_ns,
		.type = EV_ZONE_STATE,
		.args = samples_waits ? EVENT_ARG_COUNT(ZONE_STATE) : EVENT_ARG_INDEX(ZONE_STATE, long_wait),
	};

	inbox_add(state->inbox, head,
		  &(union record_args){.ZONE_STATE = {.zone = zone,
						      .state = status->state,
						      .cost_ppm = status->cost_ppm,
						      .took = took_ns,
						      .long_wait = state->sampling.long_wait_ns,
						      .wait_rate = state->sampling.wait_rate}},
		  status->reason);
	notifier_post(state->notifier, CAPTURE_NOTIFY_ZONES);
}

static enum zone_state state_of(const struct capture_state *state, enum zone zone)
{
	if (!(state->zones.wanted & ZONE_BIT(zone)))
		return ZONE_OFF;
	if (state->zones.shed & ZONE_BIT(zone))
		return ZONE_SHED;
	if (has_failed(state, zone))
		return ZONE_UNAVAILABLE;
	return state->zones.sampled & ZONE_BIT(zone) ? ZONE_SAMPLED : ZONE_ON;
}

static void update_states(struct capture_state *state, uint64_t time_ns)
{
	for (unsigned zone = 0; zone < ZONE_COUNT && state->begun; zone++) {
		struct zone_status status = {.state = state_of(state, zone)};
		_free_ char *reason = NULL;

		if (status.state == state->status[zone].state)
			continue;
		if (status.state == ZONE_UNAVAILABLE) {
			reason = xstrdup(state->failures[zone].text);
		} else if (status.state == ZONE_SAMPLED || status.state == ZONE_SHED) {
			status.cost_ppm = state->sampling.zone_ppm[zone];
			reason = cut_reason(&state->sampling, zone, state->limit.ppm);
		}
		snprintf(status.reason, sizeof(status.reason), "%s", reason ?: "");
		state->status[zone] = status;
		announce(state, zone, time_ns, 0);
	}
}

/* Zones go off before the capture is told, and come on after it, so that no event is outside its zone's time. Waits are
 * thinned after it, and are whole again before it. The capture is told between these two calls. */
static uint32_t begin_switch(struct capture_state *state)
{
	uint32_t kept = state->control->zones & recording(state);

	state->control->zones = kept;
	if (!(state->zones.sampled & ZONES_OF_WAITS))
		state->control->wait_rate = 0;
	return kept;
}

static void end_switch(struct capture_state *state, uint32_t kept)
{
	if (state->zones.sampled & ZONES_OF_WAITS) {
		state->control->long_wait_ns = state->sampling.long_wait_ns;
		state->control->wait_rate = state->sampling.wait_rate;
	}
	if (!(kept & ZONE_BIT(ZONE_SYSCALL)))
		state->control->syscall_epoch++;
	state->control->zones = state->begun ? recording(state) : 0;
}

static void set_rate(struct capture_state *state, const struct settings *settings, bool new_count)
{
	volatile struct control *control = state->control;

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

uint32_t capture_state_apply(struct capture_state *state, const struct settings *settings, const setting_list *changes,
			     uint64_t time_ns)
{
	_free_ char *change = describe_changes(changes);

	pthread_mutex_lock(&state->lock);
	state->changing = false;
	state->begun = true;
	state->zones.shed = still_shed(state, changes);
	if (state->zones.sampled & ZONES_OF_WAITS)
		state->zones.sampled |= ZONES_OF_WAITS;
	state->zones.sampled &= settings->max_overhead_ppm ? settings->zones : 0;
	state->zones.wanted = settings->zones;
	state->paused = settings->level == LEVEL_OFF;
	state->limit.ppm = settings->max_overhead_ppm;
	state->limit.version += renews_limit(changes);
	uint32_t kept = begin_switch(state);

	inbox_add(state->inbox,
		  (struct record){.time_ns = time_ns, .type = EV_SETTINGS, .args = RECORD_ARG_COUNT(settings)},
		  &(union record_args){.settings = {.level = settings->level,
						    .rate = settings->rate,
						    .log_frequency = settings->log_frequency}},
		  change);
	update_states(state, time_ns);
	set_rate(state, settings, !changes->count || setting_list_has(changes, "count"));
	end_switch(state, kept);
	uint32_t came_on = kept ? recording(state) & ~kept : 0;

	pthread_mutex_unlock(&state->lock);
	return came_on;
}

void capture_state_sample(struct capture_state *state, const struct sampling *sampling)
{
	assert(!((sampling->sampled | sampling->shed) & ZONE_BIT(ZONE_PROCESS)));
	pthread_mutex_lock(&state->lock);
	uint32_t newly_shed = sampling->shed & ~state->zones.shed, repaced = 0;

	if (sampling->wait_rate != state->sampling.wait_rate || sampling->long_wait_ns != state->sampling.long_wait_ns)
		repaced = sampling->sampled & state->zones.sampled & ZONES_OF_WAITS;
	if (newly_shed && !state->leaving)
		state->shed_ns = kernel_now_ns();
	state->leaving |= newly_shed;
	state->sampling = *sampling;
	state->zones.sampled = sampling->sampled;
	state->zones.shed = sampling->shed;
	uint32_t kept = begin_switch(state);

	update_states(state, 0);
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		if (repaced & ZONE_BIT(zone))
			announce(state, zone, 0, 0);
	end_switch(state, kept);
	pthread_mutex_unlock(&state->lock);
}

uint64_t capture_state_open_burst(struct capture_state *state, enum zone zone, uint32_t tag, uint64_t lead_ns,
				  uint64_t length_ns)
{
	volatile struct control *control = state->control;

	pthread_mutex_lock(&state->lock);
	memset((void *)&control->burst, 0, sizeof(control->burst));
	control->burst.tag = tag;
	if (zone == ZONE_SYSCALL)
		control->syscall_epoch++;
	uint64_t from_ns = kernel_now_ns() + lead_ns;

	control->burst.from_ns = from_ns;
	control->burst.until_ns = from_ns + length_ns;
	control->burst.zones = ZONE_BIT(zone);
	control->zones |= ZONE_BIT(zone);
	pthread_mutex_unlock(&state->lock);
	return from_ns;
}

void capture_state_close_burst(struct capture_state *state, struct open_burst *accounts)
{
	pthread_mutex_lock(&state->lock);
	state->control->zones &= ~state->control->burst.zones;
	state->control->burst.zones = 0;
	*accounts = state->control->burst;
	pthread_mutex_unlock(&state->lock);
}

static void note_removal(struct capture_state *state, enum zone zone)
{
	uint64_t took_ns = kernel_now_ns() - state->shed_ns;
	char *reason = state->status[zone].reason;
	size_t length = strlen(reason);

	snprintf(reason + length, sizeof(state->status[zone].reason) - length, "; detaching took %s",
		 format_duration(took_ns).text);
	announce(state, zone, 0, took_ns);
}

void capture_state_tick(struct capture_state *state, bool uprobes_are_closing)
{
	pthread_mutex_lock(&state->lock);
	uint32_t gone = state->leaving & state->zones.shed & ~(uprobes_are_closing ? ZONES_UPROBE : 0);

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		if (gone & ZONE_BIT(zone))
			note_removal(state, zone);
	state->leaving &= state->zones.shed & ~gone;
	update_states(state, 0);
	pthread_mutex_unlock(&state->lock);
}

void capture_state_stop(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	state->stopped = true;
	state->control->zones = 0;
	pthread_mutex_unlock(&state->lock);
}

void capture_state_set_attached(struct capture_state *state, uint32_t zones, uint32_t dormant)
{
	pthread_mutex_lock(&state->lock);
	state->zones.attached = zones;
	state->zones.dormant = dormant;
	pthread_mutex_unlock(&state->lock);
}

void capture_state_probes_failed(struct capture_state *state, enum zone zone, const struct error *why)
{
	pthread_mutex_lock(&state->lock);
	if (!((state->zones.probes_failed | state->zones.hooks_failed) & ZONE_BIT(zone)))
		state->failures[zone] = *why;
	state->zones.probes_failed |= ZONE_BIT(zone);
	pthread_mutex_unlock(&state->lock);
}

void capture_state_probes_work(struct capture_state *state, enum zone zone)
{
	pthread_mutex_lock(&state->lock);
	state->zones.probes_working |= ZONE_BIT(zone);
	pthread_mutex_unlock(&state->lock);
}

void capture_state_allow_return_probes(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	state->return_probes = !state->control->signal_stack_pid;
	pthread_mutex_unlock(&state->lock);
}

uint32_t capture_state_withdraw_return_probes(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	uint32_t pid = state->return_probes ? state->control->signal_stack_pid : 0;

	if (pid)
		state->return_probes = false;
	pthread_mutex_unlock(&state->lock);
	return pid;
}

void capture_state_next_epoch(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	state->control->epoch++;
	pthread_mutex_unlock(&state->lock);
}

bool capture_state_take_awaited(struct capture_state *state)
{
	pthread_mutex_lock(&state->lock);
	bool awaited = state->control->awaited_tgid;

	state->control->awaited_tgid = 0;
	pthread_mutex_unlock(&state->lock);
	return awaited;
}
