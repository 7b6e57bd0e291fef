#include "daemon/server/connection.h"

#include <time.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/server/channel.h"
#include "daemon/server/job.h"
#include "lib/control/client.h"

#define IDLE_LIMIT_NS (10 * NS_PER_SEC)

static bool is_private(const struct server *server)
{
	return server->options->private_fd >= 0;
}

/* The connection stays busy with the capture, and the worker's answer comes among its updates. */
static void ask_for_history(struct client *client, Control__Request *request, const struct fd_list *fds)
{
	struct error error;

	VEC_FOREACH(job, &client->server->jobs)
		if ((*job)->tied_client == client->id && job_ask_for_history(*job, request, fds, &error) < 0)
			client_fail(client, -EINVAL, error.text);
}

static void finish_tied_job(struct client *client, const char *reason)
{
	VEC_FOREACH(job, &client->server->jobs)
		if ((*job)->tied_client == client->id)
			job_finish(*job, reason);
}

void client_free(struct client *client)
{
	struct server *server = client->server;

	for (size_t i = 0; i < server->clients.count; i++)
		if (server->clients.items[i] == client)
			vec_remove(&server->clients, i);
	finish_tied_job(client, "its tracectl has gone");
	if (is_private(server))
		server_stop(server, "its tracectl has gone");
	VEC_FOREACH(capture, &client->stopped)
		message_free(*capture);
	vec_free(&client->stopped);
	sd_event_source_disable_unref(client->idle_timer);
	channel_free(client->channel);
	peer_free(&client->peer);
	free(client);
}

static void dismiss(struct client *client, int code, const char *message)
{
	log_limited("closed the connection of uid %u (pid %d): %s", client->peer.uid, client->peer.pid, message);
	client_fail(client, code, message);
	client_free(client);
}

static int on_idle(sd_event_source *source, uint64_t now_us, void *client)
{
	(void)source;
	(void)now_us;
	dismiss(client, -ETIMEDOUT, "no request came in 10 s");
	return 0;
}

static void await_request(struct client *client)
{
	client->idle_since_ns = clock_ns(CLOCK_MONOTONIC);
	if (!is_private(client->server))
		server_set_timer(client->server, &client->idle_timer, IDLE_LIMIT_NS, on_idle, client);
}

struct client *client_by_id(const struct server *server, uint64_t id)
{
	for (size_t i = 0; i < server->clients.count; i++)
		if (server->clients.items[i]->id == id)
			return server->clients.items[i];
	return NULL;
}

void client_reply(struct client *client, Control__Reply *reply)
{
	if (!client)
		return;
	reply->version = CONTROL_VERSION;
	channel_send(client->channel, &reply->base, NULL);
	if (!reply->more)
		await_request(client);
}

void client_reply_capture(struct client *client, const Control__Capture *capture, bool more)
{
	Control__Reply reply = CONTROL__REPLY__INIT;

	reply.captures = (Control__Capture **)&capture;
	reply.n_captures = 1;
	reply.more = more;
	client_reply(client, &reply);
}

void client_fail(struct client *client, int code, const char *message)
{
	Control__Reply reply = CONTROL__REPLY__INIT;

	reply.error = abs(code);
	reply.message = (char *)message;
	client_reply(client, &reply);
}

void client_note_stopped(struct client *client, const Control__Capture *capture)
{
	Control__Reply reply = CONTROL__REPLY__INIT;

	if (!client)
		return;
	vec_push(&client->stopped, message_copy(&capture->base));
	if (--client->stops_pending)
		return;
	reply.captures = client->stopped.items;
	reply.n_captures = client->stopped.count;
	client_reply(client, &reply);
	while (client->stopped.count)
		message_free(client->stopped.items[--client->stopped.count]);
}

static void on_message(void *owner, struct incoming *incoming)
{
	struct client *client = owner;
	_message_ Control__Request *request = NULL;
	struct error error;
	int result = incoming_request(incoming, &request, &error);

	if (result < 0) {
		dismiss(client, result, error.text);
	} else if (request->verb == CONTROL__VERB__VERB_FINISH) {
		finish_tied_job(client, request->text);
	} else if (request->verb == CONTROL__VERB__VERB_HISTORY) {
		ask_for_history(client, request, &incoming->fds);
	} else if (!client->idle_since_ns) {
		dismiss(client, -EBUSY, "a request came before the answer to the last one");
	} else {
		client->idle_since_ns = 0;
		client->idle_timer = sd_event_source_disable_unref(client->idle_timer);
		result = request_serve(client, request, &incoming->fds, &error);
		if (result < 0)
			client_fail(client, result, error.text);
	}
}

static void on_ended(void *client, int code)
{
	if (code == -EMSGSIZE)
		dismiss(client, code,
			"the request is over the limit of 64 KiB or 66 descriptors, or is no control message");
	else
		client_free(client);
}

bool client_evict_idle(struct server *server)
{
	struct client *oldest = NULL;

	VEC_FOREACH(client, &server->clients)
		if ((*client)->idle_since_ns && (!oldest || (*client)->idle_since_ns < oldest->idle_since_ns))
			oldest = *client;
	if (oldest)
		dismiss(oldest, -EUSERS, "it was silent, and another client needed its place");
	return oldest;
}

static int check_entry(struct client *client, struct error *error)
{
	struct server *server = client->server;

	/* The group is looked up anew, so that one made after the daemon began counts. */
	if (!is_private(server) &&
	    !access_allows(&client->peer, geteuid(), client->peer.uid ? access_group() : NO_GROUP))
		return error_set(error, EACCES, "user %u may not use tracerd: " CONTROL_WAY_IN, client->peer.uid);
	if (server->clients.count >= server->limits.max_clients && !client_evict_idle(server))
		return error_set(
			error, EUSERS,
			"tracerd is serving its limit of %ju clients: try again, or raise max-clients in tracerd.conf",
			server->limits.max_clients);
	return 0;
}

void client_admit(struct server *server, int fd)
{
	static const struct channel_handlers handlers = {
		.message_limit = CONTROL_REQUEST_LIMIT, .message = on_message, .ended = on_ended};
	struct client *client = xcalloc(1, sizeof(*client));
	struct error error;
	int result;

	client->server = server;
	client->id = ++server->last_client_id;
	if (channel_new(server->event, fd, &handlers, client, &client->channel) < 0 ||
	    peer_read(fd, &client->peer) < 0) {
		client_free(client);
		return;
	}
	result = check_entry(client, &error);
	if (result < 0) {
		dismiss(client, result, error.text);
		return;
	}
	vec_push(&server->clients, client);
	await_request(client);
}
