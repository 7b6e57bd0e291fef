#include "daemon/worker/attach/prober.h"

#include <sched.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "daemon/worker/attach/attacher.h"
#include "daemon/worker/clock.h"

/* Past this, a new notice is dropped with a warning. */
#define MAX_NOTICE_BYTES (8 * MIB)
/* What a process may ask for thousands of times a second is put off for this long, and done once. */
#define CHORE_DELAY_NS (100 * NS_PER_MS)
#define LOOK_PERIOD_NS NS_PER_SEC
/* Each attach holds up every fork on the machine. While processes end this often, a new one must last to be probed. */
#define STORM_END_NS (20 * NS_PER_MS)
#define STORM_ENDS 20UL

struct prober {
	pthread_mutex_t lock; /* of all but the notices */
	struct attacher attacher;
	struct map processes;
	uint64_t cpu_ns;
	atomic_uint urgent; /* callers that wait for the lock to take probes out */
	bool look_again;
	uint64_t looked_ns;

	pthread_mutex_t notice_lock;
	pthread_cond_t noticed;
	record_list notices;
	bool stopping;
	pthread_t thread;
	uint64_t calm_ns;       /* each end of a process puts it STORM_END_NS later */
	uint64_t chores_due_ns; /* the thread's own; 0 if there are none */
};

/* What a batch of notices asks for one process. */
struct need {
	struct sync_reason reason;
	bool adopt, ended;
};

static struct probed_process *process_of(struct prober *prober, pid_t pid)
{
	struct probed_process *process = map_put(&prober->processes, pid, NULL);

	if (!process->pid)
		process->pid = process->anchor = pid;
	return process;
}

/* In every process: the kernel heeds a return probe wherever its site has a breakpoint, whoever's that is. */
static void check_signal_stacks(struct prober *prober)
{
	struct attacher *attacher = &prober->attacher;
	uint32_t pid = kernel_control(attacher->config.kernel)->signal_stack_pid;

	if (!pid || !attacher->config.return_probes)
		return;
	attacher->config.return_probes = false;
	attacher_replace_returns(attacher, &attacher->everyone);
	MAP_FOREACH(struct probed_process, process, &prober->processes)
		attacher_replace_returns(attacher, process);
	links_wait();
	inbox_note(attacher->config.inbox, NOTE_PROBE, ZONE_PROCESS,
		   "return probes are off, so calls cost more: pid %u may handle signals on a stack of their own", pid);
}

static void forget(struct prober *prober, pid_t pid)
{
	struct probed_process *process = map_get(&prober->processes, pid);

	/* What was put off becomes a gap. */
	if (process && process->put_off_ns)
		attacher_sync(&prober->attacher, process, (struct sync_reason){process->put_off_ns});
	if (process)
		attacher_forget(&prober->attacher, process);
	map_remove(&prober->processes, pid);
}

/* With a time, the records are put there and not at the moment of the visit. */
static int visit(struct prober *prober, enum visit job, int pidfd, uint64_t time_ns)
{
	record_list records = {};
	int r = kernel_visit(prober->attacher.config.kernel, job, pidfd, &records);

	RECORD_FOREACH(record, &records) {
		if (time_ns)
			((struct record *)record)->time_ns = time_ns;
		if (record->type == RECORD_THREAD)
			process_of(prober, record->pid);
	}
	inbox_add_list(prober->attacher.config.inbox, &records);
	vec_free(&records);
	check_signal_stacks(prober);
	return r;
}

static void visit_pid(struct prober *prober, enum visit job, pid_t pid, uint64_t time_ns)
{
	_close_ int pidfd = proc_pidfd_open(pid);

	if (pidfd >= 0)
		visit(prober, job, pidfd, time_ns);
}

/* exec by another thread than the first gives the process a new first thread, to which no link is tied. */
static void note_exec(struct prober *prober, struct probed_process *process)
{
	if (kernel_take_new_leader(prober->attacher.config.kernel, process->pid)) {
		attacher_detach(process, ZONES_UPROBE);
		/* Until they are out, they still fire at the breakpoints of the new ones. */
		links_wait();
		process->anchor = process->pid;
	}
	process->seen = false;
}

