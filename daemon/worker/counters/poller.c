#include "daemon/worker/counters/poller.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "daemon/worker/clock.h"
#include "daemon/worker/counters/cgroups.h"
#include "daemon/worker/counters/layout.h"
#include "daemon/worker/counters/looks.h"
#include "lib/base/pids.h"

#define PERIOD_NS (250 * NS_PER_MS)
/* The pause is at least this many times as long as a reading, which keeps the thread to 0.25% of a CPU. */
#define PAUSE_PER_READING 400
/* A live view may have 2% of a CPU for its readings. It cannot do with less than one a second, so on a very large
 * machine it may have up to 20% for that. */
#define WATCHED_PAUSE_PER_READING 50
#define WATCHED_PAUSE_NS NS_PER_SEC
#define WATCHED_LEAST_PAUSE_PER_READING 4
/* Up to here each process gets an iterator. Past it, one pass over the machine's tasks is cheaper. */
#define FEW_PROCESSES 32
/* A process that has not run changes only if it is swapped out or moved, so its files are read less often. */
#define IDLE_REFRESH_NS (2 * NS_PER_SEC)
#define PROC_FILE_LIMIT (64 * KIB)

/* What /proc has said of a process. */
struct known_process {
	uint64_t read_ns, cpu_ns, cgroups;
	char *membership;
	struct args_of_PROCESS_RESOURCES resources;
	struct look_state look;
	bool is_target; /* for certain: the memory of a peer is never read */
};

struct poller {
	struct kernel *kernel;
	struct capture_state *state;
	struct prober *prober;
	struct inbox *inbox;
	struct cgroups cgroups;
	struct map processes; /* pid to struct known_process */
	struct look_allowance allowance;
	bool has_read;
	bool is_watched;
	uint64_t pause_ns;
	int stop_fd;
	pthread_t thread;
};

static void forget_processes(struct map *processes)
{
	MAP_FOREACH(struct known_process, known, processes)
		free(known->membership);
	map_free(processes);
}

/* NULL if it cannot be read. */
static char *read_proc_file(pid_t pid, const char *name)
{
	_free_ char *path = xasprintf("/proc/%d/%s", pid_in_proc(pid), name);
	char *text = NULL;

	read_file_at(AT_FDCWD, path, PROC_FILE_LIMIT, &text, NULL);
	return text;
}

/* Completes the iterator's two records of a process. Returns false if it has ended meanwhile. */
static bool refresh(struct known_process *known, const struct record *resources, const struct record *usage)
{
	const struct resource_args *seen = &record_args(resources)->resources;
	uint64_t cpu_ns = record_args(usage)->usage.cpu_ns;
	bool is_stale = !known->read_ns || resources->time_ns - known->read_ns >= IDLE_REFRESH_NS;

	if ((is_stale || cpu_ns != known->cpu_ns) && !layout_totals(resources->pid, &known->resources))
		return false;
	if (is_stale || seen->cgroups != known->cgroups) {
		free(known->membership);
		known->membership = read_proc_file(resources->pid, "cgroup");
		known->read_ns = resources->time_ns;
	}
	known->cpu_ns = cpu_ns;
	known->cgroups = seen->cgroups;
	known->resources.pid = resources->pid;
	known->resources.mapped = seen->mapped;
	known->resources.mappings = seen->mappings;
	known->resources.descriptors = seen->descriptors;
	known->resources.descriptor_limit = seen->descriptor_limit;
	known->resources.threads = seen->threads;
	return known->membership != NULL;
}

