/* Tells waits for the GIL and for the locks of `threading` from those for a queue, a condition or an event, which
 * CPython builds from the same parts. */
#include <fnmatch.h>
#include <inttypes.h>

#include "daemon/worker/runtimes/python/python.h"
#include "daemon/worker/stream/tracees.h"

#define TYPE_NAME 24
#define RLOCK_OWNER 24
#define MOST_REMEMBERED 4096

enum python_lock {
	PYTHON_OTHER,
	PYTHON_LOCK,
	PYTHON_RLOCK,
};

static void *remember(struct map *map, uint64_t key, bool *added)
{
	if (map->count >= MOST_REMEMBERED)
		map_free(map);
	return map_put(map, key, added);
}

static enum python_lock lock_of_type(struct runtime *runtime, uint64_t type)
{
	struct python *python = runtime->state;
	char name[sizeof("_thread.RLock") + 1] = "";
	bool added;
	int *lock = remember(&python->lock_types, type, &added);

	if (added && runtime_read(runtime, runtime_read_word(runtime, type + TYPE_NAME), name, sizeof(name) - 1))
		*lock = streq(name, "_thread.lock")    ? PYTHON_LOCK
			: streq(name, "_thread.RLock") ? PYTHON_RLOCK
						       : PYTHON_OTHER;
	return *lock;
}

/* A Lock can stand for a signal, which another thread gives by releasing it. Condition.wait uses one so, as does
 * Thread.join up to 3.12, and the idle threads of gevent's and trio's pools. */
static bool takes_signals(const struct location *frame)
{
	static const char *const patterns[][2] = {
		{"*", "wait"},
		{"*", "*.wait"},
		{"*/threading.py", "*_wait_for_tstate_lock"},
		{"*/threading.py", "_shutdown"},
		{"*/gevent/_threading.py", "acquire_with_timeout"},
		{"*/trio/*/_thread_cache.py", "*_work"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i][0], frame->file, 0) == 0 && fnmatch(patterns[i][1], frame->symbol, 0) == 0)
			return true;
	return false;
}

static bool frame_awaits_signal(struct runtime *runtime, uint64_t code, uint64_t place)
{
	struct python *python = runtime->state;
	_cleanup_(naming_free) struct naming naming = {};
	bool added, *awaits = remember(&python->signal_frames, hash_mix(hash_mix(0, code), place), &added);

	if (added)
		*awaits = !python_name_frame(runtime, code, place, &naming) || takes_signals(&naming.location);
	return *awaits;
}

static bool awaits_signal(struct runtime *runtime, const struct runtime_wait *wait)
{
	for (unsigned i = 0; i + 1 < wait->count; i += word_begins_pair(wait->words[i]) ? 2 : 1)
		if (TAG_OF(wait->words[i]) == TAG_FRAME)
			return frame_awaits_signal(runtime, UNTAGGED(wait->words[i]), wait->words[i + 1]);
	return true;
}

void python_identify_wait(struct runtime *runtime, const struct runtime_wait *wait, struct lock_identity *lock,
			  struct runtime_lock *answer)
{
	uint64_t gil = python_of(runtime)->layout.gil;

	if (wait->futex->address - gil < PYTHON_GIL_BYTES) {
		uint64_t holder = wait->first == gil && wait->second != wait->thread->handle ? wait->second : 0;

		*lock = (struct lock_identity){
			.kind = LOCK_GIL, .object = gil, .owner = {.form = OWNER_HANDLE, .value = holder}};
		*answer = (struct runtime_lock){.name = "the GIL", .has_owner = true};
		return;
	}
	enum python_lock type = wait->first ? lock_of_type(runtime, wait->second) : PYTHON_OTHER;

	if (type == PYTHON_OTHER)
		return;
	if (type == PYTHON_LOCK && awaits_signal(runtime, wait)) {
		lock->kind = LOCK_CONDITION;
		return;
	}
	*lock = (struct lock_identity){.kind = LOCK_MUTEX, .object = wait->first, .owner = {.form = OWNER_HANDLE}};
	answer->has_owner = type == PYTHON_RLOCK;
	snprintf(answer->name, sizeof(answer->name), "threading.%s 0x%" PRIx64, type == PYTHON_RLOCK ? "RLock" : "Lock",
		 wait->first);
}

bool python_read_owner(struct runtime *runtime, const struct traced_thread *waiter, uint64_t *owner)
{
	const struct python_layout *layout = &python_of(runtime)->layout;
	uint64_t lock = waiter->wait.object;

	if (waiter->wait.kind != LOCK_GIL)
		return runtime_read(runtime, lock + RLOCK_OWNER, owner, sizeof(*owner));
	*owner = 0;
	return (uint32_t)runtime_read_word(runtime, lock + PYTHON_GIL_LOCKED) != 1 ||
	       runtime_read(runtime, runtime_read_word(runtime, lock + PYTHON_GIL_HOLDER) + layout->at.thread_id, owner,
			    sizeof(*owner));
}
