/* The control socket: systemd's if it has passed one, or else our own. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/error.h"

struct listener {
	int fd;
	const char *path; /* set if the socket is ours to remove */
	sd_event_source *source;
};

/* Replaces a socket that a killed daemon has left behind, and nothing else. */
int listener_open(struct listener *listener, const char *path, struct error *error);
void listener_close(struct listener *listener);