static void add_process(struct poller *poller, struct map *earlier, const struct record *resources, record_list *out)
{
	const struct record *usage = record_after(resources);
	struct known_process *known = map_put(&poller->processes, resources->pid, NULL);
	struct known_process *before = map_get(earlier, resources->pid);
	struct record head = *resources;

	if (before && !known->membership)
		*known = TAKE(*before, (struct known_process){});
	if (!refresh(known, resources, usage))
		return;
	known->resources.cpu_cgroup = cgroups_read(&poller->cgroups, CONTROLLER_CPU, known->membership, out);
	known->resources.memory_cgroup = cgroups_read(&poller->cgroups, CONTROLLER_MEMORY, known->membership, out);
	head.args = EVENT_ARG_COUNT(PROCESS_RESOURCES);
	record_add(out, &head, &(union record_args){.PROCESS_RESOURCES = known->resources}, NULL);
	record_add_copy(out, usage);
	looks_see(&known->look, known->resources.anonymous + known->resources.swapped);
}

static bool has_peers(struct poller *poller)
{
	for (int i = 0; i < MAX_PEERS; i++)
		if (kernel_control(poller->kernel)->peer_tgids[i])
			return true;
	return false;
}

/* Lists the processes that are certain to be targets. While there are peers, only the prober can tell. */
static void visit_scope(struct poller *poller, record_list *records, pid_list *targets)
{
	pid_list pids = {};
	bool had_peers = has_peers(poller);
	bool is_listed = prober_try_list_processes(poller->prober, targets, &pids);

	VEC_FOREACH(pid, targets)
		vec_push(&pids, *pid);
	if (!is_listed || pids.count > FEW_PROCESSES) {
		kernel_visit(poller->kernel, VISIT_COUNT, -1, records);
		pids.count = 0;
	}
	VEC_FOREACH(pid, &pids) {
		_close_ int pidfd = proc_pidfd_open(*pid);

		if (pidfd >= 0)
			kernel_visit(poller->kernel, VISIT_COUNT, pidfd, records);
	}
	vec_free(&pids);
	if (had_peers || has_peers(poller))
		return;
	targets->count = 0;
	RECORD_FOREACH(record, records)
		if (record->type == EV_PROCESS_RESOURCES)
			vec_push(targets, (pid_t)record->pid);
}

static void begin_reading(struct poller *poller)
{
	_free_ char *mountinfo = NULL;

	poller->has_read = true;
	read_file_at(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &mountinfo, NULL);
	cgroups_init(&poller->cgroups, mountinfo ?: "");
	if (access("/proc/self/schedstat", F_OK) < 0)
		inbox_note(poller->inbox, NOTE_WARNING, ZONE_COUNTERS,
			   "this kernel does not count the time that threads wait for a CPU, so run delays are 0");
	if (access("/proc/self/io", F_OK) < 0)
		inbox_note(poller->inbox, NOTE_WARNING, ZONE_COUNTERS,
			   "this kernel does not count the bytes that processes read and write, so those are 0");
}

static uint64_t pause_after(const struct poller *poller, uint64_t reading_ns)
{
	if (!poller->is_watched)
		return reading_ns * PAUSE_PER_READING;
	return MIN(reading_ns * WATCHED_PAUSE_PER_READING,
		   MAX(WATCHED_PAUSE_NS, reading_ns * WATCHED_LEAST_PAUSE_PER_READING));
}

static void take_reading(struct poller *poller)
{
	record_list seen = {}, out = {};
	pid_list targets = {};

	poller->pause_ns = PERIOD_NS;
	if (!capture_state_is_recording(poller->state, ZONE_COUNTERS))
		return;
	bool is_first = !poller->has_read;

	if (is_first)
		begin_reading(poller);
	uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct map earlier = TAKE(poller->processes, MAP_OF(struct known_process));

	cgroups_next_round(&poller->cgroups);
	visit_scope(poller, &seen, &targets);
	uint64_t now_ns = kernel_now_ns();

	/* Threads come first, because some of their totals add up to their process's. */
	RECORD_FOREACH(record, &seen)
		if (record->type == EV_THREAD_COUNTERS)
			record_add_copy(&out, record);
	RECORD_FOREACH(record, &seen)
		if (record->type == EV_PROCESS_RESOURCES)
			add_process(poller, &earlier, record, &out);
	VEC_FOREACH(pid, &targets) {
		struct known_process *known = map_get(&poller->processes, *pid);

		if (known)
			known->is_target = true;
	}
	/* With one time, they keep this order. */
	RECORD_FOREACH(record, &out)
		((struct record *)record)->time_ns = now_ns;
	inbox_add_list(poller->inbox, &out);
	forget_processes(&earlier);
	vec_free(&targets);
	vec_free(&seen);
	vec_free(&out);
	/* The first has every thread in it, and says little of what the others will take. */
	if (!is_first)
		poller->pause_ns = MAX(PERIOD_NS, pause_after(poller, clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns));
}

