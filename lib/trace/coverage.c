#include "lib/trace/coverage.h"

#include <assert.h>

#include "proto/events.h"

#define PAUSABLE_ZONES (ZONES_ALL & ~ZONE_BIT(ZONE_PROCESS))
/* Zones that start or stop together are announced one after the other. */
#define SAME_MOMENT_NS NS_PER_MS
#define EVERY_WAIT ((struct wait_sampling){.rate = 1})
#define PPM 1000000

/* A time in which a zone recorded with one weight. */
struct stretch {
	uint64_t from_ns, to_ns;
	uint64_t recorded_ns; /* less than its length only if it was merged from several */
	uint64_t sampled_ns;  /* of that */
	uint32_t weight;
	bool is_sampled;
	struct wait_sampling waits;
	enum hole_cause ended_by;
};

/* One burst, or several of one group that were merged. */
struct burst_sum {
	uint64_t from_ns, count, length_ns, wall_ns;
};

struct zone_timeline {
	VEC(struct stretch) stretches; /* those that have ended, in order */
	struct stretch current;        /* its weight is 0 while the zone does not record */
	struct hole outage;            /* the latest time for which the zone was not on */
	struct hole bursting;          /* the latest time for which it recorded only in bursts */
	struct wait_sampling waits;    /* as announced last */
	struct burst burst;            /* the latest */
	VEC(struct burst_sum) bursts;  /* a burst's group is its index, modulo BURST_GROUPS */
	enum hole_cause first_missing; /* why it did not record before its first stretch */
	enum zone_state state;
	bool is_known; /* it has been announced, or has had an event */
	bool is_on, was_on;
	uint64_t lossy_until_ns;
};

struct coverage {
	struct zone_timeline zones[ZONE_COUNT];
	VEC(struct hole) holes; /* losses, gaps and damage, which are learnt of afterwards; sorted at the end */
	coverage_change_list changes;
	struct hole pause, sampling;
	uint32_t rate;
	uint32_t first_pid;
	uint32_t burst_zones; /* the ZONE_BIT of the burst that the latest entry began */
	bool has_several_processes, has_settings, is_paused, is_resynced, is_finished;
	uint64_t now_ns, from_ns, to_ns;
};

static uint64_t overlap_ns(uint64_t a_from_ns, uint64_t a_to_ns, uint64_t b_from_ns, uint64_t b_to_ns)
{
	uint64_t from_ns = MAX(a_from_ns, b_from_ns), to_ns = MIN(a_to_ns, b_to_ns);

	return to_ns > from_ns ? to_ns - from_ns : 0;
}

static struct wait_sampling coarser(struct wait_sampling a, struct wait_sampling b)
{
	return (struct wait_sampling){.long_wait_ns = MAX(a.long_wait_ns, b.long_wait_ns), .rate = MAX(a.rate, b.rate)};
}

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

