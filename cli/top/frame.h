/* What a live view shows at one moment: the summary of each service, copied out of the reports. Texts are raw, and the
 * frame owns them. */
#pragma once

#include "cli/diagnosis/diagnosis.h"
#include "cli/report/growth_table.h"
#include "cli/top/services.h"

/* A stack that threads ran or waited in. */
struct place {
	char *doing;        /* "running", "mutex stats_lock" */
	char *brief;        /* its telling frames, on one line */
	string_list frames; /* all of them, innermost first */
	enum wait_class class;
};

struct stay {
	uint32_t place; /* an index into the service's */
	uint64_t ns;
};

/* A service, or one of its threads. */
struct row {
	uint64_t key; /* the same from one frame to the next */
	char *name;
	uint32_t pid, tid;            /* of a thread */
	char thread_name[NAME_BYTES]; /* without its id */
	struct time_spent time;
	VEC(struct stay) stays;            /* the longest first, and waiting for work last */
	const struct service_row *service; /* NULL for a thread */
};

struct shown_level {
	uint64_t value;
	double per_second; /* 0 unless it is growing */
	enum trend_shape shape;
};

struct shown_finding {
	struct finding finding; /* its cause, text, details and share, and nothing that points into a model */
	char *json;             /* as a row of `report summary`; NULL unless the frame is for JSON */
};

struct service_row {
	struct row row;
	char *cgroup; /* or NULL */
	id_list pids; /* those that are alive */
	VEC(struct row) threads;
	VEC(struct place) places;
	VEC(struct shown_finding) findings; /* the most urgent first */
	char *verdict;                      /* what the summary says if there are none */
	string_list notes;
	bool has_levels;
	struct shown_level levels[GAUGE_COUNT];
};

struct top_frame {
	uint64_t number; /* from 1; 0 for the empty one before the first */
	uint64_t realtime_ns;
	uint64_t window_ns, history_ns; /* what its times cover, and what its growth does */
	bool has_running, has_waits;    /* the capture could see them */
	char *limits;                   /* "cost about 0.4% | lost 0", escaped */
	string_list warnings;
	char *capture_json; /* as `info --json`; NULL unless the frame is for JSON */
	VEC(struct service_row *) services;
};

/* Adds a service from two concluded summaries: of the window, and of the whole history. They may be one. */
void top_frame_add(struct top_frame *frame, const struct service *service, const struct report *recent,
		   const struct report *whole, bool for_json);
void top_frame_free(struct top_frame *frame);

/* "Lock: 4 threads spent..." The caller frees it. */
char *finding_sentence(const struct finding *finding);
/* NULL if it has none. */
const struct finding *first_finding(const struct service_row *service);
