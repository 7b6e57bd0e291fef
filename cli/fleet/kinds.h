/* The kinds of totals in a store: which local report makes each, and what its figures and texts mean. */
#pragma once

#include "cli/report/totals.h"

enum fleet_unit {
	FLEET_TIME,
	FLEET_SHARE,  /* of the recorded time */
	FLEET_GROWTH, /* bytes, or GROWTH_BYTES_PER_OBJECT for each descriptor or thread */
};

struct fleet_kind {
	const char *name, *summary;
	const char *stored_as;
	const char *report; /* the local one */
	bool is_by_stack;   /* --by-stack */
	uint32_t zones;     /* a capture that missed some of one of these is partial */
	bool needs_zones;   /* and one that lacks them is left out */
	enum fleet_unit unit;
	const char *rank[2]; /* SQL aggregates of the columns of `items`; the highest comes first */
	double least_apart;  /* of the value, per second: a host that is closer to the others does not stand apart */
	double least_count;  /* nor does one with a lower count */
	/* In JSON, as the local report has them; NULL for what is not shown. */
	const char *figure_keys[TOTAL_FIGURES], *text_keys[TOTAL_OTHER];
	const char *total_key;   /* of the sum of all values */
	const char *measure_key; /* of the value in a diff */
	const char *when_empty;
};

/* Ends with one that has no name. */
extern const struct fleet_kind fleet_kinds[];

int fleet_kind_find(const char *name, bool by_stack, const struct fleet_kind **found, struct error *error);
