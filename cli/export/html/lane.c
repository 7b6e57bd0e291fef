#include "cli/export/html/lane.h"

#include <math.h>

#define MAX_DOINGS 65536
#define BAR_SORTS 4
#define CELL_FULL 63
#define CELL_DIGITS (STATE_COUNT + 8)

/* As in lane.js. */
enum bar_flag {
	BAR_BEGAN_EARLIER = 1 << 0,
	BAR_ENDED_LATER = 1 << 1,
	BAR_HOLD = 1 << 2,
	BAR_EXACT = 1 << 3,
};

/* A running majority vote. */
struct vote {
	uint32_t leader;
	uint64_t lead;
};

struct cell {
	uint64_t state_ns[STATE_COUNT];
	uint64_t sampled_ns; /* that CPU samples stand for */
	uint64_t held_ns;
	struct vote wait;   /* for a number in the pool's doings */
	struct vote sample; /* for a stack */
};

/* A heap with the shortest on top. */
typedef VEC(struct bar) bar_heap;

struct lane {
	struct lane_pool *pool;
	size_t bars_of_a_sort;
	bar_heap bars[BAR_SORTS];
	struct cell *cells;
};

struct grid grid_of(struct span window, size_t most_cells)
{
	uint64_t cell_ns = span_ns(&window) / most_cells + 1;

	return (struct grid){.window = window, .cell_ns = cell_ns, .cells = span_ns(&window) / cell_ns + 1};
}

size_t grid_cell_at(const struct grid *grid, uint64_t time_ns)
{
	return MIN((MAX(time_ns, grid->window.begin_ns) - grid->window.begin_ns) / grid->cell_ns, grid->cells - 1);
}

void lane_pool_free(struct lane_pool *pool)
{
	vec_free(&pool->doings);
	map_free(&pool->doing_numbers);
}

struct lane *lane_new(struct lane_pool *pool, size_t bars)
{
	struct lane *lane = xcalloc(1, sizeof(*lane));

	pool->doing_numbers.value_size = sizeof(uint32_t);
	lane->pool = pool;
	lane->bars_of_a_sort = MAX(bars / BAR_SORTS, 1);
	lane->cells = xcalloc(pool->grid.cells, sizeof(*lane->cells));
	return lane;
}

void lane_free(struct lane *lane)
{
	if (!lane)
		return;
	for (size_t sort = 0; sort < BAR_SORTS; sort++)
		vec_free(&lane->bars[sort]);
	free(lane->cells);
	free(lane);
}

static void vote(struct vote *vote, uint32_t candidate, uint64_t weight)
{
	if (vote->leader == candidate)
		vote->lead += weight;
	else if (vote->lead >= weight)
		vote->lead -= weight;
	else
		*vote = (struct vote){.leader = candidate, .lead = weight - vote->lead};
}

static uint32_t doing_number(struct lane_pool *pool, const struct doing *doing)
{
	uint64_t key = doing_hash(0, doing);
	const uint32_t *known = map_get(&pool->doing_numbers, key);

	if (known || pool->doings.count >= MAX_DOINGS)
		return known ? *known : 0;
	vec_push(&pool->doings, *doing);
	*(uint32_t *)map_put(&pool->doing_numbers, key, NULL) = pool->doings.count;
	return pool->doings.count;
}

static uint64_t time_in_cell(const struct grid *grid, size_t cell, const struct span *span)
{
	uint64_t begin_ns = MAX(span->begin_ns, grid_cell_begin_ns(grid, cell));

	return MAX(begin_ns, MIN(span->end_ns, grid_cell_begin_ns(grid, cell + 1))) - begin_ns;
}

