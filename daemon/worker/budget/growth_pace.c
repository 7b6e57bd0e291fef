#include "daemon/worker/budget/growth_pace.h"

#include <math.h>

#define MILLION 1e6
#define EPOCH_NS (250 * NS_PER_MS)
/* Parts of the limit: for each level kind, and for all rising ones, which take what the fixed costs leave of AIM. */
#define LEVEL_PART 0.05
#define LEAST_RISING_PART 0.2
#define MOST_RISING_PART 0.6
#define AIM 0.6
#define IDLE_CPUS 0.1
/* Of that, what each rising kind gets at least. */
#define LEAST_KIND_PART 0.125
/* Of a kind's part, its hooks may take this much, and its samples get at least that much. */
#define HOOKS_PART 0.6
#define LEAST_SAMPLES_PART 0.2
/* The credit is what the limit allows a busy thread in this time: 0.5 ms at 2%. Mappings get more, because all
 * that is known of them is lost with their hooks. */
#define CREDIT_NS (25 * NS_PER_MS)
#define MAPPINGS_CREDIT_NS (100 * NS_PER_MS)
#define SMOOTHING 0.3

#define RISING_FOR_NS (3 * NS_PER_SEC)
#define FIRST_PAUSE_NS (8 * NS_PER_SEC)
#define LONGEST_PAUSE_NS (64 * NS_PER_SEC)
/* A window is one update long, or two while that would mean attaching very often. */
#define STEP_NS (25 * NS_PER_MS)
#define LEAST_WEIGHT_OF_SHORT_WINDOWS 6
#define MOST_WEIGHT 64

#define FIRST_QUOTA 256
#define LEAST_QUOTA 16
#define MOST_QUOTA 4096
/* A first guess at what each unit of quota costs in a window. */
#define WINDOW_SAMPLE_NS (3 * NS_PER_US)

/* With no limit, only pages are sampled. They can come faster than the worker stores their stacks. */
static void watch_all(struct growth_pace *pace, uint32_t limit_ppm)
{
	for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++) {
		uint32_t whole_quota = kind == GROWTH_PAGES ? MOST_QUOTA : 0;

		pace->kinds[kind] = (struct paced_kind){.state = WATCH_ON,
							.is_attached = true,
							.weight = 1,
							.quota = limit_ppm ? FIRST_QUOTA : whole_quota};
	}
}

void growth_pace_begin(struct growth_pace *pace, uint32_t limit_ppm, uint64_t now_ns)
{
	*pace = (struct growth_pace){.epoch = pace->epoch + 2, .epoch_began_ns = now_ns};
	watch_all(pace, limit_ppm);
}

static bool is_rising(const struct paced_kind *paced, const struct growth_period *period)
{
	return period->now_ns < paced->rising_until_ns;
}

/* This and the next two are shares of the target's own time. A target that uses little CPU time gets the most, whatever
 * the fixed costs are, or there would be too few samples to name a stack. */
static double rising_share(const struct growth_period *period)
{
	double limit_ppm = period->limit_ppm, left_ppm = AIM * limit_ppm - period->fixed_ppm;
	double least_part = MAX(LEAST_RISING_PART, MOST_RISING_PART * IDLE_CPUS / MAX(period->own_rate, IDLE_CPUS));

	return MIN(MAX(left_ppm, least_part * limit_ppm), MOST_RISING_PART * limit_ppm) / MILLION;
}

/* A rising kind may have an equal part, and also what the other rising ones do not use. */
static double allowed_share(const struct growth_pace *pace, enum growth_kind kind, const struct growth_period *period)
{
	const struct paced_kind *mappings = &pace->kinds[GROWTH_MAPPINGS];
	double all = rising_share(period), rising = 0, used = 0;

	if (!is_rising(&pace->kinds[kind], period))
		return LEVEL_PART * period->limit_ppm / MILLION;
	for (enum growth_kind other = 0; other < GROWTH_KIND_COUNT; other++) {
		rising += is_rising(&pace->kinds[other], period);
		if (other != kind && is_rising(&pace->kinds[other], period))
			used += pace->kinds[other].spent_share;
	}
	double reserved = mappings->is_attached && is_rising(mappings, period) ? mappings->hook_share : 0;
	double equal = MAX((all - reserved) / rising, LEAST_KIND_PART * all);

	return MAX(equal + (kind == GROWTH_MAPPINGS ? reserved : 0), all - used);
}

/* The hooks of mappings come first, because they cannot be intermittent. */
static double hooks_share_of(const struct growth_pace *pace, enum growth_kind kind, const struct growth_period *period)
{
	if (kind == GROWTH_MAPPINGS && is_rising(&pace->kinds[kind], period))
		return rising_share(period);
	return HOOKS_PART * allowed_share(pace, kind, period);
}

static void turn_on(struct paced_kind *paced)
{
	paced->state = WATCH_ON;
	paced->weight = 1;
	paced->debt_ns = 0;
}

static void turn_off(struct paced_kind *paced, uint64_t now_ns)
{
	paced->state = WATCH_OFF;
	paced->pause_ns = MIN(MAX(2 * paced->pause_ns, FIRST_PAUSE_NS), LONGEST_PAUSE_NS);
	paced->retry_ns = now_ns + paced->pause_ns;
}

/* A quota that has hardly been used says nothing of what a higher one would cost. */
static void fit_quota(struct paced_kind *paced, double allowed_ns, double spent_ns)
{
	double factor = MIN(allowed_ns / MAX(spent_ns, 1), 2);
	uint32_t most = spent_ns > allowed_ns / 16 ? MOST_QUOTA : MAX(paced->quota, FIRST_QUOTA);

	paced->quota = (uint32_t)MIN(MAX(paced->quota * factor, LEAST_QUOTA), most);
}

