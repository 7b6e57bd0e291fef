/* Causes `throttled` and `no-cpu`: threads could run, and are not let. */
#include "cli/diagnosis/diagnosis.h"

/* Less than this is a hiccup. */
#define MIN_NS (200 * NS_PER_MS)
/* A quota stops threads for tens of milliseconds at a time, so a little of it is already felt. */
#define MIN_THROTTLED_LOAD 0.05
#define MIN_THROTTLED_SHARE 0.10
/* One competitor for a CPU takes half of it. The limit is a little below that, and above what a machine's background
 * work takes. */
#define MIN_STARVED_LOAD 0.2
#define MIN_STARVED_SHARE 0.42
/* Threads that mostly wait for something else would gain little from more CPU. */
#define MIN_SHARE_OF_USEFUL 0.25
/* A server and its clients on one machine hand their CPUs to each other all the time. That is a shortage only if the
 * waits are as long as time slices, or are most of the time. */
#define LONG_TURN_NS NS_PER_MS
#define MIN_SHARE_AMONG_FRIENDS 0.7
#define TAKERS_SHOWN 3

static struct ledger threads_waiting(const struct evidence *evidence, enum wait_class class)
{
	struct ledger threads = {0};

	THREADS_FOREACH(known, evidence)
	if (known->time.waiting_ns[class] * 100 > evidence->time.waiting_ns[class])
		ledger_add(&threads, &(struct ledger_key){.thread = known->thread}, known->time.waiting_ns[class], 1);
	if (threads.count == 0)
		THREADS_FOREACH(known, evidence)
	if (known->time.waiting_ns[class] > 0)
		ledger_add(&threads, &(struct ledger_key){.thread = known->thread}, known->time.waiting_ns[class], 1);
	return threads;
}

static void take_threads(struct diagnosis *diagnosis, struct finding *finding, const struct ledger *threads)
{
	finding->thread = longest_thread(threads);
	const struct ledger *samples = &evidence_of(&diagnosis->evidence, finding->thread)->samples;
	struct hot_function hot = profile_innermost(diagnosis->report, samples, 0.5);

	if (!hot.name)
		return;
	_free_ char *place = hot_function_text(diagnosis->report, &hot);

	finding->site = hot.site;
	finding->function = hot.name;
	finding_detail(finding, "running in", "%s", place);
}

/* The cgroup of the process, or above it, that was throttled longest. */
static const struct cgroup *throttled_cgroup(const struct process *process)
{
	const struct cgroup *cgroup = process->counters.cpu_cgroup, *worst = NULL;

	for (unsigned depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; cgroup = cgroup->above, depth++)
		if (COUNTER_RISE(&cgroup->cpu, throttled) > (worst ? COUNTER_RISE(&worst->cpu, throttled) : 0))
			worst = cgroup;
	return worst;
}

/* Not every kernel shows at a switch that a quota is the reason, and a thread that wakes under a spent quota has no
 * switch. The cgroup's own count of throttled time settles it. */
static void trust_cgroups(struct evidence *evidence)
{
	THREADS_FOREACH(known, evidence)
	{
		const struct cgroup *cgroup = throttled_cgroup(known->thread->process);
		uint64_t *waiting_ns = known->time.waiting_ns;

		if (!cgroup || COUNTER_RISE(&cgroup->cpu, throttled) <= waiting_ns[WAIT_THROTTLED])
			continue;
		uint64_t ns = MIN(COUNTER_RISE(&cgroup->cpu, throttled) - waiting_ns[WAIT_THROTTLED],
				  waiting_ns[WAIT_NO_CPU]);

		waiting_ns[WAIT_NO_CPU] -= ns;
		waiting_ns[WAIT_THROTTLED] += ns;
		evidence->time.waiting_ns[WAIT_NO_CPU] -= ns;
		evidence->time.waiting_ns[WAIT_THROTTLED] += ns;
	}
}

static struct resource quota_of(const struct evidence *evidence, const struct thread *thread)
{
	const struct cgroup *cgroup = throttled_cgroup(thread->process);

	if (cgroup)
		return (struct resource){
			.name = cgroup->path, .amount = cgroup->cpu.last.quota, .period_ns = cgroup->cpu.last.period};
	VEC_FOREACH(row, &evidence->waits->rows)
		if ((*row)->doing.class == WAIT_THROTTLED && (*row)->doing.resource)
			return *(*row)->doing.resource;
	return (struct resource){.name = "its cgroup"};
}

