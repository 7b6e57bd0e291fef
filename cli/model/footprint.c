#include "cli/model/footprint.h"

/* Less than this is left unsplit just because the first look is brief. */
#define MIN_UNSPLIT_SHARE 0.1
#define MAX_MISPLACED_SHARE 0.05

/* A smaller change is the ordinary coming and going of requests. */
static const uint64_t least_changes[GAUGE_COUNT] = {
	[GAUGE_MEMORY] = 256 * KIB, [GAUGE_FILES] = MIB,  [GAUGE_SHARED] = MIB,    [GAUGE_SWAPPED] = MIB,
	[GAUGE_MAPPED] = 4 * MIB,   [GAUGE_MAPPINGS] = 8, [GAUGE_DESCRIPTORS] = 8, [GAUGE_THREADS] = 4,
};

static uint64_t gauge_value(const struct args_of_PROCESS_RESOURCES *levels, enum gauge gauge)
{
	const uint64_t values[GAUGE_COUNT] = {
		[GAUGE_MEMORY] = levels->anonymous + levels->swapped,
		[GAUGE_FILES] = levels->file,
		[GAUGE_SHARED] = levels->shared,
		[GAUGE_SWAPPED] = levels->swapped,
		[GAUGE_MAPPED] = levels->mapped,
		[GAUGE_MAPPINGS] = levels->mappings,
		[GAUGE_DESCRIPTORS] = levels->descriptors,
		[GAUGE_THREADS] = levels->threads,
	};

	return values[gauge];
}

void footprint_add(struct footprint *footprint, const struct process *process, const struct entry *entry)
{
	size_t count = footprint->readings.count;
	uint64_t time_ns = count ? MAX(entry->time_ns, footprint->readings.items[count - 1].time_ns) : entry->time_ns;

	if (footprint->generation != process->generation)
		footprint->readings.count = footprint->layouts.count = 0;
	footprint->process = process;
	footprint->generation = process->generation;
	if (entry->type == EV_MEMORY_LAYOUT)
		vec_push(&footprint->layouts, entry->as.MEMORY_LAYOUT);
	else
		vec_push(&footprint->readings,
			 (struct footprint_reading){.time_ns = time_ns, .levels = entry->as.PROCESS_RESOURCES});
}

#define CHANGE(from, to, field) ((double)(to)->field - (double)(from)->field)

/* The kernel merges neighbouring mappings, so the pages of malloc's large blocks cannot be counted apart. The change
 * is shared out by the length that was mapped or unmapped for each. What goes beyond that has filled older mappings,
 * and is shared out by the length of those. */
static double in_large_blocks(const struct args_of_MEMORY_LAYOUT *from, const struct args_of_MEMORY_LAYOUT *to)
{
	if (!(from->known & to->known & LAYOUT_LARGE_BLOCKS) || to->other_mapped == 0)
		return 0;
	double sign = to->other < from->other ? -1 : 1, change = sign * CHANGE(from, to, other);
	double blocks = sign * CHANGE(from, to, large_blocks), rest = sign * CHANGE(from, to, other_mapped) - blocks;
	double length = MAX(blocks, 0) + MAX(rest, 0), in_new = MIN(change, length);
	double in_old = (change - in_new) * (double)to->large_blocks / (double)to->other_mapped;

	return sign * (in_old + (blocks > 0 ? in_new * blocks / length : 0));
}

struct looks {
	const struct args_of_MEMORY_LAYOUT *from, *to;
};

static struct looks looks_that_know(const struct footprint *footprint, enum layout_known what)
{
	struct looks looks = {0};

	VEC_FOREACH(layout, &footprint->layouts) {
		if (!(layout->known & what))
			continue;
		looks.from = looks.from ?: layout;
		looks.to = layout;
	}
	return looks;
}

/* Between the looks that saw every free chunk, live is told from free. Before and after them, what was gained in large
 * free chunks may still be known. */
static void split_heap(const struct footprint *footprint, struct account *account)
{
	struct looks all = looks_that_know(footprint, LAYOUT_ALL_FREE);
	struct looks large = looks_that_know(footprint, LAYOUT_LARGE_FREE);
	double more = large.from ? CHANGE(large.from, large.to, large_free) : 0;

	if (all.from) {
		account->bytes[PART_FREE_HEAP] = CHANGE(all.from, all.to, heap_free);
		account->bytes[PART_LIVE_HEAP] += CHANGE(all.from, all.to, heap) - account->bytes[PART_FREE_HEAP];
		account->bytes[PART_HEAP] -= CHANGE(all.from, all.to, heap);
		more -= CHANGE(all.from, all.to, large_free);
	}
	account_move(account, PART_HEAP, PART_FREE_HEAP, more);
	account->lacks_free = account->bytes[PART_HEAP] >= (double)least_changes[GAUGE_MEMORY] &&
			      account->bytes[PART_HEAP] >= MIN_UNSPLIT_SHARE * account_placed_bytes(account);
}

