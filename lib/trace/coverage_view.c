/* How much of a window a zone recorded, once the whole capture has been read. */
#include <assert.h>

#include "lib/trace/coverage_internal.h"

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
