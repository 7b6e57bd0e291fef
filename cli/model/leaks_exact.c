/* Tells a stack that keeps adding blocks from one that has set something up, has work in flight, or fills a cache. */
#include "cli/model/leaks_internal.h"
#include "cli/model/row_store.h"

/* A stack grows if this much of it is live. */
#define LEAST_BYTES 16000
#define LEAST_BLOCKS 32
/* Under --rate, so many of those must have been recorded. */
#define LEAST_SAMPLES 10
/* Of a leak's live blocks, half are from each half of the time. At least this part must be. */
#define LEAST_IN_EACH_HALF 0.2
/* A stack that has replaced this part of its live blocks is being turned over. */
#define MOST_REPLACED 0.5
#define MOST_VACATED (1 << 20)

struct stack_blocks {
	struct leak leak;
	uint64_t allocated_bytes, samples;
	uint64_t early_blocks;     /* live ones, from the first half of the time */
	uint64_t replacing_blocks; /* that were put where a block from before the capture had been freed */
	uint64_t unwatched_blocks;
	struct enlargement enlargement;
	uint64_t freed_ns, resizes; /* a block that begins just as the last one ends is from realloc */
};

struct process_blocks {
	uint64_t live_blocks, older_frees;
};

struct exact_leaks {
	struct model *model;
	struct row_store stacks;
	struct id_map stack_ids; /* their numbers plus one */
	struct map processes;
	struct map vacated;         /* the places of blocks from before the capture that were freed */
	uint64_t first_ns, last_ns; /* of all allocations */
	bool has_losses;
};

static void pack_sizes(struct packer *packer, struct enlargement *sizes)
{
	PACK(packer, sizes->first_size);
	PACK(packer, sizes->last_size);
	PACK(packer, sizes->steps);
	PACK(packer, sizes->has_shrunk);
	PACK(packer, sizes->first_ns);
	PACK(packer, sizes->last_ns);
}

/* What only judging fills in is left out. */
static void pack_stack(struct packer *packer, void *row, void *context)
{
	struct stack_blocks *stack = row;
	struct leak *leak = &stack->leak;

	(void)context;
	leak->is_exact = true;
	PACK_POINTER(packer, leak->process);
	PACK(packer, leak->stack);
	PACK(packer, leak->location);
	PACK(packer, leak->blocks);
	PACK(packer, leak->freed_blocks);
	PACK(packer, stack->unwatched_blocks);
	PACK(packer, stack->resizes);
	PACK(packer, stack->freed_ns);
	PACK(packer, stack->allocated_bytes);
	PACK(packer, leak->kept_bytes);
	pack_sizes(packer, &stack->enlargement);
	if (PACK(packer, stack->samples) == 0)
		return;
	PACK(packer, leak->oldest_ns);
	PACK(packer, leak->newest_ns);
	PACK(packer, leak->longest_ns);
	PACK(packer, leak->kept_blocks);
	PACK(packer, stack->early_blocks);
	PACK(packer, stack->replacing_blocks);
}

static const struct row_type stack_type = {
	.size = sizeof(struct stack_blocks), .most_open = ROW_STORE_FEW, .pack = pack_stack};

/* It holds until the next call. */
static struct stack_blocks *stack_of(struct exact_leaks *exact, const struct block *block)
{
	const struct process *process = block->thread->process;
	/* Small keys take the least room. */
	uint64_t key =
		block->stack ? (uint64_t)process->index << 32 | block->stack : leak_key(process, 0, block->location);
	size_t count = row_store_count(&exact->stacks);
	uint32_t number = id_map_intern(&exact->stack_ids, key, count + 1) - 1;

	row_store_trim(&exact->stacks);
	struct stack_blocks *stack = row_store_open(&exact->stacks, number);

	if (number == count)
		stack->leak = (struct leak){
			.process = process, .stack = block->stack, .location = block->location, .is_exact = true};
	return stack;
}

static struct process_blocks *process_of(struct exact_leaks *exact, const struct process *process)
{
	return map_put(&exact->processes, process->index, NULL);
}

