#include "lib/trace/coverage.h"

#include <assert.h>

#include "lib/trace/coverage_internal.h"

#define PAUSABLE_ZONES (ZONES_ALL & ~ZONE_BIT(ZONE_PROCESS))
#define PPM 1000000

static bool is_bursting(const struct coverage *coverage, enum zone zone)
{
	return coverage->zones[zone].state == ZONE_SAMPLED && !(ZONE_BIT(zone) & ZONES_OF_WAITS);
}

static void merge_stretches(struct zone_timeline *timeline)
{
	struct stretch *items = timeline->stretches.items;

	_Static_assert(COVERAGE_ITEMS_MAX % 2 == 0, "items are merged in pairs");
	timeline->stretches.count /= 2;
	for (size_t i = 0; i < timeline->stretches.count; i++) {
		struct stretch first = items[2 * i], second = items[2 * i + 1];

		items[i] = second;
		items[i].from_ns = first.from_ns;
		items[i].recorded_ns += first.recorded_ns;
		items[i].sampled_ns += first.sampled_ns;
		items[i].waits = coarser(first.waits, second.waits);
		items[i].weight = MAX(first.weight, second.weight);
	}
}

static void end_stretch(struct zone_timeline *timeline, uint64_t time_ns, enum hole_cause cause)
{
	struct stretch *current = &timeline->current;

	if (current->weight && time_ns > current->from_ns) {
		if (timeline->stretches.count == COVERAGE_ITEMS_MAX)
			merge_stretches(timeline);
		current->to_ns = time_ns;
		current->recorded_ns = time_ns - current->from_ns;
		current->sampled_ns = current->is_sampled ? current->recorded_ns : 0;
		current->ended_by = cause;
		vec_push(&timeline->stretches, *current);
	} else if (timeline->stretches.count == 0) {
		timeline->first_missing = cause;
	}
}

/* Ends the zone's stretch and begins the next, if a change of state or settings has changed how it records. */
static void update_stretch(struct coverage *coverage, enum zone zone, uint64_t time_ns)
{
	struct zone_timeline *timeline = &coverage->zones[zone];
	bool is_paused = coverage->is_paused && (ZONE_BIT(zone) & PAUSABLE_ZONES);
	uint32_t weight = timeline->is_on && !is_paused ? coverage_weight(coverage, zone) : 0;
	bool is_sampled = timeline->state == ZONE_SAMPLED;
	const struct stretch *current = &timeline->current;

	if (weight && weight == current->weight && is_sampled == current->is_sampled &&
	    timeline->waits.long_wait_ns == current->waits.long_wait_ns && timeline->waits.rate == current->waits.rate)
		return;
	time_ns = MAX(time_ns, timeline->current.from_ns);
	if (!weight || timeline->current.weight)
		end_stretch(timeline, time_ns, timeline->is_on ? HOLE_PAUSE : timeline->outage.cause);
	timeline->current = (struct stretch){
		.from_ns = time_ns, .weight = weight, .is_sampled = is_sampled, .waits = timeline->waits};
}

static void begin_hole(struct coverage *coverage, struct hole *hole, enum hole_cause cause, uint32_t zones,
		       uint64_t time_ns)
{
	*hole = (struct hole){.from_ns = time_ns, .to_ns = HOLE_OPEN, .zones = zones, .cause = cause};
	vec_push(&coverage->changes, (struct coverage_change){.hole = *hole, .begins = true});
}

static void end_hole(struct coverage *coverage, struct hole *hole, uint64_t time_ns)
{
	hole->to_ns = time_ns;
	if (time_ns > hole->from_ns)
		vec_push(&coverage->changes, (struct coverage_change){.hole = *hole, .ends = true});
}

static int earliest_first(const void *a, const void *b)
{
	return COMPARE(((const struct hole *)a)->from_ns, ((const struct hole *)b)->from_ns);
}

/* What lies between two holes was recorded, so the merged one is a loss, which takes no time away. */
static void merge_holes(struct coverage *coverage)
{
	struct hole *items = coverage->holes.items;

	vec_sort(&coverage->holes, earliest_first);
	coverage->holes.count /= 2;
	for (size_t i = 0; i < coverage->holes.count; i++) {
		struct hole first = items[2 * i], second = items[2 * i + 1];

		items[i] = (struct hole){
			.from_ns = first.from_ns,
			.to_ns = MAX(first.to_ns, second.to_ns),
			.zones = first.zones | second.zones,
			.pid = first.pid == second.pid ? first.pid : 0,
			.cause = HOLE_LOSS,
		};
	}
}

