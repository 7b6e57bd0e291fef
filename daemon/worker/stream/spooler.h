/* Where compressed frames go: to a thread that writes them with the client's identity, or with --ring into memory. */
#pragma once

#include "daemon/worker/notifier.h"
#include "daemon/worker/stream/history.h"

struct spooler;

/* On failure nothing has been written. `info` and `notifier` outlive the spooler; a failed write ends the capture
 * there. */
int spooler_open(const struct capture_config *config, const struct trace_info *info, struct notifier *notifier,
		 struct spooler **result, struct error *error);
/* Takes the frame's data over, and never waits. */
void spooler_add(struct spooler *spooler, struct compressed_frame frame);
/* The bytes that wait for the disk. */
size_t spooler_backlog(struct spooler *spooler);
/* With --ring: writes the finished slices as a capture of that name. */
int spooler_snapshot(struct spooler *spooler, int dir_fd, const char *name, uint32_t cost_ppm, struct error *error);
/* With --ring: as history_read. */
int spooler_read_history(struct spooler *spooler, history_reader *each, void *context);
/* Returns when all frames and the last meta file are written. */
void spooler_close(struct spooler *spooler, uint32_t cost_ppm);
void spooler_progress(struct spooler *spooler, struct trace_progress *progress);
void spooler_free(struct spooler *spooler);
