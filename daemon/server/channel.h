/* A socket that carries control messages without ever blocking the event loop: to a client, or to a worker. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/control/message.h"

/* They are called only from the event loop, and may free the channel. */
struct channel_handlers {
	size_t message_limit;
	/* `incoming` is cleared afterwards. */
	void (*message)(void *owner, struct incoming *incoming);
	/* -EPIPE if the other end has closed it. The handler must free the channel. */
	void (*ended)(void *owner, int code);
};

struct channel;

/* Owns `fd` from here on, also on failure. */
int channel_new(sd_event *event, int fd, const struct channel_handlers *handlers, void *owner,
		struct channel **channel);
/* Queues what cannot go at once, with copies of `fds` (which may be NULL). A channel whose other end does not read, or
 * that cannot send, ends. */
void channel_send(struct channel *channel, const ProtobufCMessage *message, const struct fd_list *fds);
void channel_free(struct channel *channel);
