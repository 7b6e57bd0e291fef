#include "daemon/worker/stream/open_waits.h"

#include <sys/sysinfo.h>
#include <time.h>

#include "daemon/worker/clock.h"
#include "daemon/worker/load/self_interrupts.h"

#define SHORTEST_PERIOD_NS (100 * NS_PER_MS)
#define LONGEST_PERIOD_NS (2 * NS_PER_SEC)
/* The period is this many times the CPU time of a look. */
#define PERIOD_PER_COST 250
/* To set up the visit of one process costs as much as to pass over this many tasks in a visit of the whole system. */
#define TASKS_PER_VISIT 100
#define REOPEN_PAUSE_NS NS_PER_SEC

struct look {
	uint64_t found_ns; /* every long wait that began before this has been recorded */
	uint64_t ended_ns;
};

struct open_waits {
	struct kernel *kernel;
	struct prober *prober;
	struct inbox *inbox;

	pthread_mutex_t lock; /* of what follows */
	struct self_interrupts interrupts;
	uint64_t reopen_ns;
	uint64_t due_ns, awaited_ns;
	struct look last, undrained; /* the oldest whose records may still be in the rings, or zeros */
	uint64_t complete_ns;
};

struct open_waits *open_waits_new(struct kernel *kernel, struct prober *prober, struct inbox *inbox)
{
	struct open_waits *waits = xcalloc(1, sizeof(*waits));

	*waits = (struct open_waits){.kernel = kernel, .prober = prober, .inbox = inbox};
	return waits;
}

void open_waits_free(struct open_waits *waits)
{
	if (!waits)
		return;
	self_interrupts_close(&waits->interrupts);
	free(waits);
}

static void open_interrupts(struct open_waits *waits)
{
	unsigned cpu_count;

	kernel_cpus(waits->kernel, &cpu_count);
	int r = self_interrupts_open(&waits->interrupts, kernel_map_fd(waits->kernel, "self_interrupts"), cpu_count);

	if (r < 0 && kernel_control(waits->kernel)->lacks_self_interrupt)
		inbox_note(waits->inbox, NOTE_WARNING, ZONE_SCHED,
			   "while waits are sampled, long ones may have no stack: cannot open a perf event: %s",
			   strerror(-r));
	kernel_control(waits->kernel)->lacks_self_interrupt = false;
	waits->reopen_ns = kernel_now_ns() + REOPEN_PAUSE_NS;
}

void open_waits_prepare(struct open_waits *waits)
{
	pthread_mutex_lock(&waits->lock);
	if (!waits->interrupts.buffers.count)
		open_interrupts(waits);
	pthread_mutex_unlock(&waits->lock);
}

static bool is_cheaper_one_by_one(const pid_list *pids)
{
	struct sysinfo system;

	return sysinfo(&system) == 0 && pids->count * TASKS_PER_VISIT < system.procs;
}

static void visit_threads(struct open_waits *waits)
{
	record_list none = {};
	pid_list pids = {};

	if (prober_try_list_processes(waits->prober, &pids, &pids) && is_cheaper_one_by_one(&pids)) {
		VEC_FOREACH(pid, &pids) {
			_close_ int pidfd = proc_pidfd_open(*pid);

			if (pidfd >= 0)
				kernel_visit(waits->kernel, VISIT_OPEN_WAITS, pidfd, &none);
		}
	} else {
		kernel_visit(waits->kernel, VISIT_OPEN_WAITS, -1, &none);
	}
	vec_free(&pids);
	vec_free(&none);
}

static void look(struct open_waits *waits)
{
	if (!__atomic_exchange_n(&kernel_control(waits->kernel)->has_hidden_waits, false, __ATOMIC_SEQ_CST))
		return;
	uint64_t began_ns = kernel_now_ns(), used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	visit_threads(waits);
	used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;
	waits->due_ns = began_ns + MIN(MAX(used_ns * PERIOD_PER_COST, SHORTEST_PERIOD_NS), LONGEST_PERIOD_NS);
	waits->last = (struct look){.found_ns = began_ns - MOST_LONG_WAIT_NS, .ended_ns = kernel_now_ns()};
	if (!waits->undrained.ended_ns)
		waits->undrained = waits->last;
}

void open_waits_look(struct open_waits *waits)
{
	pthread_mutex_lock(&waits->lock);
	look(waits);
	pthread_mutex_unlock(&waits->lock);
}

void open_waits_hurry(struct open_waits *waits)
{
	pthread_mutex_lock(&waits->lock);
	waits->awaited_ns = kernel_now_ns();
	pthread_mutex_unlock(&waits->lock);
}

static bool is_due(const struct open_waits *waits, uint64_t now_ns)
{
	bool is_awaited = waits->last.found_ns <= waits->awaited_ns && now_ns > waits->awaited_ns + MOST_LONG_WAIT_NS;

	return now_ns >= waits->due_ns || is_awaited;
}

uint64_t open_waits_poll(struct open_waits *waits, uint64_t drained_ns)
{
	volatile struct control *control = kernel_control(waits->kernel);
	uint64_t now_ns = kernel_now_ns();

	pthread_mutex_lock(&waits->lock);
	/* A CPU that has come online since has no event. */
	if (control->lacks_self_interrupt && now_ns >= waits->reopen_ns)
		open_interrupts(waits);
	/* The drain can be further behind than the looks are apart. */
	while (waits->undrained.ended_ns && drained_ns >= waits->undrained.ended_ns) {
		bool is_last = waits->undrained.ended_ns == waits->last.ended_ns;

		waits->complete_ns = MAX(waits->complete_ns, waits->undrained.found_ns);
		waits->undrained = is_last ? (struct look){} : waits->last;
	}
	if (!control->has_hidden_waits && !waits->undrained.ended_ns)
		waits->complete_ns = drained_ns;
	else if (is_due(waits, now_ns))
		look(waits);
	uint64_t complete_ns = waits->complete_ns;

	pthread_mutex_unlock(&waits->lock);
	return complete_ns;
}