static void check_missed(struct prober *prober, const struct record *record)
{
	struct mapping mapping;
	const struct mapped_file *file = files_get_recorded(prober->attacher.config.files, record, &mapping);

	attacher_check_missed(&prober->attacher, process_of(prober, record->pid), file, record->time_ns);
	free(mapping.path);
}

static void plan_chores(struct prober *prober)
{
	prober->chores_due_ns = prober->chores_due_ns ?: clock_ns(CLOCK_MONOTONIC) + CHORE_DELAY_NS;
}

static void take_advice(struct prober *prober, struct probed_process *process, const struct record *record)
{
	enum advice advice = record_args(record)->advice.kind;

	if (advice == ADVICE_LOOK_AGAIN) {
		prober->look_again = true;
		plan_chores(prober);
	}
	if (advice == ADVICE_SIGNAL_STACK)
		check_signal_stacks(prober);
	if (advice == ADVICE_SIGNAL_STACK || !process)
		return;
	process->has_stray_child |= advice == ADVICE_STRAY_CHILD;
	process->has_missed_name |= advice == ADVICE_MISSED_NAME;
	if (advice == ADVICE_NEW_CODE && !process->put_off_ns)
		process->put_off_ns = record->args > 1 ? record_args(record)->advice.since_ns : record->time_ns;
	plan_chores(prober);
}

static void look_at_threads(struct prober *prober)
{
	if (kernel_now_ns() < prober->looked_ns + LOOK_PERIOD_NS) {
		plan_chores(prober);
		return;
	}
	kernel_control(prober->attacher.config.kernel)->epoch++;
	MAP_FOREACH(struct probed_process, process, &prober->processes)
		visit_pid(prober, VISIT_SNAPSHOT, process->pid, 0);
	prober->look_again = false;
	prober->looked_ns = kernel_now_ns();
}

static void do_chores(struct prober *prober)
{
	prober->chores_due_ns = 0;
	pthread_mutex_lock(&prober->lock);
	MAP_FOREACH(struct probed_process, process, &prober->processes) {
		if (TAKE(process->has_stray_child, false))
			attacher_sweep(&prober->attacher, process);
		if (TAKE(process->has_missed_name, false))
			visit_pid(prober, VISIT_NAME, process->pid, 0);
		if (process->put_off_ns)
			attacher_sync(&prober->attacher, process,
				      (struct sync_reason){TAKE(process->put_off_ns, 0), .all_images = true,
							   .may_have_unmapped = !kernel_reports_images(
								   prober->attacher.config.kernel)});
	}
	if (prober->look_again)
		look_at_threads(prober);
	pthread_mutex_unlock(&prober->lock);
}

static void gather(struct prober *prober, const struct record *record, struct map *needs)
{
	const union record_args *args = record_args(record);
	struct probed_process *known = map_get(&prober->processes, record->pid);

	if (record->type == RECORD_ADVICE && args->advice.kind != ADVICE_MISSED_CODE) {
		take_advice(prober, known, record);
		return;
	}
	bool is_anchor = known && ((pid_t)record->tid == known->anchor || (pid_t)record->tid == known->former_anchor);

	/* Probes need another anchor only if the program goes on without this one. */
	if (record->type == RECORD_THREAD_EXIT && !args->exit.is_last && (!is_anchor || args->exit.ends_all))
		return;
	struct need *need = map_put(needs, record->pid, NULL);

	if (record->type == RECORD_THREAD_EXIT && args->exit.is_last) {
		need->ended = true;
		prober->calm_ns = MAX(prober->calm_ns, record->time_ns) + STORM_END_NS;
		prober->calm_ns = MIN(prober->calm_ns, record->time_ns + 2 * STORM_ENDS * STORM_END_NS);
		return;
	}
	need->reason.since_ns = need->reason.since_ns ?: record->time_ns;
	if (record->type == RECORD_THREAD) {
		/* An id that is used again within one batch. */
		if (need->ended)
			forget(prober, record->pid);
		need->ended = false;
		need->adopt |= args->thread.origin == ORIGIN_JOINED;
		need->reason.all_images |= need->adopt;
	} else if (record->type == EV_PROCESS_EXEC) {
		note_exec(prober, process_of(prober, record->pid));
		need->reason.all_images = true;
	} else if (record->type == RECORD_ADVICE) {
		need->reason.all_images = need->reason.may_have_unmapped = true;
	}
}