static void add_to_cells(struct lane *lane, const struct bar *bar)
{
	const struct grid *grid = &lane->pool->grid;
	bool is_blocked = !bar->is_hold && bar->doing.cause.activity == ACTIVITY_BLOCKED;
	uint32_t doing = is_blocked ? doing_number(lane->pool, &bar->doing) : 0;
	size_t last = grid_cell_at(grid, bar->span.end_ns);

	for (size_t cell = grid_cell_at(grid, bar->span.begin_ns); cell <= last; cell++) {
		uint64_t ns = time_in_cell(grid, cell, &bar->span);

		if (bar->is_hold)
			lane->cells[cell].held_ns += ns;
		else
			lane->cells[cell].state_ns[bar->state] += ns;
		if (is_blocked)
			vote(&lane->cells[cell].wait, doing, ns);
	}
}

/* Each sort has room of its own, so that long idle waits do not crowd out short ones that matter. */
static size_t sort_of(const struct bar *bar)
{
	if (bar->is_hold)
		return 0;
	if (bar->state == STATE_RUNNING || bar->state == STATE_BUSY)
		return 1;
	return bar->state == STATE_IDLE || bar->state == STATE_SLEEP ? 2 : 3;
}

static bool is_shorter(const struct bar *a, const struct bar *b)
{
	return span_ns(&a->span) < span_ns(&b->span);
}

bool lane_would_keep(const struct lane *lane, const struct bar *bar)
{
	const bar_heap *heap = &lane->bars[sort_of(bar)];

	return heap->count < lane->bars_of_a_sort || is_shorter(&heap->items[0], bar);
}

static void heap_push(bar_heap *heap, const struct bar *bar)
{
	size_t at = vec_push(heap, *bar);

	for (; at > 0 && is_shorter(bar, &heap->items[(at - 1) / 2]); at = (at - 1) / 2)
		heap->items[at] = heap->items[(at - 1) / 2];
	heap->items[at] = *bar;
}

static void heap_replace_top(bar_heap *heap, const struct bar *bar)
{
	size_t at = 0;

	for (size_t child = 1; child < heap->count; child = 2 * at + 1) {
		if (child + 1 < heap->count && is_shorter(&heap->items[child + 1], &heap->items[child]))
			child++;
		if (!is_shorter(&heap->items[child], bar))
			break;
		heap->items[at] = heap->items[child];
		at = child;
	}
	heap->items[at] = *bar;
}

void lane_add(struct lane *lane, const struct bar *bar)
{
	bar_heap *heap = &lane->bars[sort_of(bar)];

	if (span_ns(&bar->span) == 0)
		return;
	if (heap->count < lane->bars_of_a_sort) {
		heap_push(heap, bar);
	} else if (lane_would_keep(lane, bar)) {
		add_to_cells(lane, &heap->items[0]);
		heap_replace_top(heap, bar);
	} else {
		add_to_cells(lane, bar);
	}
}

void lane_add_sample(struct lane *lane, uint64_t time_ns, uint64_t period_ns, uint32_t stack)
{
	const struct grid *grid = &lane->pool->grid;
	struct span span = {.begin_ns = time_ns - MIN(time_ns, period_ns / 2), .end_ns = time_ns + period_ns / 2};
	size_t last = grid_cell_at(grid, span.end_ns);

	for (size_t cell = grid_cell_at(grid, span.begin_ns); cell <= last; cell++)
		lane->cells[cell].sampled_ns += time_in_cell(grid, cell, &span);
	if (stack)
		vote(&lane->cells[grid_cell_at(grid, time_ns)].sample, stack, 1);
}

static int earliest_first(const void *left, const void *right)
{
	const struct bar *a = left, *b = right;

	return COMPARE(a->span.begin_ns, b->span.begin_ns) ?: COMPARE(a->is_hold, b->is_hold);
}

static unsigned flags_of(const struct bar *bar, const struct span *window)
{
	bool is_clipped = bar->span.flags & SPAN_CLIPPED;
	unsigned flags = (bar->is_hold ? BAR_HOLD : 0) | (bar->is_exact ? BAR_EXACT : 0);

	if (bar->span.flags & SPAN_NO_BEGIN || (is_clipped && bar->span.begin_ns <= window->begin_ns))
		flags |= BAR_BEGAN_EARLIER;
	if (bar->span.flags & SPAN_UNFINISHED || (is_clipped && bar->span.end_ns >= window->end_ns))
		flags |= BAR_ENDED_LATER;
	return flags;
}

