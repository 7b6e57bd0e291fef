/* From SETTINGS and TARGET on a command line to a running capture: what start, record, why and schedule share. */
#pragma once

#include <stdio.h>

#include "lib/control/client.h"

enum plan_verb {
	PLAN_START,    /* takes a bare PID */
	PLAN_RECORD,   /* takes -- COMMAND, and always has an output directory */
	PLAN_WHY,      /* like PLAN_RECORD, but takes PIDs or a NAME in place of a command */
	PLAN_TOP,      /* takes the targets of PLAN_WHY or none, and few settings; it has no output directory */
	PLAN_SCHEDULE, /* takes NAME and the schedule's settings */
	PLAN_SET,      /* takes NAME and the settings that can change */
};

/* All zeros is an empty one. */
struct plan {
	enum plan_verb verb;
	setting_list list;
	struct settings settings; /* parsed, with defaults; not for PLAN_SET */
	const char *name;         /* the NAME operand */
	const char *output;       /* -o */
	char **command;           /* NULL without one */
	bool json, full;
	uint64_t frames; /* --frames, or 0 */

	struct fd_list fds;      /* owned; record adds its FD_PROCESS for a command, and FD_HOLD */
	Control__Setting **rows; /* `list` as plan_request has put it into a request */
	char *path;              /* the output directory, absolute, once it is open */
	bool created;            /* plan_close removes the directory if we made it and it is still empty */
};

/* Parses the verb's arguments. `usage` and `about` are for --help. Returns -1 to go on, or the enum exit_status to
 * end with, having printed help or the error. */
int plan_parse(struct plan *plan, enum plan_verb verb, const char *usage, const char *about, int argc, char **argv);
/* A name that is free for a capture of the target: NAME-TIMESTAMP.trace. The caller frees it. */
char *plan_default_output(const struct plan *plan);
/* Opens the target, unless it is a command, and then the output directory. */
int plan_open(struct plan *plan, struct error *error);
/* A request with the plan's settings and NAME operand. It borrows them from the plan. */
Control__Request plan_request(struct plan *plan, Control__Verb verb);
/* Starts the capture and returns once its probes are live; its status is captures[0] of the reply. That of PLAN_RECORD,
 * PLAN_WHY or PLAN_TOP is tied to the connection: call control_receive until a reply has no `more`, and control_finish
 * to end it early. */
int plan_start(struct plan *plan, int control_fd, Control__Reply **reply, struct error *error);
void plan_close(struct plan *plan);