static uint64_t place_of(const struct thread *thread, uint64_t address)
{
	return hash_mix(thread->process->index, address);
}

static void on_begin(void *context, const struct block *block)
{
	struct exact_leaks *exact = context;

	if (row_store_count(&exact->stacks) == 0)
		exact->first_ns = block->time_ns;
	exact->last_ns = MAX(exact->last_ns, block->time_ns);
	struct stack_blocks *stack = stack_of(exact, block);

	stack->resizes += stack->leak.blocks > 0 && stack->freed_ns == block->time_ns;
	enlargement_add(&stack->enlargement, block->size, block->time_ns);
	stack->leak.blocks += block->weight;
	stack->allocated_bytes += block->size * block->weight;
}

static void vacate(struct exact_leaks *exact, const struct thread *thread, uint64_t address)
{
	process_of(exact, thread->process)->older_frees += model_weight(exact->model, ZONE_HEAP);
	if (exact->vacated.count < MOST_VACATED)
		map_put(&exact->vacated, place_of(thread, address), NULL);
}

static void add_live(struct exact_leaks *exact, struct stack_blocks *stack, const struct block *block, uint64_t now_ns)
{
	struct leak *leak = &stack->leak;

	leak->oldest_ns = leak->kept_blocks ? MIN(leak->oldest_ns, block->time_ns) : block->time_ns;
	leak->newest_ns = MAX(leak->newest_ns, block->time_ns);
	leak->longest_ns = MAX(leak->longest_ns, now_ns - MIN(block->time_ns, now_ns));
	leak->kept_blocks += block->weight;
	leak->kept_bytes += block->size * block->weight;
	stack->samples++;
	if (block->time_ns < exact->first_ns + (exact->last_ns - exact->first_ns) / 2)
		stack->early_blocks += block->weight;
	if (map_get(&exact->vacated, place_of(block->thread, block->address)))
		stack->replacing_blocks += block->weight;
	process_of(exact, leak->process)->live_blocks += block->weight;
}

static void on_end(void *context, const struct block *block, enum block_fate fate, uint64_t time_ns)
{
	struct exact_leaks *exact = context;

	if (block->before_baseline) {
		if (fate == BLOCK_FREED)
			vacate(exact, block->thread, block->address);
		return;
	}
	struct stack_blocks *stack = stack_of(exact, block);

	stack->freed_ns = time_ns;
	if (fate == BLOCK_LIVE || fate == BLOCK_LEFT)
		add_live(exact, stack, block, time_ns);
	else if (fate == BLOCK_UNWATCHED)
		stack->unwatched_blocks += block->weight;
	else
		stack->leak.freed_blocks += block->weight;
}

static void on_stray_free(void *context, const struct stray_free *stray)
{
	if (!stray->twice)
		vacate(context, stray->thread, stray->entry->as.BEFORE_FREE.pointer);
}

static void forget(struct exact_leaks *exact)
{
	row_store_free(&exact->stacks);
	id_map_free(&exact->stack_ids);
	map_free(&exact->processes);
	map_free(&exact->vacated);
	exact->has_losses = false;
}

static void on_baseline(void *context)
{
	forget(context);
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread __attribute__((unused)))
{
	struct exact_leaks *exact = context;
	struct hole hole;

	if (row_store_count(&exact->stacks) > 0 && hole_of_entry(entry, &hole) && (hole.zones & ZONE_BIT(ZONE_HEAP)))
		exact->has_losses = true;
}

struct exact_leaks *exact_leaks_new(struct model *model)
{
	static const struct observer observer = {
		.entry = on_entry,
		.entry_zones = ZONE_BIT(ZONE_PROCESS),
		.block_begin = on_begin,
		.block_end = on_end,
		.stray_free = on_stray_free,
		.baseline = on_baseline,
	};
	struct exact_leaks *exact = xcalloc(1, sizeof(*exact));

	exact->model = model;
	exact->stacks.type = &stack_type;
	exact->processes = MAP_OF(struct process_blocks);
	exact->vacated = MAP_OF(bool);
	model_observe(model, &observer, exact);
	return exact;
}

