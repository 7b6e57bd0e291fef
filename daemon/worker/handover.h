/* Copies a flight recorder's history into a client's memory, so that a live view needs no file. */
#pragma once

#include "daemon/worker/capture.h"
#include "lib/control/message.h"

/* It begins as {.fd = FD_HISTORY}, which stays the caller's. */
struct handover {
	int fd;
	VEC(Control__Slice *) slices; /* those that have been written; at least one after a success */
};

int handover_write(struct handover *handover, struct capture *capture, struct error *error);
void handover_free(struct handover *handover);
