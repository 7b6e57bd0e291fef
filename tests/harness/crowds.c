#include "tests/harness/crowds.h"

#include <stdio.h>

#include "lib/base/map.h"
#include "proto/events.h"

#define PID 100
#define THREADS 8
#define LEADER_EVERY 100
/* A stack spells its number in base 4, in 12 frames, between 10 that all stacks have. */
#define DIGITS 12
#define OUTER_FRAMES 8

struct writer_state {
	struct crowd *crowd;
	struct synthetic *capture;
	uint64_t now_ns;
	uint32_t digits[DIGITS][4], outer[OUTER_FRAMES], inner, leader;
	uint32_t lock_stack, unlock_stack;
};

static void define_locations(struct writer_state *state)
{
	char name[32];

	for (size_t i = 0; i < ARRAY_SIZE(state->digits) * 4; i++) {
		snprintf(name, sizeof(name), "level_%zu_case_%zu", i / 4, i % 4);
		state->digits[i / 4][i % 4] = synthetic_location(state->capture, name);
	}
	for (size_t i = 0; i < OUTER_FRAMES; i++) {
		snprintf(name, sizeof(name), "dispatch_%zu", i);
		state->outer[i] = synthetic_location(state->capture, name);
	}
	state->inner = synthetic_location(state->capture, "visit");
	state->leader = synthetic_location(state->capture, CROWD_LEADER_FUNCTION);
	state->lock_stack = synthetic_stack(state->capture, "lock_account<transfer<serve<main");
	state->unlock_stack = synthetic_stack(state->capture, "unlock_account<transfer<serve<main");
}

static uint32_t stack_of(struct writer_state *state, uint32_t member)
{
	uint32_t frames[1 + DIGITS + OUTER_FRAMES] = {member == state->crowd->leader ? state->leader : state->inner};

	for (size_t i = 0; i < DIGITS; i++)
		frames[1 + i] = state->digits[i][member >> (2 * (DIGITS - 1 - i)) & 3];
	memcpy(frames + 1 + DIGITS, state->outer, sizeof(state->outer));
	return dictionary_add_stack(builder_dictionary(state->capture->builder),
				    &(struct stack){.frames = frames, .depth = ARRAY_SIZE(frames)});
}

#define ADD(state, after_ns, ...) synthetic_add((state)->capture, ENTRY((state)->now_ns += (after_ns), __VA_ARGS__))

static void add_wait(struct writer_state *state, uint32_t member, uint64_t ns)
{
	bool is_of_stacks = state->crowd->kind == CROWD_OF_WAITERS,
	     has_calls = state->crowd->kind == CROWD_OF_HELD_LOCKS;
	uint64_t lock = CROWD_FIRST_LOCK + (is_of_stacks ? 0 : (uint64_t)member * CROWD_LOCK_BYTES);
	uint32_t stack = is_of_stacks ? stack_of(state, member) : state->lock_stack;
	uint32_t waiter = PID + member % THREADS, holder = PID + (member + 1) % THREADS;

	if (has_calls) {
		ADD(state, 100, holder, NAMED(BEFORE_PTHREAD_MUTEX_LOCK, .mutex = lock), .stack = stack);
		ADD(state, 100, holder, NAMED(AFTER_PTHREAD_MUTEX_LOCK, .mutex = lock), .stack = stack);
		ADD(state, 100, waiter, NAMED(BEFORE_PTHREAD_MUTEX_LOCK, .mutex = lock), .stack = stack);
	}
	ADD(state, 500, waiter, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .syscall = 202), .stack = stack);
	ADD(state, 0, waiter, NAMED(LOCK_WAIT_BEGIN, .object = lock, .kind = LOCK_MUTEX, .holder = holder),
	    .stack = stack);
	state->now_ns += ns - 500;
	if (has_calls) {
		ADD(state, 0, holder, NAMED(BEFORE_PTHREAD_MUTEX_UNLOCK, .mutex = lock));
		ADD(state, 0, holder, NAMED(AFTER_PTHREAD_MUTEX_UNLOCK, .mutex = lock));
	}
	ADD(state, 0, waiter, NAMED(LOCK_WAKE, .object = lock, .releaser = holder), .stack = state->unlock_stack);
	ADD(state, 0, waiter, NAMED(WAKEUP, .context = WAKE_TASK, .waker = holder, .waker_pid = PID));
	ADD(state, 500, waiter, NAMED(SWITCH_IN, .priority = 120));
	ADD(state, 0, waiter, NAMED(LOCK_WAIT_END, .object = lock));
	if (has_calls) {
		ADD(state, 100, waiter, NAMED(AFTER_PTHREAD_MUTEX_LOCK, .mutex = lock), .stack = stack);
		ADD(state, 300, waiter, NAMED(BEFORE_PTHREAD_MUTEX_UNLOCK, .mutex = lock));
		ADD(state, 100, waiter, NAMED(AFTER_PTHREAD_MUTEX_UNLOCK, .mutex = lock));
	}
}

