#include "daemon/worker/budget/controller.h"

#include "bpf/abi/records.h"

#define MILLION 1e6
/* The estimate of the cost can be low, so sampled zones aim well below the limit. */
#define AIM 0.6
/* It also leaves out what any capture costs a busy server: the worker's wake-ups, and its watches on probed files. */
#define UNSEEN_PPM 4000
/* The credit is what the limit allows a busy thread in this time: 5 ms at 2%. */
#define CREDIT_NS (250 * NS_PER_MS)
/* However much the fixed costs and other captures take, a capture may spend this part of its limit. */
#define LEAST_SHARE 0.15
/* And its sampled zones this part. */
#define LEAST_SAMPLED_SHARE 0.08
#define EPOCH_NS NS_PER_SEC
/* What a cut leaves to divide is known only after it, so it is measured again this soon, and then at twice the age. */
#define FIRST_CORRECTION_NS (100 * NS_PER_MS)
#define OWN_RATE_SMOOTHING 0.25
/* A sampled zone records in full again if it would fit at this many times its cost. */
#define ROOM_TO_SPARE 1.5

#define FIRST_PAUSE_NS NS_PER_SEC
/* Nothing is known of a zone while it is shed, and each try floods the target until its probes are out again. */
#define FIRST_SHED_PAUSE_NS (10 * NS_PER_SEC)
#define MOST_PAUSE_DOUBLINGS 6
#define FORGIVEN_AFTER_NS (60 * NS_PER_SEC)

#define LEAST_LONG_WAIT_NS (625 * NS_PER_US)
#define FIRST_LONG_WAIT_NS (2500 * NS_PER_US)
#define MOST_WAIT_RATE (1 << 20)
/* For the sake of the worker's own CPU time: short waits a second for each percent of the limit, and long ones too. */
#define RECORDED_WAITS_A_PERCENT 400
/* Watching for waits can take all of the share. These few more cost little, and a finding needs them. */
#define LEAST_WAITS_A_PERCENT 25
#define PPM_A_PERCENT 1e4

/* What is known of one window of time. Costs are in millionths of the target's own time. */
struct review {
	const struct controller_rules *rules;
	const struct usage *from, *to;
	struct cost cost;
	uint32_t adjustable;
	double spent[ZONE_COUNT];  /* as it is recorded now */
	double demand[ZONE_COUNT]; /* in full; 0 unless it is adjustable */
	double fixed;              /* what no decision changes */
};

static enum zone wait_zone(const struct controller_rules *rules)
{
	return rules->zones & ZONE_BIT(ZONE_SCHED) ? ZONE_SCHED : ZONE_LOCKWAIT;
}

static uint32_t group_of(const struct controller_rules *rules, enum zone zone)
{
	return ZONE_BIT(zone) & ZONES_OF_WAITS ? rules->zones & ZONES_OF_WAITS : ZONE_BIT(zone);
}

static uint32_t cut_zones(const struct controller *controller)
{
	return controller->sampling.sampled | controller->sampling.shed;
}

static double ppm_in(const struct review *review, double ns)
{
	return budget_ppm(ns, review->cost.own_ns);
}

/* The hooks cost something for each wait, also for one that is not recorded. */
static void review_waits(struct controller *controller, struct review *review, enum zone zone)
{
	const struct usage *from = review->from, *to = review->to;
	double waits = (double)(to->waits - from->waits);
	double recorded = (double)(to->chosen_waits - from->chosen_waits + to->long_waits - from->long_waits);

	if (!(controller->sampling.sampled & ZONE_BIT(zone))) {
		if (waits > 0)
			controller->wait_ns = review->spent[zone] / MILLION * (double)review->cost.own_ns / waits;
		return;
	}
	review->demand[zone] = ppm_in(review, waits * controller->wait_ns);
	review->fixed += MAX(review->spent[zone] - ppm_in(review, recorded * controller->wait_ns), 0);
}

