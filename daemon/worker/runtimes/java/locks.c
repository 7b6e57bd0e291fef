/* Names the monitor or the lock of java.util.concurrent that a thread waits for, and finds its owner. A thread that is
 * parked on anything else, such as a condition, a future or a latch, is left as waiting for a condition. */
#include <inttypes.h>
#include <stdio.h>

#include "daemon/worker/runtimes/java/java.h"
#include "daemon/worker/stream/tracees.h"

#define MOST_REMEMBERED (1 << 14)
#define MOST_SUPERCLASSES 16
/* The classes of this many of the waiter's frames are searched for a constant that holds the lock. */
#define FRAMES_SEARCHED 12
#define MOST_FIELDS_SEARCHED 512
#define MOST_MISSES 4
#define CONCURRENT "java.util.concurrent."

static const struct known_class {
	const char *name, *shown;
	enum lock_kind kind;
} known_classes[] = {
	{CONCURRENT "locks.ReentrantLock$Sync", "ReentrantLock", LOCK_MUTEX},
	{CONCURRENT "locks.ReentrantReadWriteLock$Sync", "ReentrantReadWriteLock", LOCK_RWLOCK},
	{CONCURRENT "locks.StampedLock", "StampedLock", LOCK_RWLOCK},
	{CONCURRENT "Semaphore$Sync", "Semaphore", LOCK_SEMAPHORE},
};

struct java_lock {
	enum lock_kind kind; /* LOCK_CONDITION if it is no lock */
	uint64_t id;         /* the address that stands for it in the capture */
	struct runtime_lock answer;
};

static bool take_wait(const struct runtime_wait *from, struct java_wait *wait)
{
	for (unsigned i = 0; i + 3 < from->count; i += word_begins_pair(from->words[i]) ? 2 : 1) {
		const uint64_t *words = from->words + i;

		if (TAG_OF(words[0]) != TAG_WAIT || TAG_OF(words[2]) != TAG_WAIT)
			continue;
		*wait = (struct java_wait){.object = UNTAGGED(words[0]),
					   .class_bits = words[1],
					   .monitor = UNTAGGED(words[2]),
					   .owner = words[3]};
		return true;
	}
	return false;
}

/* What the class of a parked thread's blocker is built on. `has_owner` says whether the walker's owner is one. */
static const struct known_class *classify(const struct runtime *runtime, uint64_t class, bool *has_owner)
{
	const struct java *java = java_of(runtime);
	const struct known_class *known = NULL;

	*has_owner = false;
	for (int depth = 0; class && depth < MOST_SUPERCLASSES; depth++) {
		_free_ char *name = java_class_name(runtime, class);

		if (!name)
			break;
		for (size_t i = 0; i < ARRAY_SIZE(known_classes); i++)
			if (streq(name, known_classes[i].name))
				known = &known_classes[i];
		if (streq(name, CONCURRENT "locks.AbstractOwnableSynchronizer"))
			*has_owner =
				java_field_offset(runtime, class, "exclusiveOwnerThread") == java->layout.field_owner;
		class = runtime_read_word(runtime, class + java->at.class_super);
	}
	return known;
}

/* A thread parks on a part of a lock, which the lock has in its field `sync`, one of its first three. */
static bool holds(const struct runtime *runtime, uint64_t holder, const struct java_wait *wait)
{
	const struct java_layout *layout = &java_of(runtime)->layout;
	size_t size = layout->heap.is_narrow ? sizeof(uint32_t) : sizeof(uint64_t);

	if (!holder || holder == wait->object || wait->monitor)
		return holder == wait->object;
	for (size_t at = layout->field_owner; at < layout->field_owner + 3 * size; at += size)
		if (java_read_reference(runtime, holder + at) == wait->object)
			return java_field_offset(runtime, java_class_of(runtime, java_read_class_bits(runtime, holder)),
						 "sync") == at;
	return false;
}

/* The field's entry in its constant pool stands for the lock, since the collector moves the object itself. */
static bool name_by_constant(const struct runtime *runtime, uint64_t class, const struct java_wait *wait,
			     struct java_lock *lock)
{
	const struct java *java = java_of(runtime);
	uint64_t handle = runtime_read_word(runtime, class + java->at.class_mirror);
	uint64_t mirror = java_root(&java->layout.heap, runtime_read_word(runtime, handle));
	java_field_list fields = java_fields(runtime, class);
	uint32_t index = 0;

