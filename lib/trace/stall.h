/* The rule for a stall: a thread that usually does brief things stays in one thing for a long time. The worker applies
 * it for --dump-on, and the summary applies it to a capture.
 *
 * The turns of a busy loop cannot be timed, because it may never block and most of its short waits are not recorded.
 * So the rule looks at runs. A function's run is a stretch in which every CPU sample and every wait of the thread has
 * that function on its stack. A run is a stall if it is long, if the function is otherwise too rare for such a run to
 * come about by chance, and if the thread is known to be quick at other times.
 *
 * Tell a watch what its thread does, in the order of time. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/vec.h"
#include "lib/trace/dictionary.h"

struct stall {
	uint64_t begin_ns, end_ns;
	uint64_t own_ns; /* spent running or blocked; for the rest it waited for a CPU */
};

/* Of one thread. Set `min_ns` and leave the rest zero. */
struct stall_watch {
	uint64_t min_ns; /* a shorter run is no stall */

	bool stalled;
	struct stall stall; /* the one in progress, or else the latest */

	struct map functions;
	VEC(uint64_t) open_runs;
	uint64_t observations, last_ns, preempted_ns;
	uint64_t total_ns, stalled_ns, idle_ns, turn_ns;
	uint64_t turns, stalls;
	uint32_t idle_stack;
	bool has_unseen_idleness;
};

/* The next two return true once for each stall, as soon as it has lasted `min_ns`. */

/* A CPU sample. */
bool stall_see_sample(struct stall_watch *watch, const struct dictionary *dictionary, uint32_t stack, uint64_t time_ns,
		      uint64_t period_ns);
/* A wait that is not for work: a lock, the disk, a reply. One that is still going on may be told in pieces. */
bool stall_see_wait(struct stall_watch *watch, const struct dictionary *dictionary, uint32_t stack, uint64_t begin_ns,
		    uint64_t end_ns);
/* A wait for work, which ends a turn of the loop; it stands for `turns` of them. `idle_ns` is its length if all of the
 * thread's waits are being recorded, and otherwise 0. `stack` may be 0. */
void stall_see_idle(struct stall_watch *watch, const struct dictionary *dictionary, uint32_t stack, uint64_t idle_ns,
		    uint64_t turns);
/* A wait for a CPU. It explains a gap between samples, and is no part of a stall's own time. */
void stall_see_preemption(struct stall_watch *watch, uint64_t ns);
/* Ends the runs in progress: events were lost, or the same time is about to be told again. */
void stall_interrupt(struct stall_watch *watch);

/* Whether the thread has been seen to go round a loop many times, and then the mean length of an ordinary turn. */
bool stall_watch_has_turns(const struct stall_watch *watch);
uint64_t stall_watch_turn_ns(const struct stall_watch *watch);
void stall_watch_free(struct stall_watch *watch);
