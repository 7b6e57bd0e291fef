#include "lib/control/message.h"

#include <endian.h>
#include <sys/socket.h>

#include "lib/text/units.h"

#define HEADER_SIZE sizeof(uint32_t)

union fd_space {
	struct cmsghdr align;
	char bytes[CMSG_SPACE(CONTROL_FD_LIMIT * sizeof(int))];
};

void fd_list_add(struct fd_list *list, Control__FdRole role, int fd)
{
	if (list->count == CONTROL_FD_LIMIT)
		abort();
	list->roles[list->count] = role;
	list->fds[list->count++] = fd;
}

int fd_list_find(const struct fd_list *list, Control__FdRole role)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->roles[i] == role)
			return list->fds[i];
	return -1;
}

size_t fd_list_select(const struct fd_list *list, Control__FdRole role, int *fds)
{
	size_t count = 0;

	for (size_t i = 0; i < list->count; i++)
		if (list->roles[i] == role)
			fds[count++] = list->fds[i];
	return count;
}

void fd_list_close(struct fd_list *list)
{
	while (list->count)
		closep(&list->fds[--list->count]);
}

static int take_fds(struct fd_list *list, struct msghdr *header)
{
	bool too_many = header->msg_flags & MSG_CTRUNC;

	for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
			int fd;

			memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
			if (list->count < CONTROL_FD_LIMIT) {
				fd_list_add(list, CONTROL__FD_ROLE__FD_NONE, fd);
			} else {
				closep(&fd);
				too_many = true;
			}
		}
	}
	return too_many ? -EMSGSIZE : 0;
}

/* Reads until `received` has reached `end`, into a buffer that begins at `begin` of the message. */
static int receive_until(struct incoming *incoming, int fd, uint8_t *buffer, size_t begin, size_t end)
{
	while (incoming->received < end) {
		union fd_space space;
		struct iovec part = {buffer + (incoming->received - begin), end - incoming->received};
		struct msghdr header = {
			.msg_iov = &part, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof(space)};
		ssize_t size = recvmsg(fd, &header, MSG_CMSG_CLOEXEC);

		if (size < 0 && errno == EINTR)
			continue;
		if (size < 0)
			return errno == ECONNRESET ? -EPIPE : -errno;
		if (take_fds(&incoming->fds, &header) < 0)
			return -EMSGSIZE;
		if (size == 0)
			return -EPIPE;
		incoming->received += size;
	}
	return 0;
}

int incoming_read(struct incoming *incoming, int fd, size_t limit)
{
	int result = receive_until(incoming, fd, incoming->header, 0, HEADER_SIZE);

	if (result < 0)
		return result;
	if (!incoming->body) {
		uint32_t size;

		memcpy(&size, incoming->header, HEADER_SIZE);
		if (le32toh(size) > limit)
			return -EMSGSIZE;
		incoming->size = le32toh(size);
		incoming->body = xcalloc(incoming->size + 1, 1);
	}
	return receive_until(incoming, fd, incoming->body, HEADER_SIZE, HEADER_SIZE + incoming->size);
}

static int version_check(uint32_t version, const char *peer, struct error *error)
{
	if (version == CONTROL_VERSION)
		return 0;
	return error_set(error, EPROTONOSUPPORT,
			 "the %s speaks version %u of the control protocol, not %d: use a tracectl and a tracerd of "
			 "one release, and restart tracerd after an upgrade",
			 peer, version, CONTROL_VERSION);
}

int incoming_request(struct incoming *incoming, Control__Request **request, struct error *error)
{
	_message_ Control__Request *decoded = control__request__unpack(NULL, incoming->size, incoming->body);

	if (!decoded)
		return error_set(error, EBADMSG, "the request is not a control message: use tracectl");
	if (version_check(decoded->version, "client", error) < 0)
		return -EPROTONOSUPPORT;
	if (decoded->n_fds != incoming->fds.count)
		return error_set(error, EBADMSG, "the request names %zu descriptors, but %zu came with it",
				 decoded->n_fds, incoming->fds.count);
	for (size_t i = 0; i < decoded->n_fds; i++)
		incoming->fds.roles[i] = decoded->fds[i];
	*request = TAKE_PTR(decoded);
	return 0;
}

int incoming_reply(const struct incoming *incoming, Control__Reply **reply, struct error *error)
{
	_message_ Control__Reply *decoded = control__reply__unpack(NULL, incoming->size, incoming->body);

	if (!decoded)
		return error_set(error, EBADMSG, "the answer is not a control message: is that tracerd's socket?");
	if (version_check(decoded->version, "daemon", error) < 0)
		return -EPROTONOSUPPORT;
	*reply = TAKE_PTR(decoded);
	return 0;
}

