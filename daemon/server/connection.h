/* The daemon's side of a connection. A client has one request under way at a time. Others hold on to it by its id, as
 * it may go at any moment. */
#pragma once

#include "daemon/server/access.h"
#include "daemon/server/server.h"

struct client {
	struct server *server;
	uint64_t id;
	struct peer peer;
	struct channel *channel;
	sd_event_source *idle_timer;
	uint64_t idle_since_ns; /* 0 while it waits for us */

	/* While it waits for captures to stop. */
	size_t stops_pending;
	VEC(Control__Capture *) stopped;
};

/* Takes the connection. One that may not use the daemon is told why and closed. */
void client_admit(struct server *server, int fd);
/* Closes the connection that has been silent for longest. False if all are waiting for us. */
bool client_evict_idle(struct server *server);
void client_free(struct client *client);

/* NULL if it has gone, or for id 0. The functions below accept that. */
struct client *client_by_id(const struct server *server, uint64_t id);
/* A reply with `more` leaves it waiting. */
void client_reply(struct client *client, Control__Reply *reply);
void client_reply_capture(struct client *client, const Control__Capture *capture, bool more);
void client_fail(struct client *client, int code, const char *message);
/* One of the captures that it asked to stop has ended. */
void client_note_stopped(struct client *client, const Control__Capture *capture);

/* Carries out a request, and replies or leaves that to a job. On failure the caller replies. */
int request_serve(struct client *client, Control__Request *request, const struct fd_list *fds, struct error *error);
