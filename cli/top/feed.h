/* The capture behind a live view: a flight recorder that is tied to our connection and writes no file. It hands its
 * last seconds over in memory, so nothing is left behind however we end. */
#pragma once

#include "cli/client/plan.h"
#include "cli/verbs/verb.h"
#include "lib/trace/reader.h"

/* The last seconds of the capture. */
struct recent {
	int fd;                /* a memfd with its slices, one after the other */
	Control__Reply *reply; /* has their sizes, and the capture's status */
};

#define RECENT_NONE ((struct recent){.fd = -1})

/* Slices that follow each other read as one. The caller frees the path. */
char *recent_path(const struct recent *recent);
/* Writes them as an ordinary capture, in a new or empty directory. */
int recent_save(const struct recent *recent, const char *path, struct error *error);
void recent_free(struct recent *recent);

/* It begins as FEED_NONE, and plan_parse fills in the plan. */
struct feed {
	struct plan plan;
	int control_fd;
	int asked_fd; /* the memfd that the daemon is filling, or -1 */
	char *target; /* for people */
	bool is_over;
	struct error ending; /* once over: why */
};

#define FEED_NONE ((struct feed){.control_fd = -1, .asked_fd = -1})

/* Returns once the probes are live. It starts a private daemon if none listens. */
int feed_start(struct feed *feed, const struct global_options *global, struct error *error);
/* Asks for the last seconds, unless it has already. */
int feed_ask(struct feed *feed, struct error *error);
/* For when `control_fd` is readable. Returns 1 if it has replaced `recent`, and 0 for another update, such as the end
 * of the target. A capture that has failed is a negative errno. */
int feed_hear(struct feed *feed, struct recent *recent, struct error *error);
/* Ends the capture, and waits until it has ended. */
void feed_close(struct feed *feed);
