/* Threads of a synthetic capture that block and wake, for the tests of the HTML export. Stacks are "inner<outer". */
#pragma once

#include "tests/harness/synthetic.h"
#include "tests/harness/viewers.h"

#define MS(count) ((uint64_t)(count)*NS_PER_MS)
#define SCENE_PID 100

/* Has the zones of a default capture on, and the process SCENE_PID. It belongs to the test. */
struct synthetic *scene_new(const char *program);
void scene_name_lock(struct synthetic *capture, uint64_t lock, const char *name);
void scene_sleep(struct synthetic *capture, uint64_t time_ns, uint32_t tid, const char *stack);
void scene_wake(struct synthetic *capture, uint64_t time_ns, uint32_t tid);
void scene_wait(struct synthetic *capture, uint64_t time_ns, uint32_t tid, uint64_t lock, uint32_t holder,
		const char *stack);
void scene_release(struct synthetic *capture, uint64_t time_ns, uint32_t waiter, uint64_t lock, uint32_t releaser,
		   const char *stack);
/* Ends the capture there, exports it and opens the page. Returns the capture's path. */
const char *scene_open(struct synthetic *capture, uint64_t end_ns);