static bool find_throttling(struct diagnosis *diagnosis)
{
	const struct evidence *evidence = &diagnosis->evidence;
	uint64_t ns = evidence->time.waiting_ns[WAIT_THROTTLED];

	if (ns < MIN_NS || evidence_load(evidence, ns) < MIN_THROTTLED_LOAD ||
	    share_of(ns, time_demand_ns(&evidence->time)) < MIN_THROTTLED_SHARE)
		return false;
	_cleanup_(ledger_free) struct ledger threads = threads_waiting(evidence, WAIT_THROTTLED);
	struct resource quota = quota_of(evidence, longest_thread(&threads));
	struct finding *finding = finding_add(&diagnosis->findings, CAUSE_THROTTLED, "threads",
					      "the CPU quota of %s (%s in each %s) held %s back for %s.", quota.name,
					      format_duration(quota.amount).text, format_duration(quota.period_ns).text,
					      phrase_threads(&threads).text, phrase_share(evidence, &threads).text);

	finding->ns = ns;
	finding->object = xstrdup(quota.name);
	take_threads(diagnosis, finding, &threads);
	if (finding->function)
		vec_push(&diagnosis->explained, finding->function);
	return true;
}

/* Those of one name that had the CPU. */
struct taker {
	struct party party;
	const char *name;
	bool is_target, is_client;
	uint64_t ns;
};

typedef VEC(struct taker) taker_list;

static int longest_first(const void *a, const void *b)
{
	const struct taker *x = a, *y = b;

	return x->ns != y->ns ? COMPARE(y->ns, x->ns) : strcmp(x->name, y->name);
}

/* The processes that end the target's waits. */
static struct map clients_of(const struct evidence *evidence)
{
	struct map clients = MAP_OF(bool);

	VEC_FOREACH(row, &evidence->waits->rows) {
		if ((*row)->doing.class != WAIT_IDLE && (*row)->doing.class != WAIT_PEER)
			continue;
		VEC_FOREACH(share, &(*row)->shares)
			if (share->other)
				map_put(&clients, share->other->pid, NULL);
	}
	return clients;
}

/* A wait is charged to one thread, though several may have run in it, and threads that wake together run one after the
 * other. They cannot have kept each other waiting for longer than they ran, so the rest is the others'. */
static void limit_own_part(const struct evidence *evidence, taker_list *takers)
{
	uint64_t ns = evidence->time.waiting_ns[WAIT_NO_CPU], others_ns = 0;
	double most = (double)evidence->time.running_ns * MAX(evidence_load(evidence, ns), 1) / (double)MAX(ns, 1);

	VEC_FOREACH(taker, takers)
		others_ns += taker->is_target ? 0 : taker->ns;
	VEC_FOREACH(taker, takers)
		if (taker->is_target && most < 1 && others_ns > 0)
			taker->ns = MIN(taker->ns, (uint64_t)((double)others_ns * most / (1 - most)));
}

static taker_list takers_of(const struct evidence *evidence)
{
	_cleanup_(map_free) struct map clients = clients_of(evidence), by_name = MAP_OF(struct taker);
	taker_list takers = {0};

	VEC_FOREACH(row, &evidence->waits->rows) {
		if ((*row)->doing.class != WAIT_NO_CPU)
			continue;
		VEC_FOREACH(share, &(*row)->shares) {
			const struct party *party = share->other;

			if (!party)
				continue;
			bool is_target = evidence_is_target(evidence, party->thread);
			const char *name = party->thread ? party->thread->name : party->name;
			struct taker *taker = map_put(&by_name, is_target ? 0 : hash_text(0, name), NULL);

			if (!taker->name)
				*taker = (struct taker){.party = *party, .name = name, .is_target = is_target};
			taker->is_client = taker->is_client || map_get(&clients, party->pid);
			taker->ns += share->ns;
		}
	}
	MAP_FOREACH(struct taker, taker, &by_name)
		vec_push(&takers, *taker);
	limit_own_part(evidence, &takers);
	vec_sort(&takers, longest_first);
	return takers;
}

static uint64_t mean_wait_ns(const struct evidence *evidence)
{
	uint64_t ns = 0, count = 0;

	VEC_FOREACH(row, &evidence->waits->rows) {
		if ((*row)->doing.class == WAIT_NO_CPU) {
			ns += (*row)->ns;
			count += (*row)->count;
		}
	}
	return count ? ns / count : UINT64_MAX;
}

