/* Scenes for the tests of the summary's rules: a process whose threads run and wait on one clock, `now_ns`. */
#pragma once

#include "tests/unit/report_fixture.h"

#define READ 0
#define WRITE 1
#define FDATASYNC 75
#define EPOLL_WAIT 232
#define TICK_NS MS(10)
#define LENGTH_NS MS(5000)
#define SECOND (PID + 1)
#define STRANGER 900
#define DEFAULT_ZONES (USUAL_ZONES | ZONE_BIT(ZONE_PROFILE) | ZONE_BIT(ZONE_COUNTERS))

/* The process has `threads` threads, and the time moves on with what the first one does. */
#define SCENE(threads)                                                         \
	_cleanup_(synthetic_freep) struct synthetic *capture = stage(threads); \
	now_ns = 0

enum {
	THING = 1,
	CLIENT,
	CPU
};

struct pause {
	uint64_t ns;
	const char *stack;
	uint64_t syscall, resource, flags;
	enum wait_action action;
	uint32_t waker; /* a timer if there is none */
	uint32_t weight;
};

static uint64_t now_ns;

static inline struct synthetic *stage(unsigned threads)
{
	struct synthetic *capture = synthetic_new();

	synthetic_zones(capture, DEFAULT_ZONES);
	ADD(0, 0, NAMED(SYNC_PROCESS, .pid = PID), TEXT("app"));
	for (uint32_t tid = PID; tid < PID + threads; tid++)
		ADD(0, tid, NAMED(SYNC_THREAD, .pid = PID, .state = THREAD_RUNNING), TEXT("app"));
	ADD(0, 0, NAMED(RESOURCE, .resource = CLIENT, .kind = RESOURCE_TCP, .traits = RESOURCE_ACCEPTED),
	    TEXT("TCP from 10.0.0.9"));
	ADD(0, 0, NAMED(RESOURCE, .resource = CPU, .kind = RESOURCE_CPU), TEXT("a CPU"));
	return capture;
}

static inline void sample(struct synthetic *capture, uint32_t tid, uint32_t stack)
{
	ADD(now_ns, tid, NAMED(CPU_SAMPLE, .period = TICK_NS), .stack = stack);
}

/* It is sampled at each tick that falls into that time. */
static inline void run_in(struct synthetic *capture, uint32_t tid, uint32_t stack, uint64_t ns)
{
	uint64_t end_ns = now_ns + ns;

	for (now_ns = (now_ns / TICK_NS + 1) * TICK_NS; now_ns <= end_ns; now_ns += TICK_NS)
		sample(capture, tid, stack);
	now_ns = end_ns;
	capture->end_ns = now_ns;
}

static inline void run(struct synthetic *capture, const char *stack, uint64_t ns)
{
	run_in(capture, PID, synthetic_stack(capture, stack), ns);
}

static inline uint32_t under_kernel(struct synthetic *capture, const char *function, const char *stack)
{
	struct dictionary *dictionary = builder_dictionary(capture->builder);
	const struct stack *user = dictionary_stack(dictionary, synthetic_stack(capture, stack));
	uint32_t frames[STACK_MAX_FRAMES];

	frames[0] =
		dictionary_add_location(dictionary, &(struct location){.symbol = function, .kind = FRAME_KIND_KERNEL});
	memcpy(frames + 1, user->frames, user->depth * sizeof(*frames));
	return dictionary_add_stack(dictionary, &(struct stack){.frames = frames, .depth = user->depth + 1});
}

static inline void begin_pause(struct synthetic *capture, uint32_t tid, struct pause pause)
{
	ADD(now_ns, tid, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .syscall = pause.syscall), STACK(pause.stack));
	ADD(now_ns, tid, NAMED(WAIT_FOR, .resource = pause.resource, .action = pause.action, .flags = pause.flags));
}

static inline void end_pause(struct synthetic *capture, uint32_t tid, struct pause pause)
{
	ADD(now_ns, tid,
	    NAMED(WAKEUP, .context = pause.waker ? WAKE_TASK : WAKE_TIMER, .waker = pause.waker,
		  .waker_pid = pause.waker == STRANGER ? STRANGER : PID),
	    TEXT(pause.waker == STRANGER ? "stranger" : ""));
	ADD(now_ns, tid, NAMED(SWITCH_IN, .weight = pause.weight));
}

static inline void wait_in(struct synthetic *capture, uint32_t tid, struct pause pause)
{
	if (pause.ns == 0)
		return;
	begin_pause(capture, tid, pause);
	now_ns += pause.ns;
	end_pause(capture, tid, pause);
}

#define PAUSE(...) wait_in(capture, PID, (struct pause){__VA_ARGS__})
#define AWAIT_REQUEST(length_ns)                                                                          \
	PAUSE(.ns = (length_ns), .stack = "next_request<serve<main", .syscall = READ, .resource = CLIENT, \
	      .action = ACTION_READ, .waker = STRANGER)
#define POLL(length_ns) \
	PAUSE(.ns = (length_ns), .stack = "poll_events<loop<main", .syscall = EPOLL_WAIT, .waker = STRANGER)

static inline void name_thing(struct synthetic *capture, enum resource_kind kind, uint64_t traits, const char *name)
{
	ADD(0, 0,
	    NAMED(RESOURCE, .resource = THING, .kind = kind, .traits = traits,
		  .amount = kind == RESOURCE_QUOTA ? MS(10) : 0, .period = MS(100)),
	    TEXT(name));
}

/* A NULL cause is no finding, and then the answer must still say where the time went. */
static inline struct answer expect(struct synthetic *capture, const char *cause, const char *function)
{
	struct answer answer = ask(capture, &summary_report, (struct report_options){WHOLE});
	json_t *rows = at(&answer, "rows");

	assert_says(&answer, "\nWhere the time went (");
	if (json_array_size(rows) != (cause ? 1 : 0))
		fail_msg("expected %s:\n%s", cause ?: "no finding", answer.text);
	if (!cause) {
		assert_says(&answer, "\nNo problem found");
		return answer;
	}
	assert_text(answer, "rows.0.cause", cause);
	if (function)
		assert_text(answer, "rows.0.function", function);
	return answer;
}

#define EXPECT(name, cause, function) _cleanup_(answer_free) struct answer name = expect(capture, cause, function)