static void add_hole(struct coverage *coverage, const struct hole *hole)
{
	if (coverage->holes.count == COVERAGE_ITEMS_MAX)
		merge_holes(coverage);
	vec_push(&coverage->holes, *hole);
	vec_push(&coverage->changes, (struct coverage_change){.hole = *hole, .begins = true, .ends = true});
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (hole->cause == HOLE_LOSS && hole->to_ns > coverage->now_ns && (hole->zones & ZONE_BIT(zone)))
			coverage->zones[zone].lossy_until_ns = MAX(coverage->zones[zone].lossy_until_ns, hole->to_ns);
}

static void add_damage(struct coverage *coverage, uint64_t until_ns)
{
	add_hole(coverage, &(struct hole){.from_ns = coverage->now_ns,
					  .to_ns = MAX(coverage->now_ns, until_ns),
					  .zones = ZONES_ALL,
					  .cause = HOLE_DAMAGE});
}

static void turn_on(struct coverage *coverage, enum zone zone, uint64_t time_ns)
{
	struct zone_timeline *timeline = &coverage->zones[zone];

	timeline->is_known = timeline->is_on = timeline->was_on = true;
	end_hole(coverage, &timeline->outage, time_ns);
	update_stretch(coverage, zone, time_ns);
}

static void add_zone_state(struct coverage *coverage, uint64_t zone, uint64_t state, struct wait_sampling waits)
{
	static const enum hole_cause causes[] = {
		[ZONE_OFF] = HOLE_OFF, [ZONE_SHED] = HOLE_SHED, [ZONE_UNAVAILABLE] = HOLE_UNAVAILABLE};

	if (zone >= ZONE_COUNT || state > ZONE_SAMPLED)
		return;
	struct zone_timeline *timeline = &coverage->zones[zone];
	/* What the first resync says has held from the start. */
	uint64_t time_ns = timeline->is_known || coverage->is_resynced ? coverage->now_ns : 0;
	bool was_bursting = is_bursting(coverage, zone);

	timeline->is_known = true;
	timeline->state = state;
	timeline->waits = state == ZONE_SAMPLED && (ZONE_BIT(zone) & ZONES_OF_WAITS) ? waits : EVERY_WAIT;
	if (was_bursting && !is_bursting(coverage, zone))
		end_hole(coverage, &timeline->bursting, time_ns);
	if (!was_bursting && is_bursting(coverage, zone))
		begin_hole(coverage, &timeline->bursting, HOLE_BURSTS, ZONE_BIT(zone), time_ns);
	if (state == ZONE_ON || state == ZONE_SAMPLED) {
		if (timeline->is_on)
			update_stretch(coverage, zone, time_ns);
		else
			turn_on(coverage, zone, time_ns);
		return;
	}
	if (timeline->is_on)
		begin_hole(coverage, &timeline->outage, causes[state], ZONE_BIT(zone), time_ns);
	else if (!timeline->was_on)
		timeline->outage.cause = causes[state];
	timeline->is_on = false;
	update_stretch(coverage, zone, time_ns);
}

static void add_settings(struct coverage *coverage, uint64_t level, uint64_t given_rate)
{
	uint64_t time_ns = coverage->has_settings || coverage->is_resynced ? coverage->now_ns : 0;
	uint32_t rate = MIN(MAX(given_rate, 1), UINT32_MAX);
	bool is_paused = level == LEVEL_OFF;

	if (is_paused && !coverage->is_paused)
		begin_hole(coverage, &coverage->pause, HOLE_PAUSE, PAUSABLE_ZONES, time_ns);
	if (!is_paused && coverage->is_paused)
		end_hole(coverage, &coverage->pause, time_ns);
	if (rate != coverage->rate && coverage->rate > 1)
		end_hole(coverage, &coverage->sampling, time_ns);
	if (rate != coverage->rate && rate > 1)
		begin_hole(coverage, &coverage->sampling, HOLE_SAMPLING, ZONES_RATED, time_ns);
	coverage->has_settings = true;
	coverage->is_paused = is_paused;
	coverage->rate = rate;
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		update_stretch(coverage, zone, time_ns);
}

/* Each is merged with the next of its own group, so that its index still gives its group. */
static void merge_bursts(struct zone_timeline *timeline)
{
	struct burst_sum *items = timeline->bursts.items;

	_Static_assert(COVERAGE_ITEMS_MAX % (2 * BURST_GROUPS) == 0, "rounds of groups are merged in pairs");
	timeline->bursts.count /= 2;
	for (size_t i = 0; i < timeline->bursts.count; i++) {
		size_t round = i / BURST_GROUPS, at = 2 * round * BURST_GROUPS + i % BURST_GROUPS;
		const struct burst_sum *second = &items[at + BURST_GROUPS];

		items[i] = items[at];
		items[i].count += second->count;
		items[i].length_ns += second->length_ns;
		items[i].wall_ns += second->wall_ns;
	}
}

