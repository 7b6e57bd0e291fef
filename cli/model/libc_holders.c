#include "cli/model/libc_holders.h"

#include "cli/model/known_frames.h"

/* A shorter wait has given the other threads too little time to show where they are. */
#define SHORTEST_WAIT_NS (200 * NS_PER_MS)

/* Where a stack is inside the C library, doing more than waiting. */
enum place {
	INSIDE_AT_TOP = 1 << 0,
	INSIDE_FURTHER_OUT = 1 << 1, /* under a signal handler or a callback; also if the stack cannot tell */
	IN_ALLOCATOR = 1 << 2,       /* at the top */
};

/* When a thread last held none of the library's locks, and none of the allocator's. */
struct outside {
	uint64_t library_ns, allocator_ns;
};

static bool is_allocator(const char *function)
{
	static const char *const names[] = {"malloc",   "calloc",         "realloc",      "free",
					    "memalign", "posix_memalign", "aligned_alloc"};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (streq(function, names[i]))
			return true;
	return false;
}

static uint32_t find_place(const struct libc_holders *holders, uint32_t id)
{
	struct stack_room room;
	const struct stack *stack = dictionary_read_stack(holders->dictionary, id, &room);
	uint32_t place = 0, run_start = 0;

	if (!stack || stack->incomplete)
		return INSIDE_AT_TOP | INSIDE_FURTHER_OUT;
	uint32_t depth = depth_without_start(holders->dictionary, stack, 0);

	for (uint32_t i = 0; i < depth; i++) {
		if (!location_is_libc(holders->dictionary, stack->frames[i])) {
			if (names_frame(holders->names, stack->frames[i])->kind != FRAME_KIND_KERNEL)
				run_start = i + 1;
			continue;
		}
		if (i + 1 == depth)
			return INSIDE_AT_TOP | INSIDE_FURTHER_OUT; /* a thread of the library's own */
		if (location_is_libc(holders->dictionary, stack->frames[i + 1]))
			continue;
		const char *called = names_frame(holders->names, stack->frames[i])->function;

		if (!libc_function_only_waits(called))
			place |= run_start == 0 ? INSIDE_AT_TOP : INSIDE_FURTHER_OUT;
		if (run_start == 0 && is_allocator(called))
			place |= IN_ALLOCATOR;
	}
	return place;
}

static uint32_t place_of(struct libc_holders *holders, uint32_t stack)
{
	bool added;

	holders->places_by_stack.value_size = sizeof(uint32_t);
	uint32_t *place = map_put(&holders->places_by_stack, stack, &added);

	if (added)
		*place = find_place(holders, stack);
	return *place;
}

static struct outside *outside_of(struct libc_holders *holders, const struct thread *thread)
{
	holders->outside_by_thread.value_size = sizeof(struct outside);
	return map_put(&holders->outside_by_thread, thread->index, NULL);
}

static void see(struct libc_holders *holders, const struct thread *thread, uint32_t place, bool sleeps_in_syscall,
		uint64_t time_ns)
{
	struct outside *outside = outside_of(holders, thread);

	if (place & INSIDE_FURTHER_OUT)
		return;
	if (!(place & INSIDE_AT_TOP))
		outside->library_ns = MAX(outside->library_ns, time_ns);
	/* The allocator waits for nothing that takes long, such as a descriptor, while it has a lock. */
	if (!(place & INSIDE_AT_TOP) || sleeps_in_syscall)
		outside->allocator_ns = MAX(outside->allocator_ns, time_ns);
}

static void see_interval(struct libc_holders *holders, const struct interval *interval, uint64_t time_ns)
{
	if (interval->activity != ACTIVITY_BLOCKED)
		return;
	uint32_t place = place_of(holders, interval->stack);
	const struct object *futex = interval->object;

	/* The recorder knows the public waits by their code, also where their functions have no names. */
	if (futex && futex->kind != LOCK_LIBC_INTERNAL)
		place &= ~INSIDE_AT_TOP;
	see(holders, interval->thread, place, !futex && interval->state == THREAD_SLEEPING && !(place & IN_ALLOCATOR),
	    time_ns);
}

