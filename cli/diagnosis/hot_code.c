/* Cause `cpu`: the target is busy, and most of that is in one function of its own or in what that calls.
 *
 * Being busy is no fault, and every sample is under main. So time is charged to the innermost function of the program's
 * own, and a function is hot only together with those that it calls. Work that is spread over many has no finding. */
#include "cli/diagnosis/diagnosis.h"

/* Unless the threads want half a CPU, and get half of that, faster code would change little. */
#define MIN_LOAD 0.5
#define MIN_RUNNING_LOAD 0.25
/* One thread can be the bottleneck of many if it has no time to spare. It is then judged alone, and more strictly. */
#define SATURATED_LOAD 0.85
#define HOT_SHARE 0.5
#define HOT_SHARE_OF_ONE_THREAD 0.7
/* A helper with less than this is not counted towards its caller. */
#define MIN_HELPER_SHARE 0.1
/* One operation, such as a table scan, can take nearly all of the time and be spread over many functions inside. So
 * does the dispatcher of a healthy server, but that is close to the loop that takes the requests. An operation lies at
 * least this many calls below the loop, or below the thread's start if no loop is known. */
#define OPERATION_SHARE 0.75
#define MIN_CALLS_BELOW_LOOP 5
#define MIN_CALLS_BELOW_START 7
#define MIN_SAMPLES 20

struct busy_threads {
	struct ledger threads; /* their running time */
	struct ledger profile; /* the samples that their own code can be blamed for */
	uint64_t samples_ns, demand_ns;
};

static void busy_threads_free(struct busy_threads *busy)
{
	ledger_free(&busy->threads);
	ledger_free(&busy->profile);
}

static uint32_t loop_site_of(const struct diagnosis *diagnosis, const struct thread_evidence *known)
{
	VEC_FOREACH(row, &diagnosis->evidence.waits->rows)
		if ((*row)->doing.class == WAIT_IDLE && (*row)->doing.stack &&
		    threads_have(&(*row)->threads, known->thread))
			return (*row)->doing.stack;
	VEC_FOREACH(item, &known->samples.items)
		if (site_kernel_work(diagnosis->report, item->key.site) == KERNEL_NETWORK)
			return item->key.site;
	return 0;
}

static void add_thread(const struct diagnosis *diagnosis, struct busy_threads *busy,
		       const struct thread_evidence *known)
{
	if (known->spins || known->collects || known->samples.count == 0)
		return;
	ledger_add(&busy->threads, &(struct ledger_key){.thread = known->thread}, known->time.running_ns, 1);
	busy->samples_ns += known->samples.ns;
	busy->demand_ns += time_demand_ns(&known->time);
	/* Sending and receiving is what a server is for, and all of it goes through one or two functions. */
	VEC_FOREACH(item, &known->samples.items)
		if (site_kernel_work(diagnosis->report, item->key.site) != KERNEL_NETWORK &&
		    !diagnosis_explains(diagnosis, item->key.site))
			profile_add(&busy->profile, item->key.site, item->ns, item->count);
}

/* Of the functions with time of their own, the one that has the most together with one helper under it. */
static struct hot_function hottest(const struct report *report, const struct busy_threads *busy)
{
	_cleanup_(hot_function_list_free) hot_function_list functions = profile_by_function(report, &busy->profile);
	struct hot_function best = functions.count > 0 ? functions.items[0] : (struct hot_function){0};

	while (functions.count > 0 &&
	       share_of(functions.items[functions.count - 1].ns, busy->samples_ns) < MIN_HELPER_SHARE)
		functions.count--;
	if (share_of(best.ns, busy->samples_ns) >= HOT_SHARE_OF_ONE_THREAD)
		return best;
	VEC_FOREACH(caller, &functions) {
		VEC_FOREACH(helper, &functions) {
			if (helper == caller || !site_has_function(report, helper->site, caller->name) ||
			    caller->ns + helper->ns <= best.ns)
				continue;
			/* The larger of the two is named, and its stack shows the other if that is the caller. */
			best = helper->ns > caller->ns ? *helper : *caller;
			best.ns = caller->ns + helper->ns;
			best.count = caller->count + helper->count;
		}
	}
	return best;
}

static struct hot_function dominant_operation(const struct diagnosis *diagnosis, const struct busy_threads *busy)
{
	const struct report *report = diagnosis->report;
	struct hot_function operation = profile_innermost(
		report, &busy->profile, OPERATION_SHARE * (double)busy->samples_ns / (double)MAX(busy->profile.ns, 1));

	if (!operation.name)
		return operation;
	uint32_t loop_site = loop_site_of(diagnosis, evidence_of(&diagnosis->evidence, longest_thread(&busy->threads)));
	struct stack_names names = site_frames(report, operation.site);
	uint32_t calls = 0;

