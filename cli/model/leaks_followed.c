/* Judges a stack by a sample of its blocks. No one sign is proof: a block can be freed unseen, and one that looks the
 * same can take its place. So a leak is confirmed only if its blocks stay, lie in the memory that is new, and come at a
 * rate that the growth can account for. */
#include "cli/model/leaks_internal.h"

#include <math.h>

/* A block is kept if it is found intact at this age. */
#define KEPT_AGE_NS NS_PER_SEC
/* Until this age its owner may still be filling it in. */
#define SETTLED_AGE_NS (400 * NS_PER_MS)
#define LEAST_KEPT 8
#define LEAST_KEPT_OF_SUSPECT 2
#define MOST_FREED 0.05
#define MOST_FREED_OF_SUSPECT 0.25
#define LEAST_IN_NEW_MEMORY 0.75
#define LEAST_IN_NEW_MEMORY_OF_SUSPECT 0.25
/* In times the growth: what a confirmed stack may allocate, what two rivals may, and what a suspect may keep. */
#define MOST_RATE 3
#define MOST_RATE_OF_TWO 1.5
#define LEAST_RATE_OF_SUSPECT 0.1
#define MOST_RATE_OF_SUSPECT 10
/* Once the confirmed stacks keep this part of the growth, those with evidence against them are cleared. */
#define EXPLAINED 0.5
/* Blocks whose sizes are within this factor may take each other's place. */
#define SIMILAR_SIZE 1.25
/* In times the growth: the least that a stack of realloc must be seen to keep. */
#define LEAST_RATE_OF_RESIZING 0.25
/* Whether blocks lie in new memory is judged by the latest ones. */
#define RECENT_BLOCKS 32

struct followed_site {
	uint64_t calls, length_ns, blocks;
	/* Of all its stacks. */
	uint64_t kept_blocks, other_blocks;
	double rate;
	bool resizes;
};

enum outcome {
	OUTCOME_UNKNOWN,
	OUTCOME_KEPT,
	OUTCOME_MODIFIED,
	OUTCOME_FREED,
};

struct followed_block {
	uint64_t stack_key, time_ns, size, intact_age_ns;
	bool is_new;
	enum outcome outcome;
};

struct followed_stack {
	struct leak leak;
	bool resizes;
	struct enlargement enlargement;
	uint64_t staying_bytes, decided_bytes;
	uint64_t bytes, modified_blocks;
	uint64_t site, site_bytes; /* the latest at which it was seen */
	uint32_t newness;          /* a bit for each of the latest blocks */
	double rate;               /* bytes allocated a second */
};

struct followed_process {
	double growth_sum, readings;
	double confirmed_rate;
	double unfreed_rate; /* of the stacks that are confirmed, or yet may be */
};

struct followed_leaks {
	struct model *model;
	struct map sites, blocks, stacks;
	struct map processes; /* by index */
	struct map latest;    /* the process that has each pid */
};

static struct followed_process *process_of(struct followed_leaks *followed, const struct process *process)
{
	return map_put(&followed->processes, process->index, NULL);
}

static const struct process *find_process(struct followed_leaks *followed, uint64_t pid)
{
	const struct process **known = map_put(&followed->latest, pid, NULL), *process;

	if (*known && !(*known)->exited)
		return *known;
	for (size_t i = 0; (process = model_process_at(followed->model, i)); i++)
		if (process->pid == pid)
			*known = process;
	return *known;
}

static void add_site(struct followed_leaks *followed, const struct entry *entry)
{
	const struct args_of_FOLLOWED_SITE *args = &entry->as.FOLLOWED_SITE;
	const struct process *process = find_process(followed, args->pid);

	if (!process)
		return;
	struct followed_site *site = map_put(&followed->sites, args->site, NULL);
	struct followed_process *growing = process_of(followed, process);

	site->resizes = args->resizes;
	site->calls += args->calls;
	site->length_ns += args->length;
	growing->growth_sum += (double)args->growth;
	growing->readings++;
}

