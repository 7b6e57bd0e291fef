/* What is done with a schedule's captures once they are stored. Each task is one run of an unprivileged tracectl. */
#pragma once

#include "daemon/server/schedule/internal.h"
#include "daemon/server/unprivileged.h"

struct task_kind {
	/* The capture that needs it now, or NULL. */
	const Control__Capture *(*choose)(struct scheduler *scheduler, struct schedule *schedule);
	/* Fills in the arguments and the files. */
	void (*prepare)(const struct schedule *schedule, const Control__Capture *capture,
			struct unprivileged_order *order);
	/* Notes the result in the schedule, which the caller saves. `choose` must not then return that capture at once.
	 */
	void (*conclude)(struct scheduler *scheduler, struct schedule *schedule, const Control__Capture *capture,
			 const struct unprivileged_result *result);
};

extern const struct task_kind push_task, summary_task;
