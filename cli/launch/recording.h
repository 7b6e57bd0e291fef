/* A capture in the foreground, which lasts no longer than our connection to the daemon: what record and why share. */
#pragma once

#include "cli/client/plan.h"
#include "cli/verbs/verb.h"

/* It begins as {.control_fd = -1}, and plan_parse fills in the plan. */
struct recording {
	struct plan plan;
	int control_fd;
	bool shows_progress; /* a progress line, in place of what it says of its start and its zones */
	char *target;        /* for that line */
	uint64_t began_ns;
	bool slows_target; /* as we last heard */
	bool over;
	Control__Reply *last; /* once over, if the daemon had a last word */
	int result;           /* once over: 0, or a negative errno with `error` */
	struct error error;
};

/* Keeps our sockets off descriptors 0 to 2, where messages would go into them. A command still finds them closed. */
void fill_standard_fds(void);
/* Blocks SIGINT, SIGTERM and SIGHUP, and returns a descriptor that is readable once one has come. */
int divert_interruptions(struct error *error);
/* Lets Ctrl-C end tracectl again, for waits in which it has nothing to lose: the daemon completes the capture. */
void allow_interruption(void);

/* Opens the target and the output, and connects to the daemon or starts a private one. */
int recording_open(struct recording *recording, const struct global_options *global, struct error *error);
int recording_start(struct recording *recording, struct error *error);
/* Reads the daemon's updates until the capture is over or, if it returns true, a signal waits at `signal_fd`. */
bool recording_wait(struct recording *recording, int signal_fd);
/* Ends the capture, unless it is over, and waits until it is complete. */
void recording_finish(struct recording *recording, const char *reason);
/* All of those three, for a target that is running. Ctrl-C ends the capture early. It fails only if it cannot start. */
int recording_run(struct recording *recording, struct error *error);

/* Once it is over: the capture's last status, or NULL. */
const Control__Capture *recording_ending(const struct recording *recording);
/* Once it is over: prints why it failed, and returns whether it did. */
bool recording_tell_failure(const struct recording *recording);
void recording_close(struct recording *recording);
