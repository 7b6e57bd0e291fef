/* report races, on captures made by hand. */
#include <fcntl.h>
#include <unistd.h>

#include "tests/unit/command.h"

enum {
	MAIN = 100,
	A,
	B,
	C
};
enum {
	X = 0x5000,
	Y = 0x5100,
	LOCK = 0x6000,
	OTHER = 0x6100
};

#define ZONES (ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_HEAP) | ZONE_BIT(ZONE_MEMORY))
#define ADD(tid, ...) synthetic_add(capture, ENTRY(capture->end_ns + 1000, tid, __VA_ARGS__))
#define CALL(tid, name, ...) \
	(ADD(tid, EV_BEFORE_##name, ARGS(__VA_ARGS__)), ADD(tid, EV_AFTER_##name, ARGS(__VA_ARGS__)))
#define ACCESS(tid, type, address, size, function) \
	ADD(tid, type, ARGS(address, size), .location = synthetic_location(capture, function))
#define READ(tid, address) ACCESS(tid, EV_BEFORE_MEM_READ, address, 8, "load")
#define WRITE(tid, address) ACCESS(tid, EV_BEFORE_MEM_WRITE, address, 8, "store")
#define REPORT(...) TRACECTL("report", "races", synthetic_finish(capture), ##__VA_ARGS__)

/* The report names the variables that raced, in order, in a capture of three threads that do `steps`. */
#define assert_races(names, steps)                                    \
	({                                                            \
		CAPTURE(capture, three_threads(ZONES));               \
		steps;                                                \
		assert_string_equal(raced_variables(capture), names); \
	})

static struct synthetic *three_threads(uint32_t zones)
{
	struct synthetic *capture = synthetic_new();

	synthetic_zones(capture, zones);
	synthetic_process(capture, 0, MAIN, "app");
	ADD(MAIN, EV_MAIN);
	for (uint32_t tid = A; tid <= C; tid++)
		synthetic_thread(capture, capture->end_ns, MAIN, tid, "worker");
	ADD(MAIN, EV_OBJECT_NAME, ARGS(X), TEXT("x"));
	ADD(MAIN, EV_OBJECT_NAME, ARGS(Y), TEXT("y"));
	return capture;
}

static const char *raced_variables(struct synthetic *capture)
{
	json_t *report = json_array_get(json_lines_of(REPORT("--json")), 0), *row;
	static char names[64];
	char *at = stpcpy(names, "");

	assert_true(json_is_true(json_object_get(report, "available")));
	for (size_t i = 0; i < 4 && (row = json_array_get(json_object_get(report, "rows"), i)); i++)
		at = stpcpy(at, json_string_value(json_object_get(row, "name")));
	return names;
}

TEST(a_race_names_both_places)
{
	CAPTURE(capture, three_threads(ZONES));

	ACCESS(A, EV_BEFORE_MEM_WRITE, X, 4, "deposit");
	ACCESS(B, EV_BEFORE_MEM_READ, X, 8, "audit");
	assert_holds(output_of(REPORT()),
		     "1 data race: nothing orders the write of x in deposit and its read in audit.\n\n"
		     "x, 1 time\n"
		     "  0.000004000  worker/101  writes 4 bytes  at deposit+0x10\n"
		     "  0.000005000  worker/102  reads 8 bytes   at audit+0x10\n");
	assert_holds(output_of(REPORT("--tid", "103")), "No race in 2 accesses.");
	assert_holds(output_of(TRACECTL("report", "summary", capture->path)), "tracectl report races");
}

TEST(only_a_write_to_the_same_bytes_conflicts)
{
	assert_races("", (READ(A, X), READ(B, X), WRITE(C, Y), READ(C, Y)));
	assert_races("", (ACCESS(A, EV_BEFORE_MEM_WRITE, X, 1, "a"), ACCESS(B, EV_BEFORE_MEM_WRITE, X + 1, 7, "b")));
	assert_races("x", (WRITE(A, X - 7), READ(B, X)));
	assert_races("", (synthetic_process(capture, capture->end_ns, 200, "other"), WRITE(A, X), WRITE(200, X)));
	/* The first reader is not hidden by the second. */
	assert_races("x", (READ(A, X), READ(B, X), CALL(B, SEM_POST, LOCK), CALL(C, SEM_WAIT, LOCK), WRITE(C, X)));
}

static void write_under(struct synthetic *capture, uint32_t tid, uint32_t taken, uint64_t lock)
{
	bool is_mutex = taken == EV_AFTER_PTHREAD_MUTEX_LOCK;

	ADD(tid, taken, ARGS(lock));
	WRITE(tid, X);
	ADD(tid, is_mutex ? EV_BEFORE_PTHREAD_MUTEX_UNLOCK : EV_BEFORE_PTHREAD_RWLOCK_UNLOCK, ARGS(lock));
}

#define UNDER(tid, call, lock) write_under(capture, tid, EV_AFTER_PTHREAD_##call, lock)

TEST(locks)
{
	assert_races("", (UNDER(A, MUTEX_LOCK, LOCK), UNDER(B, MUTEX_LOCK, LOCK)));
	assert_races("x", (UNDER(A, MUTEX_LOCK, LOCK), UNDER(B, MUTEX_LOCK, OTHER)));
	assert_races("y", (UNDER(A, MUTEX_LOCK, LOCK), WRITE(A, Y), UNDER(B, MUTEX_LOCK, LOCK), READ(B, Y)));
	assert_races("x", (UNDER(A, MUTEX_LOCK, LOCK), CALL(B, PTHREAD_MUTEX_TRYLOCK, LOCK, EBUSY), READ(B, X)));
	assert_races("", (UNDER(A, RWLOCK_WRLOCK, LOCK), UNDER(B, RWLOCK_RDLOCK, LOCK), UNDER(C, RWLOCK_WRLOCK, LOCK)));
	assert_races("x", (UNDER(A, RWLOCK_RDLOCK, LOCK), UNDER(B, RWLOCK_RDLOCK, LOCK)));
}

TEST(conditions)
{
	assert_races("",
		     (WRITE(A, X), ADD(A, NAMED(BEFORE_PTHREAD_COND_WAIT, .cond = OTHER, .mutex = LOCK)),
		      UNDER(B, MUTEX_LOCK, LOCK), WRITE(B, Y), CALL(B, PTHREAD_COND_SIGNAL, OTHER),
		      ADD(A, NAMED(AFTER_PTHREAD_COND_WAIT, .cond = OTHER, .mutex = LOCK)), READ(A, X), READ(A, Y)));
	assert_races("y", (UNDER(B, MUTEX_LOCK, LOCK), WRITE(B, Y), CALL(B, PTHREAD_COND_SIGNAL, OTHER),
			   CALL(A, PTHREAD_COND_TIMEDWAIT, OTHER, LOCK, ETIMEDOUT), READ(A, X), READ(A, Y)));
	/* A cancelled wait takes the mutex again, and never returns. */
	assert_races("", (ADD(A, NAMED(BEFORE_PTHREAD_COND_WAIT, .cond = OTHER, .mutex = LOCK)),
			  UNDER(B, MUTEX_LOCK, LOCK), READ(A, X)));
}

#define ARRIVE(tid) ADD(tid, EV_BEFORE_PTHREAD_BARRIER_WAIT, ARGS(LOCK))
#define LEAVE(tid) ADD(tid, EV_AFTER_PTHREAD_BARRIER_WAIT, ARGS(LOCK))

TEST(barriers)
{
	/* A is at the barrier again before B is seen to leave it. */
	assert_races("y", (CALL(MAIN, PTHREAD_BARRIER_INIT, LOCK, 2), WRITE(A, X), ARRIVE(A), ARRIVE(B), LEAVE(A),
			   WRITE(A, Y), ARRIVE(A), LEAVE(B), READ(B, X), READ(B, Y)));
	/* With more threads than places, B's partner is one that came later. */
	assert_races("", (CALL(MAIN, PTHREAD_BARRIER_INIT, LOCK, 2), ARRIVE(A), ARRIVE(B), ARRIVE(C), LEAVE(A),
			  LEAVE(C), WRITE(A, X), ARRIVE(A), LEAVE(B), READ(B, X)));
}

#define START(tid) synthetic_thread(capture, capture->end_ns + 1000, MAIN, tid, "new")

TEST(create_and_join)
{
	assert_races("y", (WRITE(MAIN, X), START(110), WRITE(MAIN, Y), READ(110, X), READ(110, Y)));
	assert_races("y", (WRITE(A, X), WRITE(B, Y), ADD(B, EV_THREAD_EXIT), CALL(MAIN, PTHREAD_JOIN, A), READ(MAIN, X),
			   READ(MAIN, Y)));
	assert_races("", (WRITE(A, X), CALL(MAIN, PTHREAD_JOIN, 0), READ(MAIN, X)));
	assert_races("x", (WRITE(A, X), ADD(A, EV_THREAD_EXIT), START(A), READ(A, X)));
}

TEST(atomics)
{
	assert_races("", (WRITE(A, X), CALL(A, ATOMIC_INST, LOCK, 8), CALL(B, ATOMIC_INST, LOCK, 8), READ(B, X)));
	assert_races("x", (WRITE(A, X), CALL(A, ATOMIC_INST, LOCK, 8), CALL(B, ATOMIC_INST, OTHER, 8), READ(B, X)));
	/* A store and a load that are known to be atomic only from what comes later. */
	assert_races("", (WRITE(A, X), WRITE(A, LOCK), READ(B, LOCK), READ(B, X), CALL(C, ATOMIC_INST, LOCK, 8)));
}

static void atomic_lasting(struct synthetic *capture, uint32_t tid, uint64_t ns)
{
	ADD(tid, NAMED(BEFORE_ATOMIC_INST, .address = LOCK, .size = 4));
	synthetic_add(capture, ENTRY(capture->end_ns + ns, tid, NAMED(AFTER_ATOMIC_INST, .address = LOCK, .size = 4)));
}

TEST(an_atomic_that_was_seen_afterwards_may_have_been_read_already)
{
	assert_races("", (WRITE(A, X), READ(B, LOCK), READ(B, X), atomic_lasting(capture, A, 0)));
	assert_races("x", (WRITE(A, X), READ(B, LOCK), READ(B, X), atomic_lasting(capture, A, 500)));
	assert_races("x", (WRITE(A, X), READ(B, LOCK), WRITE(A, Y), READ(B, X), atomic_lasting(capture, A, 0)));
	assert_races("x", (WRITE(A, X), READ(B, X), atomic_lasting(capture, A, 0)));
}

TEST(memory_that_is_handed_out_again_is_new)
{
	assert_races("y", (WRITE(A, X), WRITE(A, Y), CALL(B, MALLOC, Y - X, X), WRITE(B, X), WRITE(B, Y)));
	assert_races("", (WRITE(A, X), ADD(B, NAMED(VM_MAP, .address = 0x1000, .size = UINT64_MAX)), WRITE(B, X)));
	assert_races("", (WRITE(A, X), ADD(MAIN, NAMED(PROCESS_EXEC, .pid = MAIN, .old_tid = MAIN, .generation = 1)),
			  WRITE(MAIN, X)));
}

#define LOSS ADD(0, EV_DATA_LOSS, ARGS(1, LOSS_RING_FULL, capture->end_ns + 1500))
#define PTHREAD_ZONE(new_state) ADD(0, NAMED(ZONE_STATE, .zone = ZONE_PTHREAD, .state = (new_state)))

TEST(missing_synchronisation_makes_no_race)
{
	assert_races("y", (WRITE(A, X), LOSS, WRITE(B, X), WRITE(A, Y), WRITE(B, Y)));
	assert_races("", (WRITE(A, X), PTHREAD_ZONE(ZONE_SHED), WRITE(B, X), WRITE(C, X), PTHREAD_ZONE(ZONE_ON),
			  READ(A, X)));
	assert_races("",
		     (READ(A, Y), WRITE(A, X), WRITE(B, X),
		      ADD(0, NAMED(COVERAGE_GAP, .zone = ZONE_PTHREAD, .pid = MAIN, .since = capture->end_ns - 1000))));
	/* B was inside a call when the probes came, so its return is not recorded. */
	assert_races("", (LOSS, UNDER(A, MUTEX_LOCK, LOCK), READ(B, X)));
}

TEST(a_missing_slice_makes_no_race)
{
	CAPTURE(capture, three_threads(ZONES));
	_free_ char *second = xasprintf("%s/slice-000002.pb.zst", capture->path);

	WRITE(A, X);
	builder_next_slice(capture->builder, capture->end_ns);
	CALL(A, SEM_POST, LOCK);
	builder_next_slice(capture->builder, capture->end_ns);
	CALL(B, SEM_WAIT, LOCK);
	READ(B, X);
	synthetic_finish(capture);
	assert_int_equal(unlink(second), 0);
	assert_string_equal(raced_variables(capture), "");
	assert_holds(output_of(REPORT()), "Synchronisation went unrecorded");
}

TEST(without_the_zones_there_is_no_answer)
{
	for (enum zone zone = ZONE_PTHREAD; zone <= ZONE_MEMORY; zone += ZONE_MEMORY - ZONE_PTHREAD) {
		CAPTURE(capture, three_threads(ZONE_BIT(zone)));

		if (zone == ZONE_MEMORY)
			(void)(WRITE(A, X), WRITE(B, X));
		assert_holds(output_of(REPORT()), "No answer: ");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_race_names_both_places),
		cmocka_unit_test(only_a_write_to_the_same_bytes_conflicts),
		cmocka_unit_test(locks),
		cmocka_unit_test(conditions),
		cmocka_unit_test(barriers),
		cmocka_unit_test(create_and_join),
		cmocka_unit_test(atomics),
		cmocka_unit_test(an_atomic_that_was_seen_afterwards_may_have_been_read_already),
		cmocka_unit_test(memory_that_is_handed_out_again_is_new),
		cmocka_unit_test(missing_synchronisation_makes_no_race),
		cmocka_unit_test(a_missing_slice_makes_no_race),
		cmocka_unit_test(without_the_zones_there_is_no_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
