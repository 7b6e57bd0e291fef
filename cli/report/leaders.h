/* Which rows of a report go into its JSON. A table that its reader can sort needs the leaders of every column. */
#pragma once

#include "cli/report/report.h"

#define ROW_FIGURES 3

/* What else a row may be ranked by, besides the report's own order. */
struct row_figures {
	uint64_t values[ROW_FIGURES];
};

typedef VEC(size_t) row_numbers;

/* The rows that --top leaves. With `for_page`, as many by each figure too: every first comes before any
 * second, so a list that is cut short still has the leaders. */
row_numbers report_leaders(struct report *report, struct row_figures (*figures_of)(struct report *report, size_t row));
void row_numbers_free(row_numbers *numbers);
