#include "daemon/worker/budget/budget.h"

#define MILLION 1000000
/* The estimate of the added time can pass the whole CPU time. It is good to a tenth at best, so it can tell
 * no slowdown above ten times. */
#define LEAST_OWN_SHARE 10
#define LEAST_BUSY_SHARE 10
#define LEAST_BUSY_NS (75 * NS_PER_MS)
/* Shedding a zone that costs less than this part of the limit would lose much and gain nothing. */
#define NEGLIGIBLE_SHARE 50

static uint32_t ppm(uint64_t part, uint64_t whole)
{
	return whole ? (uint32_t)MIN((double)part * MILLION / (double)whole, (double)UINT32_MAX / 2) : 0;
}

struct cost budget_cost(const struct usage *from, const struct usage *to)
{
	uint64_t wall_ns = to->wall_ns - from->wall_ns, added_ns = 0;
	struct cost cost = {.others_ppm = ppm(to->others_ns - from->others_ns, wall_ns)};

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		added_ns += to->added_ns[zone] - from->added_ns[zone];
	uint64_t least_ns = MAX(wall_ns / LEAST_BUSY_SHARE, MIN(wall_ns / 2, LEAST_BUSY_NS));
	uint64_t busy_ns = MAX(MAX(to->cpu_ns - from->cpu_ns, least_ns), added_ns);
	uint64_t own_ns = MAX(busy_ns - added_ns, busy_ns / LEAST_OWN_SHARE);

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		cost.zone_ppm[zone] = ppm(to->added_ns[zone] - from->added_ns[zone], own_ns);
	cost.total_ppm = ppm(added_ns, own_ns);
	return cost;
}

static uint64_t charge_of(const struct cost *cost, unsigned zone)
{
	return (uint64_t)cost->zone_ppm[zone] + (zone == ZONE_SYSCALL ? cost->others_ppm : 0);
}

uint32_t budget_excess(const struct cost *cost, uint32_t zones, uint32_t shared_ppm, uint32_t limit_ppm)
{
	uint32_t shed = 0;

	for (;;) {
		uint64_t total = shared_ppm, most = limit_ppm / NEGLIGIBLE_SHARE;
		unsigned costliest = ZONE_PROCESS;

		for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
			uint64_t charge = zones & ~shed & ZONE_BIT(zone) ? charge_of(cost, zone) : 0;

			total += charge;
			if (zone != ZONE_PROCESS && charge > most) {
				most = charge;
				costliest = zone;
			}
		}
		if (total <= limit_ppm || costliest == ZONE_PROCESS)
			return shed;
		shed |= ZONE_BIT(costliest);
		/* The target's own time is then the small difference of two large ones, so the rest are measured anew.
		 */
		if (most > MILLION)
			return shed;
	}
}