/* The one window gets the samples of the whole cycle. */
static void begin_cycle(struct paced_kind *paced, double hooks_share, uint32_t random, double own_rate)
{
	paced->weight = (uint32_t)MIN(MAX(ceil(paced->hook_share / hooks_share), 2), MOST_WEIGHT);
	paced->window_steps = paced->weight < LEAST_WEIGHT_OF_SHORT_WINDOWS ? 2 : 1;
	paced->step = 0;
	paced->first_attached_step = random % paced->weight * paced->window_steps;
	uint64_t cycle_ns = STEP_NS * paced->weight * paced->window_steps;
	double allowed_ns = hooks_share / HOOKS_PART * (1 - HOOKS_PART) * own_rate * (double)cycle_ns;

	if (paced->state == WATCH_INTERMITTENT)
		fit_quota(paced, allowed_ns, paced->cycle_sample_ns);
	else
		paced->quota = (uint32_t)MIN(MAX(allowed_ns / WINDOW_SAMPLE_NS, LEAST_QUOTA), MOST_QUOTA);
	paced->state = WATCH_INTERMITTENT;
	paced->cycle_sample_ns = 0;
}

static void pace_hooks(struct paced_kind *paced, enum growth_kind kind, double hooks_share,
		       const struct growth_period *period)
{
	bool may_sample = kind != GROWTH_MAPPINGS && is_rising(paced, period);
	bool fits = paced->hook_share <= hooks_share;
	double credit_ns = period->limit_ppm / MILLION * (kind == GROWTH_MAPPINGS ? MAPPINGS_CREDIT_NS : CREDIT_NS);

	switch (paced->state) {
	case WATCH_ON:
		paced->debt_ns += (double)period->hook_ns[kind] - hooks_share * (double)period->own_ns;
		paced->debt_ns = MAX(paced->debt_ns, 0);
		if (paced->debt_ns <= credit_ns || fits)
			return;
		break;
	case WATCH_INTERMITTENT:
		if (++paced->step < paced->weight * paced->window_steps)
			return;
		break;
	case WATCH_OFF:
		fits = (fits && is_rising(paced, period)) || (!may_sample && period->now_ns >= paced->retry_ns);
		if (!fits && !may_sample)
			return;
	}
	if (fits)
		turn_on(paced);
	else if (may_sample)
		begin_cycle(paced, hooks_share, period->random >> (8 * kind), MAX(period->own_rate, IDLE_CPUS));
	else
		turn_off(paced, period->now_ns);
}

static void pace_samples(struct paced_kind *paced, double allowed_ns, double own_ns)
{
	if (paced->state != WATCH_INTERMITTENT)
		fit_quota(paced, MAX(allowed_ns - paced->epoch_hook_ns, LEAST_SAMPLES_PART * allowed_ns),
			  paced->epoch_sample_ns);
	paced->spent_share = (paced->epoch_hook_ns + paced->epoch_sample_ns) / own_ns;
	paced->epoch_hook_ns = paced->epoch_sample_ns = 0;
}

static void end_epoch(struct growth_pace *pace, const struct growth_period *period)
{
	for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT && period->limit_ppm; kind++)
		pace_samples(&pace->kinds[kind], allowed_share(pace, kind, period) * pace->epoch_own_ns,
			     pace->epoch_own_ns);
	pace->epoch++;
	pace->epoch_began_ns = period->now_ns;
	pace->epoch_own_ns = 0;
}

static void update_kind(struct growth_pace *pace, enum growth_kind kind, const struct growth_period *period)
{
	struct paced_kind *paced = &pace->kinds[kind];
	double share = (double)period->hook_ns[kind] / (double)period->own_ns;

	paced->epoch_hook_ns += (double)period->hook_ns[kind];
	paced->epoch_sample_ns += (double)period->sample_ns[kind];
	paced->cycle_sample_ns += (double)period->sample_ns[kind];
	if (kind >= PACED_KINDS)
		return;
	if (paced->is_attached)
		paced->hook_share += (paced->hook_share > 0 ? SMOOTHING : 1) * (share - paced->hook_share);
	pace_hooks(paced, kind, hooks_share_of(pace, kind, period), period);
	paced->is_attached =
		paced->state == WATCH_ON ||
		(paced->state == WATCH_INTERMITTENT && paced->step - paced->first_attached_step < paced->window_steps);
}

void growth_pace_update(struct growth_pace *pace, const struct growth_period *period)
{
	uint32_t risen = period->risen;

	/* Pages are released by unmapping, and a new thread's stack is a new mapping. */
	if (risen & GROWTH_BIT(GROWTH_MAPPINGS))
		risen |= GROWTH_BIT(GROWTH_THREADS);
	if (risen & GROWTH_BIT(GROWTH_PAGES))
		risen |= GROWTH_BIT(GROWTH_MAPPINGS);
	for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++)
		if (risen & GROWTH_BIT(kind))
			pace->kinds[kind].rising_until_ns = period->now_ns + RISING_FOR_NS;
	if (period->limit_ppm && period->own_ns) {
		pace->epoch_own_ns += (double)period->own_ns;
		for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++)
			update_kind(pace, kind, period);
	}
	if (period->now_ns >= pace->epoch_began_ns + EPOCH_NS && (pace->epoch_own_ns > 0 || !period->limit_ppm))
		end_epoch(pace, period);
}