/* A look that missed the arenas has counted the heap among the mappings, so it is no match for one that found them.
 * The first still serves if it can have had little heap, as before a program's first allocation. */
static struct looks outer_looks(const struct footprint *footprint)
{
	struct looks looks = looks_that_know(footprint, LAYOUT_ARENAS);

	if (footprint->layouts.count == 0)
		return looks;
	const struct args_of_MEMORY_LAYOUT *first = footprint->layouts.items;

	if (!looks.from)
		return (struct looks){.from = first, .to = first + footprint->layouts.count - 1};
	if ((double)MIN(first->other, looks.from->heap) <= MAX_MISPLACED_SHARE * CHANGE(first, looks.to, anonymous))
		looks.from = first;
	return looks;
}

static void place_anonymous(const struct footprint *footprint, struct looks looks, struct account *account)
{
	const struct args_of_MEMORY_LAYOUT *from = looks.from, *to = looks.to;

	account->has_arenas = to->known & LAYOUT_ARENAS;
	account->large_block_length = CHANGE(from, to, large_blocks);
	account->bytes[PART_HEAP] = CHANGE(from, to, heap);
	account->bytes[PART_STACKS] = CHANGE(from, to, stacks);
	account->bytes[PART_LIVE_HEAP] = in_large_blocks(from, to);
	account->bytes[PART_MAPPINGS] = CHANGE(from, to, other) - account->bytes[PART_LIVE_HEAP];
	split_heap(footprint, account);
}

static struct account account_of(const struct footprint *footprint)
{
	const struct args_of_PROCESS_RESOURCES *from = &footprint->readings.items[0].levels;
	const struct args_of_PROCESS_RESOURCES *to = &footprint->readings.items[footprint->readings.count - 1].levels;
	const struct trend *memory = &footprint->trends[GAUGE_MEMORY];
	struct looks looks = outer_looks(footprint);
	struct account account = {
		.first_bytes = from->anonymous + from->file + from->shared,
		.last_bytes = to->anonymous + to->file + to->shared,
		.bytes = {[PART_FILES] = CHANGE(from, to, file),
			  [PART_SHARED] = CHANGE(from, to, shared),
			  [PART_SWAPPED] = CHANGE(to, from, swapped)},
		.lacks_layout = looks.from == looks.to && memory->shape != TREND_LEVEL,
	};
	double unexplained = (double)account.last_bytes - (double)account.first_bytes;

	if (looks.from != looks.to)
		place_anonymous(footprint, looks, &account);
	for (enum account_part part = 0; part < PART_UNEXPLAINED; part++)
		unexplained -= account.bytes[part];
	account.bytes[PART_UNEXPLAINED] = unexplained;
	for (enum account_part part = 0; part < PART_COUNT && memory->span_ns > 0; part++)
		account.per_second[part] = account.bytes[part] * NS_PER_SEC / (double)memory->span_ns;
	return account;
}

void footprint_conclude(struct footprint *footprint)
{
	trend_series series = {0};

	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		series.count = 0;
		VEC_FOREACH(reading, &footprint->readings)
			vec_push(&series, (struct trend_point){.time_ns = reading->time_ns,
							       .value = gauge_value(&reading->levels, gauge)});
		footprint->trends[gauge] = trend_of(&series, least_changes[gauge]);
	}
	vec_free(&series);
	footprint->account = account_of(footprint);
}

void footprint_free(struct footprint *footprint)
{
	vec_free(&footprint->readings);
	vec_free(&footprint->layouts);
}

void account_add(struct account *sum, const struct account *more)
{
	sum->first_bytes += more->first_bytes;
	sum->last_bytes += more->last_bytes;
	for (enum account_part part = 0; part < PART_COUNT; part++) {
		sum->bytes[part] += more->bytes[part];
		sum->per_second[part] += more->per_second[part];
	}
	sum->large_block_length += more->large_block_length;
	sum->lacks_layout |= more->lacks_layout;
	sum->lacks_free |= more->lacks_free;
	sum->has_arenas |= more->has_arenas;
}

void account_move(struct account *account, enum account_part from, enum account_part to, double bytes)
{
	if (account->bytes[from] <= 0 || bytes <= 0)
		return;
	double moved = MIN(bytes, account->bytes[from]);
	double per_second = account->per_second[from] * moved / account->bytes[from];

	account->bytes[from] -= moved;
	account->bytes[to] += moved;
	account->per_second[from] -= per_second;
	account->per_second[to] += per_second;
}

double account_placed_bytes(const struct account *account)
{
	double bytes = 0;

	for (enum account_part part = 0; part <= PART_STACKS; part++)
		bytes += MAX(account->bytes[part], 0);
	return bytes;
}
