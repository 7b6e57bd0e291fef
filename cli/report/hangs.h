/* The threads that stayed blocked to the end of the window outside any deadlock, and which of them hang. */
#pragma once

#include "cli/report/cycle_text.h"

/* Those that wait for one lock, or in the same way in one place. */
struct blocked_group {
	VEC(const struct blocked_thread *) threads;
	const struct blocked_thread *longest;
};

/* All zeros is an empty one. */
struct hangs {
	VEC(struct blocked_group) groups; /* the waits that count come first */
	size_t blocked, live;             /* of the selected threads, outside any deadlock */
	size_t holderless;                /* how many wait for a lock whose holder is unknown, however briefly */
	size_t unowned;                   /* how many stayed on a futex that has no holder */
	bool standstill; /* every thread stayed blocked, and none on a timer or on a descriptor that brings work */
	bool blind_spot; /* one stayed on a lock whose holder is unknown, or on a bare futex, which may be a lock */
	bool harmless;   /* each only sleeps, or waits for the end of a thread that goes on */
};

void hangs_find(struct hangs *hangs, const struct report *report, const struct cycles *cycles);
/* Adds the processes outside the capture at the other ends of the waits that are not for work. */
void hangs_list_awaited(const struct hangs *hangs, const struct report *report, id_list *pids);
void hangs_print(const struct hangs *hangs, const struct report *report, struct out *out);
/* The keys `standstill`, `still_waiting` and `sleepers`. */
void hangs_write(const struct hangs *hangs, const struct report *report, struct json *json);
void hangs_diagnose(const struct hangs *hangs, const struct report *report, const struct cycles *cycles,
		    finding_list *findings);
/* Gives a finding the thread, place, object and other end of a wait. */
void finding_set_wait(struct finding *finding, const struct report *report, const struct blocked_thread *blocked);
void hangs_free(struct hangs *hangs);
