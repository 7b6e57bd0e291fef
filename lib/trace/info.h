/* What a capture says of itself, in its meta file and at the head of each slice. */
#pragma once

#include "lib/base/base.h"

#define TRACE_FORMAT_VERSION 1

/* What trace_info.source may be. */
#define TRACE_SOURCE_RTEMS "rtems"
#define TRACE_SOURCE_MAPLE "maple"

struct trace_info {
	uint64_t uid; /* random; the same in the meta file and every slice */
	char name[128];
	char target[256]; /* for people: "memcached 12283" */
	char host[72];
	char kernel[72];
	char source[32]; /* empty if recorded here, else the format that it was imported from */
	uint32_t cpu_count;
	bool untimed; /* times give only the order of the entries */
	/* The clocks at time 0. */
	uint64_t boottime_ns, monotonic_ns, realtime_ns;
};

/* What only the meta file says: how far the capture has come, or how it ended. */
struct trace_progress {
	bool complete;
	uint32_t first_slice_no, slice_count;
	uint64_t events, lost, bytes;
	uint64_t from_ns, to_ns; /* the span that is covered; it starts at 0 unless this is a snapshot */
	uint32_t cost_ppm;       /* the estimated slowdown of the target, in millionths */
	bool failed;             /* ended by a fault, which end_reason names */
	char end_reason[256];
};
