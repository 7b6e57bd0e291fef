#include "cli/report/heap_table.h"

#include "cli/report/packing.h"

#define SHORT_LIFE_NS NS_PER_MS
#define MAX_DOUBLE_FREES 100

static void pack_site(struct packer *packer, void *row, void *context)
{
	struct heap_site *site = row;

	(void)context;
	PACK(packer, site->site);
	pack_estimate(packer, &site->count);
	PACK(packer, site->blocks);
	PACK(packer, site->short_lived);
	pack_estimate(packer, &site->allocated_bytes);
	PACK(packer, site->current_bytes);
	PACK(packer, site->peak_bytes);
	pack_estimate(packer, &site->live_bytes);
	PACK(packer, site->live_blocks);
	PACK(packer, site->oldest_ns);
	PACK(packer, site->newest_ns);
}

static const struct row_type site_type = {
	.size = sizeof(struct heap_site), .most_open = ROW_STORE_FEW, .rank_keys = 3, .pack = pack_site};

/* It holds until the next call. */
static struct heap_site *site_of(struct heap_table *heap, const struct block *block)
{
	uint32_t id = report_site(heap->report, block->stack, block->location);
	uint32_t key = heap->report->input->findings_only ? 0 : id;

	row_store_trim(&heap->sites);
	struct heap_site *site =
		row_store_open(&heap->sites, id_map_intern(&heap->numbers, key, row_store_count(&heap->sites) + 1) - 1);

	site->site = id;
	return site;
}

static void count_allocation(struct heap_site *site, const struct block *block)
{
	double weight = (double)block->weight;

	estimate_add_call(&site->count, 1, weight, block->burst, block->thread->tid);
	estimate_add_call(&site->allocated_bytes, (double)block->size, weight, block->burst, block->thread->tid);
	if (!block->address)
		return;
	site->blocks += block->weight;
	site->current_bytes += block->size * block->weight;
	site->peak_bytes = MAX(site->peak_bytes, site->current_bytes);
}

static void on_allocation(void *context, const struct block *block)
{
	struct heap_table *heap = context;

	if (!report_wants(heap->report, block->thread))
		return;
	if (row_store_count(&heap->sites) == 0)
		heap->first_ns = block->time_ns;
	heap->last_ns = MAX(heap->last_ns, block->time_ns);
	count_allocation(site_of(heap, block), block);
	count_allocation(&heap->total, block);
}

static void count_end(struct heap_site *site, const struct block *block, enum block_fate fate, uint64_t time_ns)
{
	site->current_bytes -= block->size * block->weight;
	if (fate == BLOCK_FREED && time_ns < block->time_ns + SHORT_LIFE_NS)
		site->short_lived += block->weight;
	if (fate != BLOCK_LIVE && fate != BLOCK_LEFT)
		return;
	site->oldest_ns = site->live_blocks ? MIN(site->oldest_ns, block->time_ns) : block->time_ns;
	site->newest_ns = MAX(site->newest_ns, block->time_ns);
	estimate_add(&site->live_bytes, (double)block->size, (double)block->weight);
	site->live_blocks += block->weight;
}

static void on_end(void *context, const struct block *block, enum block_fate fate, uint64_t time_ns)
{
	struct heap_table *heap = context;

	if (!report_wants(heap->report, block->thread))
		return;
	if (block->before_baseline) {
		heap->older_frees += fate == BLOCK_FREED;
		return;
	}
	count_end(site_of(heap, block), block, fate, time_ns);
	count_end(&heap->total, block, fate, time_ns);
	heap->missed_frees += fate == BLOCK_MISSED;
	if (fate == BLOCK_LEFT)
		heap->left_bytes += block->size * block->weight;
	if (fate == BLOCK_UNWATCHED) {
		heap->unwatched_bytes += block->size * block->weight;
		heap->unwatched_blocks += block->weight;
	}
}

static void add_double_free(struct heap_table *heap, const struct stray_free *stray)
{
	struct double_free found = {
		.thread = stray->thread,
		.address = stray->entry->as.BEFORE_FREE.pointer,
		.time_ns = stray->entry->time_ns,
		.count = 1,
		.site = report_site(heap->report, stray->entry->stack, stray->entry->location),
		.first_site = report_site(heap->report, 0, stray->first_location),
		.allocation_site = report_site(heap->report, stray->allocation_stack, 0),
	};

	heap->double_free_count++;
	VEC_FOREACH(known, &heap->double_frees) {
		if (known->site == found.site && known->allocation_site == found.allocation_site) {
			known->count++;
			return;
		}
	}
	if (heap->double_frees.count < MAX_DOUBLE_FREES)
		vec_push(&heap->double_frees, found);
}

static void on_stray_free(void *context, const struct stray_free *stray)
{
	struct heap_table *heap = context;

	if (!report_wants(heap->report, stray->thread))
		return;
	if (stray->twice)
		add_double_free(heap, stray);
	else
		heap->older_frees++;
}

static void on_baseline(void *context)
{
	struct heap_table *heap = context;

	row_store_free(&heap->sites);
	id_map_free(&heap->numbers);
	heap->total = (struct heap_site){0};
	heap->older_frees = heap->missed_frees = heap->left_bytes = 0;
	heap->unwatched_bytes = heap->unwatched_blocks = 0;
	heap->has_baseline = true;
	heap->report->from_ns = model_now(heap->report->input->model);
}

void heap_table_start(struct heap_table *heap, struct report *report)
{
	static const struct observer observer = {
		.allocation = on_allocation, .block_end = on_end, .stray_free = on_stray_free, .baseline = on_baseline};

	heap->report = report;
	heap->sites.type = &site_type;
	model_observe(report->input->model, &observer, heap);
}

void heap_table_free(struct heap_table *heap)
{
	row_store_free(&heap->sites);
	id_map_free(&heap->numbers);
	vec_free(&heap->double_frees);
}