void exact_leaks_free(struct exact_leaks *exact)
{
	if (!exact)
		return;
	forget(exact);
	free(exact);
}

/* A cache that replaces blocks from before the capture has as many frees of those as it has new ones. Where a leak is
 * beside it, the places of the new blocks tell the two apart. */
static bool is_turnover(struct exact_leaks *exact, const struct stack_blocks *stack)
{
	const struct process_blocks *process = process_of(exact, stack->leak.process);
	double kept = (double)stack->leak.kept_blocks;

	if (4 * process->older_frees < stack->leak.kept_blocks)
		return false;
	if ((double)stack->replacing_blocks >= MOST_REPLACED * kept)
		return true;
	return (double)process->live_blocks < (double)process->older_frees + MOST_REPLACED * kept;
}

static bool is_one_block(const struct exact_leaks *exact, const struct stack_blocks *stack)
{
	const struct enlargement *sizes = &stack->enlargement;

	return stack->leak.kept_blocks == 1 && stack->resizes + 1 == stack->leak.blocks &&
	       enlargement_is_steady(sizes, (exact->last_ns - exact->first_ns) / 2) &&
	       sizes->last_size - sizes->first_size >= LEAST_BYTES;
}

static enum leak_doubt doubt_of(struct exact_leaks *exact, const struct stack_blocks *stack)
{
	const struct leak *leak = &stack->leak;
	uint64_t fewer = MIN(stack->early_blocks, leak->kept_blocks - stack->early_blocks);

	if (leak->enlarged_to)
		return DOUBT_NONE;
	if (leak->kept_blocks == 0)
		return DOUBT_FREES;
	if (leak->kept_bytes < LEAST_BYTES || leak->kept_blocks < LEAST_BLOCKS || stack->samples < LEAST_SAMPLES)
		return DOUBT_TOO_FEW;
	if ((double)fewer < LEAST_IN_EACH_HALF * (double)leak->kept_blocks)
		return DOUBT_ONCE;
	if (is_turnover(exact, stack))
		return DOUBT_OLD_MEMORY;
	return exact->has_losses ? DOUBT_LOSSES : DOUBT_NONE;
}

static enum leak_verdict verdict_of(const struct stack_blocks *stack)
{
	const struct leak *leak = &stack->leak;

	if (leak->doubt == DOUBT_NONE)
		return LEAK_CONFIRMED;
	if (leak->kept_bytes < LEAST_BYTES)
		return stack->unwatched_blocks == 0 && leak->freed_blocks > leak->kept_blocks ? LEAK_CLEARED
											      : LEAK_UNDECIDED;
	return leak->doubt == DOUBT_OLD_MEMORY ? LEAK_UNDECIDED : LEAK_SUSPECT;
}

void exact_leaks_judge(struct exact_leaks *exact, leak_visitor *visit, void *context)
{
	struct span window = model_window(exact->model);
	uint64_t end_ns = MIN(window.end_ns, model_now(exact->model));
	double seconds = (double)MAX(end_ns - MIN(exact->first_ns, end_ns), 1) / NS_PER_SEC;

	for (size_t i = 0; i < row_store_count(&exact->stacks); i++) {
		struct stack_blocks copy = *(struct stack_blocks *)row_store_peek(&exact->stacks, i), *stack = &copy;

		/* The zone was cut, so these are the blocks of a moment. */
		if (stack->unwatched_blocks > stack->leak.kept_blocks)
			continue;
		if (is_one_block(exact, stack)) {
			stack->leak.enlarged_to = stack->enlargement.last_size;
			stack->leak.kept_bytes -= stack->enlargement.first_size;
		}
		stack->leak.kept_per_second = (uint64_t)((double)stack->leak.kept_bytes / seconds);
		stack->leak.allocated_per_second = (uint64_t)((double)stack->allocated_bytes / seconds);
		stack->leak.doubt = doubt_of(exact, stack);
		stack->leak.verdict = verdict_of(stack);
		visit(context, &stack->leak);
	}
}