static double whole_rate_of(const struct controlled_zone *zone)
{
	double sum = 0;

	for (unsigned i = 0; i < JUDGED_BURSTS; i++)
		sum += zone->whole_rates[i];
	return sum / JUDGED_BURSTS;
}

static void assume_whole_rate(struct controlled_zone *zone, double rate)
{
	for (unsigned i = 0; i < JUDGED_BURSTS; i++)
		zone->whole_rates[i] = rate;
}

static void review_zone(struct controller *controller, struct review *review, enum zone zone)
{
	double wall_ns = (double)(review->to->wall_ns - review->from->wall_ns);

	if (!(review->adjustable & ZONE_BIT(zone))) {
		review->fixed += review->spent[zone];
		return;
	}
	if (!(cut_zones(controller) & ZONE_BIT(zone)))
		review->demand[zone] = review->spent[zone];
	if (ZONE_BIT(zone) & ZONES_OF_WAITS)
		review_waits(controller, review, zone);
	else if (controller->sampling.sampled & ZONE_BIT(zone))
		review->demand[zone] = ppm_in(review, whole_rate_of(&controller->zones[zone]) * wall_ns);
}

static struct review review_of(struct controller *controller, const struct controller_rules *rules,
			       const struct usage *from, const struct usage *to)
{
	struct review review = {.rules = rules, .from = from, .to = to, .cost = budget_cost(from, to)};
	enum zone hooks_syscalls = rules->zones & ZONE_BIT(ZONE_SYSCALL) ? ZONE_SYSCALL : ZONE_VM;

	review.adjustable = rules->zones & (rules->can_sample | rules->can_shed);
	review.adjustable &= ~(ZONES_OF_WAITS & ~ZONE_BIT(wait_zone(rules)));
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		review.spent[ZONE_BIT(zone) & ZONES_OF_WAITS ? wait_zone(rules) : zone] += review.cost.zone_ppm[zone];
	review.spent[hooks_syscalls] += review.cost.others_ppm;
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (rules->zones & ZONE_BIT(zone))
			review_zone(controller, &review, zone);
	return review;
}

static double available_ppm(const struct review *review)
{
	const struct controller_rules *rules = review->rules;

	return MAX(AIM * rules->limit_ppm - rules->shared_ppm - review->fixed, LEAST_SHARE * rules->limit_ppm);
}

/* The zones that cannot have their demand, if those that ask for less get theirs and the rest get equal shares. */
static uint32_t over_their_share(const double demand[ZONE_COUNT], uint32_t zones, double available)
{
	for (bool settled = false; zones && !settled;) {
		double share = available / __builtin_popcount(zones);

		settled = true;
		for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
			if (!(zones & ZONE_BIT(zone)) || demand[zone] > share)
				continue;
			zones &= ~ZONE_BIT(zone);
			available -= demand[zone];
			settled = false;
		}
	}
	return zones;
}

static void cut(struct controller *controller, const struct controller_rules *rules, enum zone zone, uint64_t now_ns)
{
	struct controlled_zone *controlled = &controller->zones[zone];
	bool samples = rules->can_sample & ZONE_BIT(zone);
	uint64_t first_ns = samples ? FIRST_PAUSE_NS : FIRST_SHED_PAUSE_NS;

	if (now_ns > controlled->whole_since_ns + FORGIVEN_AFTER_NS)
		controlled->pause_ns = 0;
	controlled->pause_ns = MIN(MAX(2 * controlled->pause_ns, first_ns), first_ns << MOST_PAUSE_DOUBLINGS);
	controlled->retry_ns = now_ns + controlled->pause_ns;
	if (samples)
		controller->sampling.sampled |= group_of(rules, zone);
	else
		controller->sampling.shed |= group_of(rules, zone);
}

static void cut_the_crowded(struct controller *controller, const struct controller_rules *rules, uint64_t now_ns)
{
	uint32_t zones = rules->crowded & rules->zones & ~cut_zones(controller);

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (zones & ZONE_BIT(zone))
			cut(controller, rules, zone, now_ns);
	controller->sampling.crowded |= zones;
}

