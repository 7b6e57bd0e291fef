/* A deadlock in words and in JSON. Texts are raw, and the caller frees them. */
#pragma once

#include "cli/model/cycles.h"
#include "cli/report/doing.h"

/* "3 threads, 3 mutexes." */
char *cycle_title(const struct report *report, const struct cycle *cycle);
/* "worker/101 holds lock_a, waits for lock_b in take < main" */
char *cycle_member_text(const struct report *report, const struct cycle *cycle, size_t at);
/* "app/100 (joining 101), worker/103 (lock_a)", or NULL if nobody is stuck behind it. */
char *cycle_behind_text(const struct report *report, const struct cycle *cycle);
/* Into an open object. */
void cycle_write(const struct report *report, struct json *json, const struct cycle *cycle);
/* An object. `held` is what the thread is known to hold, or NULL. */
void blocked_write(const struct report *report, struct json *json, const char *key,
		   const struct blocked_thread *blocked, const struct blocked_thread *held);
