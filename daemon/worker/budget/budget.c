#include "daemon/worker/budget/budget.h"

#define MILLION 1000000
/* The estimate of the added time can pass the whole CPU time. It is good to a tenth at best, so it can tell
 * no slowdown above ten times. */
#define LEAST_OWN_SHARE 10
#define LEAST_BUSY_SHARE 10
#define LEAST_BUSY_NS (75 * NS_PER_MS)

uint32_t budget_ppm(double part, uint64_t whole)
{
	return whole ? (uint32_t)MIN(part * MILLION / (double)whole, (double)UINT32_MAX / (4 * ZONE_COUNT)) : 0;
}

static uint64_t added_between(const struct usage *from, const struct usage *to)
{
	uint64_t added_ns = 0;

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		added_ns += to->added_ns[zone] - from->added_ns[zone];
	return added_ns;
}

static uint64_t own_time(const struct usage *from, const struct usage *to, uint64_t least_ns)
{
	uint64_t added_ns = added_between(from, to);
	uint64_t busy_ns = MAX(MAX(to->cpu_ns - from->cpu_ns, least_ns), added_ns);

	return MAX(busy_ns - added_ns, busy_ns / LEAST_OWN_SHARE);
}

uint64_t budget_own_ns(const struct usage *from, const struct usage *to)
{
	return MAX(own_time(from, to, 0), (to->wall_ns - from->wall_ns) / LEAST_BUSY_SHARE);
}

/* What the launcher's stops add, and the worker where no CPU is idle. A busy command is lengthened by their sum over
 * its own CPU time, however many of its processes run at once. One that mostly sleeps is lengthened by that over the
 * rest of its time. */
static uint32_t command_ppm(const struct usage *from, const struct usage *to)
{
	uint64_t stopping_ns = to->stopping_ns - from->stopping_ns, wall_ns = to->wall_ns - from->wall_ns;
	uint64_t displaced_ns = MIN(to->worker_ns - from->worker_ns, to->run_delay_ns - from->run_delay_ns);
	uint64_t lost_ns = to->held_ns - from->held_ns + stopping_ns + displaced_ns;
	uint64_t own_ns = own_time(from, to, 0), rest_ns = wall_ns - MIN(wall_ns, lost_ns + added_between(from, to));

	own_ns -= MIN(stopping_ns, own_ns - own_ns / LEAST_OWN_SHARE);
	return budget_ppm((double)lost_ns, MAX(own_ns, rest_ns));
}

struct cost budget_cost(const struct usage *from, const struct usage *to)
{
	uint64_t wall_ns = to->wall_ns - from->wall_ns;
	uint64_t least_ns = MAX(wall_ns / LEAST_BUSY_SHARE, MIN(wall_ns / 2, LEAST_BUSY_NS));
	struct cost cost = {.others_ppm = budget_ppm((double)(to->others_ns - from->others_ns), wall_ns),
			    .own_ns = own_time(from, to, least_ns)};

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		cost.zone_ppm[zone] = budget_ppm((double)(to->added_ns[zone] - from->added_ns[zone]), cost.own_ns);
	cost.total_ppm = budget_ppm((double)added_between(from, to), cost.own_ns) + command_ppm(from, to);
	return cost;
}