/* The index of the first stretch that ends after this time, or their count. */
static size_t first_stretch_after(const struct zone_timeline *timeline, uint64_t time_ns)
{
	size_t low = 0, high = timeline->stretches.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (timeline->stretches.items[middle].to_ns > time_ns)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* For how long the zone was on or sampled, and not paused. */
static uint64_t on_ns(const struct zone_timeline *timeline, uint64_t from_ns, uint64_t to_ns)
{
	uint64_t sum_ns = 0;

	for (size_t i = first_stretch_after(timeline, from_ns); i < timeline->stretches.count; i++) {
		const struct stretch *stretch = &timeline->stretches.items[i];

		if (stretch->from_ns >= to_ns)
			break;
		unsigned __int128 ns = overlap_ns(stretch->from_ns, stretch->to_ns, from_ns, to_ns);

		sum_ns += ns * stretch->recorded_ns / (stretch->to_ns - stretch->from_ns);
	}
	return sum_ns;
}

static void view_stretches(struct coverage_view *view, const struct zone_timeline *timeline, uint64_t from_ns,
			   uint64_t to_ns)
{
	size_t first = first_stretch_after(timeline, from_ns);
	bool begins_recorded = first < timeline->stretches.count && timeline->stretches.items[first].from_ns <= from_ns;

	if (begins_recorded)
		view->missing = timeline->stretches.items[first].ended_by;
	else
		view->missing = first > 0 ? timeline->stretches.items[first - 1].ended_by : timeline->first_missing;
	for (size_t i = first; i < timeline->stretches.count && timeline->stretches.items[i].from_ns <= to_ns; i++) {
		const struct stretch *stretch = &timeline->stretches.items[i];
		unsigned __int128 ns = overlap_ns(stretch->from_ns, stretch->to_ns, from_ns, to_ns);

		view->max_weight = MAX(view->max_weight, stretch->weight);
		view->sampled_ns += ns * stretch->sampled_ns / (stretch->to_ns - stretch->from_ns);
		if (ns > 0)
			view->waits = coarser(view->waits, stretch->waits);
		/* A stretch that the next one follows at once ended only because the weight changed. */
		if (begins_recorded && i > first && stretch->from_ns == stretch[-1].to_ns)
			view->missing = stretch->ended_by;
		else if (i > first)
			begins_recorded = false;
		view->is_recorded |= stretch->from_ns <= from_ns;
	}
	view->recorded_ns = on_ns(timeline, from_ns, to_ns);
	view->has_gaps = view->recorded_ns < view->window_ns;
}

/* Holes overlap, so each counts only from where those before it ended. */
static void view_holes(struct coverage_view *view, const struct coverage *coverage, uint64_t from_ns, uint64_t to_ns,
		       uint32_t pid)
{
	uint64_t lossy_until_ns = from_ns, missing_until_ns = from_ns;

	VEC_FOREACH(hole, &coverage->holes) {
		if (!(hole->zones & ZONE_BIT(view->zone)) || hole->from_ns > to_ns || hole->to_ns < from_ns ||
		    (pid && hole->pid && hole->pid != pid))
			continue;
		if (hole->cause == HOLE_LOSS) {
			view->has_losses = true;
			view->lossy_ns += overlap_ns(hole->from_ns, hole->to_ns, lossy_until_ns, to_ns);
			lossy_until_ns = MAX(lossy_until_ns, hole->to_ns);
			continue;
		}
		view->has_gaps = true;
		if (hole->is_partial ||
		    (hole->pid && !pid && (coverage->has_several_processes || hole->pid != coverage->first_pid)))
			continue;
		uint64_t begin_ns = MAX(hole->from_ns, missing_until_ns), end_ns = MIN(hole->to_ns, to_ns);
		uint64_t missing_ns = end_ns > begin_ns ? on_ns(&coverage->zones[view->zone], begin_ns, end_ns) : 0;

		if (missing_ns > view->window_ns - view->recorded_ns)
			view->missing = hole->cause;
		view->recorded_ns -= MIN(missing_ns, view->recorded_ns);
		missing_until_ns = MAX(missing_until_ns, end_ns);
	}
}

static void view_bursts(struct coverage_view *view, const struct zone_timeline *timeline, uint64_t from_ns,
			uint64_t to_ns)
{
	for (size_t i = 0; i < timeline->bursts.count; i++) {
		const struct burst_sum *sum = &timeline->bursts.items[i];

		if (sum->from_ns < from_ns || sum->from_ns > to_ns)
			continue;
		view->bursts += sum->count;
		view->burst_ns += sum->length_ns;
		view->group_ns[i % BURST_GROUPS] += sum->wall_ns;
	}
	view->sampled_ns = MIN(view->sampled_ns, view->recorded_ns);
	if (view->bursts > 0 || !coverage_has_bursts(view))
		return;
	/* Without a burst, nothing stands for the sampled time. */
	if (view->sampled_ns > view->window_ns - view->recorded_ns)
		view->missing = HOLE_BURSTS;
	view->recorded_ns -= view->sampled_ns;
	view->sampled_ns = 0;
	view->has_gaps = true;
}

struct coverage_view coverage_view(const struct coverage *coverage, enum zone zone, uint64_t from_ns, uint64_t to_ns,
				   uint32_t pid)
{
	assert(coverage->is_finished);
	from_ns = MAX(from_ns, coverage->from_ns);
	to_ns = MAX(from_ns, MIN(to_ns, coverage->to_ns));
	struct coverage_view view = {.zone = zone, .window_ns = to_ns - from_ns, .max_weight = 1, .waits = EVERY_WAIT};

	view_stretches(&view, &coverage->zones[zone], from_ns, to_ns);
	view_holes(&view, coverage, from_ns, to_ns, pid);
	view_bursts(&view, &coverage->zones[zone], from_ns, to_ns);
	if (view.window_ns > 0)
		view.is_recorded = view.recorded_ns > 0;
	return view;
}

bool coverage_includes(const struct coverage *coverage, enum zone zone, enum zone other, uint64_t from_ns,
		       uint64_t to_ns)
{
	uint64_t missing_ns = 0;

	assert(coverage->is_finished);
	VEC_FOREACH(stretch, &coverage->zones[other].stretches) {
		uint64_t begin_ns = MAX(stretch->from_ns, from_ns), end_ns = MIN(stretch->to_ns, to_ns);
		uint64_t wanted_ns = on_ns(&coverage->zones[other], begin_ns, end_ns);

		missing_ns += wanted_ns - MIN(wanted_ns, on_ns(&coverage->zones[zone], begin_ns, end_ns));
	}
	return missing_ns <= SAME_MOMENT_NS;
}