static int most_urgent_first(const void *a, const void *b)
{
	const struct known_process *x = *(struct known_process *const *)a, *y = *(struct known_process *const *)b;

	return COMPARE(looks_urgency(&y->look), looks_urgency(&x->look)) ?: COMPARE(y->look.bytes, x->look.bytes);
}

static void look_at_layouts(struct poller *poller, bool is_last)
{
	VEC(struct known_process *) due = {};

	if (!capture_state_is_recording(poller->state, ZONE_COUNTERS) || poller->processes.count == 0)
		return;
	looks_begin_round(&poller->allowance, kernel_now_ns(), capture_state_limit(poller->state).ppm, is_last);
	MAP_FOREACH(struct known_process, known, &poller->processes)
		if (known->is_target && known->look.is_seen && looks_limit_ns(&poller->allowance, &known->look) > 0)
			vec_push(&due, known);
	vec_sort(&due, most_urgent_first);
	VEC_FOREACH(known, &due) {
		struct record head = {.type = EV_MEMORY_LAYOUT,
				      .pid = (*known)->resources.pid,
				      .cpu = RECORD_NO_CPU,
				      .args = EVENT_ARG_COUNT(MEMORY_LAYOUT)};
		uint64_t limit_ns = looks_limit_ns(&poller->allowance, &(*known)->look);
		union record_args args;

		if (limit_ns == 0)
			break;
		uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

		if (layout_look((pid_t)head.pid, limit_ns, &args.MEMORY_LAYOUT) == 0)
			inbox_add(poller->inbox, head, &args, NULL);
		looks_charge(&poller->allowance, &(*known)->look, limit_ns,
			     clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);
	}
	vec_free(&due);
}

static void *run(void *context)
{
	struct poller *poller = context;
	struct pollfd stop = {.fd = poller->stop_fd, .events = POLLIN};

	pthread_setname_np(pthread_self(), "tracerd-count");
	look_at_layouts(poller, false);
	while (poll(&stop, 1, (int)(poller->pause_ns / NS_PER_MS)) <= 0) {
		take_reading(poller);
		look_at_layouts(poller, false);
	}
	return NULL;
}

static void poller_free(struct poller *poller)
{
	cgroups_free(&poller->cgroups);
	forget_processes(&poller->processes);
	closep(&poller->stop_fd);
	free(poller);
}

int poller_start(struct kernel *kernel, struct capture_state *state, struct prober *prober, struct inbox *inbox,
		 bool is_watched, struct poller **result)
{
	int stop_fd = eventfd(0, EFD_CLOEXEC);

	if (stop_fd < 0)
		return -errno;
	struct poller *poller = xcalloc(1, sizeof(*poller));

	*poller = (struct poller){
		.kernel = kernel,
		.state = state,
		.prober = prober,
		.inbox = inbox,
		.processes = MAP_OF(struct known_process),
		.is_watched = is_watched,
		.stop_fd = stop_fd,
	};
	take_reading(poller);
	int r = -pthread_create(&poller->thread, NULL, run, poller);

	if (r < 0)
		poller_free(poller);
	else
		*result = poller;
	return r;
}

void poller_stop(struct poller *poller)
{
	if (!poller)
		return;
	eventfd_write(poller->stop_fd, 1);
	pthread_join(poller->thread, NULL);
	MAP_FOREACH(struct known_process, known, &poller->processes)
		known->read_ns = 0;
	take_reading(poller);
	look_at_layouts(poller, true);
	poller_free(poller);
}
