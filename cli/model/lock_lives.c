/* Tells apart locks that have one address in turn. Many are never initialised or destroyed by a call, std::mutex among
 * them, so a lock is also a new one once its memory has been handed out again. */
#include "cli/model/internal.h"

/* The locks that have been taken are listed by chunk of memory, so that an allocation need not look at them all. */
#define CHUNK_BITS 10

void lock_lives_see(struct process_record *process, struct object_record *record, uint64_t address)
{
	uint64_t images_end = 0;

	if (record->object.is_listed || record->object.shared)
		return;
	process->locks_by_chunk.value_size = sizeof(struct object_record *);
	struct object_record **first = map_put(&process->locks_by_chunk, address >> CHUNK_BITS, NULL);

	record->next_in_chunk = TAKE(*first, record);
	record->object.is_listed = true;
	/* Only the first thread's stack lies above the libraries. With the program alone, the heap would too. */
	MAP_FOREACH(struct mapped_image, image, &process->images)
		images_end = MAX(images_end, image->end);
	record->object.is_on_main_stack = process->images.count > 1 && address >= images_end;
}

static void renew_in_chunk(struct model *model, struct object_record *first, uint64_t address, uint64_t size)
{
	for (struct object_record *record = first; record; record = record->next_in_chunk)
		if (record->object.address >= address && record->object.address - address < size)
			holds_renew(model, record);
}

static void renew_range(struct model *model, struct process_record *process, uint64_t address, uint64_t size)
{
	if (!address)
		return;
	if (size >> CHUNK_BITS >= process->locks_by_chunk.count) {
		MAP_FOREACH(struct object_record *, first, &process->locks_by_chunk)
			renew_in_chunk(model, *first, address, size);
		return;
	}
	for (uint64_t chunk = address >> CHUNK_BITS; chunk <= (address + size) >> CHUNK_BITS; chunk++) {
		struct object_record **first = map_get(&process->locks_by_chunk, chunk);

		if (first)
			renew_in_chunk(model, *first, address, size);
	}
}

/* A thread's handle lies at the top of its stack, which the C library gives to the next thread. */
static void renew_stack(struct model *model, struct process_record *process, const struct entry *join)
{
	const struct thread_record *joined = threads_find(model, join->as.AFTER_PTHREAD_JOIN.child);
	uint64_t top = join->as.AFTER_PTHREAD_JOIN.handle;

	if (join->as.AFTER_PTHREAD_JOIN.result != 0 || !joined || joined->thread.stack_size >= top)
		return;
	/* The handle and what is above it count in the size, so the last page is left to whatever lies below. */
	uint64_t size = joined->thread.stack_size - MIN(joined->thread.stack_size, 4096);

	renew_range(model, process, top - size, size);
}

void lock_lives_add(struct model *model, struct process_record *process, const struct entry *entry)
{
	const union event_args *as = &entry->as;

	if (process->locks_by_chunk.count == 0)
		return;
	switch (entry->type) {
	case EV_AFTER_MALLOC:
	case EV_AFTER_VALLOC:
		renew_range(model, process, as->AFTER_MALLOC.result, as->AFTER_MALLOC.size);
		break;
	case EV_AFTER_CALLOC:
		renew_range(model, process, as->AFTER_CALLOC.result, as->AFTER_CALLOC.count * as->AFTER_CALLOC.size);
		break;
	case EV_AFTER_MEMALIGN:
		renew_range(model, process, as->AFTER_MEMALIGN.result, as->AFTER_MEMALIGN.size);
		break;
	case EV_AFTER_REALLOC:
		if (as->AFTER_REALLOC.result != as->AFTER_REALLOC.pointer)
			renew_range(model, process, as->AFTER_REALLOC.result, as->AFTER_REALLOC.size);
		break;
	case EV_VM_UNMAP:
		renew_range(model, process, as->VM_UNMAP.address, as->VM_UNMAP.size);
		break;
	case EV_AFTER_PTHREAD_JOIN:
		renew_stack(model, process, entry);
		break;
	default:
		break;
	}
}