static bool put_off(struct prober *prober, struct probed_process *process, uint64_t since_ns)
{
	if (prober->calm_ns < since_ns + STORM_ENDS * STORM_END_NS || process->seen || process->attachments.count ||
	    prober->attacher.config.whole_system || !(prober->attacher.zones & ZONES_UPROBE))
		return false;
	process->put_off_ns = process->put_off_ns ?: since_ns;
	plan_chores(prober);
	return true;
}

static void serve(struct prober *prober, pid_t pid, const struct need *need)
{
	if (need->reason.since_ns && !need->adopt && put_off(prober, process_of(prober, pid), need->reason.since_ns))
		return;
	if (need->adopt)
		visit_pid(prober, VISIT_ADOPT, pid, 0);
	if (need->reason.since_ns)
		attacher_sync(&prober->attacher, process_of(prober, pid), need->reason);
	if (need->adopt)
		visit_pid(prober, VISIT_SNAPSHOT, pid, 0);
}

static void handle_notices(struct prober *prober, const record_list *notices)
{
	struct map needs = MAP_OF(struct need);

	pthread_mutex_lock(&prober->lock);
	RECORD_FOREACH(record, notices)
		gather(prober, record, &needs);
	MAP_FOREACH(struct need, need, &needs) {
		serve(prober, map_key(need), need);
		/* Shedding a zone must not wait for the whole batch. */
		pthread_mutex_unlock(&prober->lock);
		while (prober->urgent)
			sched_yield();
		pthread_mutex_lock(&prober->lock);
	}
	RECORD_FOREACH(record, notices)
		if (record->type == RECORD_MAP)
			check_missed(prober, record);
	MAP_FOREACH(struct need, need, &needs)
		if (need->ended)
			forget(prober, map_key(need));
	pthread_mutex_unlock(&prober->lock);
	map_free(&needs);
}

static void *run(void *context)
{
	struct prober *prober = context;

	pthread_mutex_lock(&prober->notice_lock);
	while (!prober->stopping || prober->notices.count) {
		record_list notices = TAKE(prober->notices, (record_list){});
		uint64_t due_ns = prober->chores_due_ns ?: UINT64_MAX;
		bool chores_are_due = clock_ns(CLOCK_MONOTONIC) >= due_ns;

		if (notices.count == 0 && !chores_are_due) {
			pthread_cond_clockwait(&prober->noticed, &prober->notice_lock, CLOCK_MONOTONIC,
					       &(struct timespec){due_ns / NS_PER_SEC, due_ns % NS_PER_SEC});
			continue;
		}
		pthread_mutex_unlock(&prober->notice_lock);
		handle_notices(prober, &notices);
		if (chores_are_due)
			do_chores(prober);
		vec_free(&notices);
		pthread_mutex_lock(&prober->notice_lock);
	}
	pthread_mutex_unlock(&prober->notice_lock);
	return NULL;
}

static bool concerns_probes(const struct record *record)
{
	const union record_args *args = record_args(record);
	bool held = record->marks & RECORD_HELD;

	switch (record->type) {
	case RECORD_THREAD:
		return (args->thread.origin == ORIGIN_FORK && !held) || args->thread.origin == ORIGIN_JOINED;
	case RECORD_THREAD_EXIT:
	case RECORD_ADVICE:
		return true;
	case EV_PROCESS_EXEC:
	case RECORD_MAP:
		return !held;
	default:
		return false;
	}
}

void prober_notify(struct prober *prober, const struct record *record)
{
	if (!concerns_probes(record))
		return;
	pthread_mutex_lock(&prober->notice_lock);
	bool room = prober->notices.count < MAX_NOTICE_BYTES;

	if (room && !prober->stopping)
		record_add_copy(&prober->notices, record);
	pthread_cond_signal(&prober->noticed);
	pthread_mutex_unlock(&prober->notice_lock);
	if (!room && record->type != RECORD_THREAD_EXIT && record->type != RECORD_ADVICE)
		inbox_note(prober->attacher.config.inbox, NOTE_WARNING, ZONE_PROCESS,
			   "processes came faster than they could be probed: some have no library calls or stacks");
}

