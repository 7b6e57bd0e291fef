/* The --dump-on conditions of a flight recorder. */
#pragma once

#include "daemon/worker/stream/tracees.h"
#include "lib/trace/oom_kill.h"

struct triggers {
	struct tracees *tracees;
	bool are_waits_sampled;
	bool pending; /* one has fired, and --after has not passed */
	uint64_t due_ns, quiet_until_ns;
	uint64_t oom_quiet_until_ns; /* only another kill holds a kill back */
	struct error condition;      /* the one that fired last */
};

/* Before the record changes any thread. `thread` may be NULL. */
void triggers_see(struct triggers *triggers, struct traced_thread *thread, const struct record *record);
/* Takes an entry of the sched, syscall or profile zone, before it changes the thread. */
void triggers_follow(struct triggers *triggers, struct traced_thread *thread, const struct entry *entry);
/* It saves any flight recorder, whatever its conditions. */
void triggers_see_oom_kill(struct triggers *triggers, const struct oom_kill *kill);
/* Looks at the waits and syscalls in progress. */
void triggers_tick(struct triggers *triggers);
/* Asks for the snapshot that is pending, if it is due or the capture is `ending`. */
void triggers_deliver(struct triggers *triggers, bool ending);
