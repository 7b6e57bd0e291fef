#include "daemon/worker/capture.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>

#include "daemon/worker/budget/calibration.h"
#include "daemon/worker/budget/governor.h"
#include "daemon/worker/clock.h"
#include "daemon/worker/counters/poller.h"
#include "daemon/worker/descendants.h"
#include "daemon/worker/identity.h"
#include "daemon/worker/runtimes/runtime.h"
#include "daemon/worker/stream/stream.h"

/* Under an overhead limit up to this one, events cannot flood the rings for long. */
#define FEW_EVENTS_PPM 20000

struct capture {
	const struct settings *settings;
	struct trace_info info;
	struct notifier notifier;
	struct inbox inbox;
	struct kernel *kernel;
	struct rings rings;
	struct files *files;
	struct prober *prober;
	struct drain *drain;
	struct open_waits *open_waits;
	struct lookups *lookups;
	struct capture_state *state;
	struct zone_switcher switcher;
	struct spooler *spooler;
	struct stream *stream;
	struct governor *governor;
	struct poller *poller;
	struct peers *peers; /* NULL if none are wanted */
	uint64_t began_ns;
	unsigned descendants; /* that were there at the start */
	bool stopped;
};

static void prepare_process(void)
{
	/* Chunks and compressed frames come and go all the time, and are not to be faulted in anew each time. */
	mallopt(M_MMAP_THRESHOLD, 2 * MIB);
	mallopt(M_TRIM_THRESHOLD, 16 * MIB);
}

static int aim_at_cgroup(struct capture *capture, int cgroup_fd, struct error *error)
{
	struct stat cgroup;

	if (fstat(cgroup_fd, &cgroup) < 0)
		return error_set(error, errno, "cannot look at the cgroup: %m");
	capture_state_set_cgroup(capture->state, cgroup.st_ino);
	return 0;
}

static int thread_failure(int result, struct error *error)
{
	return result < 0 ? error_set(error, result, "cannot start the capture's threads: %m") : 0;
}

static bool holds_all(const struct settings *settings)
{
	return (settings->zones & ZONES_UPROBE) && settings->children == CHILDREN_EXACT;
}

/* The runtimes whose walkers are loaded from the start. Any other is added when it turns up, and only a process that is
 * held waits for that. So all are loaded if new processes are to be expected that are not held, or if their wait would
 * count against a limit. */
static uint32_t first_runtimes(struct capture *capture, const struct capture_config *config)
{
	uint32_t parts = 0;

	if (config->scope == SCOPE_COMMAND)
		return holds_all(config->settings) && !config->settings->max_overhead_ppm ? 0 : PARTS_OF_RUNTIMES;
	if (config->scope != SCOPE_PROCESSES)
		return PARTS_OF_RUNTIMES;
	for (size_t i = 0; i < config->pidfd_count; i++)
		parts |= PART_OF_RUNTIME(runtime_kind_of(capture->files, proc_pid_of(config->pidfds[i])));
	return parts & PARTS_OF_RUNTIMES;
}

/* The first capture has all the room. Those beside it do with less if they can have only few events. */
static bool is_frugal(const struct capture_config *config)
{
	const struct settings *settings = config->settings;

	return config->has_company && config->scope != SCOPE_SYSTEM && config->scope != SCOPE_COMMAND &&
	       settings->max_overhead_ppm && settings->max_overhead_ppm <= FEW_EVENTS_PPM && !settings->buffer_bytes &&
	       settings->rate <= 1 && !(settings->zones & ZONES_CHOSEN);
}

