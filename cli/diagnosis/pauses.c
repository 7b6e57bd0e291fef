/* Cause `stall`: a garbage collector stops all of a process's threads, for long or for much of the time. */
#include <fnmatch.h>
#include <stdio.h>

#include "cli/diagnosis/diagnosis.h"

/* As for the stalls of one thread. Shorter pauses are a finding only if they add up to a good part of the time. */
#define MIN_LONG_NS (50 * NS_PER_MS)
#define MIN_TOTAL_NS (200 * NS_PER_MS)
#define MIN_LOAD 0.01
#define MIN_LOAD_OF_SHORT 0.15
/* Where a JVM's thread waits for the collection that it has asked for. */
#define REQUESTER "VMThread::execute(VM_Operation*)"

static bool name_matches(const struct thread *thread, const char *const *globs)
{
	for (; *globs; globs++)
		if (fnmatch(*globs, thread->name, 0) == 0)
			return true;
	return false;
}

static bool thread_collects(const struct thread *thread)
{
	static const char *const globs[] = {"VM Thread",       "GC Thread#*", "ParGC Thread#*", "G1 *",
					    "CMS *Thread*",    "[XZ]Worker*", "[XZ]Driver*",    "Shenandoah *",
					    "RuntimeWorker#*", NULL};

	return name_matches(thread, globs);
}

bool thread_serves_runtime(const struct thread *thread)
{
	static const char *const globs[] = {"C[12] CompilerThre", "JVMCI*Compi*", "Sweeper thread", NULL};

	return thread_collects(thread) || name_matches(thread, globs);
}

void pauses_see(struct evidence *evidence, const struct thread *thread, const struct entry *entry)
{
	const struct args_of_COLLECTOR_PAUSE *args = &entry->as.COLLECTOR_PAUSE;
	struct pauses *pauses = map_put(&evidence->pauses, thread->process->index, NULL);

	pauses->process = thread->process;
	pauses->count += args->count;
	pauses->ns += args->time;
	pauses->long_ns += args->length >= MIN_LONG_NS ? args->time : 0;
	pauses->is_estimated |= args->is_estimated != 0;
	if (args->length <= pauses->max_ns)
		return;
	pauses->max_ns = args->length;
	pauses->max_at_ns = entry->time_ns - MIN(entry->time_ns, args->length);
	for (size_t i = 0; i < MIN(entry->data_count, ARRAY_SIZE(pauses->words)); i++)
		snprintf(pauses->words[i], sizeof(pauses->words[i]), "%.*s", (int)entry->data[i].size,
			 entry->data[i].size ? (const char *)entry->data[i].data : "");
}

/* A collection is mostly asked for by the code that allocates the most. */
static void tell_requester(const struct diagnosis *diagnosis, struct finding *finding, const struct pauses *pauses)
{
	const struct report *report = diagnosis->report;
	const struct wait_row *longest = NULL;

	VEC_FOREACH(item, &diagnosis->evidence.waits->rows) {
		const struct wait_row *row = *item;

		if (row->doing.thread->process != pauses->process || !site_has_own_frame(report, row->doing.stack) ||
		    !site_has_function(report, row->doing.stack, REQUESTER))
			continue;
		if (!longest || row->ns > longest->ns)
			longest = row;
	}
	if (!longest)
		return;
	_free_ char *place = site_own_text(report, longest->doing.stack);

	finding->thread = longest->doing.thread;
	finding->site = longest->doing.stack;
	finding_detail(finding, "set off in", "%s", place);
}

static bool waits_in_runtime(const struct report *report, uint32_t site)
{
	struct stack_names names = site_frames(report, site);
	uint32_t at = 0;

	while (at < names.count && frame_is_libc(names, at))
		at++;
	return at < names.count && names.details[at]->role == ROLE_RUNTIME;
}

/* Threads that need memory meanwhile queue for a mutex of the JVM's. */
static void explain_side_effects(struct diagnosis *diagnosis, const struct process *process)
{
	VEC_FOREACH(group, &diagnosis->costs) {
		const struct object *lock = group->doing.cause.object;

		if (group->class == WAIT_LOCK && lock && !lock->has_symbol && group->doing.thread->process == process &&
		    waits_in_runtime(diagnosis->report, group->doing.stack))
			group->is_explained = true;
	}
	THREADS_FOREACH(known, &diagnosis->evidence)
	known->collects |= known->thread->process == process && thread_collects(known->thread);
}

static void add_finding(struct diagnosis *diagnosis, const struct pauses *pauses)
{
	double load = MIN(evidence_load(&diagnosis->evidence, pauses->ns), 1);
	uint64_t count = MAX(pauses->count, 1);
	const char *about = pauses->is_estimated ? "about " : "", *kind = pauses->words[0], *cause = pauses->words[1];
	struct finding *finding =
		finding_add(&diagnosis->findings, CAUSE_STALL, "cpu",
			    "the garbage collector paused %s %s time%s, for up to %s%s and %s%s of the time in all.",
			    pauses->process->name, format_count(count).text, PLURAL(count), about,
			    format_duration(pauses->max_ns).text, about, format_percent(load).text);

	/* Every thread that had work was held up. */
	finding->ns = MIN(MAX(pauses->ns, (uint64_t)(load * (double)diagnosis->evidence.useful_ns)),
			  diagnosis->evidence.useful_ns);
	finding->object = xstrdup("garbage collector");
	finding_detail(finding, "longest", "%s%spause at %.2f s%s%s", kind, *kind ? " " : "",
		       (double)pauses->max_at_ns / NS_PER_SEC, *cause ? ", caused by " : "", cause);
	tell_requester(diagnosis, finding, pauses);
	explain_side_effects(diagnosis, pauses->process);
}

void diagnose_pauses(struct diagnosis *diagnosis)
{
	const struct evidence *evidence = &diagnosis->evidence;

	MAP_FOREACH(struct pauses, pauses, &evidence->pauses) {
		bool are_long = pauses->long_ns >= MIN_TOTAL_NS && evidence_load(evidence, pauses->long_ns) >= MIN_LOAD;

		if (are_long ||
		    (pauses->ns >= MIN_TOTAL_NS && evidence_load(evidence, pauses->ns) >= MIN_LOAD_OF_SHORT))
			add_finding(diagnosis, pauses);
	}
}
