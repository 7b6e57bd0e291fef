/* Cause `spin`: a thread burns a CPU in a loop of calls that return at once with nothing to do. */
#include "cli/diagnosis/diagnosis.h"
#include "proto/syscalls.h"

/* It wants a CPU for this share of the time. A loop around the shortest possible sleep comes to about that. */
#define MIN_LOAD 0.2
/* No loop that really waits turns this often with nothing to do. A busy server has about one empty call, such as a poll
 * or a read that finds no more, for each useful one. */
#define MIN_CALLS_A_SECOND 5000
#define MIN_EMPTY_FOR_EACH_USEFUL 10
/* A thread that polls between pieces of real work is not spinning, so most of its samples must be in the calls. Without
 * samples, only a rate that leaves no time for work will do. */
#define MIN_SHARE_IN_CALLS 0.5
#define MIN_CALLS_A_SECOND_UNSAMPLED 100000
#define MIN_SAMPLES 20

struct spinners {
	struct ledger threads, profile;
	struct call_tally call; /* the commonest */
	uint64_t calls, running_ns;
	const char *function; /* in user space, if it spins there */
};

/* The innermost function outside the kernel, if all that it does is to try a lock or give way. */
static const char *spinning_function(const struct report *report, uint32_t site)
{
	static const char *const words[] = {"spin_lock", "spinlock",  "trylock",     "try_lock", "trywait",
					    "tryrdlock", "trywrlock", "sched_yield", NULL};
	struct stack_names names = site_frames(report, site);
	uint32_t first = stack_names_in_kernel(names);

	if (first == names.count || !name_has_any(names.details[first]->function, words))
		return NULL;
	return names.details[first]->function;
}

static const char *spins_in_user_space(const struct report *report, const struct thread_evidence *known)
{
	const char *function = NULL;
	uint64_t ns = 0, longest_ns = 0;

	VEC_FOREACH(item, &known->samples.items) {
		const char *spinning = spinning_function(report, item->key.site);

		ns += spinning ? item->ns : 0;
		if (spinning && item->ns > longest_ns) {
			function = spinning;
			longest_ns = item->ns;
		}
	}
	return known->samples.count >= MIN_SAMPLES && share_of(ns, known->samples.ns) >= MIN_SHARE_IN_CALLS ? function
													    : NULL;
}

static uint64_t time_in_calls(const struct report *report, const struct thread_evidence *known)
{
	uint64_t ns = 0;

	VEC_FOREACH(item, &known->samples.items) {
		struct stack_names names = site_frames(report, item->key.site);

		if (names.count > 0 && (stack_names_in_kernel(names) > 0 || frame_is_libc(names, 0)))
			ns += item->ns;
	}
	return MAX(ns, known->kernel_samples_ns);
}

static uint64_t calls_a_second(const struct report *report, uint64_t calls)
{
	uint64_t ns = report_coverage(report, ZONE_SYSCALL).recorded_ns;

	return ns ? (uint64_t)((double)calls * NS_PER_SEC / (double)ns) : 0;
}

static bool spins_in_syscalls(const struct report *report, const struct thread_evidence *known)
{
	uint64_t calls = estimate_value(&known->empty_calls), rate = calls_a_second(report, calls);

	if (rate < MIN_CALLS_A_SECOND || calls < MIN_EMPTY_FOR_EACH_USEFUL * known->useful_calls ||
	    !estimate_is_firm(&known->empty_calls))
		return false;
	if (known->samples.count < MIN_SAMPLES)
		return rate >= MIN_CALLS_A_SECOND_UNSAMPLED;
	return share_of(time_in_calls(report, known), known->samples.ns) >= MIN_SHARE_IN_CALLS;
}

static void add_spinner(struct spinners *spinners, struct thread_evidence *known)
{
	ledger_add(&spinners->threads, &(struct ledger_key){.thread = known->thread}, time_demand_ns(&known->time), 1);
	spinners->running_ns += known->time.running_ns;
	spinners->calls += estimate_value(&known->empty_calls);
	MAP_FOREACH(struct call_tally, tally, &known->empty_by_call)
		if (tally->count > spinners->call.count)
			spinners->call = *tally;
	VEC_FOREACH(item, &known->samples.items)
		profile_add(&spinners->profile, item->key.site, item->ns, item->count);
	known->spins = true;
}

static char *calls_text(const struct report *report, const struct spinners *spinners)
{
	const struct call_tally *call = &spinners->call;

	if (spinners->function)
		return xasprintf("calling %s over and over", spinners->function);
	const char *error = call->error ? syscall_error_name(call->error) : NULL;

	return xasprintf("making about %s calls a second that find nothing to do, mostly %s%s%s",
			 format_count(two_digits(calls_a_second(report, spinners->calls))).text,
			 syscall_name(call->number, call->abi) ?: "one syscall", error ? " failing with " : "",
			 error ?: "");
}

static void find(struct diagnosis *diagnosis, const struct spinners *spinners)
{
	const struct report *report = diagnosis->report;
	_free_ char *calls = calls_text(report, spinners);
	_cleanup_(hot_function_list_free) hot_function_list functions = profile_by_function(report, &spinners->profile);
	struct finding *finding = finding_add(&diagnosis->findings, CAUSE_SPIN, spinners->function ? "cpu" : "syscalls",
					      "%s used %.1f CPUs %s.", phrase_threads(&spinners->threads).text,
					      evidence_load(&diagnosis->evidence, spinners->running_ns), calls);

	finding->ns = spinners->threads.ns;
	finding->thread = longest_thread(&spinners->threads);
	if (spinners->function || syscall_name(spinners->call.number, spinners->call.abi))
		finding->object =
			xstrdup(spinners->function ?: syscall_name(spinners->call.number, spinners->call.abi));
	if (functions.count == 0)
		return;
	_free_ char *place = hot_function_text(report, &functions.items[0]);

	finding->site = functions.items[0].site;
	finding_detail(finding, "spinning in", "%s", place);
}

void diagnose_spins(struct diagnosis *diagnosis)
{
	struct spinners spinners = {0};
	bool in_syscalls = false;

	THREADS_FOREACH(known, &diagnosis->evidence)
	{
		if (evidence_load(&diagnosis->evidence, time_demand_ns(&known->time)) < MIN_LOAD)
			continue;
		bool by_calls = spins_in_syscalls(diagnosis->report, known);
		const char *function = by_calls ? NULL : spins_in_user_space(diagnosis->report, known);

		if (!by_calls && !function)
			continue;
		in_syscalls |= by_calls;
		spinners.function = in_syscalls ? NULL : function;
		add_spinner(&spinners, known);
	}
	if (spinners.threads.count > 0)
		find(diagnosis, &spinners);
	ledger_free(&spinners.threads);
	ledger_free(&spinners.profile);
}