static void give_reason(struct sampling *sampling, const struct review *review)
{
	double total = review->fixed;

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		total += review->demand[zone];
		sampling->zone_ppm[zone] =
			(uint32_t)review->demand[ZONE_BIT(zone) & ZONES_OF_WAITS ? wait_zone(review->rules) : zone];
	}
	sampling->total_ppm = (uint32_t)total;
	sampling->shared_ppm = review->rules->shared_ppm;
}

static double credit_ns(const struct controller_rules *rules)
{
	return rules->limit_ppm / MILLION * CREDIT_NS;
}

/* Beside a zone that is cut, the credit can run out again and again. A short spell of load must still cut nothing, so a
 * zone that has not spent the credit by itself must be over its share twice in a row. */
static uint32_t spare_first_offenders(struct controller *controller, const struct review *review, uint32_t zones)
{
	uint32_t warned = TAKE(controller->warned, zones);

	for (enum zone zone = 0; zone < ZONE_COUNT && cut_zones(controller); zone++)
		if (review->demand[zone] < ppm_in(review, credit_ns(review->rules)) && !(warned & ZONE_BIT(zone)))
			zones &= ~ZONE_BIT(zone);
	return zones;
}

static void cut_the_costliest(struct controller *controller, const struct review *review)
{
	const struct controller_rules *rules = review->rules;
	uint32_t zones = over_their_share(review->demand, review->adjustable, available_ppm(review)), swamping = 0;
	double rate_of_ppm =
		(double)review->cost.own_ns / MILLION / (double)(review->to->wall_ns - review->from->wall_ns);

	zones = spare_first_offenders(controller, review, zones & ~cut_zones(controller));
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (review->demand[zone] > MILLION)
			swamping |= zones & ZONE_BIT(zone);
	/* The target's own time is then the small difference of two large ones, so the rest are measured anew. */
	if (swamping)
		zones = swamping;
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		if (!(zones & ZONE_BIT(zone)))
			continue;
		cut(controller, rules, zone, review->to->wall_ns);
		assume_whole_rate(&controller->zones[zone], review->demand[zone] * rate_of_ppm);
		give_reason(&controller->sampling, review);
	}
}

static void restore_what_fits(struct controller *controller, const struct review *review)
{
	uint64_t now_ns = review->to->wall_ns;
	double demand[ZONE_COUNT];

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		demand[zone] = review->demand[zone] * (cut_zones(controller) & ZONE_BIT(zone) ? ROOM_TO_SPARE : 1);
	uint32_t fitting = review->adjustable & ~over_their_share(demand, review->adjustable, available_ppm(review));

	controller->sampling.crowded = fitting & controller->sampling.sampled & review->rules->crowded;
	fitting &= ~controller->sampling.crowded;
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		if (!(fitting & cut_zones(controller) & ZONE_BIT(zone)) || now_ns < controller->zones[zone].retry_ns)
			continue;
		controller->sampling.sampled &= ~group_of(review->rules, zone);
		controller->sampling.shed &= ~group_of(review->rules, zone);
		controller->zones[zone].whole_since_ns = now_ns;
	}
}

static void divide(struct controller *controller, const struct review *review)
{
	uint32_t sampled = controller->sampling.sampled & review->adjustable;
	double left = available_ppm(review) - UNSEEN_PPM;

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (!(cut_zones(controller) & ZONE_BIT(zone)))
			left -= review->demand[zone];
	left = MAX(left, LEAST_SAMPLED_SHARE * review->rules->limit_ppm);
	controller->fixed_ppm =
		(uint32_t)(review->fixed - MIN(review->spent[ZONE_GROWTH], review->fixed)) + review->rules->shared_ppm;
	controller->share_ppm = (uint32_t)MAX(left / MAX(__builtin_popcount(sampled), 1), 1);
}