void prober_look_again(struct prober *prober)
{
	record_list advice = {};

	record_add(&advice, &(struct record){.type = RECORD_ADVICE, .args = 1},
		   &(union record_args){.advice.kind = ADVICE_LOOK_AGAIN}, NULL);
	RECORD_FOREACH(record, &advice)
		prober_notify(prober, record);
	vec_free(&advice);
}

/* Under the lock until the probes are out, those of processes that have ended too, so that a held process waits. */
static void drop_changed_files(void *context)
{
	struct prober *prober = context;
	struct attacher *attacher = &prober->attacher;
	struct sync_reason reason = {kernel_now_ns()};
	bool all;

	pthread_mutex_lock(&prober->lock);
	all = attacher_drop_changed(attacher, &attacher->everyone);
	MAP_FOREACH(struct probed_process, process, &prober->processes)
		process->lost_a_file = attacher_drop_changed(attacher, process) || all;
	links_wait();
	MAP_FOREACH(struct probed_process, process, &prober->processes)
		if (process->lost_a_file)
			attacher_sync(&prober->attacher, process, reason);
	pthread_mutex_unlock(&prober->lock);
}

int prober_new(const struct prober_config *config, struct prober **result)
{
	struct prober *prober = xcalloc(1, sizeof(*prober));

	prober->processes = MAP_OF(struct probed_process);
	kernel_control(config->kernel)->epoch = 1;
	attacher_init(&prober->attacher, config);
	prober->attacher.rewrites = rewrites_new(drop_changed_files, prober);
	int r = pthread_create(&prober->thread, NULL, run, prober);

	if (r != 0) {
		rewrites_free(prober->attacher.rewrites);
		free(prober);
		return -r;
	}
	*result = prober;
	return 0;
}

void prober_stop(struct prober *prober)
{
	pthread_mutex_lock(&prober->notice_lock);
	bool running = !prober->stopping;

	prober->stopping = true;
	pthread_cond_signal(&prober->noticed);
	pthread_mutex_unlock(&prober->notice_lock);
	if (!running)
		return;
	pthread_join(prober->thread, NULL);
	pthread_mutex_lock(&prober->lock);
	attacher_check_choices(&prober->attacher, prober->attacher.asked_zones, NULL);
	pthread_mutex_unlock(&prober->lock);
}

void prober_free(struct prober *prober)
{
	if (!prober)
		return;
	prober_stop(prober);
	rewrites_free(prober->attacher.rewrites);
	MAP_FOREACH(struct probed_process, process, &prober->processes)
		attacher_forget(&prober->attacher, process);
	map_free(&prober->processes);
	attacher_free(&prober->attacher);
	free(prober);
}

static int adopt_locked(struct prober *prober, int pidfd, struct error *error)
{
	int pid = pidfd < 0 ? 0 : proc_pid_of(pidfd), r = MIN(pid, 0);

	/* Twice, for a thread that was made while the first visit was on its way. */
	for (int pass = 0; pass < 2 && r == 0; pass++)
		r = visit(prober, pidfd < 0 ? VISIT_ADOPT_MATCHING : VISIT_ADOPT, pidfd, 0);
	if (r == 0 && pidfd >= 0)
		r = attacher_sync(&prober->attacher, process_of(prober, pid), (struct sync_reason){.all_images = true});
	if (r == 0 && pidfd < 0)
		MAP_FOREACH(struct probed_process, process, &prober->processes)
			attacher_sync(&prober->attacher, process, (struct sync_reason){.all_images = true});
	if (pid < 0 && !proc_has_ended(pidfd))
		return error_set(error, ESRCH,
				 "the target is outside tracerd's PID namespace: run tracerd where it can be seen");
	if (r == -ESRCH || (pidfd >= 0 && proc_has_ended(pidfd)))
		return error_set(error, ESRCH, "the target ended before the capture began");
	if (r < 0)
		return error_set(error, r, "cannot look into pid %d: %m. Run `tracectl doctor`", pid);
	return 0;
}