static void write_bars(struct lane *lane, struct json *json, struct activities *activities, lane_finder *find,
		       const void *context)
{
	const struct span *window = &lane->pool->grid.window;
	uint64_t previous_ns = window->begin_ns;
	bar_heap all = {0};

	for (size_t sort = 0; sort < BAR_SORTS; sort++)
		VEC_FOREACH(bar, &lane->bars[sort])
			vec_push(&all, *bar);
	vec_sort(&all, earliest_first);
	json_begin_array(json, "bars");
	VEC_FOREACH(bar, &all) {
		json_begin_array(json, NULL);
		json_int(json, NULL, (int64_t)(bar->span.begin_ns - previous_ns));
		json_uint(json, NULL, span_ns(&bar->span));
		json_uint(json, NULL, bar->state);
		json_uint(json, NULL, activities_number(activities, &bar->doing));
		json_uint(json, NULL, flags_of(bar, window));
		json_uint(json, NULL, bar->weight);
		if (bar->other) {
			json_uint(json, NULL, activities_text(activities, party_label(bar->other).text));
			json_uint(json, NULL, bar->other->thread ? find(context, bar->other->thread) : 0);
			json_uint(json, NULL, lround(100 * share_of(bar->other_ns, span_ns(&bar->span))));
			json_uint(json, NULL, activities_number(activities, &bar->other_doing));
			json_uint(json, NULL, state_of_class(bar->other_doing.class));
		}
		json_end_array(json);
		previous_ns = bar->span.begin_ns;
	}
	json_end_array(json);
	vec_free(&all);
}

static char *put_number(char *digits, uint32_t number)
{
	for (int shift = 12; shift >= 0; shift -= 6)
		*digits++ = CELL_ALPHABET[number >> shift & 63];
	return digits;
}

static unsigned height_of(const struct lane_pool *pool, uint64_t ns)
{
	return (unsigned)lround(share_of(ns, pool->grid.cell_ns) * CELL_FULL);
}

/* Shares are rounded as they add up, so that a cell that is covered is exactly full. */
static void encode_cell(const struct lane_pool *pool, const struct cell *cell, struct activities *activities,
			char *digits)
{
	const struct doing sampled = {.cause = {.activity = ACTIVITY_RUNNING, .syscall = NO_SYSCALL},
				      .stack = cell->sample.leader};
	uint32_t wait = cell->wait.leader;
	uint64_t sum_ns = 0;
	unsigned drawn = 0;

	for (int state = 0; state < STATE_COUNT; state++) {
		sum_ns += cell->state_ns[state];

		unsigned height = height_of(pool, sum_ns);

		*digits++ = CELL_ALPHABET[height - drawn];
		drawn = height;
	}
	*digits++ = CELL_ALPHABET[height_of(pool, cell->sampled_ns)];
	*digits++ = CELL_ALPHABET[height_of(pool, cell->held_ns)];
	digits = put_number(digits, wait ? activities_number(activities, &pool->doings.items[wait - 1]) : 0);
	put_number(digits, sampled.stack ? activities_number(activities, &sampled) : 0);
}

static void write_cells(const struct lane *lane, struct json *json, struct activities *activities)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	char digits[CELL_DIGITS], previous[CELL_DIGITS] = {0};

	for (size_t cell = 0; cell < lane->pool->grid.cells; cell++) {
		encode_cell(lane->pool, &lane->cells[cell], activities, digits);
		if (memcmp(digits, previous, CELL_DIGITS) == 0)
			out_char(&text, '.');
		else
			out_bytes(&text, digits, CELL_DIGITS);
		memcpy(previous, digits, CELL_DIGITS);
	}
	json_word(json, "cells", out_string(&text));
}

void lane_write(struct lane *lane, struct json *json, struct activities *activities, lane_finder *find,
		const void *context)
{
	write_bars(lane, json, activities, find, context);
	write_cells(lane, json, activities);
}