static void add_burst(struct coverage *coverage, const struct entry *entry)
{
	uint64_t zone = entry->as.BURST.zone, length_ns = MIN(entry->as.BURST.length, UINT64_MAX - entry->time_ns);

	if (zone >= ZONE_COUNT || zone == ZONE_PROCESS)
		return;
	struct zone_timeline *timeline = &coverage->zones[zone];
	uint64_t chance_ppm = MIN(entry->as.BURST.chance_ppm ?: PPM, PPM);

	if (!timeline->is_known)
		add_zone_state(coverage, zone, ZONE_SAMPLED, EVERY_WAIT);
	if (timeline->bursts.count == COVERAGE_ITEMS_MAX)
		merge_bursts(timeline);
	timeline->burst = (struct burst){
		.from_ns = entry->time_ns,
		.to_ns = entry->time_ns + length_ns,
		.stands_for_ns = MAX(entry->as.BURST.stands_for, length_ns),
		.pid = entry->as.BURST.pid,
		.low_ppm = MIN(entry->as.BURST.low_ppm ?: PPM, PPM),
		.high_ppm = MIN(MAX(entry->as.BURST.high_ppm, PPM), UINT32_MAX),
		.group = timeline->bursts.count % BURST_GROUPS,
	};
	vec_push(&timeline->bursts,
		 (struct burst_sum){.from_ns = entry->time_ns,
				    .count = 1,
				    .length_ns = length_ns,
				    .wall_ns = (unsigned __int128)timeline->burst.stands_for_ns * chance_ppm / PPM});
	coverage->burst_zones = ZONE_BIT(zone);
}

bool hole_of_entry(const struct entry *entry, struct hole *hole)
{
	if (entry->type == EV_DATA_LOSS) {
		*hole = (struct hole){
			.from_ns = entry->time_ns,
			.to_ns = MAX(entry->time_ns, entry->as.DATA_LOSS.until),
			.zones = ZONES_MISSING_WITH(entry->as.DATA_LOSS.zone),
			.cause = HOLE_LOSS,
		};
		return true;
	}
	if (entry->type != EV_COVERAGE_GAP || entry->as.COVERAGE_GAP.zone >= ZONE_COUNT)
		return false;
	*hole = (struct hole){
		.from_ns = MIN(entry->as.COVERAGE_GAP.since, entry->time_ns),
		.to_ns = entry->time_ns,
		.zones = ZONES_MISSING_WITH(entry->as.COVERAGE_GAP.zone),
		.pid = entry->as.COVERAGE_GAP.pid,
		.cause = HOLE_GAP,
		.is_partial = !entry->as.COVERAGE_GAP.whole,
	};
	return true;
}

static void add_process_entry(struct coverage *coverage, const struct entry *entry)
{
	struct hole hole;

	switch (entry->type) {
	case EV_ZONE_STATE:
		add_zone_state(coverage, entry->as.ZONE_STATE.zone, entry->as.ZONE_STATE.state,
			       (struct wait_sampling){.long_wait_ns = entry->as.ZONE_STATE.long_wait,
						      .rate = MIN(MAX(entry->as.ZONE_STATE.wait_rate, 1), UINT32_MAX)});
		break;
	case EV_BURST:
		add_burst(coverage, entry);
		break;
	case EV_SETTINGS:
		add_settings(coverage, entry->as.SETTINGS.level, entry->as.SETTINGS.rate);
		break;
	case EV_SYNC_END:
		coverage->is_resynced = true;
		break;
	case EV_PROGRAM_START:
	case EV_SYNC_PROCESS:
		if (!coverage->first_pid)
			coverage->first_pid = entry->as.PROGRAM_START.pid;
		coverage->has_several_processes |= entry->as.PROGRAM_START.pid != coverage->first_pid;
		break;
	default:
		if (hole_of_entry(entry, &hole))
			add_hole(coverage, &hole);
	}
}

void coverage_add(struct coverage *coverage, const struct entry *entry, bool after_damage)
{
	enum zone zone = event_table[entry->type].zone;

	coverage->changes.count = 0;
	coverage->burst_zones = 0;
	/* A disk that stalls costs whole frames, and the loss is recorded where they end. */
	if (after_damage || (entry->type == EV_DATA_LOSS && entry->as.DATA_LOSS.cause == LOSS_DISK_STALL))
		add_damage(coverage, entry->time_ns);
	coverage->now_ns = MAX(coverage->now_ns, entry->time_ns);
	if (zone == ZONE_PROCESS)
		add_process_entry(coverage, entry);
	else if (!coverage->zones[zone].is_known)
		turn_on(coverage, zone, 0); /* its announcement was in a part that is damaged, or there was none */
}

