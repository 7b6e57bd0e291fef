/* From the numbers that the ranking works with, to a row's names and its capture. */
#include "cli/fleet/query.h"
#include "cli/fleet/schema.h"

static char *list_of(const struct fleet_view *view, uint64_t (*number)(const struct fleet_row *row))
{
	key_list numbers = {0};

	VEC_FOREACH(row, &view->rows)
		vec_push(&numbers, number(row));
	char *list = key_list_sql(&numbers);

	vec_free(&numbers);
	return list;
}

static uint64_t push_of(const struct fleet_row *row)
{
	return row->push;
}

static uint64_t name_of(const struct fleet_row *row)
{
	return row->name_id;
}

static uint64_t day_of(const struct fleet_row *row)
{
	return row->open.start / SECONDS_PER_DAY;
}

/* Without FINAL, so that a capture is found even if it has just been pushed again. */
static int look_up_captures(struct fleet_view *view, struct error *error)
{
	struct answer *answer = &view->answer;
	_free_ char *pushes = list_of(view, push_of);
	_free_ char *sql = xasprintf(
		"SELECT push, capture, host, name, path, toUInt64(start) FROM @.captures PREWHERE push IN (%s)",
		pushes);
	int r = clickhouse_query(view->store, sql, answer, error);

	if (r < 0)
		return r;
	while (answer_has_row(answer)) {
		uint64_t push = answer_uint(answer);
		struct fleet_capture capture = {.id = answer_text(answer)};

		capture.host = answer_text(answer);
		capture.name = answer_text(answer);
		capture.path = answer_text(answer);
		capture.start = answer_uint(answer);
		VEC_FOREACH(row, &view->rows)
			if (row->push == push)
				row->open = capture;
	}
	return clickhouse_answer_end(view->store, answer, error);
}

static void read_stack(struct answer *answer, struct fleet_stack *stack)
{
	for (size_t left = answer_length(answer); left > 0; left--)
		vec_push(&stack->frames, answer_text(answer));
	for (size_t left = answer_length(answer); left > 0; left--) {
		uint64_t kind = cursor_uint(&answer->at, 1);

		vec_push(&stack->kinds, MIN(kind, FRAME_KIND_UNKNOWN));
	}
}

static void read_name(struct answer *answer, struct fleet_row *row)
{
	for (enum total_text text = 0; text < TOTAL_TEXTS; text++)
		row->texts[text] = answer_text(answer);
	row->place = answer_text(answer);
	read_stack(answer, &row->stack);
	read_stack(answer, &row->other_stack);
}

static int look_up_names(struct fleet_view *view, struct error *error)
{
	struct answer *answer = &view->answer;
	_free_ char *ids = list_of(view, name_of), *days = list_of(view, day_of);
	_free_ char *sql = xasprintf("SELECT id, kind, name, object, sentence, other, place, frames, frame_kinds, "
				     "other_frames, other_frame_kinds FROM @.names "
				     "PREWHERE id IN (%s) AND toUInt16(day) IN (%s) LIMIT 1 BY id",
				     ids, days);
	int r = clickhouse_query(view->store, sql, answer, error);

	if (r < 0)
		return r;
	while (answer_has_row(answer)) {
		uint64_t id = answer_uint(answer);
		struct cursor columns = answer->at;
		bool is_known = false;

		VEC_FOREACH(row, &view->rows) {
			if (row->name_id != id)
				continue;
			answer->at = columns;
			read_name(answer, row);
			is_known = true;
		}
		if (!is_known)
			break;
	}
	return clickhouse_answer_end(view->store, answer, error);
}

int fleet_look_up(struct fleet_view *view, struct error *error)
{
	/* What a row keeps if its day expires meanwhile. */
	VEC_FOREACH(row, &view->rows) {
		for (enum total_text text = 0; text < TOTAL_TEXTS; text++)
			row->texts[text] = text == TOTAL_NAME ? FRAME_UNKNOWN : "";
		row->place = "";
		row->open = (struct fleet_capture){.id = "", .host = "", .name = "", .path = ""};
	}
	int r = look_up_captures(view, error);

	if (r < 0)
		return r;
	return look_up_names(view, error);
}