void incoming_clear(struct incoming *incoming)
{
	fd_list_close(&incoming->fds);
	free(incoming->body);
	*incoming = (struct incoming){0};
}

uint8_t *message_frame(const ProtobufCMessage *message, size_t *size)
{
	size_t body_size = protobuf_c_message_get_packed_size(message);
	uint8_t *frame = xreallocarray(NULL, HEADER_SIZE + body_size, 1);
	uint32_t header = htole32(body_size);

	memcpy(frame, &header, HEADER_SIZE);
	protobuf_c_message_pack(message, frame + HEADER_SIZE);
	*size = HEADER_SIZE + body_size;
	return frame;
}

ssize_t message_send_some(int fd, const uint8_t *data, size_t size, const struct fd_list *fds)
{
	union fd_space space = {0};
	struct iovec part = {(void *)data, size};
	struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
	ssize_t sent;

	if (fds && fds->count) {
		header.msg_control = &space;
		header.msg_controllen = CMSG_SPACE(fds->count * sizeof(int));
		space.align.cmsg_level = SOL_SOCKET;
		space.align.cmsg_type = SCM_RIGHTS;
		space.align.cmsg_len = CMSG_LEN(fds->count * sizeof(int));
		memcpy(space.bytes + CMSG_LEN(0), fds->fds, fds->count * sizeof(int));
	}
	do
		sent = sendmsg(fd, &header, MSG_NOSIGNAL);
	while (sent < 0 && errno == EINTR);
	return sent < 0 ? -errno : sent;
}

int message_send(int fd, const ProtobufCMessage *message, const struct fd_list *fds)
{
	size_t size;
	_free_ uint8_t *frame = message_frame(message, &size);

	for (size_t at = 0; at < size;) {
		ssize_t sent = message_send_some(fd, frame + at, size - at, at ? NULL : fds);

		if (sent < 0)
			return (int)sent;
		at += sent;
	}
	return 0;
}

void *message_copy(const ProtobufCMessage *message)
{
	size_t size;
	_free_ uint8_t *frame = message_frame(message, &size);
	void *copy = protobuf_c_message_unpack(message->descriptor, NULL, size - HEADER_SIZE, frame + HEADER_SIZE);

	if (!copy)
		abort(); /* out of memory */
	return copy;
}

void message_free(void *message)
{
	if (message)
		protobuf_c_message_free_unpacked(message, NULL);
}

void message_set_text(char **field, const char *text)
{
	char *copy = xstrdup(text);

	if (*field != protobuf_c_empty_string)
		free(*field);
	*field = copy;
}

Control__Setting **settings_to_message(const setting_list *list)
{
	Control__Setting **pointers = xcalloc(list->count + 1, sizeof(void *) + sizeof(Control__Setting));
	Control__Setting *rows = (Control__Setting *)(pointers + list->count);

	for (size_t i = 0; i < list->count; i++) {
		control__setting__init(&rows[i]);
		rows[i].key = list->items[i].key;
		rows[i].value = list->items[i].value;
		pointers[i] = &rows[i];
	}
	return pointers;
}

int settings_from_message(Control__Setting *const *rows, size_t count, setting_list *list, struct error *error)
{
	struct error why;

	for (size_t i = 0; i < count; i++)
		if (setting_list_add(list, rows[i]->key, rows[i]->value, &why) < 0)
			return error_set(error, EINVAL, "--%.64s: %s", rows[i]->key, why.text);
	return 0;
}

const char *state_name(Control__State state)
{
	static const char *const names[] = {"starting", "recording", "paused", "complete", "failed", "incomplete"};

	return (unsigned)state < ARRAY_SIZE(names) ? names[state] : "unknown";
}

const char *outcome_name(Control__Outcome outcome)
{
	static const char *const names[] = {"done", "degraded", "skipped", "failed", "running"};

	return (unsigned)outcome < ARRAY_SIZE(names) ? names[outcome] : "unknown";
}

char *slowdown_text(const Control__Capture *capture)
{
	return xasprintf("%s is slowing its target by %s, because it has no overhead limit. To sample instead: "
			 "tracectl set %s --max-overhead 2%%, or start it with --max-overhead",
			 capture->name, format_cost(capture->cost_ppm).text, capture->name);
}
