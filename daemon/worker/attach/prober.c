#include "daemon/worker/attach/prober.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "daemon/log.h"
#include "daemon/worker/attach/attacher.h"
#include "daemon/worker/attach/debug_log.h"
#include "daemon/worker/attach/notice_queue.h"
#include "daemon/worker/clock.h"
#include "daemon/worker/load/walkers.h"
#include "daemon/worker/runtimes/runtime.h"

#define DROP_PERIOD_NS (250 * NS_PER_MS)

struct prober {
	struct notice_queue queue;
	pthread_t thread;
	struct walkers *walkers;
	atomic_uint urgent; /* callers that wait for the lock to take probes out */

	pthread_mutex_t lock; /* of what follows; capture_state.h has the order of locks */
	struct attacher attacher;
	struct policy policy;
	pid_t peer_waiter; /* the argument of VISIT_ADOPT_PEER */
};

/* In every process: the kernel heeds a return probe wherever its site has a breakpoint, whoever's that is. */
static void check_signal_stacks(struct prober *prober)
{
	struct attacher *attacher = &prober->attacher;
	uint32_t pid = capture_state_withdraw_return_probes(attacher->config.state);

	if (!pid)
		return;
	log_debug("return probes: withdrawn, because pid %u may handle signals on a stack of their own", pid);
	attacher_replace_returns(attacher, &attacher->everyone);
	MAP_FOREACH(struct probed_process, process, &prober->policy.processes)
		attacher_replace_returns(attacher, process);
	links_wait();
	inbox_note(attacher->config.inbox, NOTE_PROBE, ZONE_PROCESS,
		   "return probes are off, so calls cost more: pid %u may handle signals on a stack of their own", pid);
}

static void advise(struct prober *prober, pid_t pid, enum advice kind)
{
	record_list advice = {};

	record_add(&advice, &(struct record){.type = RECORD_ADVICE, .time_ns = kernel_now_ns(), .pid = pid, .args = 1},
		   &(union record_args){.advice.kind = kind}, NULL);
	RECORD_FOREACH(record, &advice)
		prober_notify(prober, record);
	vec_free(&advice);
}

static int sync_process(struct prober *prober, struct probed_process *process, struct sync_reason reason)
{
	int r = attacher_sync(&prober->attacher, process, reason);

	if (process->runtime.kind)
		walkers_ask(prober->walkers, process->runtime.kind, prober->attacher.begun ? process->pid : 0,
			    reason.is_held);
	/* Nothing tells when a runtime is ready. This advice brings another look soon. */
	bool is_starting = process->runtime.progress == RUNTIME_STARTING;

	if (is_starting)
		process->runtime.progress = RUNTIME_TO_READ;
	if (is_starting || (r == 0 && process->has_own_code_due))
		advise(prober, process->pid, ADVICE_NEW_CODE);
	return r;
}

