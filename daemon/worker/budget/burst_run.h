/* One burst, from attaching its hooks or probes to taking them out. */
#pragma once

#include "daemon/worker/budget/burst_progress.h"
#include "daemon/worker/budget/bursts.h"

#define MILLION 1e6
/* The worker's time for a burst is this many times that of attaching. The zones' bursts may take this part of the
 * limit. */
#define WORKER_IN_ATTACHES 2.3
#define WORKER_SHARE 0.2
#define RETRY_WITHIN_NS (20 * NS_PER_MS)

struct burst_run {
	enum zone zone;
	pid_t pid;
	double chance;                  /* that this process had */
	const struct call_set *calls;   /* as in a burst_request */
	const file_probes_list *probes; /* likewise */
	/* If it is not NULL, the burst fills this and makes no events. It then goes on past `length_ns` while its
	 * probes are quiet, and sets that to the length that it has had. */
	struct burst_log *log;
	uint64_t asked_ns, began_ns, length_ns, attach_ns;
	uint64_t worker_ns;           /* of CPU time, while it was open */
	uint64_t added_ns, others_ns; /* what the burst itself added to the target, and to other processes */
};

/* Returns false if nothing could be attached just now. Otherwise the threads' accounts are in `last`. */
bool burst_record(struct bursts *bursts, struct burst_run *run);
/* For one of those accounts. */
struct progress burst_progress_of(const struct bursts *bursts, const struct burst_run *run,
				  const struct burst_thread *thread);
/* Adds what attaching has cost the target to the zone's cost. */
void burst_charge_attaching(struct bursts *bursts, const struct burst_run *run);
/* For probes that take this part of a CPU's time. */
uint64_t burst_length_ns(const struct bursts *bursts, double density);

/* The zone's cost so far. */
static inline uint64_t burst_spent_ns(struct bursts *bursts, enum zone zone)
{
	return meter_read_costs(bursts->meter).added_ns[zone];
}

static inline double random_unit(void)
{
	return arc4random() / (UINT32_MAX + 1.0);
}

void sleep_until(uint64_t kernel_ns);

/* search_bursts.c */

/* While a search for a leak needs bursts, it takes this part of what the zones in bursts would have had. */
#define SEARCH_SHARE 0.7

/* Looks whether a process grows, runs the next burst of a search if there is one, and sets `search_due_ns`. */
void search_bursts_run(struct bursts *bursts);
