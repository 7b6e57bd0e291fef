/* The live heap of each process. A block is live from the return of its allocation to the call of its free. */
#include "cli/model/internal.h"

/* Double frees are found among the latest frees, in a table of fixed size where a newer one displaces an older. */
#define RECENT_FREES 65536
/* No address space has room for a block of this size, so the call fails. */
#define IMPOSSIBLE_BYTES (UINT64_C(1) << 47)

struct recent_free {
	uint64_t address;
	uint32_t epoch;
	uint32_t location, allocation_stack;
};

void blocks_forget_frees(struct model *model, struct process_record *process)
{
	process->free_epoch = ++model->free_epochs;
}

static struct recent_free *recent_free_at(struct model *model, const struct process_record *process, uint64_t address)
{
	if (!model->recent_frees)
		model->recent_frees = xcalloc(RECENT_FREES, sizeof(*model->recent_frees));
	return &model->recent_frees[hash_mix(process->process.index, address) % RECENT_FREES];
}

static void end_block(struct model *model, const struct block *block, enum block_fate fate)
{
	NOTIFY(model, block_end, block, fate, model->at_ns);
}

static void insert(struct model *model, struct process_record *process, const struct block *block)
{
	struct recent_free *freed = recent_free_at(model, process, block->address);
	struct block missed;

	if (block_table_take(&process->blocks, model, block->address, &missed))
		end_block(model, &missed, BLOCK_MISSED);
	block_table_add(&process->blocks, block);
	if (freed->address == block->address)
		freed->address = 0;
}

static struct block block_of(const struct model *model, const struct task *task, const struct entry *entry,
			     uint64_t address, uint64_t size)
{
	return (struct block){
		.thread = &task->record->thread,
		.address = address,
		.size = size,
		.time_ns = model->at_ns,
		.stack = entry->stack,
		.location = entry->location,
		.weight = coverage_entry_weight(model->coverage, entry),
		.burst = model_burst_of(model, entry),
	};
}

static void allocate(struct model *model, struct task *task, const struct entry *entry, uint64_t address, uint64_t size)
{
	struct block block = block_of(model, task, entry, address, size);
	enum zone_state state = coverage_state(model->coverage, ZONE_HEAP);

	if (!address)
		return;
	/* A call can be under way while the zone changes its state. */
	if (state == ZONE_SAMPLED || state == ZONE_SHED)
		block.address = 0;
	NOTIFY(model, allocation, &block);
	if (!block.address)
		return;
	insert(model, task->record->process, &block);
	NOTIFY(model, block_begin, &block);
}

/* How much a call asks for. IMPOSSIBLE_BYTES or more if it allocates nothing. */
static uint64_t requested_bytes(const struct entry *entry)
{
	uint64_t bytes;

	switch (entry->type) {
	case EV_BEFORE_MALLOC:
	case EV_BEFORE_VALLOC:
		return entry->as.BEFORE_MALLOC.size;
	case EV_BEFORE_CALLOC:
		if (__builtin_mul_overflow(entry->as.BEFORE_CALLOC.count, entry->as.BEFORE_CALLOC.size, &bytes))
			return IMPOSSIBLE_BYTES;
		return bytes;
	case EV_BEFORE_MEMALIGN:
		return entry->as.BEFORE_MEMALIGN.size;
	case EV_BEFORE_REALLOC:
		bytes = entry->as.BEFORE_REALLOC.size;
		return bytes == 0 && entry->as.BEFORE_REALLOC.pointer ? IMPOSSIBLE_BYTES : bytes;
	default:
		return IMPOSSIBLE_BYTES;
	}
}

/* A burst sees only the calls and not their results, so it takes each allocation to succeed. */
static void add_in_burst(struct model *model, const struct task *task, const struct entry *entry)
{
	struct block block = block_of(model, task, entry, 0, requested_bytes(entry));

	if (block.size < IMPOSSIBLE_BYTES)
		NOTIFY(model, allocation, &block);
}

/* Takes the block out of the heap. If there is none, says so and returns one without an address. */
static struct block take(struct model *model, struct task *task, const struct entry *entry)
{
	struct process_record *process = task->record->process;
	uint64_t address =
		entry->type == EV_BEFORE_FREE ? entry->as.BEFORE_FREE.pointer : entry->as.BEFORE_REALLOC.pointer;
	struct block block = {0};