static int load(struct capture *capture, const struct capture_config *config, struct error *error)
{
	static const enum scope scopes[] = {
		[SCOPE_COMM] = SCOPE_IS_COMM, [SCOPE_CGROUP] = SCOPE_IS_CGROUP, [SCOPE_SYSTEM] = SCOPE_IS_SYSTEM};
	const struct settings *settings = config->settings;
	struct kernel_config kernel = {
		.zones = settings->zones,
		.stacks = settings->stacks,
		.runtimes = first_runtimes(capture, config),
		.sample_hz = settings->frequency_hz,
		.ring_bytes = settings->buffer_bytes,
		.is_frugal = is_frugal(config),
		.has_limit = settings->max_overhead_ppm,
		.scope = scopes[config->scope],
		.return_probes = settings->return_probes == RETURN_PROBES_ON,
		.watches = settings->watches.count > 0,
		.is_command = config->scope == SCOPE_COMMAND,
	};
	int r = kernel_load(&kernel, &capture->kernel, error);

	if (r < 0)
		return r;
	capture->state = capture_state_new(kernel_control(capture->kernel), &capture->inbox, &capture->notifier);
	capture_state_set_scope(capture->state, settings, config->comm);
	if (config->scope == SCOPE_CGROUP && aim_at_cgroup(capture, config->cgroup_fd, error) < 0)
		return -EBADF;
	r = rings_open(&capture->rings, capture->kernel, error);
	if (r < 0)
		return r;
	calibration_record_costs(capture->kernel);
	r = prober_new(&(struct prober_config){.kernel = capture->kernel,
					       .state = capture->state,
					       .files = capture->files,
					       .inbox = &capture->inbox,
					       .settings = settings,
					       .whole_system = config->scope == SCOPE_SYSTEM},
		       &capture->prober);
	if (r < 0)
		return thread_failure(r, error);
	capture->open_waits = open_waits_new(capture->kernel, capture->prober, &capture->inbox);
	if (settings->max_overhead_ppm)
		open_waits_prepare(capture->open_waits);
	capture->switcher = (struct zone_switcher){.kernel = capture->kernel,
						   .prober = capture->prober,
						   .inbox = &capture->inbox,
						   .state = capture->state,
						   .whole_system = config->scope == SCOPE_SYSTEM};
	r = drain_start(&capture->rings, capture->kernel, capture->state, &capture->inbox, capture->prober,
			&capture->drain);
	return thread_failure(r, error);
}

/* A capture that could record none of the zones that were asked for is not worth having. */
static int check_zones(struct capture *capture, struct error *error)
{
	uint32_t asked = capture->settings->zones & ~ZONE_BIT(ZONE_PROCESS);
	struct error why;

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		if ((asked & ZONE_BIT(zone)) && !capture_state_has_failed(capture->state, zone, &why))
			return 0;
	return asked ? error_set(error, EOPNOTSUPP, "%s", why.text) : 0;
}

static int adopt_targets(struct capture *capture, const struct capture_config *config, struct error *error)
{
	int r = 0;

	if (config->scope == SCOPE_COMMAND) {
		r = prober_await(capture->prober, config->pidfds[0]);
		return r < 0 ? error_set(error, r, "cannot watch for the command to begin: %m") : 0;
	}
	if (config->scope != SCOPE_PROCESSES)
		return prober_adopt(capture->prober, -1, error);
	for (size_t i = 0; i < config->pidfd_count && r == 0; i++)
		r = prober_adopt(capture->prober, config->pidfds[i], error);
	if (r < 0)
		return r;
	if (config->settings->children != CHILDREN_NONE)
		capture->descendants = descendants_adopt(capture->prober, &capture->inbox, config->pidfds,
							 config->pidfd_count, config->client_pid);
	r = prober_check_choices(capture->prober, error);
	if (r < 0)
		return r;
	return check_zones(capture, error);
}

static void describe(struct capture *capture, const struct capture_config *config)
{
	struct trace_info *info = &capture->info;
	struct utsname system;

	uname(&system);
	if (getrandom(&info->uid, sizeof(info->uid), GRND_INSECURE) != sizeof(info->uid))
		info->uid = clock_ns(CLOCK_REALTIME);
	identity_fill(info, config);
	snprintf(info->name, sizeof(info->name), "%s", config->settings->name);
	if (capture->descendants)
		snprintf(info->target, sizeof(info->target), "%s and %u descendant%s", config->target,
			 capture->descendants, capture->descendants == 1 ? "" : "s");
	else
		snprintf(info->target, sizeof(info->target), "%s", config->target);
	snprintf(info->host, sizeof(info->host), "%s", system.nodename);
	snprintf(info->kernel, sizeof(info->kernel), "%s", system.release);
	kernel_cpus(capture->kernel, &info->cpu_count);
	info->boottime_ns = kernel_now_ns();
	capture->began_ns = clock_ns(CLOCK_BOOTTIME); /* not the kernel's, in a time namespace */
	info->monotonic_ns = clock_ns(CLOCK_MONOTONIC);
	info->realtime_ns = clock_ns(CLOCK_REALTIME);
}