void coverage_finish(struct coverage *coverage, uint64_t from_ns, uint64_t to_ns, bool after_damage)
{
	assert(!coverage->is_finished);
	coverage->is_finished = true;
	coverage->from_ns = from_ns;
	coverage->to_ns = to_ns;
	coverage->changes.count = 0;
	if (after_damage)
		add_damage(coverage, to_ns);
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		struct zone_timeline *timeline = &coverage->zones[zone];

		if (timeline->current.weight)
			end_stretch(timeline, HOLE_OPEN, HOLE_OFF);
		if (timeline->was_on && !timeline->is_on)
			end_hole(coverage, &timeline->outage, HOLE_OPEN);
		if (is_bursting(coverage, zone))
			end_hole(coverage, &timeline->bursting, HOLE_OPEN);
	}
	if (coverage->is_paused)
		end_hole(coverage, &coverage->pause, HOLE_OPEN);
	if (coverage->rate > 1)
		end_hole(coverage, &coverage->sampling, HOLE_OPEN);
	vec_sort(&coverage->holes, earliest_first);
}

struct coverage *coverage_new(void)
{
	struct coverage *coverage = xcalloc(1, sizeof(*coverage));

	coverage->rate = 1;
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		coverage->zones[zone].outage = (struct hole){.zones = ZONE_BIT(zone), .cause = HOLE_OFF};
		coverage->zones[zone].waits = EVERY_WAIT;
	}
	add_zone_state(coverage, ZONE_PROCESS, ZONE_ON, EVERY_WAIT);
	return coverage;
}

void coverage_free(struct coverage *coverage)
{
	if (!coverage)
		return;
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		vec_free(&coverage->zones[zone].stretches);
		vec_free(&coverage->zones[zone].bursts);
	}
	vec_free(&coverage->holes);
	vec_free(&coverage->changes);
	free(coverage);
}

const char *hole_cause_name(enum hole_cause cause)
{
	static const char *const names[] = {
		[HOLE_OFF] = "off",
		[HOLE_SHED] = "shed",
		[HOLE_UNAVAILABLE] = "unavailable",
		[HOLE_PAUSE] = "paused",
		[HOLE_GAP] = "not attached",
		[HOLE_DAMAGE] = "not saved",
		[HOLE_LOSS] = "losing events",
		[HOLE_SAMPLING] = "sampled",
		[HOLE_BURSTS] = "sampled in bursts",
	};

	return names[cause];
}

const coverage_change_list *coverage_changes(const struct coverage *coverage)
{
	return &coverage->changes;
}

bool coverage_interrupts(const struct coverage *coverage, enum zone zone)
{
	VEC_FOREACH(change, &coverage->changes)
		if (change->begins && change->hole.cause != HOLE_SAMPLING && (change->hole.zones & ZONE_BIT(zone)))
			return true;
	return coverage->burst_zones & ZONE_BIT(zone);
}

enum zone_state coverage_state(const struct coverage *coverage, enum zone zone)
{
	return coverage->zones[zone].state;
}

bool coverage_is_losing(const struct coverage *coverage, enum zone zone, uint64_t time_ns)
{
	return time_ns < coverage->zones[zone].lossy_until_ns;
}

bool coverage_is_reliable(const struct coverage *coverage, enum zone zone, uint64_t time_ns)
{
	return coverage->zones[zone].current.weight && !is_bursting(coverage, zone) &&
	       !coverage_is_losing(coverage, zone, time_ns);
}

uint32_t coverage_weight(const struct coverage *coverage, enum zone zone)
{
	return ZONE_BIT(zone) & ZONES_RATED ? coverage->rate : 1;
}

uint64_t coverage_entry_weight(const struct coverage *coverage, const struct entry *entry)
{
	uint64_t rate = coverage_weight(coverage, event_table[entry->type].zone);

	return rate * MAX(entry->weight, 1);
}

const struct burst *coverage_burst(const struct coverage *coverage, enum zone zone)
{
	return &coverage->zones[zone].burst;
}

struct wait_sampling coverage_wait_sampling(const struct coverage *coverage, enum zone zone)
{
	return coverage->zones[zone].waits;
}

bool coverage_was_on(const struct coverage *coverage, enum zone zone)
{
	return coverage->zones[zone].was_on;
}
