#include "cli/report/lock_order.h"

#define MAX_EDGES 500000
#define MAX_INVERSIONS 1000
#define MAX_SEARCH_STEPS 20000000
/* Of a thread that holds very many locks, only the latest are paired with the next. */
#define MAX_HELD 16

static uint64_t lock_id(const struct object *object)
{
	return (uint64_t)object->index << 32 | object->life;
}

static bool is_held(uint64_t id, const struct hold *held, size_t held_count)
{
	for (size_t i = 0; i < held_count; i++)
		if (lock_id(held[i].object) == id && !held[i].shared)
			return true;
	return false;
}

static void add_edge(struct lock_order *order, const struct hold *taken, const struct hold *from,
		     const struct hold *held, size_t held_count)
{
	uint64_t key = hash_mix(hash_mix(0, lock_id(from->object)), lock_id(taken->object));
	struct order_edge *edge = map_get(&order->edges, key);
	uint32_t kept = 0;

	if (!edge && order->edges.count == MAX_EDGES) {
		order->cut_short = true;
		return;
	}
	if (!edge) {
		edge = map_put(&order->edges, key, NULL);
		*edge = (struct order_edge){.from = lock_id(from->object),
					    .to = lock_id(taken->object),
					    .held = from->object,
					    .taken = taken->object,
					    .held_shared = true,
					    .taken_shared = true,
					    .thread = taken->thread,
					    .site = report_site(order->report, taken->stack, taken->location)};
		for (size_t i = 0; i < held_count && edge->gate_count < ORDER_MAX_GATES; i++)
			if (&held[i] != from)
				edge->gates[edge->gate_count++] = lock_id(held[i].object);
	}
	for (uint32_t i = 0; i < edge->gate_count; i++)
		if (is_held(edge->gates[i], held, held_count))
			edge->gates[kept++] = edge->gates[i];
	edge->gate_count = kept;
	edge->held_shared &= from->shared;
	edge->taken_shared &= taken->shared;
	edge->several_threads |= edge->thread != taken->thread;
	edge->born_ns = edge->count ? MIN(edge->born_ns, taken->thread->start_ns) : taken->thread->start_ns;
	edge->last_ns = taken->span.begin_ns;
	edge->last_thread = taken->thread;
	edge->count++;
}

void order_acquire(struct lock_order *order, const struct hold *taken, const struct hold *held, size_t held_count)
{
	if (held_count == 0 || taken->tried || !report_wants(order->report, taken->thread))
		return;
	order->edges.value_size = sizeof(struct order_edge);
	order->cut_short |= held_count > MAX_HELD;
	for (size_t i = held_count - MIN(held_count, MAX_HELD); i < held_count; i++)
		add_edge(order, taken, &held[i], held, held_count);
}

/* Whether two threads can be in these two places at once. */
static bool can_overlap(const struct order_edge *a, const struct order_edge *b)
{
	if (a->thread == b->thread && !a->several_threads && !b->several_threads)
		return false;
	for (uint32_t i = 0; i < a->gate_count; i++)
		for (uint32_t j = 0; j < b->gate_count; j++)
			if (a->gates[i] == b->gates[j])
				return false;
	return true;
}

static bool blocks(const struct order_edge *taker, const struct order_edge *holder)
{
	return !taker->taken_shared || !holder->held_shared;
}

static bool can_follow(const struct inversion *path, const struct order_edge *edge)
{
	for (size_t i = 0; i < path->length; i++)
		if (!can_overlap(path->edges[i], edge) || path->edges[i]->to == edge->to)
			return false;
	return blocks(path->edges[path->length - 1], edge);
}

static size_t first_edge_from(const struct lock_order *order, uint64_t id)
{
	size_t low = 0, high = order->sorted.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (order->sorted.items[middle].from < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Whether the first was over, and its thread gone unless that owns the stack, before any thread of the second began. */
static bool is_over_before(const struct order_edge *first, const struct order_edge *second)
{
	const struct thread *thread = first->last_thread;

	if (thread->tid == thread->process->pid)
		return first->last_ns < second->born_ns;
	return thread->exited && thread->end_ns <= second->born_ns;
}

/* No event tells when a variable on a stack ends. One that is lent to threads can end once they have, and the next
 * variable then has its address. It would take a coincidence for that to be so of every lock in a cycle. */
static bool may_confuse_variables(const struct inversion *cycle)
{
	bool may = false, is_all_on_stack = true;

	for (size_t i = 0; i < cycle->length; i++) {
		const struct order_edge *taker = cycle->edges[i], *holder = cycle->edges[(i + 1) % cycle->length];

		is_all_on_stack &= taker->taken->is_on_main_stack;
		may |= taker->taken->is_on_main_stack &&
		       (is_over_before(taker, holder) || is_over_before(holder, taker));
	}
	return may && !is_all_on_stack;
}

/* While the overhead limit keeps allocations from being seen, a lock in a block may be several in turn. */
static bool may_confuse_blocks(const struct lock_order *order, const struct inversion *cycle)
{
	struct coverage_view heap = report_coverage(order->report, ZONE_HEAP);
	bool has_block = false;

	for (size_t i = 0; i < cycle->length; i++)
		has_block |= !cycle->edges[i]->taken->named && !cycle->edges[i]->taken->is_on_main_stack;
	return has_block && (heap.sampled_ns > 0 || heap.missing == HOLE_SHED);
}

/* Finds the cycles of exactly `length` edges. Each is found once, from its lowest lock. */
static void search(struct lock_order *order, struct inversion *path, size_t length, uint64_t *steps)
{
	const struct order_edge *first = path->edges[0], *last = path->edges[path->length - 1];

	if (path->length == length) {
		if (!blocks(last, first))
			return;
		if (may_confuse_variables(path))
			order->has_doubtful = true;
		else if (may_confuse_blocks(order, path))
			order->has_unseen_blocks = true;
		else
			vec_push(&order->inversions, *path);
		return;
	}
	for (size_t at = first_edge_from(order, last->to); at < order->sorted.count; at++) {
		const struct order_edge *edge = &order->sorted.items[at];

		if (edge->from != last->to)
			return;
		if (++*steps > MAX_SEARCH_STEPS || order->inversions.count == MAX_INVERSIONS) {
			order->cut_short = true;
			return;
		}
		if ((path->length + 1 == length ? edge->to != first->from : edge->to <= first->from) ||
		    !can_follow(path, edge))
			continue;
		path->edges[path->length++] = edge;
		search(order, path, length, steps);
		path->length--;
	}
}

static int by_locks(const void *a, const void *b)
{
	const struct order_edge *x = a, *y = b;

	return COMPARE(x->from, y->from) ?: COMPARE(x->to, y->to);
}

void order_conclude(struct lock_order *order)
{
	uint64_t steps = 0;

	MAP_FOREACH(struct order_edge, edge, &order->edges)
		vec_push(&order->sorted, *edge);
	map_free(&order->edges);
	vec_sort(&order->sorted, by_locks);
	for (size_t length = 2; length <= ORDER_MAX_CYCLE; length++)
		VEC_FOREACH(edge, &order->sorted)
			if (edge->from < edge->to)
				search(order, &(struct inversion){.edges = {edge}, .length = 1}, length, &steps);
}

void order_free(struct lock_order *order)
{
	map_free(&order->edges);
	vec_free(&order->sorted);
	vec_free(&order->inversions);
}
