/* Serves a launcher's hold channel on a thread of its own, so that a slow attach never delays status or stop. */
#pragma once

#include <pthread.h>

#include "daemon/worker/capture.h"

/* All zeros is one that is not running. */
struct hold_server {
	struct capture *capture;
	int fd;
	pthread_t thread;
};

/* Duplicates `fd`. */
int hold_server_start(struct hold_server *server, struct capture *capture, int fd);
/* Returns once no capture_hold is under way. The launcher's later requests fail. */
void hold_server_stop(struct hold_server *server);
