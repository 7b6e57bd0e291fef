/* Framing of the control protocol: a length, a protobuf message, and descriptors that travel with it. */
#pragma once

#include "lib/base/error.h"
#include "lib/settings/settings.h"
#include "proto/control.pb-c.h"

#define CONTROL_VERSION 1
#define CONTROL_REQUEST_LIMIT (64 * KIB)
#define CONTROL_REPLY_LIMIT (16 * MIB)
#define CONTROL_FD_LIMIT (TARGET_PID_LIMIT + 2)

/* Descriptors and what each is for. All zeros is an empty list. */
struct fd_list {
	int fds[CONTROL_FD_LIMIT];
	Control__FdRole roles[CONTROL_FD_LIMIT];
	size_t count;
};

/* The list must have room. */
void fd_list_add(struct fd_list *list, Control__FdRole role, int fd);
/* The first descriptor with that role, or -1. */
int fd_list_find(const struct fd_list *list, Control__FdRole role);
/* Gathers all with that role into `fds`, which has room for CONTROL_FD_LIMIT, and returns their count. */
size_t fd_list_select(const struct fd_list *list, Control__FdRole role, int *fds);
void fd_list_close(struct fd_list *list);

/* A message on its way in. All zeros is an empty one. */
struct incoming {
	uint8_t header[4];
	uint8_t *body;
	size_t size, received; /* `received` counts the header too */
	struct fd_list fds;
};

/* Reads no further than the end of one message. Returns 0 once it is whole, -EAGAIN if a non-blocking socket has no
 * more for now, -EPIPE at the end of the stream, and -EMSGSIZE past `limit` bytes or CONTROL_FD_LIMIT descriptors. */
int incoming_read(struct incoming *incoming, int fd, size_t limit);
/* Decodes a whole message, checks its version and gives the descriptors their roles. `incoming` keeps those. */
int incoming_request(struct incoming *incoming, Control__Request **request, struct error *error);
int incoming_reply(const struct incoming *incoming, Control__Reply **reply, struct error *error);
/* Closes its descriptors and makes it ready for the next message. */
void incoming_clear(struct incoming *incoming);

/* The length and the message. The caller frees them. */
uint8_t *message_frame(const ProtobufCMessage *message, size_t *size);
/* One sendmsg, with `fds` if not NULL. Returns the bytes that were sent, or a negative errno. */
ssize_t message_send_some(int fd, const uint8_t *data, size_t size, const struct fd_list *fds);
/* The whole message, on a blocking socket. */
int message_send(int fd, const ProtobufCMessage *message, const struct fd_list *fds);
/* A deep copy, for message_free. */
void *message_copy(const ProtobufCMessage *message);
/* Frees a message that was decoded or copied. Accepts NULL. */
void message_free(void *message);
#define _message_ _cleanup_(message_freep)

static inline void message_freep(void *where)
{
	message_free(*(void **)where);
}

/* Sets a string field of a decoded or copied message. */
void message_set_text(char **field, const char *text);

/* Rows that point into `list`, in one block that the caller frees. */
Control__Setting **settings_to_message(const setting_list *list);
/* Appends the rows to `list`, checking each. */
int settings_from_message(Control__Setting *const *rows, size_t count, setting_list *list, struct error *error);

/* For a capture with slows_target: what it does, and the way out. The caller frees it. */
char *slowdown_text(const Control__Capture *capture);

const char *state_name(Control__State state);
const char *outcome_name(Control__Outcome outcome);

static inline bool state_is_live(Control__State state)
{
	return state <= CONTROL__STATE__STATE_PAUSED;
}
