/* The daemon's side of one capture: its worker process, its latest status, and who waits for what.
 * A job outlives its capture for as long as the worker takes to remove the probes. */
#pragma once

#include "daemon/server/access.h"
#include "daemon/server/server.h"
#include "daemon/server/subject.h"

typedef VEC(uint64_t) client_ids;

struct job;

/* What whoever started a job is told of it, if that is not a client. */
struct job_observer {
	void (*ended)(void *context, const struct job *job);
	void (*snapshot_stored)(void *context, const struct job *job, const char *path);
	/* Makes room in the job's series, whose limits may have changed since it began. */
	void (*prune)(void *context, const struct job *job, uint64_t growing_bytes);
};

struct job {
	struct server *server;
	Control__Capture *status;
	struct settings settings; /* as it began */
	struct subject subject;
	char *schedule;                      /* the name of the one that started it, or NULL */
	char *trouble;                       /* why a snapshot failed, or NULL */
	const struct job_observer *observer; /* or NULL */
	void *observer_context;
	uint64_t tied_client;
	client_ids asking;   /* they await the worker's answers, in this order; at first, the one that started it */
	client_ids stopping; /* they await its end */
	uint32_t shared_cost_ppm;
	bool started, finishing;
	bool is_watched; /* it began with VERB_WATCH */

	struct channel *channel; /* NULL once closed */
	sd_event_source *child, *deadline;
	char *exit; /* how the worker ended, once it has */
};

/* Who asks for a capture. */
struct requester {
	uint64_t client_id;      /* who gets the answer, or 0 */
	const struct peer *peer; /* NULL for a schedule whose time has come */
	const char *schedule;    /* or NULL */
};

/* Checks a VERB_START and hands it to a new worker. The client is answered once the probes are live. */
int job_start(struct server *server, const Control__Request *request, const struct fd_list *fds,
	      const struct requester *requester, struct job **job, struct error *error);
/* For job_start: starts the worker, sends it the request, and adds the job to the server's. */
int job_launch(struct job *job, Control__Request *request, const struct fd_list *fds, struct error *error);
void job_free(struct job *job);

static inline bool job_is_live(const struct job *job)
{
	return state_is_live(job->status->state);
}

/* The live job that has this name, or that the schedule of this name started. */
struct job *job_find(const struct server *server, const char *name);
/* Passes a request on to the worker, whose answer goes to the client. */
int job_ask(struct job *job, uint64_t client_id, Control__Request *request, const struct fd_list *fds,
	    struct error *error);
/* Likewise a VERB_HISTORY of its tied client. */
int job_ask_for_history(struct job *job, Control__Request *request, const struct fd_list *fds, struct error *error);
/* Asks the worker to end the capture, and kills one that does not. */
void job_finish(struct job *job, const char *reason);

/* The identity under which a directory of this client's is written. It points into `peer`. */
int owner_of_output(const struct peer *peer, int dir_fd, Control__Identity *owner, struct error *error);
/* "schedule nightly". The caller frees it. */
char *series_of_schedule(const char *name);
