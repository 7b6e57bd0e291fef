/* What a capture says of itself, in its meta file and at the head of each slice. */
#pragma once

#include "lib/base/base.h"
#include "proto/processors.h"

#define TRACE_FORMAT_VERSION 1

/* What trace_info.source may be. */
#define TRACE_SOURCE_RTEMS "rtems"
#define TRACE_SOURCE_MAPLE "maple"

/* All zeros is none. */
struct trace_id {
	uint8_t bytes[16];
};

struct trace_id_text {
	char text[2 * sizeof(struct trace_id) + 1];
};

struct trace_id trace_id_random(void);
bool trace_id_is_set(struct trace_id id);
/* In hexadecimal; empty for none. */
struct trace_id_text trace_id_format(struct trace_id id);

struct trace_info {
	/* Random. It ties slices to their meta file, so the snapshots of one flight recorder share it. */
	uint64_t uid;
	/* Random, and no other capture's. A snapshot has it in the meta file alone: its slices are older than it is. */
	struct trace_id id;
	struct trace_id machine_id; /* derived from /etc/machine-id, which it does not reveal */
	char name[128];
	char target[256]; /* for people: "memcached 12283" */
	char host[72];
	char kernel[72];
	char architecture[32];    /* as `uname -m` prints it; empty if an import does not say */
	enum processor processor; /* the same; only readers set it */
	char cgroup[1024];        /* the target's, from the root of cgroup v2; empty unless it has exactly one */
	char unit[256];           /* the systemd unit that the cgroup belongs to, or empty */
	char container[72];       /* the id of the target's container, or empty */
	char pod[40];             /* the UID of its Kubernetes pod, or empty */
	char source[32];          /* empty if recorded here, else the format that it was imported from */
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