static void add_block(struct followed_leaks *followed, const struct entry *entry)
{
	const struct args_of_FOLLOWED_BLOCK *args = &entry->as.FOLLOWED_BLOCK;
	const struct process *process = find_process(followed, args->pid);
	struct followed_site *site = map_get(&followed->sites, args->site);

	if (!process || !site)
		return;
	uint64_t key = leak_key(process, entry->stack, entry->location);
	struct followed_stack *stack = map_put(&followed->stacks, key, NULL);

	stack->leak.process = process;
	stack->leak.stack = entry->stack;
	stack->leak.location = entry->location;
	stack->leak.blocks++;
	if (stack->site != args->site)
		stack->site_bytes = 0;
	stack->site = args->site;
	stack->site_bytes += args->size;
	stack->bytes += args->size;
	stack->resizes = site->resizes;
	enlargement_add(&stack->enlargement, args->size, entry->time_ns);
	stack->newness = stack->newness << 1 | (args->is_new != 0);
	site->blocks++;
	*(struct followed_block *)map_put(&followed->blocks, args->block, NULL) = (struct followed_block){
		.stack_key = key, .time_ns = entry->time_ns, .size = args->size, .is_new = args->is_new};
}

static void add_check(struct followed_leaks *followed, const struct args_of_BLOCK_CHECK *check)
{
	struct followed_block *block = map_get(&followed->blocks, check->block);

	if (!block || block->outcome == OUTCOME_FREED)
		return;
	if (check->state > BLOCK_IS_MODIFIED) {
		block->outcome = OUTCOME_FREED;
	} else if (check->state == BLOCK_IS_MODIFIED && check->age >= SETTLED_AGE_NS) {
		block->outcome = OUTCOME_MODIFIED;
	} else if (check->age >= KEPT_AGE_NS && block->outcome != OUTCOME_MODIFIED) {
		block->outcome = OUTCOME_KEPT;
		block->intact_age_ns = check->age;
	}
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread __attribute__((unused)))
{
	if (entry->type == EV_FOLLOWED_SITE)
		add_site(context, entry);
	else if (entry->type == EV_FOLLOWED_BLOCK)
		add_block(context, entry);
	else if (entry->type == EV_BLOCK_CHECK)
		add_check(context, &entry->as.BLOCK_CHECK);
}

struct followed_leaks *followed_leaks_new(struct model *model)
{
	static const struct observer observer = {.entry = on_entry, .entry_zones = ZONE_BIT(ZONE_PROCESS)};
	struct followed_leaks *followed = xcalloc(1, sizeof(*followed));

	followed->model = model;
	followed->sites = MAP_OF(struct followed_site);
	followed->blocks = MAP_OF(struct followed_block);
	followed->stacks = MAP_OF(struct followed_stack);
	followed->processes = MAP_OF(struct followed_process);
	followed->latest = MAP_OF(const struct process *);
	model_observe(model, &observer, followed);
	return followed;
}

void followed_leaks_free(struct followed_leaks *followed)
{
	map_free(&followed->sites);
	map_free(&followed->blocks);
	map_free(&followed->stacks);
	map_free(&followed->processes);
	map_free(&followed->latest);
	free(followed);
}

static void count_block(struct followed_stack *stack, const struct followed_block *block)
{
	struct leak *leak = &stack->leak;

	leak->freed_blocks += block->outcome == OUTCOME_FREED;
	stack->modified_blocks += block->outcome == OUTCOME_MODIFIED;
	if (block->outcome != OUTCOME_UNKNOWN)
		stack->decided_bytes += block->size;
	/* The steps of a buffer that realloc grows come back to the same few places, and look the same each time. */
	if (stack->resizes && !block->is_new)
		return;
	if (block->outcome == OUTCOME_KEPT || block->outcome == OUTCOME_MODIFIED)
		stack->staying_bytes += block->size;
	if (block->outcome != OUTCOME_KEPT)
		return;
	leak->oldest_ns = leak->kept_blocks++ ? MIN(leak->oldest_ns, block->time_ns) : block->time_ns;
	leak->newest_ns = MAX(leak->newest_ns, block->time_ns);
	leak->longest_ns = MAX(leak->longest_ns, block->intact_age_ns);
}

static double growth_of(struct followed_leaks *followed, const struct followed_stack *stack)
{
	const struct followed_process *process = process_of(followed, stack->leak.process);

	return process->growth_sum / MAX(process->readings, 1);
}

static double mean_size(const struct followed_stack *stack)
{
	return (double)stack->bytes / (double)stack->leak.blocks;
}