	for (uint32_t i = operation.frame;
	     i < names.count && !site_has_function(report, loop_site, names.details[i]->function); i++)
		calls += frame_is_own(names, i) && names.details[i]->inline_depth == 0;
	return calls >= (loop_site ? MIN_CALLS_BELOW_LOOP : MIN_CALLS_BELOW_START) ? operation
										   : (struct hot_function){0};
}

/* The library function or syscall that most of the function's time is in, if there is one. */
static void tell_callee(const struct report *report, struct finding *finding, const char *function,
			const struct ledger *profile)
{
	_cleanup_(map_free) struct map callees = MAP_OF(uint64_t);
	const struct frame_name *most = NULL;
	uint64_t most_ns = 0, under_ns = profile_time_under(report, profile, function);

	VEC_FOREACH(item, &profile->items) {
		struct stack_names names = site_frames(report, item->key.site);
		uint32_t own = stack_lead(names);

		if (names.count == 0 || !streq(names.details[own]->function, function))
			continue;

		while (own > 0 && names.details[own - 1]->role == ROLE_RUNTIME)
			own--;
		if (own == 0 || !names.details[own - 1]->has_symbol)
			continue;
		uint64_t *ns = map_put(&callees, hash_text(0, names.details[own - 1]->function), NULL);

		*ns += item->ns;
		if (*ns > most_ns) {
			most = names.details[own - 1];
			most_ns = *ns;
		}
	}
	if (!most || most_ns <= under_ns / 4)
		return;
	finding_detail(finding, "of that", "%s in %s", PERCENT(most_ns, under_ns), most->brief);
}

static bool find(struct diagnosis *diagnosis, const struct busy_threads *busy, double min_load, double min_share)
{
	const struct report *report = diagnosis->report;
	struct hot_function hot = hottest(report, busy);

	if (share_of(hot.ns, busy->samples_ns) < min_share)
		hot = dominant_operation(diagnosis, busy);
	double share = share_of(hot.ns, busy->samples_ns);

	if (evidence_load(&diagnosis->evidence, busy->demand_ns) < min_load ||
	    evidence_load(&diagnosis->evidence, busy->threads.ns) < MIN_RUNNING_LOAD || share < min_share ||
	    hot.count < MIN_SAMPLES)
		return false;
	_cleanup_(ledger_free) struct ledger threads = {0};
	_free_ char *place = hot_function_text(report, &hot);
	_free_ char *name = hot_function_name(report, &hot);
	struct estimate part = {0}, whole = {0};

	VEC_FOREACH(item, &busy->threads.items) {
		uint64_t ns = profile_time_under(report, &evidence_of(&diagnosis->evidence, item->key.thread)->samples,
						 hot.name);

		if (ns > 0)
			ledger_add(&threads, &item->key, ns, 1);
	}
	for (uint64_t i = 0; i < (uint64_t)((double)hot.count / share); i++) {
		estimate_add_tick(&whole, 1);
		if (i < hot.count)
			estimate_add_tick(&part, 1);
	}
	struct stack_names names = site_frames(report, hot.site);
	struct range range = estimate_share(&part, &whole);
	struct finding *finding = finding_add(
		&diagnosis->findings, CAUSE_CPU, "cpu", "%s of the CPU time is in or under %s, with %.1f CPUs busy.",
		format_percent(share).text, name, evidence_load(&diagnosis->evidence, busy->threads.ns));

	finding->ns = (uint64_t)(share * (double)busy->threads.ns);
	finding->is_estimated = true;
	finding->range = (struct range){.low = range.low * (double)busy->threads.ns,
					.high = range.high * (double)busy->threads.ns};
	finding->thread = longest_thread(&threads);
	finding->site = hot.site;
	finding->function = names.details[frames_nearest_named(names, hot.frame)]->function;
	finding_detail(finding, "running in", "%s", place);
	tell_callee(report, finding, hot.name, &busy->profile);
	finding_detail(finding, "on", "%s (%s samples)", phrase_threads(&threads).text, format_count(hot.count).text);
	vec_push(&diagnosis->explained, hot.name);
	return true;
}

void diagnose_hot_code(struct diagnosis *diagnosis)
{
	const struct evidence *evidence = &diagnosis->evidence;
	_cleanup_(busy_threads_free) struct busy_threads all = {0};

	THREADS_FOREACH(known, evidence)
	add_thread(diagnosis, &all, known);
	if (find(diagnosis, &all, MIN_LOAD, HOT_SHARE))
		return;
	THREADS_FOREACH(known, evidence)
	{
		_cleanup_(busy_threads_free) struct busy_threads one = {0};

		if (evidence_load(evidence, time_demand_ns(&known->time)) < SATURATED_LOAD)
			continue;
		add_thread(diagnosis, &one, known);
		find(diagnosis, &one, SATURATED_LOAD, HOT_SHARE_OF_ONE_THREAD);
	}
}
