#include "daemon/worker/libc/locks.h"

#include <linux/futex.h>

#define FUTEX_LOCK_PI_2 13
#define DESCRIPTOR_ALIGNMENT 16

/* Offsets in glibc's structures. */
#define MUTEX_OWNER 8
#define STREAM_LOCK_OWNER 8
#define RWLOCK_FUTEXES 8
#define RWLOCK_WRITER 24
static const unsigned condition_futexes[] = {[CONDITION_BEFORE_2_25] = 0, [CONDITION_2_25] = 40, [CONDITION_2_41] = 32};

/* The function that tells the kind, and how many calls below it the thread waits. */
struct waiter {
	enum lock_kind kind;
	unsigned depth;
	bool is_jumped_to;
};

static struct waiter find_waiter(const struct lock_library *library, const struct wait_frames *frames)
{
	for (unsigned depth = 0; depth < frames->count; depth++)
		VEC_FOREACH(code, &library->code) {
			if (frames->addresses[depth] < code->start || frames->addresses[depth] >= code->end)
				continue;
			/* pthread_once calls the program, whose own waits are in the same file if it is static. */
			if (code->kind == LOCK_LIBC_INTERNAL && depth > 1)
				continue;
			return (struct waiter){.kind = code->kind, .depth = depth, .is_jumped_to = code->is_jumped_to};
		}
	return (struct waiter){.kind = library->is_all_glibc && frames->has_caller ? LOCK_LIBC_INTERNAL : LOCK_FUTEX};
}

/* The kernel defines this layout, for robust and priority-inheriting mutexes. */
static struct lock_identity owned_by_word(const struct futex_wait *wait)
{
	return (struct lock_identity){
		.kind = LOCK_MUTEX,
		.object = wait->address,
		.owner = {.form = OWNER_TID,
			  .value = wait->word & FUTEX_TID_MASK,
			  .address = wait->address,
			  .is_certain = true},
	};
}

static bool is_robust(const struct futex_wait *wait)
{
	return (wait->value & FUTEX_WAITERS) && !(wait->op & FUTEX_PRIVATE_FLAG);
}

/* A condition wait can block in three places: on the condition, on the mutex that it takes again, and on a lock inside
 * the condition. The last two use plain FUTEX_WAIT, and never wait for the value 0. Before glibc 2.33 an untimed wait
 * on the condition uses FUTEX_WAIT too, from the public function itself. The mutex is two calls down, of which the
 * first may be a jump. */
static enum lock_kind kind_in_condition_wait(const struct waiter *waiter, const struct futex_wait *wait)
{
	if ((wait->op & FUTEX_CMD_MASK) != FUTEX_WAIT || wait->value == 0)
		return LOCK_CONDITION;
	if (is_robust(wait) || waiter->depth + waiter->is_jumped_to >= 2)
		return LOCK_MUTEX;
	return waiter->depth == 0 ? LOCK_CONDITION : LOCK_LIBC_INTERNAL;
}

/* Some functions take a lock of glibc's own, besides the one that they are for. */
static enum lock_kind glibc_kind(const struct lock_library *library, const struct waiter *waiter,
				 const struct futex_wait *wait)
{
	if (waiter->kind == LOCK_CONDITION)
		return kind_in_condition_wait(waiter, wait);
	/* The kernel wakes a joiner, and its wake is never private. The other lock is that of the cache of stacks. */
	if (waiter->kind == LOCK_JOIN && (wait->op & FUTEX_PRIVATE_FLAG))
		return LOCK_LIBC_INTERNAL;
	if (waiter->kind == LOCK_RWLOCK && library->conditions == CONDITION_BEFORE_2_25 && waiter->depth > 0)
		return LOCK_LIBC_INTERNAL;
	return waiter->kind;
}

static struct lock_owner glibc_tid(const struct lock_library *library, uint32_t tid, uint64_t address)
{
	return (struct lock_owner){
		.form = OWNER_TID, .value = tid, .address = address, .is_certain = library->layout == LAYOUT_GLIBC};
}

/* The two futexes are its third and fourth words. From glibc 2.25 their values are at most 3, and a reader that gives
 * way to writers waits on the first word instead, where the count of readers makes it larger. */
static struct lock_identity glibc_rwlock(const struct lock_library *library, const struct futex_wait *wait)
{
	bool on_first_word = library->conditions != CONDITION_BEFORE_2_25 && wait->value > 3;
	uint64_t object = wait->address;
	uint32_t writer = 0;

	if (!on_first_word) {
		object = (wait->address & ~7ULL) - RWLOCK_FUTEXES;
		writer = wait->address % 8 ? wait->word_12 : wait->word_16;
	}
	return (struct lock_identity){
		.kind = LOCK_RWLOCK, .object = object, .owner = glibc_tid(library, writer, object + RWLOCK_WRITER)};
}

static struct lock_identity glibc_lock(const struct lock_library *library, enum lock_kind kind,
				       const struct futex_wait *wait)
{
	struct lock_identity lock = {.kind = kind, .object = wait->address};

	switch (kind) {
	case LOCK_MUTEX:
		if (is_robust(wait))
			return owned_by_word(wait);
		lock.owner = glibc_tid(library, wait->word_8, wait->address + MUTEX_OWNER);
		break;
	case LOCK_RWLOCK:
		return glibc_rwlock(library, wait);
	case LOCK_LIBC_INTERNAL:
		/* A stream's lock keeps a pthread_t there. What other locks have there is no thread's. */
		lock.owner = (struct lock_owner){.form = OWNER_HANDLE,
						 .value = (uint64_t)wait->word_12 << 32 | wait->word_8,
						 .address = wait->address + STREAM_LOCK_OWNER};
		break;
	case LOCK_CONDITION:
		lock.object = (wait->address & ~7ULL) - condition_futexes[library->conditions];
		break;
	case LOCK_BARRIER:
		lock.object = wait->address & ~7ULL;
		break;
	case LOCK_JOIN:
		/* The word is the thread's id before glibc 2.43, and its state from then on. Both are in its
		 * descriptor. */
		lock.owner = (struct lock_owner){.form = OWNER_DESCRIPTOR, .value = wait->address};
		break;
	default:
		break;
	}
	return lock;
}

struct lock_identity lock_identify(const struct lock_library *library, const struct wait_frames *frames,
				   const struct futex_wait *wait)
{
	uint32_t command = wait->op & FUTEX_CMD_MASK;

	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI_2)
		return owned_by_word(wait);
	struct waiter waiter = find_waiter(library, frames);

	if (library->layout == LAYOUT_UNKNOWN)
		return (struct lock_identity){.kind = waiter.kind, .object = wait->address};
	return glibc_lock(library, glibc_kind(library, &waiter, wait), wait);
}

size_t lock_owner_bytes(const struct lock_owner *owner)
{
	return owner->form == OWNER_TID ? sizeof(uint32_t) : sizeof(uint64_t);
}

uint64_t lock_owner_value(const struct lock_owner *owner, uint64_t bytes)
{
	return owner->form == OWNER_TID ? bytes & FUTEX_TID_MASK : bytes;
}

uint64_t lock_owner_handle(const struct lock_owner *owner, unsigned index)
{
	uint64_t below = owner->value % DESCRIPTOR_ALIGNMENT + (uint64_t)index * DESCRIPTOR_ALIGNMENT;

	if (owner->form == OWNER_HANDLE)
		return index == 0 ? owner->value : 0;
	return owner->form == OWNER_DESCRIPTOR && below < LIBC_DESCRIPTOR_BYTES ? owner->value - below : 0;
}