static int begin(struct capture *capture, const struct capture_config *config, struct error *error)
{
	bool ends_with_target = config->scope == SCOPE_PROCESSES || config->scope == SCOPE_COMMAND;
	uint64_t origin_ns;
	int r;

	prober_await_walkers(capture->prober);
	capture->governor = governor_new(&capture->switcher, &capture->notifier, capture->files, config->settings);
	governor_try_zones(capture->governor);
	/* A switch during those trials was not recorded, so the first look must not pass over its thread. */
	capture_state_next_epoch(capture->state);
	describe(capture, config);
	origin_ns = capture->info.boottime_ns;
	zone_switcher_apply(&capture->switcher, config->settings, &(setting_list){}, origin_ns - 2);
	prober_begin(capture->prober, origin_ns);
	r = poller_start(capture->kernel, capture->state, capture->prober, &capture->inbox, config->is_watched,
			 &capture->poller);
	if (r < 0)
		return thread_failure(r, error);
	r = governor_start(capture->governor, config->pidfds, ends_with_target ? config->pidfd_count : 0);
	if (r < 0)
		return thread_failure(r, error);
	if ((r = spooler_open(config, &capture->info, &capture->notifier, &capture->spooler, error)) < 0)
		return r;
	r = lookups_start(capture->kernel, &capture->lookups);
	if (r < 0)
		return thread_failure(r, error);
	if (config->settings->peers)
		capture->peers = peers_new(capture->prober, &capture->inbox, &capture->notifier, config->client_pid);
	drain_release(capture->drain);
	r = stream_start(&(struct translator_config){.settings = config->settings,
						     .info = &capture->info,
						     .origin_ns = origin_ns,
						     .kernel = capture->kernel,
						     .peers = capture->peers,
						     .files = capture->files,
						     .inbox = &capture->inbox,
						     .spooler = capture->spooler,
						     .lookups = capture->lookups,
						     .notifier = &capture->notifier},
			 capture->drain, capture->open_waits, &capture->stream);
	if (r == 0 && config->scope != SCOPE_COMMAND)
		governor_await_verdict(capture->governor);
	return thread_failure(r, error);
}

static int start(struct capture *capture, const struct capture_config *config, struct error *error)
{
	capture->notifier.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (capture->notifier.fd < 0)
		return thread_failure(-errno, error);
	int r = load(capture, config, error);

	if (r < 0)
		return r;
	bool has_trial = config->scope != SCOPE_COMMAND && prober_can_burst(capture->prober);

	r = zone_switcher_prepare(&capture->switcher, config->settings, &(setting_list){}, has_trial ? ZONES_UPROBE : 0,
				  error);
	if (r < 0)
		return r;
	r = check_zones(capture, error);
	if (r < 0)
		return r;
	r = adopt_targets(capture, config, error);
	if (r < 0)
		return r;
	return begin(capture, config, error);
}

int capture_start(const struct capture_config *config, struct capture **result, struct error *error)
{
	struct capture *capture = xcalloc(1, sizeof(*capture));
	int r;

	prepare_process();
	capture->settings = config->settings;
	capture->files = files_new();
	r = start(capture, config, error);
	if (r < 0)
		capture_free(capture);
	else
		*result = capture;
	/* The kernel's types and libbpf's work are most of the heap so far, and lie beneath what is kept. */
	malloc_trim(0);
	return r;
}

uint64_t capture_began_ns(const struct capture *capture)
{
	return capture->began_ns;
}

int capture_notify_fd(const struct capture *capture)
{
	return capture->notifier.fd;
}

unsigned capture_take_notifications(struct capture *capture)
{
	eventfd_t count;

	eventfd_read(capture->notifier.fd, &count);
	unsigned bits = atomic_exchange(&capture->notifier.bits, 0);

	if (bits & CAPTURE_NOTIFY_PEER)
		peers_serve(capture->peers);
	return bits;
}

void capture_status(struct capture *capture, struct capture_status *status)
{
	struct cost cost = governor_cost(capture->governor);

	spooler_progress(capture->spooler, &status->progress);
	status->progress.cost_ppm = cost.total_ppm;
	status->others_cost_ppm = cost.others_ppm;
	status->long_wait_ns = capture_state_long_wait_ns(capture->state);
	status->oom_kill = notifier_oom_kill(&capture->notifier);
	stream_counts(capture->stream, &status->processes, &status->threads);
	capture_state_status(capture->state, status->zones);
}