/* With a time, the records are put there and not at the moment of the visit. */
static int visit(struct prober *prober, enum visit job, int pidfd, uint64_t time_ns)
{
	record_list records = {};
	int r = kernel_visit(prober->attacher.config.kernel, job, pidfd, &records);

	RECORD_FOREACH(record, &records) {
		if (time_ns)
			((struct record *)record)->time_ns = time_ns;
		if (record->type != RECORD_THREAD)
			continue;
		struct probed_process *process = policy_process(&prober->policy, record->pid);

		if (job == VISIT_ADOPT_PEER)
			process->peer_of = prober->peer_waiter;
		((union record_args *)record_args(record))->thread.peer_of = process->peer_of;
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
static void note_exec(struct prober *prober, struct probed_process *process, bool is_guarded)
{
	process->own_code_due_ns = is_guarded ? 0 : clock_ns(CLOCK_MONOTONIC) + START_UP_SECONDS * NS_PER_SEC;
	if (kernel_take_new_leader(prober->attacher.config.kernel, process->pid)) {
		attacher_detach(process, ZONES_UPROBE, "exec has given it a new first thread");
		/* Until they are out, they still fire at the breakpoints of the new ones. */
		links_wait();
		attacher_set_anchor(&prober->attacher, process, process->pid);
	}
	process->seen = false;
}

static void check_missed(struct prober *prober, const struct record *record)
{
	struct mapping mapping;
	const struct mapped_file *file = files_get_recorded(prober->attacher.config.files, record, &mapping);

	attacher_check_missed(&prober->attacher, policy_process(&prober->policy, record->pid), file, record->time_ns);
	free(mapping.path);
}

static void forget(struct prober *prober, pid_t pid)
{
	struct probed_process *process = map_get(&prober->policy.processes, pid);

	if (!process)
		return;
	attacher_retire(process);
	attacher_forget(&prober->attacher, process, "the process has ended");
	map_remove(&prober->policy.processes, pid);
}

/* The process is looked up for each step, because a visit may add others and so move it. */
static void carry_out(struct prober *prober, struct decision decision)
{
	struct policy *policy = &prober->policy;
	pid_t pid = decision.pid;

	debug_log_decision(&decision);
	if (decision.steps & STEP_CHECK_SIGNAL_STACKS)
		check_signal_stacks(prober);
	if (decision.steps & STEP_CHECK_LEADER)
		note_exec(prober, policy_process(policy, pid), false);
	if (decision.steps & STEP_SWEEP)
		attacher_sweep(&prober->attacher, policy_process(policy, pid));
	if (decision.steps & STEP_READ_NAMES)
		visit_pid(prober, VISIT_NAME, pid, 0);
	if (decision.steps & STEP_ADOPT)
		visit_pid(prober, VISIT_ADOPT, pid, 0);
	if (decision.steps & STEP_SYNC)
		sync_process(prober, policy_process(policy, pid), decision.reason);
	if (decision.steps & STEP_SNAPSHOT)
		visit_pid(prober, VISIT_SNAPSHOT, pid, 0);
	if (decision.steps & STEP_FORGET)
		forget(prober, pid);
}

static void handle_notices(struct prober *prober, const record_list *notices)
{
	struct policy *policy = &prober->policy;

	RECORD_FOREACH(record, notices)
		carry_out(prober, policy_notice(policy, record, clock_ns(CLOCK_MONOTONIC)));
	MAP_FOREACH(struct need, need, &policy->needs) {
		carry_out(prober,
			  policy_serve(policy, need, attacher_zones(&prober->attacher), clock_ns(CLOCK_MONOTONIC)));
		/* Shedding a zone must not wait for the whole batch. No other thread touches the needs. */
		pthread_mutex_unlock(&prober->lock);
		while (prober->urgent)
			sched_yield();
		pthread_mutex_lock(&prober->lock);
	}
	RECORD_FOREACH(record, notices)
		if (record->type == RECORD_MAP)
			check_missed(prober, record);
	MAP_FOREACH(struct need, need, &policy->needs)
		carry_out(prober, policy_finish(policy, need));
	map_free(&policy->needs);
}

static void handle_deferred(struct prober *prober)
{
	struct policy *policy = &prober->policy;
	bool reports_images = kernel_reports_images(prober->attacher.config.kernel);

	MAP_FOREACH(struct probed_process, process, &policy->processes)
		carry_out(prober, policy_take_deferred(process, reports_images));
	if (!policy_end_deferred(policy, clock_ns(CLOCK_MONOTONIC)))
		return;
	capture_state_next_epoch(prober->attacher.config.state);
	MAP_FOREACH(struct probed_process, process, &policy->processes)
		visit_pid(prober, VISIT_SNAPSHOT, process->pid, 0);
}

static void *run(void *context)
{
	struct prober *prober = context;
	record_list notices;
	uint64_t due_ns = 0, drop_ns = clock_ns(CLOCK_MONOTONIC) + DROP_PERIOD_NS;

	pthread_setname_np(pthread_self(), "tracerd-probe");
	while (notice_queue_take(&prober->queue, MIN(due_ns ?: UINT64_MAX, drop_ns), &notices)) {
		bool is_due = due_ns && clock_ns(CLOCK_MONOTONIC) >= due_ns;

		pthread_mutex_lock(&prober->lock);
		handle_notices(prober, &notices);
		if (is_due)
			handle_deferred(prober);
		if (clock_ns(CLOCK_MONOTONIC) >= drop_ns) {
			attacher_drop_unused(&prober->attacher, &prober->policy);
			drop_ns = clock_ns(CLOCK_MONOTONIC) + DROP_PERIOD_NS;
		}
		due_ns = prober->policy.due_ns;
		pthread_mutex_unlock(&prober->lock);
		vec_free(&notices);
	}
	return NULL;
}

void prober_notify(struct prober *prober, const struct record *record)
{
	if (!policy_heeds(record) || notice_queue_add(&prober->queue, record))
		return;
	if (record->type != RECORD_THREAD_EXIT && record->type != RECORD_ADVICE)
		inbox_note(prober->attacher.config.inbox, NOTE_WARNING, ZONE_PROCESS,
			   "processes came faster than they could be probed: some have no library calls or stacks");
}

void prober_look_again(struct prober *prober)
{
	advise(prober, 0, ADVICE_LOOK_AGAIN);
}

/* Under the lock until the probes are out, those of processes that have ended too, so that a held process waits. */
static void drop_changed_files(void *context)
{
	struct prober *prober = context;
	struct attacher *attacher = &prober->attacher;
	struct sync_reason reason = {.since_ns = kernel_now_ns()};
	bool all;

	pthread_mutex_lock(&prober->lock);
	all = attacher_drop_changed(attacher, &attacher->everyone);
	MAP_FOREACH(struct probed_process, process, &prober->policy.processes)
		process->lost_a_file = attacher_drop_changed(attacher, process) || all;
	links_wait();
	MAP_FOREACH(struct probed_process, process, &prober->policy.processes)
		if (process->lost_a_file)
			sync_process(prober, process, reason);
	pthread_mutex_unlock(&prober->lock);
}

/* A thread that has blocked while its runtime's walker was missing may never say where. */
static void look_with_new_walker(void *prober)
{
	prober_look_again(prober);
}

int prober_new(const struct prober_config *config, struct prober **result)
{
	struct prober *prober = xcalloc(1, sizeof(*prober));

	prober->policy = policy_new(config->whole_system);
	attacher_init(&prober->attacher, config);
	prober->attacher.rewrites = rewrites_new(drop_changed_files, prober);
	prober->walkers = walkers_new(config->kernel, config->inbox, look_with_new_walker, prober);
	int r = pthread_create(&prober->thread, NULL, run, prober);

	if (r != 0) {
		rewrites_free(prober->attacher.rewrites);
		walkers_free(prober->walkers);
		free(prober);
		return -r;
	}
	*result = prober;
	return 0;
}

void prober_stop(struct prober *prober)
{
	if (!notice_queue_close(&prober->queue))
		return;
	pthread_join(prober->thread, NULL);
	walkers_wait(prober->walkers);
	pthread_mutex_lock(&prober->lock);
	attacher_check_choices(&prober->attacher, prober->policy.ever_attached | attacher_zones(&prober->attacher),
			       NULL);
	pthread_mutex_unlock(&prober->lock);
}

void prober_free(struct prober *prober)
{
	if (!prober)
		return;
	prober_stop(prober);
	rewrites_free(prober->attacher.rewrites);
	walkers_free(prober->walkers);
	MAP_FOREACH(struct probed_process, process, &prober->policy.processes)
		attacher_forget(&prober->attacher, process, "the capture has ended");
	policy_free(&prober->policy);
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
		r = sync_process(prober, policy_process(&prober->policy, pid),
				 (struct sync_reason){.all_images = true});
	if (r == 0 && pidfd < 0)
		MAP_FOREACH(struct probed_process, process, &prober->policy.processes)
			sync_process(prober, process, (struct sync_reason){.all_images = true});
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

static int adopt_peer_locked(struct prober *prober, int pidfd, pid_t waiter_pid)
{
	int pid = proc_pid_of(pidfd), r = MIN(pid, 0);

	if (r == 0 && map_get(&prober->policy.processes, pid))
		return -EEXIST;
	prober->peer_waiter = waiter_pid;
	/* Twice, for a thread that was made while the first visit was on its way. */
	for (int pass = 0; pass < 2 && r == 0; pass++)
		r = visit(prober, VISIT_ADOPT_PEER, pidfd, 0);
	if (r < 0)
		return r;
	struct probed_process *process = map_get(&prober->policy.processes, pid);

	if (!process)
		return proc_has_ended(pidfd) ? -ESRCH : -ENOSPC;
	sync_process(prober, process, (struct sync_reason){.all_images = true});
	visit(prober, VISIT_SNAPSHOT, pidfd, 0);
	return 0;
}

/* Before it is in scope, so that all of its stacks are alike. */
static void await_walker_of(struct prober *prober, int pidfd)
{
	pthread_mutex_lock(&prober->lock);
	enum runtime_kind kind = runtime_kind_of(prober->attacher.config.files, proc_pid_of(pidfd));

	pthread_mutex_unlock(&prober->lock);
	if (!kind)
		return;
	walkers_ask(prober->walkers, kind, 0, false);
	walkers_wait(prober->walkers);
}

int prober_adopt_peer(struct prober *prober, int pidfd, pid_t waiter_pid)
{
	await_walker_of(prober, pidfd);
	pthread_mutex_lock(&prober->lock);
	int r = adopt_peer_locked(prober, pidfd, waiter_pid);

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

void prober_await_walkers(struct prober *prober)
{
	walkers_wait(prober->walkers);
}

void prober_begin(struct prober *prober, uint64_t start_ns)
{
	pthread_mutex_lock(&prober->lock);
	prober->attacher.begun = true;
	MAP_FOREACH(struct probed_process, process, &prober->policy.processes)
		visit_pid(prober, VISIT_SNAPSHOT, process->pid, start_ns - 1);
	pthread_mutex_unlock(&prober->lock);
}

/* Whether the launcher could take breakpoints out of a copy of a program's code. Some kernels let nobody write to code
 * that is on reserved huge pages. */
static bool launcher_can_repair(const struct prober *prober)
{
	_free_ char *memory = NULL;

	return prober->attacher.config.settings->children == CHILDREN_EXACT &&
	       read_file_at(AT_FDCWD, "/proc/meminfo", 64 * KIB, &memory, NULL) == 0 &&
	       proc_number(memory, "Hugetlb:") == 0;
}

int prober_hold(struct prober *prober, int pidfd, bool has_execed)
{
	int pid = proc_pid_of(pidfd);

	if (pid < 0)
		return pid;
	pthread_mutex_lock(&prober->lock);
	struct probed_process *process = policy_process(&prober->policy, pid);
	struct kernel *kernel = prober->attacher.config.kernel;

	log_debug("pid %d: the launcher holds it%s; looking at its mappings", pid, has_execed ? " after exec" : "");
	process->is_held_child |= !has_execed && !process->seen;
	/* The hook that would have adopted the command has not loaded. */
	if (has_execed && capture_state_take_awaited(prober->attacher.config.state))
		visit(prober, VISIT_ADOPT, pidfd, 0);
	if (has_execed)
		note_exec(prober, process, launcher_can_repair(prober));
	int r = sync_process(
		prober, process,
		(struct sync_reason){.all_images = has_execed || !kernel_reports_images(kernel), .is_held = true});
	bool has_runtime = process->runtime.kind;

	pthread_mutex_unlock(&prober->lock);
	if (has_runtime)
		walkers_wait(prober->walkers);
	return r;
}

void prober_allow_return_probes(struct prober *prober)
{
	pthread_mutex_lock(&prober->lock);
	capture_state_allow_return_probes(prober->attacher.config.state);
	pthread_mutex_unlock(&prober->lock);
}

int prober_check_choices(struct prober *prober, struct error *error)
{
	pthread_mutex_lock(&prober->lock);
	int r = attacher_check_choices(&prober->attacher, attacher_zones(&prober->attacher), error);

	pthread_mutex_unlock(&prober->lock);
	return r;
}

void prober_set_zones(struct prober *prober, uint32_t zones, uint32_t dormant, const char *why)
{
	struct attacher *attacher = &prober->attacher;

	prober->urgent++;
	pthread_mutex_lock(&prober->lock);
	prober->urgent--;
	struct zone_sets before = capture_state_zones(attacher->config.state);
	struct zone_change change =
		policy_change_zones(&prober->policy, before.attached & ~before.dormant, zones & ~dormant);
	uint32_t stale = change.removed | (before.dormant & ~dormant);

	debug_log_zone_change(change, why);
	if (change.waits)
		links_wait();
	capture_state_set_attached(attacher->config.state, zones, dormant);
	attacher_detach(&attacher->everyone, stale, why);
	MAP_FOREACH(struct probed_process, process, &prober->policy.processes)
		attacher_detach(process, stale, why);
	if (change.added || (dormant & ~before.dormant & ZONES_UPROBE))
		MAP_FOREACH(struct probed_process, process, &prober->policy.processes)
			sync_process(prober, process, (struct sync_reason){});
	pthread_mutex_unlock(&prober->lock);
}

bool prober_can_burst(const struct prober *prober)
{
	return kernel_has_multi(prober->attacher.config.kernel) && prober->attacher.leaderless == 0;
}

bool prober_try_burst(struct prober *prober, struct burst_request *request)
{
	struct attacher *attacher = &prober->attacher;

	if (pthread_mutex_trylock(&prober->lock) != 0)
		return false;
	bool is_whole = attacher_add_burst(attacher, &attacher->everyone, request);

	MAP_FOREACH(struct probed_process, process, &prober->policy.processes)
		if (is_whole && (!request->pid || request->pid == process->pid))
			is_whole = attacher_add_burst(attacher, process, request);
	pthread_mutex_unlock(&prober->lock);
	return is_whole;
}

bool prober_try_list_processes(struct prober *prober, pid_list *targets, pid_list *peers)
{
	if (pthread_mutex_trylock(&prober->lock) != 0)
		return false;
	MAP_FOREACH(struct probed_process, process, &prober->policy.processes)
		vec_push(process->peer_of ? peers : targets, process->pid);
	pthread_mutex_unlock(&prober->lock);
	return true;
}
