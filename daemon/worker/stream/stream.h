/* The thread that merges what the drain has queued, and has it translated. */
#pragma once

#include "daemon/worker/stream/drain.h"
#include "daemon/worker/stream/open_waits.h"
#include "daemon/worker/stream/translate.h"

struct stream;

/* The drain has been released. Returns once stream_counts knows what was there at the start. */
int stream_start(const struct translator_config *config, struct drain *drain, struct open_waits *open_waits,
		 struct stream **result);
/* Sends a RECORD_CUT or RECORD_SETTLE through the stream, and returns when it and all before it have been translated.
 */
void stream_sync(struct stream *stream, enum record_type type);
void stream_counts(const struct stream *stream, uint32_t *processes, uint32_t *threads);
/* The capture covers the time up to now. Stops the drain, and returns when the spooler has the last frame. */
void stream_stop(struct stream *stream, uint64_t end_ns);
/* After stream_stop. */
void stream_free(struct stream *stream);
