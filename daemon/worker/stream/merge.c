#include "daemon/worker/stream/merge.h"

struct chunk {
	record_list list;
	size_t runs;
};

static bool precedes(const struct run *a, const struct run *b)
{
	return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->sequence < b->sequence;
}

static void push(struct merge *merge, struct chunk *chunk, const struct record *first, const struct record *end)
{
	struct run run = {
		.time_ns = first->time_ns, .sequence = merge->sequence++, .next = first, .end = end, .chunk = chunk};
	size_t at = merge->heap.count;

	vec_push(&merge->heap, run);
	for (; at > 0 && precedes(&run, &merge->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
		merge->heap.items[at] = merge->heap.items[(at - 1) / 2];
	merge->heap.items[at] = run;
	chunk->runs++;
}

void merge_add(struct merge *merge, record_list list)
{
	if (list.count == 0) {
		vec_free(&list);
		return;
	}
	struct chunk *chunk = xcalloc(1, sizeof(*chunk));
	const struct record *first = (const void *)(list.items + RECORD_PREFIX);
	uint64_t last_ns = 0;

	chunk->list = list;
	merge->bytes += list.count;
	RECORD_FOREACH(record, &list) {
		if (record->time_ns < last_ns) {
			push(merge, chunk, first, record);
			first = record;
		}
		last_ns = record->time_ns;
	}
	push(merge, chunk, first, (const void *)(list.items + list.count + RECORD_PREFIX));
}

static void release(struct merge *merge, struct chunk *chunk)
{
	if (--chunk->runs)
		return;
	merge->bytes -= chunk->list.count;
	vec_free(&chunk->list);
	free(chunk);
}

static void sift_down(struct run *heap, size_t count)
{
	for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && precedes(&heap[child + 1], &heap[child]);
		if (!precedes(&heap[child], &heap[at]))
			return;
		heap[at] = TAKE(heap[child], heap[at]);
	}
}

const struct record *merge_next(struct merge *merge, uint64_t before_ns)
{
	struct run *top = merge->heap.items;

	if (merge->spent)
		release(merge, TAKE_PTR(merge->spent));
	if (merge->heap.count == 0 || top->time_ns >= before_ns)
		return NULL;
	const struct record *record = top->next;

	top->next = record_after(record);
	if (top->next == top->end) {
		merge->spent = top->chunk;
		*top = top[--merge->heap.count];
	} else {
		__builtin_prefetch((const char *)record + 512);
		top->time_ns = top->next->time_ns;
	}
	sift_down(top, merge->heap.count);
	return record;
}

void merge_free(struct merge *merge)
{
	if (merge->spent)
		release(merge, merge->spent);
	VEC_FOREACH(run, &merge->heap)
		release(merge, run->chunk);
	vec_free(&merge->heap);
	*merge = (struct merge){};
}
