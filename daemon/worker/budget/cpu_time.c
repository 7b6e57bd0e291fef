#include "daemon/worker/budget/cpu_time.h"

#include <time.h>

#define RECENT_DECAY 0.9
#define NEWCOMER_DECAY 0.975
/* The part of a draw that all processes share equally. */
#define EQUAL_CHANCE 0.1

struct process_time {
	uint64_t used_ns;
	double recent_ns;
};

static void update(struct cpu_time *time, struct map *known, const pid_list *pids)
{
	struct map latest = MAP_OF(struct process_time);
	struct timespec used;
	clockid_t clock;

	VEC_FOREACH(pid, pids) {
		if (clock_getcpuclockid(*pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
			continue;
		const struct process_time *before = map_get(known, *pid);
		struct process_time *now = map_put(&latest, *pid, NULL);

		now->used_ns = used.tv_sec * NS_PER_SEC + used.tv_nsec;
		if (!before || now->used_ns < before->used_ns)
			continue;
		time->total_ns += now->used_ns - before->used_ns;
		now->recent_ns = RECENT_DECAY * before->recent_ns + (double)(now->used_ns - before->used_ns);
	}
	map_free(known);
	*known = latest;
}

void cpu_time_update(struct cpu_time *time, const pid_list *targets, const pid_list *peers)
{
	time->newcomers *= NEWCOMER_DECAY;
	VEC_FOREACH(pid, targets)
		time->newcomers += time->processes.count > 0 && !map_get(&time->processes, *pid);
	update(time, &time->processes, targets);
	update(time, &time->peers, peers);
}

pid_t cpu_time_draw(const struct cpu_time *time, double random, double *chance)
{
	double all_ns = 0, equal = 1 / (double)MAX(time->processes.count, 1);
	pid_t drawn = 0;

	*chance = 1;
	MAP_FOREACH(struct process_time, process, &time->processes)
		all_ns += process->recent_ns;
	MAP_FOREACH(struct process_time, process, &time->processes) {
		*chance =
			EQUAL_CHANCE * equal + (1 - EQUAL_CHANCE) * (all_ns > 0 ? process->recent_ns / all_ns : equal);
		drawn = (pid_t)map_key(process);
		random -= *chance;
		if (random < 0)
			break;
	}
	return drawn;
}

void cpu_time_free(struct cpu_time *time)
{
	map_free(&time->processes);
	map_free(&time->peers);
}