	for (size_t i = 0; i < MIN(fields.count, MOST_FIELDS_SEARCHED) && !index; i++)
		if (fields.items[i].is_constant &&
		    holds(runtime, java_read_reference(runtime, mirror + fields.items[i].offset), wait))
			index = fields.items[i].name;
	vec_free(&fields);
	if (!index && mirror != wait->object)
		return false;
	uint64_t pool = runtime_read_word(runtime, class + java->at.class_pool);
	_free_ char *name = java_class_name(runtime, class);
	_free_ char *field = index ? java_pool_text(runtime, pool, index) : xstrdup("class");

	if (!name || !field)
		return false;
	lock->id = index ? java_pool_entry(runtime, pool, index) : class;
	snprintf(lock->answer.name, sizeof(lock->answer.name), "%s.%s", name, field);
	return true;
}

static bool name_by_stack(const struct runtime *runtime, const struct runtime_wait *from, const struct java_wait *wait,
			  struct java_lock *lock)
{
	struct java_scope scopes[JAVA_MOST_SCOPES];
	struct java_method method;
	uint64_t last_class = 0;
	unsigned searched = 0;

	for (unsigned i = 0; i + 1 < from->count; i += word_begins_pair(from->words[i]) ? 2 : 1) {
		const uint64_t *pair = from->words + i;
		size_t count =
			TAG_OF(pair[0]) == TAG_FRAME ? java_scopes(runtime, UNTAGGED(pair[0]), pair[1], scopes) : 0;

		for (size_t k = 0; k < count; k++) {
			if (searched++ == FRAMES_SEARCHED)
				return false;
			if (java_read_method(runtime, scopes[k].method, &method) &&
			    TAKE(last_class, method.class) != method.class &&
			    name_by_constant(runtime, method.class, wait, lock))
				return true;
		}
	}
	return false;
}

/* A place that locks ever new objects is not searched for each. */
static bool find_name(const struct runtime *runtime, const struct runtime_wait *from, const struct java_wait *wait,
		      struct java_lock *lock)
{
	uint64_t place = wait->class_bits;

	for (unsigned i = 0; i + 1 < from->count; i += word_begins_pair(from->words[i]) ? 2 : 1)
		if (TAG_OF(from->words[i]) == TAG_FRAME)
			place = hash_mix(place, from->words[i]);
	unsigned *misses = map_put(&java_of(runtime)->misses, place, NULL);

	if (*misses == MOST_MISSES)
		return false;
	bool is_found = name_by_stack(runtime, from, wait, lock);

	*misses += !is_found;
	return is_found;
}

/* Addresses are used again, and a capture has one name for each. */
static uint64_t free_id(struct java *java, uint64_t address, const char *kind)
{
	uint64_t hash = hash_text(0, kind);

	for (bool added;; address++) {
		uint64_t *known = map_put(&java->names, address, &added);

		if (added)
			*known = hash;
		if (*known == hash)
			return address;
	}
}

static struct java_lock describe(const struct runtime *runtime, const struct runtime_wait *from, struct java_wait wait)
{
	struct java *java = java_of(runtime);
	uint64_t class = java_class_of(runtime, wait.class_bits);
	struct java_lock lock = {.kind = LOCK_MONITOR, .answer.has_owner = true};
	const struct known_class *known = wait.monitor ? NULL : classify(runtime, class, &lock.answer.has_owner);

	/* A program's own synchronizer is a lock if it has an owner. */
	if (!wait.monitor && !known && !(lock.answer.has_owner && wait.owner))
		return (struct java_lock){.kind = LOCK_CONDITION};
	if (!wait.monitor)
		lock.kind = known ? known->kind : LOCK_MUTEX;
	lock.answer.has_owner = lock.answer.has_owner && lock.kind != LOCK_SEMAPHORE;
	if (find_name(runtime, from, &wait, &lock))
		return lock;
	_free_ char *name = known ? xstrdup(known->shown) : java_class_name(runtime, class);
	const char *dot = name ? strrchr(name, '.') : NULL, *kind = dot ? dot + 1 : name ?: "Object";