static bool is_starved(const struct evidence *evidence, const taker_list *takers)
{
	uint64_t ns = evidence->time.waiting_ns[WAIT_NO_CPU], taken_ns = 0, by_strangers_ns = 0;
	double share = share_of(ns, time_demand_ns(&evidence->time));

	if (ns < MIN_NS || evidence_load(evidence, ns) < MIN_STARVED_LOAD || share < MIN_STARVED_SHARE ||
	    share_of(ns, evidence->useful_ns) < MIN_SHARE_OF_USEFUL)
		return false;
	VEC_FOREACH(taker, takers) {
		taken_ns += taker->ns;
		by_strangers_ns += taker->is_target || taker->is_client ? 0 : taker->ns;
	}
	return by_strangers_ns > taken_ns / 2 || mean_wait_ns(evidence) >= LONG_TURN_NS ||
	       share >= MIN_SHARE_AMONG_FRIENDS;
}

static void tell_takers(struct finding *finding, const taker_list *takers)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	uint64_t taken_ns = 0;

	VEC_FOREACH(taker, takers)
		taken_ns += taker->ns;
	for (size_t i = 0; i < MIN(takers->count, TAKERS_SHOWN); i++) {
		const struct taker *taker = &takers->items[i];

		out_printf(&text, "%s%s%s (%s)", i ? ", " : "",
			   taker->is_client && !taker->is_target ? "its client " : "",
			   taker->is_target ? "the target's own threads" : party_label(&taker->party).text,
			   PERCENT(taker->ns, taken_ns));
	}
	if (takers->count == 0)
		return;
	finding->other = takers->items[0].party;
	finding->other_doing = xstrdup("running");
	finding_detail(finding, "taken by", "%s", out_string(&text));
}

static void find_starvation(struct diagnosis *diagnosis)
{
	const struct evidence *evidence = &diagnosis->evidence;
	taker_list takers = takers_of(evidence);

	if (is_starved(evidence, &takers)) {
		_cleanup_(ledger_free) struct ledger threads = threads_waiting(evidence, WAIT_NO_CPU);
		struct finding *finding = finding_add(
			&diagnosis->findings, CAUSE_NO_CPU, "threads",
			"%s spent %s waiting for a CPU, and got %.2f CPUs.", phrase_threads(&threads).text,
			phrase_share(evidence, &threads).text, evidence_load(evidence, evidence->time.running_ns));

		finding->ns = evidence->time.waiting_ns[WAIT_NO_CPU];
		tell_takers(finding, &takers);
		take_threads(diagnosis, finding, &threads);
	}
	vec_free(&takers);
}

/* A tool that limits CPU use may stop and continue a process many times a second. Stops by ptrace are left out, because
 * the hold of a launched command makes them too. */
static void find_stops(struct diagnosis *diagnosis)
{
	const struct evidence *evidence = &diagnosis->evidence;
	_cleanup_(ledger_free) struct ledger threads = {0};

	VEC_FOREACH(group, &diagnosis->costs) {
		if (group->class != WAIT_STOPPED || group->doing.cause.state != THREAD_STOPPED || group->is_explained)
			continue;
		VEC_FOREACH(item, &group->threads.items)
			ledger_add(&threads, &item->key, item->ns, item->count);
	}
	if (threads.ns < MIN_NS || evidence_load(evidence, threads.ns) < MIN_STARVED_LOAD ||
	    share_of(threads.ns, evidence->useful_ns) < MIN_SHARE_OF_USEFUL)
		return;
	struct finding *finding = finding_add(&diagnosis->findings, CAUSE_NO_CPU, "waits",
					      "%s spent %s stopped by a signal, such as SIGSTOP.",
					      phrase_threads(&threads).text, phrase_share(evidence, &threads).text);

	finding->ns = threads.ns;
	finding->thread = longest_thread(&threads);
}

void diagnose_cpu_shortage(struct diagnosis *diagnosis)
{
	const uint64_t *waiting_ns = diagnosis->evidence.time.waiting_ns;

	trust_cgroups(&diagnosis->evidence);
	/* Threads that a quota releases all at once then wait for each other. */
	if (!find_throttling(diagnosis) || waiting_ns[WAIT_NO_CPU] > 2 * waiting_ns[WAIT_THROTTLED])
		find_starvation(diagnosis);
	find_stops(diagnosis);
}
