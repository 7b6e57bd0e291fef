#include "cli/export/profile.h"

#include <math.h>

#include "cli/export/pass.h"
#include "cli/model/known_frames.h"
#include "cli/report/trust.h"
#include "proto/events.h"

static void add(struct profile *profile, const char *group, struct sample sample)
{
	bool is_full = profile->group_limit && profile->groups.all.count >= profile->group_limit;

	if (is_full && texts_find(&profile->groups, group, UINT32_MAX) == UINT32_MAX)
		group = "[others]";
	sample.group = texts_number(&profile->groups, group[0] ? group : "[unnamed]", NULL);
	if (sample.stack)
		sample.call_site = 0;

	/* A group's number is far below 2^31, which leaves a bit to tell a call site from a stack. */
	uint64_t key = (uint64_t)sample.group << 33 | (uint64_t)!sample.stack << 32 | (sample.stack | sample.call_site);
	uint32_t id = id_map_intern(&profile->places, key, profile->samples.count + 1);

	if (id > profile->samples.count) {
		vec_push(&profile->samples, sample);
		return;
	}
	struct sample *sum = &profile->samples.items[id - 1];

	sum->count += sample.count;
	sum->amount += sample.amount;
	sum->burst_count += sample.burst_count;
	sum->burst_amount += sample.burst_amount;
}

static void on_allocation(void *context, const struct block *block)
{
	add(context, block->thread->process->name,
	    (struct sample){.stack = block->stack,
			    .call_site = block->location,
			    .count = block->weight,
			    .amount = block->size * block->weight,
			    .burst_count = block->burst ? block->weight : 0,
			    .burst_amount = block->burst ? block->size * block->weight : 0});
}

static void on_block_end(void *context, const struct block *block, enum block_fate fate, uint64_t time_ns)
{
	(void)time_ns;
	if ((fate == BLOCK_LIVE || fate == BLOCK_LEFT) && !block->before_baseline)
		on_allocation(context, block);
}

/* As in the heap report, a baseline mark begins the count anew. */
static void on_baseline(void *context)
{
	struct profile *profile = context;

	profile->samples.count = 0;
	id_map_free(&profile->places);
}

static char *lock_name(const struct wait *wait)
{
	if (wait->lock_wait)
		return object_name_copy(wait->lock_wait->object);
	if (wait->doing.known)
		return xstrdup(wait->doing.known->name);
	return xstrdup(wait->doing.resource ? wait->doing.resource->name : "");
}

static void on_wait(void *context, const struct wait *wait)
{
	struct profile *profile = context;

	if (!wait_is_for_lock(wait, profile->idle))
		return;
	_free_ char *name = lock_name(wait);

	add(profile, name,
	    (struct sample){
		    .stack = wait->doing.stack, .count = wait->weight, .amount = wait_lock_ns(wait) * wait->weight});
}

static void on_interval(void *context, const struct interval *interval)
{
	if (interval->activity == ACTIVITY_BLOCKED && span_ns(&interval->span) > 0)
		add(context, interval->thread->name,
		    (struct sample){.stack = interval->stack,
				    .count = interval->weight,
				    .amount = span_ns(&interval->span) * interval->weight});
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	if (entry->type == EV_CPU_SAMPLE)
		add(context, thread ? thread->name : "",
		    (struct sample){.stack = entry->stack,
				    .call_site = entry->location,
				    .count = 1,
				    .amount = entry->as.CPU_SAMPLE.period});
}

static const struct {
	struct profile_kind kind;
	struct observer observer;
} kinds[PROFILE_COUNT] = {
	[PROFILE_HEAP] = {{ZONE_HEAP, "inuse_objects", "inuse_space", "bytes", "process", "Live heap",
			   "Bytes allocated and not freed, by process and stack.", .is_level = true},
			  {.block_end = on_block_end}},
	[PROFILE_ALLOC] = {{ZONE_HEAP, "alloc_objects", "alloc_space", "bytes", "process", "Allocations",
			    "All bytes allocated, freed or not, by process and stack."},
			   {.allocation = on_allocation, .baseline = on_baseline}},
	[PROFILE_LOCKS] = {{ZONE_LOCKWAIT, "contentions", "delay", "nanoseconds", "lock", "Lock waits",
			    "Time spent waiting for a lock, by lock and the waiter's stack."}},
	[PROFILE_OFFCPU] = {{ZONE_SCHED, "blocks", "blocked", "nanoseconds", "thread", "Off-CPU time",
			     "Time spent blocked for any reason, by thread name and stack."},
			    {.interval = on_interval}},
	[PROFILE_CPU] = {{ZONE_PROFILE, "samples", "cpu", "nanoseconds", "thread", "CPU time",
			  "Sampled time on a CPU, by thread name and stack."},
			 {.entry = on_entry, .entry_zones = ZONE_BIT(ZONE_PROFILE)}},
	[PROFILE_MAPPINGS] = {{ZONE_GROWTH, "samples", "mapped_space", "bytes", "kind", "Mappings",
			       "Bytes mapped and not unmapped, by kind and stack.", .growth = GROWTH_MAPPINGS}},
	[PROFILE_DESCRIPTORS] = {{ZONE_GROWTH, "samples", "descriptors", "count", "object", "Descriptors",
				  "Descriptors made and not closed, by what they refer to and stack.",
				  .growth = GROWTH_DESCRIPTORS}},
	[PROFILE_THREADS] = {{ZONE_GROWTH, "samples", "threads", "count", "state", "Threads",
			      "New threads that still run or were never joined, by their creator's stack.",
			      .growth = GROWTH_THREADS}},
	[PROFILE_PAGES] = {{ZONE_GROWTH, "samples", "resident_space", "bytes", "kind", "New pages",
			    "Bytes that became resident and stayed, by kind and the stack that touched them first.",
			    .growth = GROWTH_PAGES}},
};