/* Short waits get half of the share, and long ones the other. Both settings move by doubling, and come down only
 * after a whole epoch with room to spare, so that they seldom change. */
static void pace_waits(struct controller *controller, const struct review *review, bool may_relax)
{
	struct sampling *sampling = &controller->sampling;
	const struct usage *from = review->from, *to = review->to;

	if (!(sampling->sampled & ZONES_OF_WAITS)) {
		sampling->wait_rate = sampling->long_wait_ns = 0;
		return;
	}
	double share_ns = controller->share_ppm / MILLION * (double)review->cost.own_ns;
	double seconds = (double)(to->wall_ns - from->wall_ns) / NS_PER_SEC;
	double percent_seconds = review->rules->limit_ppm / PPM_A_PERCENT * seconds;
	double affordable =
		MAX(MIN(share_ns / 2 / MAX(controller->wait_ns, 1), RECORDED_WAITS_A_PERCENT * percent_seconds),
		    LEAST_WAITS_A_PERCENT * percent_seconds);
	double waits = (double)(to->waits - from->waits), long_waits = (double)(to->long_waits - from->long_waits);

	sampling->wait_rate = MAX(sampling->wait_rate, 2);
	while (may_relax && sampling->wait_rate > 2 && 3 * waits < affordable * sampling->wait_rate)
		sampling->wait_rate /= 2;
	while (sampling->wait_rate < MOST_WAIT_RATE && waits > affordable * sampling->wait_rate)
		sampling->wait_rate *= 2;
	if (!sampling->long_wait_ns)
		sampling->long_wait_ns = FIRST_LONG_WAIT_NS;
	else if (long_waits > affordable)
		sampling->long_wait_ns = MIN(2ULL * sampling->long_wait_ns, MOST_LONG_WAIT_NS);
	else if (may_relax && 8 * long_waits < affordable)
		sampling->long_wait_ns = MAX(sampling->long_wait_ns / 2, LEAST_LONG_WAIT_NS);
}

static bool is_strict(const struct controller *controller, const struct controller_rules *rules)
{
	return cut_zones(controller) && !(rules->zones & rules->can_shed & ~rules->can_sample);
}

/* Returns whether the credit is gone. */
static bool settle_account(struct controller *controller, const struct controller_rules *rules,
			   const struct usage *usage)
{
	const struct usage *last = &controller->last;
	double own_ns = (double)budget_own_ns(last, usage), wall_ns = (double)(usage->wall_ns - last->wall_ns);
	double earned_ppm = rules->limit_ppm * (is_strict(controller, rules) ? EARNED_WHEN_CUT : 1);
	double allowed_ppm = MAX(earned_ppm - rules->shared_ppm, LEAST_SHARE * rules->limit_ppm);

	controller->own_rate += OWN_RATE_SMOOTHING * (own_ns / wall_ns - controller->own_rate);
	controller->debt_ns += (double)(usage->others_ns - last->others_ns) * own_ns / wall_ns;
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		controller->debt_ns += (double)(usage->added_ns[zone] - last->added_ns[zone]);
	controller->debt_ns -= allowed_ppm / MILLION * own_ns;
	if (controller->debt_ns <= 0) {
		controller->debt_ns = 0;
		controller->debt_began = *usage;
	}
	return controller->debt_ns > credit_ns(rules);
}

static void decide(struct controller *controller, const struct controller_rules *rules, const struct usage *usage,
		   bool is_over)
{
	const struct usage *from = is_over ? &controller->debt_began : &controller->epoch_began;
	struct review review = review_of(controller, rules, from, usage);

	if (is_over)
		cut_the_costliest(controller, &review);
	else
		restore_what_fits(controller, &review);
	divide(controller, &review);
	pace_waits(controller, &review, !is_over);
}