int capture_hold(struct capture *capture, int pidfd, enum hold_point point)
{
	return prober_hold(capture->prober, pidfd, point == HOLD_EXEC);
}

void capture_set_shared_cost(struct capture *capture, uint32_t cost_ppm)
{
	governor_set_shared_cost(capture->governor, cost_ppm);
}

int capture_set(struct capture *capture, const struct settings *settings, const setting_list *changes,
		struct error *error)
{
	int r = zone_switcher_prepare(&capture->switcher, settings, changes, 0, error);

	if (r < 0)
		return r;
	if (settings->max_overhead_ppm)
		open_waits_prepare(capture->open_waits);
	zone_switcher_apply(&capture->switcher, settings, changes, 0);
	return 0;
}

int capture_set_cgroup(struct capture *capture, int cgroup_fd, struct error *error)
{
	inbox_note(&capture->inbox, NOTE_WARNING, ZONE_PROCESS,
		   "the cgroup was recreated, as when a unit restarts: its first moments are not recorded");
	int r = aim_at_cgroup(capture, cgroup_fd, error);

	if (r < 0)
		return r;
	return prober_adopt(capture->prober, -1, error);
}

void capture_resync(struct capture *capture)
{
	inbox_add(&capture->inbox, (struct record){.type = RECORD_CUT}, NULL, NULL);
}

void capture_mark(struct capture *capture, const char *text, bool baseline)
{
	INBOX_ADD_EVENT(&capture->inbox, MARK, text, .baseline = baseline);
}

int capture_snapshot(struct capture *capture, int dir_fd, const char *name, struct error *error)
{
	stream_sync(capture->stream, RECORD_CUT);
	return spooler_snapshot(capture->spooler, dir_fd, name, governor_cost(capture->governor).total_ppm, error);
}

int capture_read_history(struct capture *capture, history_reader *each, void *context)
{
	stream_sync(capture->stream, RECORD_CUT);
	return spooler_read_history(capture->spooler, each, context);
}

void capture_settle(struct capture *capture)
{
	if (capture->settings->ring_ns)
		stream_sync(capture->stream, RECORD_SETTLE);
}

int capture_stop(struct capture *capture, const char *reason, struct error *error)
{
	struct trace_progress ending;

	if (!capture->stopped) {
		capture->stopped = true;
		open_waits_look(capture->open_waits);
		poller_stop(TAKE_PTR(capture->poller));
		governor_check_descriptors(capture->governor);
		zone_switcher_stop(&capture->switcher);
		uint64_t end_ns = kernel_now_ns();

		notifier_end(&capture->notifier, 0, "%s", reason);
		governor_stop(capture->governor);
		drain_flush(capture->drain);
		prober_stop(capture->prober);
		zone_switcher_tick(&capture->switcher);
		stream_stop(capture->stream, end_ns);
		spooler_close(capture->spooler, governor_cost(capture->governor).total_ppm);
	}
	int r = notifier_ending(&capture->notifier, &ending);

	if (r < 0)
		return error_set(error, r, "%s", ending.end_reason);
	/* Until its end, a command might have loaded or started what was asked for. */
	return capture->settings->target.kind == TARGET_COMMAND ? prober_check_choices(capture->prober, error) : 0;
}

void capture_free(struct capture *capture)
{
	if (capture->stream)
		capture_stop(capture, "stopped", NULL);
	poller_stop(capture->poller);
	if (capture->prober)
		zone_switcher_stop(&capture->switcher);
	governor_free(capture->governor);
	stream_free(capture->stream);
	peers_free(capture->peers);
	lookups_free(capture->lookups);
	open_waits_free(capture->open_waits);
	spooler_free(capture->spooler);
	drain_free(capture->drain);
	prober_free(capture->prober);
	rings_close(&capture->rings);
	capture_state_free(capture->state);
	kernel_free(capture->kernel);
	links_wait();
	files_free(capture->files);
	vec_free(&capture->inbox.records);
	closep(&capture->notifier.fd);
	free(capture);
}
