/* Seeded properties of pairing: threads run a random program that keeps its own books, and the model must agree. */
#include "cli/model/model.h"
#include "tests/harness/synthetic.h"
#include "tests/unit/random.h"

#define PID 100
#define THREADS 4
#define LOCKS 5
#define ADDRESSES 30
#define MAX_DEPTH 12
#define END_NS 4000

struct books {
	uint64_t calls, call_ns, holds, hold_ns, live_bytes;
};

struct program {
	struct coverage *coverage;
	struct model *model;
	uint64_t seed, now_ns;
	struct books books;
	struct caller {
		unsigned depth;
		uint64_t began_ns[MAX_DEPTH];
	} callers[THREADS];
	struct lock {
		uint32_t owner, depth;
		uint64_t taken_ns;
	} locks[LOCKS];
	uint64_t sizes[ADDRESSES];
};

static void add(struct program *program, const struct entry *entry)
{
	coverage_add(program->coverage, entry, false);
	model_add(program->model, entry);
}

#define ADD(...) add(program, ENTRY(program->now_ns, __VA_ARGS__))

static uint64_t frame_at(unsigned depth)
{
	return 0x9000 - 0x40 * depth;
}

/* A return may be that of an outer function, as after longjmp: those inside it never return. */
static void call_or_return(struct program *program, uint32_t tid)
{
	struct caller *caller = &program->callers[tid - PID];

	if (caller->depth == 0 || (caller->depth < MAX_DEPTH && random_below(&program->seed, 5) < 3)) {
		ADD(tid, EV_FUNCTION_ENTRY, ARGS(frame_at(caller->depth)), .location = 1 + caller->depth % 3);
		caller->began_ns[caller->depth++] = program->now_ns;
		return;
	}
	caller->depth =
		random_below(&program->seed, 6) ? caller->depth - 1 : random_below(&program->seed, caller->depth);
	ADD(tid, EV_FUNCTION_EXIT, ARGS(frame_at(caller->depth)), .location = 1 + caller->depth % 3);
	program->books.calls++;
	program->books.call_ns += program->now_ns - caller->began_ns[caller->depth];
}

/* Recursive locks, released in any order. A try for another thread's fails. */
static void lock_or_unlock(struct program *program, uint32_t tid)
{
	uint64_t index = random_below(&program->seed, LOCKS), address = 0x5000 + 64 * index;
	struct lock *lock = &program->locks[index];

	if (lock->depth && lock->owner != tid) {
		ADD(tid, EV_BEFORE_PTHREAD_MUTEX_TRYLOCK, ARGS(address));
		ADD(tid, NAMED(AFTER_PTHREAD_MUTEX_TRYLOCK, .mutex = address, .result = EBUSY));
	} else if (lock->depth == 0 || random_below(&program->seed, 4) == 0) {
		ADD(tid, EV_BEFORE_PTHREAD_MUTEX_LOCK, ARGS(address));
		ADD(tid, NAMED(AFTER_PTHREAD_MUTEX_LOCK, .mutex = address, .result = 0));
		if (lock->depth++ == 0)
			*lock = (struct lock){tid, 1, program->now_ns};
	} else {
		ADD(tid, EV_BEFORE_PTHREAD_MUTEX_UNLOCK, ARGS(address));
		ADD(tid, NAMED(AFTER_PTHREAD_MUTEX_UNLOCK, .mutex = address, .result = 0));
		program->books.holds += --lock->depth == 0;
		program->books.hold_ns += lock->depth ? 0 : program->now_ns - lock->taken_ns;
	}
}

/* Addresses are reused, and any thread frees any block. */
static void allocate_or_free(struct program *program, uint32_t tid)
{
	uint64_t *from = &program->sizes[random_below(&program->seed, ADDRESSES)];
	uint64_t *to = &program->sizes[random_below(&program->seed, ADDRESSES)];
	uint64_t size = 1 + random_below(&program->seed, 1000);
	uint64_t old = *from ? 0x10000 * (1 + from - program->sizes) : 0, new = 0x10000 * (1 + to - program->sizes);

	if (*to && to != from) {
		ADD(tid, EV_BEFORE_FREE, ARGS(new));
		ADD(tid, EV_AFTER_FREE, ARGS(new));
		program->books.live_bytes -= TAKE(*to, 0);
		return;
	}
	ADD(tid, NAMED(BEFORE_REALLOC, .pointer = old, .size = size));
	ADD(tid, NAMED(AFTER_REALLOC, .pointer = old, .size = size, .result = size % 10 ? new : 0));
	if (size % 10) { /* a failure leaves the old block */
		program->books.live_bytes += size - TAKE(*from, 0);
		*to = size;
	}
}

static void on_function(void *context, const struct call *call)
{
	struct books *seen = context;

	assert_true(call->child_ns <= span_ns(&call->span));
	assert_int_equal(call->entry->as.FUNCTION_ENTRY.frame, frame_at(call->depth));
	seen->calls += call->exit != NULL;
	seen->call_ns += call->exit ? span_ns(&call->span) : 0;
}

static void on_hold(void *context, const struct hold *hold)
{
	struct books *seen = context;

	seen->holds += !hold->span.flags;
	seen->hold_ns += hold->span.flags ? 0 : span_ns(&hold->span);
}

static void on_block_end(void *context, const struct block *block, enum block_fate fate, uint64_t time_ns)
{
	assert_true(time_ns >= block->time_ns && (fate == BLOCK_LIVE || fate == BLOCK_FREED));
	((struct books *)context)->live_bytes += fate == BLOCK_LIVE ? block->size : 0;
}

static void calls_holds_and_blocks_match_the_programs_books(void **state)
{
	static const struct observer observer = {.function = on_function, .hold = on_hold, .block_end = on_block_end};
	static void (*const steps[])(struct program *, uint32_t) = {call_or_return, lock_or_unlock, allocate_or_free};

	(void)state;
	for (uint64_t seed = 1; seed <= 100; seed++) {
		_cleanup_(coverage_freep) struct coverage *coverage = coverage_new();
		_cleanup_(model_freep) struct model *model = model_new(coverage, 0, UINT64_MAX);
		struct program *program = &(struct program){.coverage = coverage, .model = model, .seed = seed << 32};
		struct books seen = {};

		model_observe(model, &observer, &seen);
		ADD(PID, EV_SYNC_PROCESS, ARGS(PID));
		for (uint32_t tid = PID; tid < PID + THREADS; tid++)
			ADD(tid, NAMED(SYNC_THREAD, .pid = PID));
		while (++program->now_ns < END_NS) {
			uint32_t tid = PID + random_below(&program->seed, THREADS);

			steps[random_below(&program->seed, ARRAY_SIZE(steps))](program, tid);
		}
		model_finish(model, END_NS);
		assert_true(seen.calls > 0 && seen.holds > 0 && seen.live_bytes > 0);
		assert_memory_equal(&seen, &program->books, sizeof(seen));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(calls_holds_and_blocks_match_the_programs_books)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