static double freed_share(const struct followed_stack *stack)
{
	const struct leak *leak = &stack->leak;

	return (double)leak->freed_blocks /
	       (double)MAX(leak->freed_blocks + leak->kept_blocks + stack->modified_blocks, 1);
}

/* The first blocks may be in pages that came just before the growth was noticed, so only the later half counts. */
static double new_share(const struct followed_stack *stack)
{
	unsigned count = (unsigned)MIN((stack->leak.blocks + 1) / 2, RECENT_BLOCKS);

	return __builtin_popcountll(stack->newness & ((1ULL << count) - 1)) / (double)count;
}

static bool is_one_block(const struct followed_stack *stack)
{
	return stack->resizes && enlargement_is_steady(&stack->enlargement, KEPT_AGE_NS);
}

/* In bytes a second. */
static double staying_rate(const struct followed_stack *stack)
{
	if (is_one_block(stack))
		return enlargement_rate(&stack->enlargement);
	return stack->rate * (double)stack->staying_bytes / (double)MAX(stack->decided_bytes, 1);
}

/* The growth was measured early in the search. This is that of the whole window, if the counters have it. */
static double final_growth(const struct process *process)
{
	const __typeof__(process->counters.resources) *resources = &process->counters.resources;
	uint64_t rise = COUNTER_RISE(resources, anonymous) + COUNTER_RISE(resources, swapped);

	return rise && COUNTER_SPAN_NS(resources) ? (double)rise * NS_PER_SEC / (double)COUNTER_SPAN_NS(resources)
						  : INFINITY;
}

static void estimate(struct followed_leaks *followed, struct followed_stack *stack)
{
	struct followed_site *site = map_get(&followed->sites, stack->site);
	double calls_per_second = (double)site->calls * NS_PER_SEC / (double)MAX(site->length_ns, 1);
	struct span window = model_window(followed->model);
	uint64_t end_ns = MIN(window.end_ns, model_now(followed->model));
	uint64_t begin_ns = MIN(MAX(window.begin_ns, stack->leak.process->start_ns), end_ns);
	struct leak *leak = &stack->leak;

	stack->rate = calls_per_second * (double)stack->site_bytes / (double)site->blocks;
	site->rate += stack->rate;
	site->kept_blocks += leak->kept_blocks;
	site->other_blocks += leak->freed_blocks + stack->modified_blocks;
	/* Resident memory is what is to be explained, and no stack can keep more than its growth. */
	double kept = MIN(staying_rate(stack), MIN(growth_of(followed, stack), final_growth(leak->process)));

	leak->resizes = stack->resizes;
	leak->enlarged_to = is_one_block(stack) ? stack->enlargement.last_size : 0;
	leak->allocated_per_second = (uint64_t)MIN(stack->rate, (double)INT64_MAX);
	leak->kept_per_second = (uint64_t)MIN(kept, (double)INT64_MAX);
	leak->kept_bytes = (uint64_t)MIN(kept * (double)(end_ns - begin_ns) / NS_PER_SEC, (double)INT64_MAX);
}

static bool has_rival(struct followed_leaks *followed, const struct followed_stack *stack)
{
	double growth = growth_of(followed, stack), size = mean_size(stack);

	MAP_FOREACH(struct followed_stack, other, &followed->stacks) {
		if (other == stack || other->leak.process != stack->leak.process || other->leak.kept_blocks == 0 ||
		    freed_share(other) > MOST_FREED || other->rate > MOST_RATE * growth ||
		    other->rate * MOST_RATE < stack->rate)
			continue;
		if (mean_size(other) < size * SIMILAR_SIZE && size < mean_size(other) * SIMILAR_SIZE &&
		    other->rate + stack->rate > MOST_RATE_OF_TWO * growth)
			return true;
	}
	return false;
}

/* A site with many callers has few blocks for each. They will do if the site as a whole keeps its blocks. */
static bool has_enough_blocks(struct followed_leaks *followed, const struct followed_stack *stack)
{
	const struct followed_site *site = map_get(&followed->sites, stack->site);

	return stack->leak.kept_blocks >= LEAST_KEPT ||
	       (stack->leak.kept_blocks > 0 && site->kept_blocks >= LEAST_KEPT &&
		(double)site->other_blocks <= MOST_FREED * (double)site->kept_blocks &&
		site->rate <= MOST_RATE * growth_of(followed, stack));
}