	lock.id = free_id(java, wait.monitor ?: wait.object, kind);
	snprintf(lock.answer.name, sizeof(lock.answer.name), "%s%.56s 0x%" PRIx64,
		 wait.monitor ? "the monitor of " : "", kind, lock.id);
	return lock;
}

static const struct java_lock *look_up(const struct runtime *runtime, const struct runtime_wait *from,
				       const struct java_wait *wait)
{
	struct java *java = java_of(runtime);

	if (java->locks.count >= MOST_REMEMBERED || java->locks.count == 0) {
		map_free(&java->locks);
		map_free(&java->names);
		map_free(&java->misses);
		java->misses = MAP_OF(unsigned);
		java->locks = MAP_OF(struct java_lock);
		java->names = MAP_OF(uint64_t);
	}
	/* Most threads park on a future or a condition, of which there is no end. Their class is all that matters. */
	uint64_t class_key = hash_mix(hash_mix(0, wait->class_bits), wait->owner != 0);
	const struct java_lock *of_class = wait->monitor ? NULL : map_get(&java->locks, class_key);

	if (of_class)
		return of_class;
	uint64_t key = hash_mix(hash_mix(hash_mix(1, wait->class_bits), wait->object), wait->monitor);
	struct java_lock *lock = map_get(&java->locks, key);

	if (lock)
		return lock;
	struct java_lock described = describe(runtime, from, *wait);

	lock = map_put(&java->locks, described.kind == LOCK_CONDITION ? class_key : key, NULL);
	*lock = described;
	return lock;
}

void java_identify_wait(struct runtime *runtime, const struct runtime_wait *from, struct lock_identity *identity,
			struct runtime_lock *answer)
{
	struct java_wait wait;

	/* A thread that has just been woken may wait a moment for the mutex that it parks with. */
	if (identity->kind == LOCK_MUTEX || !take_wait(from, &wait))
		return;
	const struct java_lock *lock = look_up(runtime, from, &wait);

	if (lock->kind == LOCK_CONDITION)
		return;
	uint64_t owner = wait.monitor ? java_monitor_owner(runtime, wait.owner, 0) : wait.owner;
	uint64_t handle = lock->answer.has_owner ? java_thread_handle(runtime, owner) : 0;

	/* It has the monitor already, and waits for something else. */
	if (wait.monitor && handle && handle == from->thread->handle)
		return;
	*identity = (struct lock_identity){
		.kind = lock->kind, .object = lock->id, .owner = {.form = OWNER_HANDLE, .value = handle}};
	*answer = lock->answer;
}

/* The JavaThread that owns what the thread is parked on. A collector may be moving the objects, so each thread's object
 * must lead back to it. */
static bool read_parked_owner(const struct runtime *runtime, uint64_t thread, uint64_t *owner)
{
	const struct java_layout *layout = &java_of(runtime)->layout;
	uint64_t object = java_read_root(runtime, thread + layout->thread_object);
	uint64_t blocker = java_read_reference(runtime, object + layout->field_blocker);
	uint64_t owner_object = java_read_reference(runtime, blocker + layout->field_owner);

	*owner = owner_object ? runtime_read_word(runtime, owner_object + layout->field_java_thread) : 0;
	return blocker && runtime_read_word(runtime, object + layout->field_java_thread) == thread &&
	       (!*owner || java_read_root(runtime, *owner + layout->thread_object) == owner_object);
}

bool java_read_owner(struct runtime *runtime, const struct traced_thread *waiter, uint64_t *owner)
{
	const struct java_layout *layout = &java_of(runtime)->layout;
	uint64_t thread = java_thread_of(runtime, waiter->handle), owning;

	if (waiter->wait.kind == LOCK_MONITOR) {
		uint64_t monitor = runtime_read_word(runtime, thread + layout->thread_monitor);

		if (!monitor)
			return false;
		owning = java_monitor_owner(runtime, runtime_read_word(runtime, monitor + layout->monitor_owner),
					    monitor);
	} else if (!read_parked_owner(runtime, thread, &owning)) {
		return false;
	}
	*owner = java_thread_handle(runtime, owning);
	return true;
}