void libc_holders_wait_change(struct libc_holders *holders, const struct lock_wait *wait, uint32_t entry_type)
{
	if (wait->kind != LOCK_LIBC_INTERNAL)
		return;
	holders->waiters += entry_type == EV_LOCK_WAIT_BEGIN;
	holders->waiters -= entry_type == EV_LOCK_WAIT_END && holders->waiters > 0;
	holders->released_by_object.value_size = sizeof(uint64_t);
	if (entry_type == EV_LOCK_WAKE)
		*(uint64_t *)map_put(&holders->released_by_object, wait->object->index, NULL) = wait->woken_ns;
}

void libc_holders_interval(struct libc_holders *holders, const struct interval *interval)
{
	if (holders->waiters > 0 && !(interval->span.flags & SPAN_BROKEN))
		see_interval(holders, interval, interval->span.end_ns);
}

void libc_holders_sample(struct libc_holders *holders, const struct thread *thread, const struct entry *entry)
{
	if (holders->waiters > 0)
		see(holders, thread, place_of(holders, entry->stack), false, entry->time_ns);
}

static bool waits_in_shared_libc(const struct libc_holders *holders, const struct lock_wait *wait)
{
	struct stack_room room;
	const struct stack *stack = dictionary_read_stack(holders->dictionary, wait->stack, &room);

	return stack && libc_frames_on_top(holders->dictionary, stack) > 0;
}

static bool may_hold(struct libc_holders *holders, const struct thread *thread, const struct lock_wait *wait,
		     uint64_t since_ns)
{
	const struct lock_wait *own = model_open_wait(thread);

	if (own && own->object == wait->object && !own->woken)
		return place_of(holders, own->stack) & INSIDE_FURTHER_OUT;
	see_interval(holders, model_open_interval(thread), model_now(holders->model));
	const struct outside *outside = outside_of(holders, thread);

	if (place_of(holders, wait->stack) & IN_ALLOCATOR)
		return outside->allocator_ns <= since_ns;
	return outside->library_ns <= since_ns;
}

/* It stays where it is, and its stack shows that this is inside the library. */
static bool is_blocked_inside(const struct libc_holders *holders, const struct thread *thread)
{
	const struct lock_wait *futex = model_open_wait(thread);
	const struct interval *interval = model_open_interval(thread);
	struct stack_room room;
	const struct stack *stack =
		dictionary_read_stack(holders->dictionary, futex ? futex->stack : interval->stack, &room);

	return (futex || interval->activity == ACTIVITY_BLOCKED) && stack && !stack->incomplete;
}

enum libc_holder libc_holders_find(struct libc_holders *holders, const struct lock_wait *wait,
				   const thread_list *threads, const struct thread **holder)
{
	const uint64_t *released_ns = map_get(&holders->released_by_object, wait->object->index);
	uint64_t since_ns = MAX(wait->span.begin_ns, released_ns ? *released_ns : 0);
	const struct thread *candidate = NULL;

	if (model_now(holders->model) < since_ns + SHORTEST_WAIT_NS || wait->object->waking ||
	    !waits_in_shared_libc(holders, wait))
		return LIBC_HOLDER_UNKNOWN;
	VEC_FOREACH(thread, threads) {
		if (!may_hold(holders, *thread, wait, since_ns))
			continue;
		if (candidate || !is_blocked_inside(holders, *thread))
			return LIBC_HOLDER_UNKNOWN;
		candidate = *thread;
	}
	*holder = candidate;
	return candidate ? LIBC_HOLDER_FOUND : LIBC_HOLDER_GONE;
}

void libc_holders_free(struct libc_holders *holders)
{
	map_free(&holders->outside_by_thread);
	map_free(&holders->released_by_object);
	map_free(&holders->places_by_stack);
}