static void add_allocation(struct writer_state *state, uint32_t member, uint64_t bytes)
{
	uint64_t address = 0x10000000 + 16 * state->now_ns;
	uint32_t stack = stack_of(state, member), tid = PID + member % THREADS;

	ADD(state, 5000, tid, NAMED(BEFORE_MALLOC, .size = bytes), .stack = stack);
	ADD(state, 100, tid, NAMED(AFTER_MALLOC, .size = bytes, .result = address), .stack = stack);
	if (member % 2 && member != state->crowd->leader) {
		ADD(state, 100, tid, NAMED(BEFORE_FREE, .pointer = address));
		ADD(state, 0, tid, NAMED(AFTER_FREE, .pointer = address));
	}
}

static void add_member(struct writer_state *state, uint32_t member)
{
	struct crowd *crowd = state->crowd;
	uint64_t amount = member == crowd->leader ? 1000 : 1000 + hash_mix(crowd->seed, member) % 8000;

	if (crowd->kind == CROWD_OF_ALLOCATIONS)
		add_allocation(state, member, amount);
	else if (crowd->kind == CROWD_OF_SAMPLES)
		ADD(state, amount, PID + member % THREADS, NAMED(CPU_SAMPLE, .period = amount),
		    .stack = stack_of(state, member));
	else
		add_wait(state, member, amount);
	crowd->total += amount;
	crowd->leader_total += member == crowd->leader ? amount : 0;
}

struct synthetic *crowd_write(struct crowd *crowd)
{
	static const uint32_t zones[] = {
		[CROWD_OF_LOCKS] = ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT),
		[CROWD_OF_HELD_LOCKS] = ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_PTHREAD),
		[CROWD_OF_WAITERS] = ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT),
		[CROWD_OF_ALLOCATIONS] = ZONE_BIT(ZONE_HEAP),
		[CROWD_OF_SAMPLES] = ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_PROFILE),
	};
	struct writer_state state = {.crowd = crowd, .capture = synthetic_new()};

	define_locations(&state);
	synthetic_zones(state.capture, zones[crowd->kind]);
	synthetic_process(state.capture, 0, PID, "bank");
	for (uint32_t tid = PID + 1; tid < PID + THREADS; tid++)
		synthetic_thread(state.capture, 0, PID, tid, "teller");
	for (uint32_t tid = PID; tid < PID + THREADS && crowd->kind != CROWD_OF_ALLOCATIONS; tid++)
		ADD(&state, 0, tid, NAMED(SWITCH_IN, .priority = 120));
	crowd->total = crowd->leader_total = 0;
	for (uint32_t member = 0; member < crowd->size; member++) {
		add_member(&state, member);
		if (member >= crowd->size / 2 && member % LEADER_EVERY == 0)
			add_member(&state, crowd->leader);
	}
	synthetic_finish(state.capture);
	return state.capture;
}