int prober_adopt(struct prober *prober, int pidfd, struct error *error)
{
	pthread_mutex_lock(&prober->lock);
	int r = adopt_locked(prober, pidfd, error);

	pthread_mutex_unlock(&prober->lock);
	return r;
}

int prober_await(struct prober *prober, int pidfd)
{
	pthread_mutex_lock(&prober->lock);
	int r = visit(prober, VISIT_AWAIT, pidfd, 0);

	pthread_mutex_unlock(&prober->lock);
	return r;
}

void prober_begin(struct prober *prober, uint64_t start_ns)
{
	pthread_mutex_lock(&prober->lock);
	prober->attacher.begun = true;
	MAP_FOREACH(struct probed_process, process, &prober->processes)
		visit_pid(prober, VISIT_SNAPSHOT, process->pid, start_ns - 1);
	pthread_mutex_unlock(&prober->lock);
}

int prober_hold(struct prober *prober, int pidfd, bool has_execed)
{
	int pid = proc_pid_of(pidfd);

	if (pid < 0)
		return pid;
	pthread_mutex_lock(&prober->lock);
	struct probed_process *process = process_of(prober, pid);
	struct kernel *kernel = prober->attacher.config.kernel;

	/* The hook that would have adopted the command has not loaded. */
	if (has_execed && TAKE(kernel_control(kernel)->awaited_tgid, 0))
		visit(prober, VISIT_ADOPT, pidfd, 0);
	if (has_execed)
		note_exec(prober, process);
	int r = attacher_sync(&prober->attacher, process,
			      (struct sync_reason){.all_images = has_execed || !kernel_reports_images(kernel)});

	pthread_mutex_unlock(&prober->lock);
	return r;
}

void prober_allow_return_probes(struct prober *prober)
{
	pthread_mutex_lock(&prober->lock);
	prober->attacher.config.return_probes = !kernel_control(prober->attacher.config.kernel)->signal_stack_pid;
	pthread_mutex_unlock(&prober->lock);
}

void prober_set_zones(struct prober *prober, uint32_t zones)
{
	prober->urgent++;
	pthread_mutex_lock(&prober->lock);
	prober->urgent--;
	uint32_t more = zones & ~prober->attacher.zones;

	/* Probes that are on their way out would fire beside the new ones. */
	if (more & prober->attacher.asked_zones & ZONES_UPROBE)
		links_wait();
	prober->attacher.zones = zones;
	prober->attacher.asked_zones |= zones;
	attacher_detach(&prober->attacher.everyone, ~zones);
	MAP_FOREACH(struct probed_process, process, &prober->processes) {
		attacher_detach(process, ~zones);
		if (more)
			attacher_sync(&prober->attacher, process, (struct sync_reason){});
	}
	pthread_mutex_unlock(&prober->lock);
}

int prober_check_choices(struct prober *prober, struct error *error)
{
	pthread_mutex_lock(&prober->lock);
	int r = attacher_check_choices(&prober->attacher, prober->attacher.zones, error);

	pthread_mutex_unlock(&prober->lock);
	return r;
}

bool prober_zone_failed(struct prober *prober, enum zone zone, struct error *why)
{
	bool failed = prober->attacher.failed_zones & ~prober->attacher.working_zones & ZONE_BIT(zone);

	if (failed)
		*why = prober->attacher.failures[zone];
	return failed;
}

uint64_t prober_cpu_ns(struct prober *prober, bool *lags)
{
	struct timespec used;
	clockid_t clock;

	*lags = pthread_mutex_trylock(&prober->lock) != 0;
	if (*lags)
		return prober->cpu_ns;
	MAP_FOREACH(struct probed_process, process, &prober->processes) {
		if (clock_getcpuclockid(process->pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
			continue;
		uint64_t used_ns = used.tv_sec * NS_PER_SEC + used.tv_nsec;

		if (process->cpu_ns && used_ns > process->cpu_ns)
			prober->cpu_ns += used_ns - process->cpu_ns;
		process->cpu_ns = used_ns;
	}
	pthread_mutex_unlock(&prober->lock);
	return prober->cpu_ns;
}
