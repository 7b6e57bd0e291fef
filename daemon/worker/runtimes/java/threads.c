/* Finds the thread that owns a monitor. The monitor may have its JavaThread, an address in its stack or its id, or only
 * say that the object is on some thread's lock stack. The list of threads is a hint: a match is always read again. */
#include <time.h>

#include "daemon/worker/runtimes/java/java.h"

#define MOST_THREADS (1 << 15)
#define LARGEST_THREAD 4096
#define ANONYMOUS_OWNER 1
#define FIRST_OWNER 3
/* The threads are listed no more than once in this many times as long as that takes. */
#define LISTING_PATIENCE 200

/* One of these is set. */
struct sign {
	uint64_t address, id, object;
};

static uint64_t word_in(struct bytes thread, uint64_t offset)
{
	struct cursor cursor = cursor_at(thread.data, thread.size, offset);

	return cursor_uint(&cursor, sizeof(uint64_t));
}

static struct java_thread read_thread(const struct runtime *runtime, uint64_t address)
{
	const struct java_offsets *at = &java_of(runtime)->at;
	uint8_t copy[LARGEST_THREAD];
	struct bytes bytes = {copy, MIN(at->thread_bytes, sizeof(copy))};

	if (!runtime_read(runtime, address, copy, bytes.size))
		return (struct java_thread){};
	struct java_thread thread = {.address = address,
				     .stack_top = word_in(bytes, at->thread_stack_top),
				     .stack_bytes = word_in(bytes, at->thread_stack_bytes),
				     .id = at->thread_id ? word_in(bytes, at->thread_id) : 0};
	/* The end of the lock stack is an offset in the thread. */
	uint32_t end = at->thread_locks ? word_in(bytes, at->thread_locks + at->locks_end) : 0;
	uint64_t item = at->thread_locks + at->locks_items;

	for (size_t i = 0; i < JAVA_LOCK_STACK && item < end; i++, item += sizeof(uint64_t))
		thread.locked[i] = word_in(bytes, item);
	return thread;
}

void java_list_threads(struct runtime *runtime)
{
	struct java *java = java_of(runtime);
	const struct java_offsets *at = &java->at;
	uint64_t list = runtime_read_word(runtime, at->threads), address = list;
	uint64_t items = runtime_read_word(runtime, list + at->list_items);
	uint32_t count = java_read(runtime, at->thread_next ? at->thread_count : list + at->list_count, sizeof(count));

	java->threads.count = 0;
	for (uint32_t i = 0; i < MIN(count, MOST_THREADS); i++) {
		if (!at->thread_next)
			address = runtime_read_word(runtime, items + i * sizeof(uint64_t));
		else if (i > 0)
			address = runtime_read_word(runtime, address + at->thread_next);
		struct java_thread thread = read_thread(runtime, address);

		if (!thread.address)
			break;
		vec_push(&java->threads, thread);
	}
}

uint64_t java_thread_handle(const struct runtime *runtime, uint64_t thread)
{
	const struct java_offsets *at = &java_of(runtime)->at;

	if (!thread)
		return 0;
	return runtime_read_word(runtime, runtime_read_word(runtime, thread + at->thread_native) + at->native_handle);
}

uint64_t java_thread_of(const struct runtime *runtime, uint64_t handle)
{
	const struct java_layout *layout = &java_of(runtime)->layout;
	uint64_t slots = layout->slots_pointer ? runtime_read_word(runtime, handle + layout->slots_pointer) : handle;

	return runtime_read_word(runtime, slots + layout->thread_slot);
}

static bool has_sign(const struct java_thread *thread, const struct sign *sign)
{
	if (sign->address)
		return thread->address == sign->address || thread->stack_top - sign->address - 1 < thread->stack_bytes;
	for (size_t i = 0; sign->object && i < JAVA_LOCK_STACK; i++)
		if (thread->locked[i] == sign->object)
			return true;
	return sign->id && thread->id == sign->id;
}

static uint64_t search_list(const struct runtime *runtime, const struct sign *sign)
{
	VEC_FOREACH(thread, &java_of(runtime)->threads) {
		if (!has_sign(thread, sign))
			continue;
		*thread = read_thread(runtime, thread->address);
		if (has_sign(thread, sign))
			return thread->address;
	}
	return 0;
}

static uint64_t find_thread(struct runtime *runtime, struct sign sign)
{
	struct java *java = java_of(runtime);
	uint64_t thread = search_list(runtime, &sign);

	if (thread || clock_ns(CLOCK_MONOTONIC) < java->relist_ns)
		return thread;
	uint64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	java_list_threads(runtime);
	java->relist_ns = clock_ns(CLOCK_MONOTONIC) + LISTING_PATIENCE * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns);
	return search_list(runtime, &sign);
}

uint64_t java_monitor_owner(struct runtime *runtime, uint64_t word, uint64_t monitor)
{
	const struct java_offsets *at = &java_of(runtime)->at;

	if (word >= FIRST_OWNER)
		return find_thread(runtime, at->thread_id ? (struct sign){.id = word} : (struct sign){.address = word});
	if (word != ANONYMOUS_OWNER || !monitor)
		return 0;
	struct sign sign = {
		.address = at->monitor_stack_lock ? runtime_read_word(runtime, monitor + at->monitor_stack_lock) : 0};

	if (!sign.address)
		sign.object = java_read_root(runtime, monitor + at->monitor_object);
	return find_thread(runtime, sign);
}
