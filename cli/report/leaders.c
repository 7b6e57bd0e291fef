#include "cli/report/leaders.h"

struct ranked_row {
	size_t row;
	uint64_t value;
};

typedef VEC(struct ranked_row) ranking;

/* Keeps the `limit` largest in order. Rows come roughly in that order, so few of them move. */
static void rank(ranking *best, size_t limit, struct ranked_row item)
{
	size_t at = best->count;

	while (at > 0 && best->items[at - 1].value < item.value)
		at--;
	if (at == limit || item.value == 0)
		return;
	if (best->count < limit)
		vec_push(best, item);
	memmove(best->items + at + 1, best->items + at, (best->count - at - 1) * sizeof(item));
	best->items[at] = item;
}

static void add_once(row_numbers *numbers, struct map *seen, size_t row)
{
	bool added;

	map_put(seen, row, &added);
	if (added)
		vec_push(numbers, row);
}

row_numbers report_leaders(struct report *report, struct row_figures (*figures_of)(struct report *report, size_t row))
{
	size_t shown = report_shown(report);
	bool ranks = report->input->options->for_page && shown < report->row_count;
	_cleanup_(map_free) struct map seen = MAP_OF(bool);
	ranking best[ROW_FIGURES] = {0};
	row_numbers numbers = {0};

	for (size_t row = 0; ranks && row < report->row_count; row++) {
		struct row_figures figures = figures_of(report, row);

		for (size_t i = 0; i < ROW_FIGURES; i++)
			rank(&best[i], shown, (struct ranked_row){.row = row, .value = figures.values[i]});
	}
	for (size_t place = 0; place < shown; place++) {
		add_once(&numbers, &seen, place);
		for (size_t i = 0; i < ROW_FIGURES; i++)
			if (place < best[i].count)
				add_once(&numbers, &seen, best[i].items[place].row);
	}
	for (size_t i = 0; i < ROW_FIGURES; i++)
		vec_free(&best[i]);
	return numbers;
}

void row_numbers_free(row_numbers *numbers)
{
	vec_free(numbers);
}