static enum leak_doubt doubt_of(struct followed_leaks *followed, const struct followed_stack *stack)
{
	const struct leak *leak = &stack->leak;

	if (freed_share(stack) > MOST_FREED)
		return DOUBT_FREES;
	if (stack->modified_blocks > leak->kept_blocks)
		return DOUBT_MODIFIED;
	if (stack->rate > MOST_RATE * growth_of(followed, stack))
		return DOUBT_TOO_FAST;
	if (!has_enough_blocks(followed, stack))
		return DOUBT_TOO_FEW;
	if (new_share(stack) < LEAST_IN_NEW_MEMORY)
		return DOUBT_OLD_MEMORY;
	return has_rival(followed, stack) ? DOUBT_RIVAL : DOUBT_NONE;
}

/* A block that realloc has replaced has only moved. Such a stack is the leak if what it ends up with stays, and is the
 * growth that no other stack accounts for. */
static bool keeps_what_it_resizes(struct followed_leaks *followed, const struct followed_stack *stack)
{
	const struct leak *leak = &stack->leak;
	double growth = growth_of(followed, stack), staying = staying_rate(stack);

	if (!stack->resizes || staying < LEAST_RATE_OF_RESIZING * growth || staying > MOST_RATE * growth)
		return false;
	return is_one_block(stack) || (leak->doubt == DOUBT_FREES && leak->kept_blocks >= LEAST_KEPT &&
				       stack->modified_blocks <= leak->kept_blocks &&
				       process_of(followed, leak->process)->unfreed_rate < EXPLAINED * growth);
}

static enum leak_verdict verdict_of(struct followed_leaks *followed, const struct followed_stack *stack)
{
	const struct leak *leak = &stack->leak;
	double growth = growth_of(followed, stack), staying = staying_rate(stack);
	bool speaks_against =
		leak->doubt == DOUBT_FREES || leak->doubt == DOUBT_TOO_FAST || leak->doubt == DOUBT_OLD_MEMORY;

	if (leak->doubt == DOUBT_NONE)
		return LEAK_CONFIRMED;
	if (speaks_against && process_of(followed, leak->process)->confirmed_rate >= EXPLAINED * growth)
		return LEAK_CLEARED;
	if (!stack->resizes && freed_share(stack) > MOST_FREED_OF_SUSPECT)
		return LEAK_UNDECIDED;
	if (leak->kept_blocks + stack->modified_blocks >= LEAST_KEPT_OF_SUSPECT &&
	    (stack->resizes || new_share(stack) >= LEAST_IN_NEW_MEMORY_OF_SUSPECT || has_rival(followed, stack)) &&
	    staying >= LEAST_RATE_OF_SUSPECT * growth && staying <= MOST_RATE_OF_SUSPECT * growth)
		return LEAK_SUSPECT;
	return LEAK_UNDECIDED;
}

void followed_leaks_judge(struct followed_leaks *followed, leak_list *leaks)
{
	MAP_FOREACH(struct followed_block, block, &followed->blocks)
		count_block(map_get(&followed->stacks, block->stack_key), block);
	MAP_FOREACH(struct followed_stack, stack, &followed->stacks)
		estimate(followed, stack);
	MAP_FOREACH(struct followed_stack, stack, &followed->stacks) {
		stack->leak.doubt = doubt_of(followed, stack);
		if (stack->leak.doubt != DOUBT_FREES && stack->leak.doubt != DOUBT_TOO_FAST &&
		    new_share(stack) >= LEAST_IN_NEW_MEMORY)
			process_of(followed, stack->leak.process)->unfreed_rate += stack->rate;
	}
	MAP_FOREACH(struct followed_stack, stack, &followed->stacks) {
		if (keeps_what_it_resizes(followed, stack))
			stack->leak.doubt = DOUBT_NONE;
		if (stack->leak.doubt == DOUBT_NONE)
			process_of(followed, stack->leak.process)->confirmed_rate += staying_rate(stack);
	}
	MAP_FOREACH(struct followed_stack, stack, &followed->stacks) {
		stack->leak.verdict = verdict_of(followed, stack);
		if (stack->leak.verdict > LEAK_SUSPECT)
			stack->leak.kept_bytes = stack->leak.kept_per_second = 0;
		vec_push(leaks, stack->leak);
	}
}