	if (block_table_take(&process->blocks, model, address, &block))
		return block;
	const struct recent_free *freed = recent_free_at(model, process, address);
	struct stray_free stray = {.thread = &task->record->thread, .entry = entry};

	if (freed->address == address && freed->epoch == process->free_epoch)
		stray = (struct stray_free){.thread = stray.thread,
					    .entry = entry,
					    .twice = true,
					    .first_location = freed->location,
					    .allocation_stack = freed->allocation_stack};
	NOTIFY(model, stray_free, &stray);
	return block;
}

static void free_block(struct model *model, struct task *task, const struct entry *entry)
{
	struct process_record *process = task->record->process;
	struct block block = take(model, task, entry);

	if (!block.address)
		return;
	end_block(model, &block, BLOCK_FREED);
	/* An allocation that went unrecorded could bring the address back. */
	if (model_weight(model, ZONE_HEAP) == 1 && model_is_sound(model, ZONE_HEAP))
		*recent_free_at(model, process, block.address) = (struct recent_free){.address = block.address,
										      .epoch = process->free_epoch,
										      .location = entry->location,
										      .allocation_stack = block.stack};
}

/* Whether a realloc with no return freed its block is unknown. It usually does. */
void blocks_close_call(struct model *model, struct task *task)
{
	if (task->resized.address)
		end_block(model, &task->resized, BLOCK_MISSED);
	task->resized.address = 0;
}

/* The old block left the heap at the call, because another thread may get its address before this one returns. */
static void finish_realloc(struct model *model, struct task *task, const struct entry *entry)
{
	bool failed = entry->as.AFTER_REALLOC.result == 0 && entry->as.AFTER_REALLOC.size != 0;

	if (task->resized.address && failed)
		insert(model, task->record->process, &task->resized);
	else if (task->resized.address)
		end_block(model, &task->resized, BLOCK_FREED);
	task->resized.address = 0;
	allocate(model, task, entry, entry->as.AFTER_REALLOC.result, entry->as.AFTER_REALLOC.size);
}

void blocks_add(struct model *model, struct task *task, const struct entry *entry)
{
	if (!model_in_window(model))
		return;
	if (entry->flags & ENTRY_IN_BURST) {
		add_in_burst(model, task, entry);
		return;
	}
	if (entry->flags & ENTRY_LATE)
		blocks_forget_frees(model, task->record->process);
	switch (entry->type) {
	case EV_AFTER_MALLOC:
	case EV_AFTER_VALLOC:
		allocate(model, task, entry, entry->as.AFTER_MALLOC.result, entry->as.AFTER_MALLOC.size);
		break;
	case EV_AFTER_CALLOC:
		allocate(model, task, entry, entry->as.AFTER_CALLOC.result,
			 entry->as.AFTER_CALLOC.count * entry->as.AFTER_CALLOC.size);
		break;
	case EV_AFTER_MEMALIGN:
		allocate(model, task, entry, entry->as.AFTER_MEMALIGN.result, entry->as.AFTER_MEMALIGN.size);
		break;
	case EV_BEFORE_REALLOC:
		blocks_close_call(model, task);
		if (entry->as.BEFORE_REALLOC.pointer)
			task->resized = take(model, task, entry);
		break;
	case EV_AFTER_REALLOC:
		finish_realloc(model, task, entry);
		break;
	case EV_BEFORE_FREE:
		if (entry->as.BEFORE_FREE.pointer)
			free_block(model, task, entry);
		break;
	default:
		break;
	}
}

void blocks_end_all(struct model *model, struct process_record *process, enum block_fate fate)
{
	for (size_t i = 0; i < process->blocks.blocks.count; i++) {
		struct block block = block_table_at(&process->blocks, model, i);

		end_block(model, &block, fate);
	}
	block_table_free(&process->blocks);
	blocks_forget_frees(model, process);
}

void blocks_unwatch(struct model *model)
{
	VEC_FOREACH(process, &model->processes)
		if ((*process)->blocks.blocks.count > 0)
			blocks_end_all(model, *process, BLOCK_UNWATCHED);
}

void blocks_baseline(struct model *model)
{
	VEC_FOREACH(process, &model->processes)
		block_table_mark_baseline(&(*process)->blocks);
	VEC_FOREACH(task, &model->live)
		(*task)->resized.before_baseline = true;
	if (model_in_window(model))
		NOTIFY(model, baseline);
}