void profile_observe(struct profile *profile, enum export_profile which, bool idle,
		     const struct profile_sources *sources)
{
	static const struct wait_observer lock_waits = {.wait = on_wait};

	*profile = (struct profile){.kind = &kinds[which].kind, .idle = idle, .groups = TEXTS_EMPTY};
	if (which == PROFILE_LOCKS) {
		wait_graph_observe(sources->graph, &lock_waits, profile);
	} else if (profile->kind->zone == ZONE_GROWTH) {
		profile->owns_origins = !sources->origins;
		profile->origins = sources->origins ?: origins_new(sources->model);
	} else {
		model_observe(sources->model, &kinds[which].observer, profile);
	}
}

static const char *group_of(const struct growth_origin *origin, const struct growth_item *item)
{
	if (origin->kind == GROWTH_THREADS)
		return item->is_unjoined ? "unjoined" : "running";
	return origin->kind == GROWTH_DESCRIPTORS && item->name ? item->name : origin_type_name(origin);
}

static void add_origins(struct profile *profile)
{
	VEC_FOREACH(each, origins_of(profile->origins, profile->kind->growth))
		VEC_FOREACH(item, &(*each)->items)
			add(profile, group_of(*each, item),
			    (struct sample){.stack = (*each)->stack,
					    .call_site = (*each)->location,
					    .count = 1,
					    .amount = (uint64_t)MIN(round(item->amount), 0x1p62)});
}

struct coverage_view profile_coverage(const struct profile *profile, const struct export_job *job)
{
	const struct coverage *coverage = reader_coverage(job->source.reader);
	bool is_from_vm = profile->origins && profile->kind->growth == GROWTH_MAPPINGS &&
			  !coverage_was_on(coverage, ZONE_GROWTH) && coverage_was_on(coverage, ZONE_VM);

	return pass_coverage(job, is_from_vm ? ZONE_VM : profile->kind->zone);
}

void profile_settle(struct profile *profile, const struct export_job *job)
{
	struct coverage_view view = profile_coverage(profile, job);
	double scale = coverage_burst_scale(&view);

	if (profile->origins)
		add_origins(profile);
	VEC_FOREACH(sample, &profile->samples) {
		sample->count += (uint64_t)(scale * (double)sample->burst_count) - sample->burst_count;
		sample->amount += (uint64_t)(scale * (double)sample->burst_amount) - sample->burst_amount;
	}
}

int profile_read(struct profile *profile, struct export_job *job, struct error *error)
{
	_cleanup_(model_freep) struct model *model = pass_model_new(job);
	struct wait_graph *graph = job->profile == PROFILE_LOCKS ? wait_graph_new(model, job->source.names) : NULL;

	profile_observe(profile, job->profile, job->idle, &(struct profile_sources){.model = model, .graph = graph});
	pass_run(job, model, NULL, NULL);
	wait_graph_free(graph);
	profile_settle(profile, job);

	const char *name = export_profile_name(job->profile), *zone = zone_name(profile->kind->zone);
	struct coverage_view view = profile_coverage(profile, job);

	if (profile->samples.count > 0)
		return 0;
	if (profile->kind->is_level && coverage_has_bursts(&view))
		return error_set(
			error, ENODATA,
			"%s has no %s profile, because zone %s was sampled, and bursts cannot tell which blocks are "
			"live; --profile %s has the allocations",
			job->source.path, name, zone, export_profile_name(PROFILE_ALLOC));
	if (view.missing == HOLE_OFF && !coverage_was_on(reader_coverage(job->source.reader), view.zone))
		return error_set(
			error, ENODATA,
			"%s has no %s profile, because zone %s was off; record with --zones %s (" NO_LIMIT_CAVEAT ")",
			job->source.path, name, zone, zone);
	if (!view.is_recorded)
		return error_set(error, ENODATA,
				 "%s has no %s profile, because zone %s was %s and this time was not recorded; "
				 "tracectl info says why",
				 job->source.path, name, zone, hole_cause_name(view.missing));
	if (profile->origins && !origins_watch(profile->origins, profile->kind->growth).is_whole)
		warning("the %s profile is empty: %s", name, profile_sampling_text(profile, job));
	else
		warning("the %s profile is empty: zone %s was on, and saw nothing of the kind", name, zone);
	return 0;
}

const char *profile_sampling_text(const struct profile *profile, const struct export_job *job)
{
	struct coverage_view view = profile_coverage(profile, job);

	if (profile->origins) {
		struct growth_watch watch = origins_watch(profile->origins, profile->kind->growth);

		if (watch.misses_returns)
			return "watched for only a part of the time, so some may have been given back";
		if (!watch.is_whole)
			return "watched for only a part of the time";
		return watch.is_sampled ? "estimated from samples" : NULL;
	}
	if (view.sampled_ns > 0 && profile->kind->is_level)
		return "only blocks whose free could be seen";
	return coverage_is_estimated(&view) ? "estimated from samples" : NULL;
}

void profile_free(struct profile *profile)
{
	if (profile->owns_origins)
		origins_free(profile->origins);
	texts_free(&profile->groups);
	vec_free(&profile->samples);
	id_map_free(&profile->places);
}
