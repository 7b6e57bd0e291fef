/* The columns of a live view's tables: what each shows of a row, and how it sorts. */
#pragma once

#include "cli/top/frame.h"

enum column {
	COLUMN_NAME,
	COLUMN_THREADS,
	COLUMN_RUNNING,
	COLUMN_NO_CPU,
	COLUMN_THROTTLED,
	COLUMN_LOCK,
	COLUMN_DISK,
	COLUMN_PEER,
	COLUMN_OTHER,
	COLUMN_MEMORY,
	COLUMN_GROWTH,
	COLUMN_FINDING, /* of a thread: the stack that it spends most time in */
	COLUMN_COUNT,
};

struct column_info {
	const char *title;
	const char *key; /* of a column of time, in JSON; else NULL */
	const char *sorted_by;
	unsigned width;      /* 0 for text, which is aligned left */
	bool of_services;    /* threads have no such figure */
	bool is_dispensable; /* on a narrow screen */
};

extern const struct column_info columns[COLUMN_COUNT];

/* A column of time as a number of threads that do nothing else; NAN if the capture could not see it. */
double column_load(const struct top_frame *frame, const struct row *row, enum column column);
/* Raw text, which the caller frees. `service` is the row's own, or that of its thread. */
char *column_text(const struct top_frame *frame, const struct service_row *service, const struct row *row,
		  enum column column);

typedef VEC(const struct row *) row_list;

/* Each has the most notable first. The caller frees the list. */
row_list sorted_services(const struct top_frame *frame, enum column by);
row_list sorted_threads(const struct service_row *service, enum column by);
