/* The questions that fleet report and fleet diff put to a store. The server adds everything up, so the size of an
 * answer depends on the rows and hosts that are to be shown, and not on the fleet. Rates are per recorded nanosecond.
 */
#pragma once

#include "cli/fleet/clickhouse.h"
#include "cli/fleet/kinds.h"
#include "cli/fleet/selection.h"

/* A list of keys must fit in a query, of which a server takes 256 KiB. */
#define FLEET_ROWS_MAX 5000
#define FLEET_HOSTS_MAX 10000

#define FORMAT_MINUTE "%Y-%m-%d %H:%M"

typedef VEC(uint64_t) key_list;

struct fleet_stack {
	text_list frames;
	VEC(enum frame_kind) kinds;
};

struct fleet_host {
	const char *name;
	double rate;
	bool stands_apart;
};

struct fleet_row {
	uint64_t key;
	double figures[TOTAL_FIGURES];
	uint64_t capture_count, host_count, apart_count; /* that have it */
	uint64_t first_seen, last_seen;
	double recorded_ns;             /* of the captures that have it */
	double value_squares, value_ns; /* the sums of each capture's value times itself, and times its recorded time */
	double median_rate;             /* of the hosts of a service; the highest, if there are several services */
	text_list services;             /* the first few */
	VEC(struct fleet_host) hosts;   /* those that stand apart, and then the highest rates */

	/* From the capture with the highest rate. */
	uint64_t push, name_id;
	const char *texts[TOTAL_TEXTS], *place;
	struct fleet_stack stack, other_stack;
	struct fleet_capture {
		const char *id, *host, *name, *path;
		uint64_t start;
	} open;
};

struct fleet_build {
	const char *program, *id;
	uint64_t host_count, capture_count, first_seen, last_seen;
};

struct fleet_counter {
	const char *name;
	double mean;
};

/* What a store has of one kind, in some of its captures. It owns all its texts. Set the first six, and free it with
 * fleet_view_free. */
struct fleet_view {
	struct clickhouse *store;
	const struct fleet_kind *kind;
	const struct selection *selection;
	uint64_t hosts_shown;
	bool is_compared; /* it is a side of a diff, which needs other figures than a report */
	bool wants_counters;

	uint64_t selected_count; /* of captures; all else is of those that recorded this kind */
	uint64_t capture_count, host_count, service_count;
	uint64_t partial_count, lossy_count, sampled_count;
	uint64_t first_start, last_start;
	const char *service; /* one of them */
	double recorded_ns, recorded_squares;
	double value, count, extra2;    /* of all rows */
	VEC(struct fleet_build) builds; /* the latest few */
	bool has_older_builds;
	VEC(struct fleet_counter) counters;

	VEC(struct fleet_row) rows;
	struct answer answer;
};

void fleet_view_free(struct fleet_view *view);

/* survey.c */

/* All of a view but its rows. It fails with -ENODATA, and says what the store has, if the selection has nothing of the
 * kind. */
int fleet_survey(struct fleet_view *view, struct error *error);
/* How many captures are in both views. */
int fleet_overlap(struct fleet_view *view, const struct fleet_view *other, uint64_t *count, struct error *error);

/* ranking.c */

/* The first `top` keys of `row_count`. With `before`, those whose rate differs most from there. */
int fleet_rank(struct fleet_view *view, const struct fleet_view *before, uint64_t top, key_list *keys,
	       uint64_t *row_count, struct error *error);
/* Makes a row for each key, in that order. One that no capture of the view has is all zeros. */
int fleet_add_up(struct fleet_view *view, const key_list *keys, struct error *error);
/* Moves each row's `first_seen` back to where it would be without the selection's `since`. */
int fleet_look_back(struct fleet_view *view, const key_list *keys, struct error *error);
/* "1, 2, 3", or "0" for none. The caller frees it. */
char *key_list_sql(const key_list *keys);

/* lookup.c */

/* Gives the rows their texts, their stacks and the capture to open. */
int fleet_look_up(struct fleet_view *view, struct error *error);
