/* Where frames go: to a thread that writes them with the client's identity, or with --ring into memory. */
#pragma once

#include "daemon/worker/news.h"
#include "daemon/worker/stream/history.h"

struct sink;

/* On failure nothing has been written. `info` and `news` outlive the sink; a failed write ends the capture there. */
int sink_open(const struct capture_config *config, const struct trace_info *info, struct news *news,
	      struct sink **result, struct error *error);
/* Takes the frame's data over, and never waits. */
void sink_add(struct sink *sink, struct timed_frame frame);
/* The bytes that wait for the disk. */
size_t sink_backlog(struct sink *sink);
/* With --ring: writes the finished slices as a capture of that name. */
int sink_snapshot(struct sink *sink, int dir_fd, const char *name, uint32_t cost_ppm, struct error *error);
/* Returns when all frames and the last meta file are written. */
void sink_close(struct sink *sink, uint32_t cost_ppm);
void sink_progress(struct sink *sink, struct trace_progress *progress);
void sink_free(struct sink *sink);
