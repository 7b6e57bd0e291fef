#include "daemon/capture_directory.h"

#include "lib/trace/meta.h"

Control__Capture *capture_describe(int dir_fd, const char *name)
{
	Control__Capture capture = CONTROL__CAPTURE__INIT;
	struct trace_progress progress;
	struct trace_info info;

	if (meta_read(dir_fd, &info, &progress, NULL) < 0)
		return NULL;
	capture.name = (char *)name;
	capture.state = progress.failed     ? CONTROL__STATE__STATE_FAILED
			: progress.complete ? CONTROL__STATE__STATE_COMPLETE
					    : CONTROL__STATE__STATE_INCOMPLETE;
	capture.target = info.target;
	capture.started_ns = info.realtime_ns + progress.from_ns;
	capture.elapsed_ns = progress.to_ns > progress.from_ns ? progress.to_ns - progress.from_ns : 0;
	capture.events = progress.events;
	capture.lost = progress.lost;
	capture.bytes = progress.bytes;
	capture.cost_ppm = progress.cost_ppm;
	capture.end_reason = progress.end_reason;
	return message_copy(&capture.base);
}
