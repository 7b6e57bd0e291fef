#include "daemon/server/channel.h"

#include <fcntl.h>
#include <sys/socket.h>

#define BACKLOG_LIMIT (2 * MIB)

struct packet {
	uint8_t *data;
	size_t size, sent;
	struct fd_list *fds; /* or NULL */
};

struct channel {
	int fd;
	sd_event_source *source;
	const struct channel_handlers *handlers;
	void *owner;
	struct incoming incoming;
	VEC(struct packet) outbox;
	size_t backlog_bytes;
};

static void drop_first_packet(struct channel *channel)
{
	struct packet *packet = channel->outbox.items;

	channel->backlog_bytes -= packet->size + sizeof(*packet);
	if (packet->fds)
		fd_list_close(packet->fds);
	free(packet->fds);
	free(packet->data);
	vec_remove(&channel->outbox, 0);
}

/* What has already arrived is still read; the end of the stream follows it. */
static void give_up(struct channel *channel)
{
	while (channel->outbox.count)
		drop_first_packet(channel);
	shutdown(channel->fd, SHUT_RDWR);
}

static void flush(struct channel *channel)
{
	while (channel->outbox.count) {
		struct packet *packet = channel->outbox.items;
		ssize_t sent = message_send_some(channel->fd, packet->data + packet->sent, packet->size - packet->sent,
						 packet->sent ? NULL : packet->fds);

		if (sent == -EAGAIN)
			break;
		if (sent < 0)
			give_up(channel);
		else if ((packet->sent += sent) == packet->size)
			drop_first_packet(channel);
	}
	sd_event_source_set_io_events(channel->source, channel->outbox.count ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

/* One message a turn, so that no peer keeps the loop to itself. */
static int on_ready(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct channel *channel = context;
	int result;

	(void)source;
	if (events & EPOLLOUT)
		flush(channel);
	result = incoming_read(&channel->incoming, fd, channel->handlers->message_limit);
	if (result == 0) {
		struct incoming whole = TAKE(channel->incoming, (struct incoming){0});

		channel->handlers->message(channel->owner, &whole);
		incoming_clear(&whole);
	} else if (result != -EAGAIN) {
		channel->handlers->ended(channel->owner, result);
	}
	return 0;
}

int channel_new(sd_event *event, int fd, const struct channel_handlers *handlers, void *owner, struct channel **channel)
{
	struct channel *made = xcalloc(1, sizeof(*made));
	int result;

	*made = (struct channel){.fd = fd, .handlers = handlers, .owner = owner};
	result = fcntl(fd, F_SETFL, O_NONBLOCK) < 0
			 ? -errno
			 : sd_event_add_io(event, &made->source, fd, EPOLLIN, on_ready, made);
	if (result < 0) {
		channel_free(made);
		return result;
	}
	*channel = made;
	return 0;
}

void channel_send(struct channel *channel, const ProtobufCMessage *message, const struct fd_list *fds)
{
	struct packet packet = {0};

	if (channel->backlog_bytes > BACKLOG_LIMIT) {
		give_up(channel);
		return;
	}
	packet.data = message_frame(message, &packet.size);
	if (fds && fds->count) {
		packet.fds = xcalloc(1, sizeof(*packet.fds));
		for (size_t i = 0; i < fds->count; i++)
			fd_list_add(packet.fds, fds->roles[i], fcntl(fds->fds[i], F_DUPFD_CLOEXEC, 0));
	}
	channel->backlog_bytes += packet.size + sizeof(packet);
	vec_push(&channel->outbox, packet);
	flush(channel);
}

void channel_free(struct channel *channel)
{
	if (!channel)
		return;
	sd_event_source_disable_unref(channel->source);
	while (channel->outbox.count)
		drop_first_packet(channel);
	vec_free(&channel->outbox);
	incoming_clear(&channel->incoming);
	closep(&channel->fd);
	free(channel);
}