static void correct_shares(struct controller *controller, const struct controller_rules *rules,
			   const struct usage *usage)
{
	struct review review = review_of(controller, rules, &controller->epoch_began, usage);

	/* A zone that is a little too expensive would take most of a second to spend the credit. */
	if (is_strict(controller, rules) && review.cost.total_ppm > EARNED_WHEN_CUT * rules->limit_ppm)
		cut_the_costliest(controller, &review);
	divide(controller, &review);
	pace_waits(controller, &review, false);
	controller->correction_ns *= 2;
}

static void follow_epoch(struct controller *controller, const struct controller_rules *rules, const struct usage *usage)
{
	uint64_t age_ns = usage->wall_ns - controller->epoch_began.wall_ns;

	if (age_ns >= EPOCH_NS) {
		decide(controller, rules, usage, false);
		controller->epoch_began = *usage;
		controller->correction_ns = 0;
	} else if (controller->correction_ns && age_ns >= controller->correction_ns) {
		correct_shares(controller, rules, usage);
	}
}

bool controller_update(struct controller *controller, const struct controller_rules *rules, const struct usage *usage)
{
	struct sampling before = controller->sampling;
	uint32_t were_cut = cut_zones(controller);

	if (!controller->last.wall_ns) {
		controller->last = controller->debt_began = controller->epoch_began = *usage;
		controller->own_rate = 1;
		controller->debt_ns = were_cut ? credit_ns(rules) / 2 : 0;
		controller->correction_ns = were_cut ? FIRST_CORRECTION_NS : 0;
		controller->share_ppm = (uint32_t)MAX(LEAST_SAMPLED_SHARE * rules->limit_ppm, 1);
	}
	if (usage->wall_ns <= controller->last.wall_ns)
		return false;
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (controller->sampling.sampled & ~rules->can_sample & ZONE_BIT(zone))
			cut(controller, rules, zone, usage->wall_ns);
	controller->sampling.sampled &= rules->can_sample;
	cut_the_crowded(controller, rules, usage->wall_ns);
	if (settle_account(controller, rules, usage)) {
		decide(controller, rules, usage, true);
		/* Half of the credit is enough to see whether that has helped. */
		controller->debt_ns = credit_ns(rules) / 2;
		controller->debt_began = *usage;
	}
	if (cut_zones(controller) == were_cut)
		follow_epoch(controller, rules, usage);
	if (cut_zones(controller) & ~were_cut) {
		controller->epoch_began = *usage;
		controller->correction_ns = FIRST_CORRECTION_NS;
	}
	controller->last = *usage;
	return memcmp(&before, &controller->sampling, sizeof(before)) != 0;
}

void controller_add_burst(struct controller *controller, enum zone zone, double whole_rate)
{
	struct controlled_zone *controlled = &controller->zones[zone];

	controlled->whole_rates[controlled->bursts++ % JUDGED_BURSTS] = whole_rate;
}

/* The target's own CPU time cannot be told in so short a time, so it counts as a whole CPU. */
void controller_add_trial(struct controller *controller, const struct controller_rules *rules, enum zone zone,
			  double whole_rate, uint64_t now_ns)
{
	struct sampling *sampling = &controller->sampling;
	uint32_t whole_ppm = budget_ppm(whole_rate, 1);

	if (whole_ppm <= rules->limit_ppm && !(rules->crowded & ZONE_BIT(zone)))
		return;
	if (whole_ppm <= rules->limit_ppm)
		sampling->crowded |= ZONE_BIT(zone);
	cut(controller, rules, zone, now_ns);
	assume_whole_rate(&controller->zones[zone], whole_rate);
	sampling->zone_ppm[zone] = whole_ppm;
	sampling->total_ppm += whole_ppm;
}

void controller_resume(struct controller *controller, uint32_t sampled, uint32_t shed)
{
	controller->sampling.sampled = sampled;
	controller->sampling.shed = shed;
	controller->last = (struct usage){};
	controller->debt_ns = 0;
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (!(shed & ZONE_BIT(zone)))
			controller->zones[zone].pause_ns = controller->zones[zone].retry_ns = 0;
}
