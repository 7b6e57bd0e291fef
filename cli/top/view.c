#include "cli/top/view.h"

#include "cli/client/show.h"
#include "cli/top/texts.h"

#define WIDE_SCREEN 110
/* From this height on, what was sampled and lost gets a second line. */
#define TALL_SCREEN 20
#define LONGEST_NAME 32
/* The widths that the name and the last column are left with, at least. The second holds any cause's title. */
#define LEAST_NAME_WIDTH 8
#define LEAST_LAST_WIDTH 13
/* With less, the last column has only the cause, and not the beginning of its sentence. */
#define LEAST_SENTENCE_WIDTH 30
/* The percentage of the screen that is kept for findings: below the services, and above a service's threads. */
#define FINDING_PERCENT 34
#define ALL_FINDINGS_PERCENT 40

struct view view_new(const char *target, bool is_one_service)
{
	return (struct view){
		.target = target,
		.is_one_service = is_one_service,
		.page = is_one_service ? PAGE_THREADS : PAGE_SERVICES,
		.cursors = {[PAGE_SERVICES].sort = COLUMN_FINDING, [PAGE_THREADS].sort = COLUMN_FINDING},
	};
}

void view_free(struct view *view)
{
	free(view->message);
}

static bool is_table(enum view_page page)
{
	return page == PAGE_SERVICES || page == PAGE_THREADS;
}

/* The one that is open or selected; NULL if it has ended. */
static const struct service_row *chosen_service(const struct view *view, const struct top_frame *frame)
{
	VEC_FOREACH(service, &frame->services)
		if (view->is_one_service || (*service)->row.key == view->cursors[PAGE_SERVICES].key)
			return *service;
	return NULL;
}

/* A service's threads come below a row for all of them. */
static row_list rows_of(const struct view *view, const struct top_frame *frame, enum view_page page)
{
	const struct service_row *service = chosen_service(view, frame);
	row_list rows = {0};

	if (page == PAGE_SERVICES)
		return sorted_services(frame, view->cursors[page].sort);
	if (!service)
		return rows;
	row_list threads = sorted_threads(service, view->cursors[page].sort);

	vec_push(&rows, &service->row);
	VEC_FOREACH(thread, &threads)
		vec_push(&rows, *thread);
	vec_free(&threads);
	return rows;
}

static void settle(struct cursor *cursor, const row_list *rows)
{
	for (size_t i = 0; cursor->follows_key && i < rows->count; i++)
		if (rows->items[i]->key == cursor->key)
			cursor->index = i;
	if (rows->count == 0)
		return;
	cursor->index = MIN(cursor->index, rows->count - 1);
	cursor->key = rows->items[cursor->index]->key;
}

static bool shows_column(const struct view *view, enum column column)
{
	if (view->page == PAGE_THREADS && columns[column].of_services)
		return false;
	return view->width >= WIDE_SCREEN || !columns[column].is_dispensable;
}

static void change_sort(struct view *view, unsigned step)
{
	struct cursor *cursor = &view->cursors[view->page];

	do
		cursor->sort = (cursor->sort + step) % COLUMN_COUNT;
	while (!shows_column(view, cursor->sort));
	*cursor = (struct cursor){.sort = cursor->sort};
}

static size_t moved(size_t at, enum view_command command, unsigned rows)
{
	size_t step = command == COMMAND_UP || command == COMMAND_DOWN ? 1 : MAX(rows, 1);

	if (command == COMMAND_FIRST || command == COMMAND_LAST)
		return command == COMMAND_FIRST ? 0 : UINT32_MAX;
	return command == COMMAND_UP || command == COMMAND_PAGE_UP ? at - MIN(at, step) : at + step;
}

static void move_cursor(struct view *view, const struct top_frame *frame, enum view_command command)
{
	struct cursor *cursor = &view->cursors[view->page];

	if (!is_table(view->page)) {
		cursor->first = moved(cursor->first, command, view->rows);
		return;
	}
	row_list rows = rows_of(view, frame, view->page);

	cursor->index = moved(cursor->index, command, view->rows);
	cursor->follows_key = false;
	settle(cursor, &rows);
	cursor->follows_key = command != COMMAND_FIRST;
	vec_free(&rows);
}

static void turn_to(struct view *view, enum view_page page)
{
	view->page = page;
	view->cursors[page] = (struct cursor){.sort = view->cursors[page].sort};
}

static void go_back(struct view *view)
{
	if (view->page == PAGE_NOTES || view->page == PAGE_HELP)
		view->page = view->table_page;
	else if (view->page == PAGE_STACKS)
		view->page = PAGE_THREADS;
	else if (!view->is_one_service)
		view->page = PAGE_SERVICES;
}

static void toggle_page(struct view *view, enum view_page page)
{
	if (view->page == page) {
		go_back(view);
		return;
	}
	if (view->page != PAGE_NOTES && view->page != PAGE_HELP)
		view->table_page = view->page;
	turn_to(view, page);
}

void view_act(struct view *view, const struct top_frame *frame, enum view_command command)
{
	free(TAKE_PTR(view->message));
	if (command >= COMMAND_UP && command <= COMMAND_LAST) {
		move_cursor(view, frame, command);
	} else if (command == COMMAND_OPEN && is_table(view->page) && chosen_service(view, frame)) {
		view->cursors[view->page].follows_key = true;
		turn_to(view, view->page == PAGE_SERVICES ? PAGE_THREADS : PAGE_STACKS);
	} else if (command == COMMAND_BACK) {
		go_back(view);
	} else if ((command == COMMAND_SORT_NEXT || command == COMMAND_SORT_PREVIOUS) && is_table(view->page)) {
		change_sort(view, command == COMMAND_SORT_NEXT ? 1 : COLUMN_COUNT - 1);
	} else if (command == COMMAND_NOTES || command == COMMAND_HELP) {
		toggle_page(view, command == COMMAND_NOTES ? PAGE_NOTES : PAGE_HELP);
	} else if (command == COMMAND_PAUSE) {
		view->is_paused = !view->is_paused && frame->number > 0;
	}
}

/* Moves `count` lines from `first` on to the screen, and makes up for missing ones with empty lines. */
static void place_lines(struct lines *screen, struct lines *lines, size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++) {
		if (i < lines->all.count)
			vec_push(&screen->all, TAKE(lines->all.items[i], (struct line){0}));
		else
			lines_add(screen, LINE_PLAIN, "%s", "");
	}
}

static const char *name_of(const struct view *view, const struct row *row)
{
	return view->page == PAGE_THREADS && row->service ? "all threads" : row->name;
}

static unsigned figures_width(const struct view *view)
{
	unsigned width = 0;

	for (enum column column = 0; column < COLUMN_COUNT; column++)
		if (columns[column].width && shows_column(view, column))
			width += 1 + columns[column].width;
	return width + strlen("  ");
}

static unsigned name_width(const struct view *view, const row_list *rows)
{
	unsigned room = view->width - MIN(view->width, figures_width(view) + LEAST_LAST_WIDTH), width = 0;

	VEC_FOREACH(row, rows)
		width = MAX(width, shown_width(name_of(view, *row)));
	return MAX(MIN(MIN(width, LONGEST_NAME), room), LEAST_NAME_WIDTH);
}

static void add_titles(struct lines *screen, const struct view *view, unsigned names)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	bool of_threads = view->page == PAGE_THREADS;

	out_name_cell(&text, of_threads ? "THREAD" : columns[COLUMN_NAME].title, names);
	for (enum column column = 0; column < COLUMN_COUNT; column++)
		if (columns[column].width && shows_column(view, column))
			out_printf(&text, " %*s", columns[column].width, columns[column].title);
	lines_add(screen, LINE_BAR, "%s  %s", out_string(&text),
		  of_threads ? "MOSTLY IN" : columns[COLUMN_FINDING].title);
}

static char *last_cell(const struct view *view, const struct top_frame *frame, const struct service_row *service,
		       const struct row *row, unsigned names)
{
	if (row->service && view->page == PAGE_THREADS)
		return xstrdup("");
	if (row->service && first_finding(service) && view->width < names + figures_width(view) + LEAST_SENTENCE_WIDTH)
		return xstrdup(finding_cause_title(first_finding(service)->cause));
	return column_text(frame, service, row, COLUMN_FINDING);
}

static void add_row(struct lines *screen, const struct view *view, const struct top_frame *frame, const struct row *row,
		    unsigned names)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	const struct service_row *service = row->service ?: chosen_service(view, frame);
	_free_ char *last = last_cell(view, frame, service, row, names);

	out_name_cell(&text, name_of(view, row), names);
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		if (!columns[column].width || !shows_column(view, column))
			continue;
		_free_ char *cell = column_text(frame, service, row, column);

		out_printf(&text, " %*s", columns[column].width, cell);
	}
	lines_add(screen, view->page == PAGE_SERVICES ? style_of_service(service) : LINE_PLAIN, "%s  %s",
		  out_string(&text), last);
}

static void add_table(struct lines *screen, struct view *view, const struct top_frame *frame, const row_list *rows,
		      unsigned height)
{
	struct cursor *cursor = &view->cursors[view->page];
	unsigned names = name_width(view, rows);

	if (height == 0)
		return;
	add_titles(screen, view, names);
	view->rows = height - 1;
	cursor->first = MIN(MIN(cursor->first, cursor->index), rows->count - MIN(rows->count, view->rows));
	if (cursor->index >= cursor->first + view->rows)
		cursor->first = cursor->index + 1 - MAX(view->rows, 1);
	for (size_t i = cursor->first; i < cursor->first + view->rows; i++) {
		if (i >= rows->count) {
			lines_add(screen, LINE_PLAIN, "%s", "");
			continue;
		}
		add_row(screen, view, frame, rows->items[i], names);
		screen->all.items[screen->all.count - 1].is_selected = i == cursor->index;
	}
}

static void add_service_line(struct lines *lines, const struct top_frame *frame, const struct service_row *service)
{
	_free_ char *memory = column_text(frame, service, &service->row, COLUMN_MEMORY);
	_free_ char *growth = column_text(frame, service, &service->row, COLUMN_GROWTH);

	lines_add(lines, LINE_HEADING, "%s: %zu process%s, memory %s, growth %s", service->row.name,
		  service->pids.count, service->pids.count == 1 ? "" : "es", memory, growth);
}

/* The findings have a place of their own, so that the table stands still while they come and go. They also get the room
 * that the table has no use for. */
static void add_table_page(struct lines *screen, struct view *view, const struct top_frame *frame, unsigned height)
{
	_cleanup_(lines_free) struct lines findings = {.width = view->width};
	row_list rows = rows_of(view, frame, view->page);
	unsigned part = height * (view->page == PAGE_THREADS ? ALL_FINDINGS_PERCENT : FINDING_PERCENT) / 100;

	settle(&view->cursors[view->page], &rows);
	const struct service_row *service = chosen_service(view, frame);

	if (service) {
		add_service_line(&findings, frame, service);
		texts_findings(&findings, service, view->page == PAGE_THREADS ? SIZE_MAX : 1);
	} else if (frame->number > 0) {
		lines_add(&findings, LINE_PLAIN, "No process of it was running in this time.");
	}
	part = MAX(part, MIN(findings.all.count, height - MIN(height, rows.count + 1)));
	if (findings.all.count > part && part > 2) {
		lines_truncate(&findings, part - 1);
		lines_add(&findings, LINE_PLAIN, "     ... Enter%s shows the rest",
			  view->page == PAGE_THREADS ? " on all threads" : "");
	}
	if (view->page == PAGE_THREADS)
		place_lines(screen, &findings, 0, part);
	add_table(screen, view, frame, &rows, height - part);
	if (view->page == PAGE_SERVICES)
		place_lines(screen, &findings, 0, part);
	vec_free(&rows);
}

static void add_stacks(struct lines *lines, const struct view *view, const struct top_frame *frame)
{
	const struct service_row *service = chosen_service(view, frame);
	const struct row *row = service && service->row.key == view->cursors[PAGE_THREADS].key ? &service->row : NULL;

	for (size_t i = 0; service && i < service->threads.count; i++)
		if (service->threads.items[i].key == view->cursors[PAGE_THREADS].key)
			row = &service->threads.items[i];
	if (!row) {
		lines_add(lines, LINE_PLAIN, "It has ended.");
		return;
	}
	if (row->service)
		texts_findings(lines, service, SIZE_MAX);
	lines_add(lines, LINE_BAR, "Stacks of %s, innermost frame first", row->name);
	texts_stacks(lines, frame, service, row);
}

static void add_text_page(struct lines *screen, struct view *view, const struct top_frame *frame, unsigned height)
{
	_cleanup_(lines_free) struct lines text = {.width = view->width};
	struct cursor *cursor = &view->cursors[view->page];

	if (view->page == PAGE_STACKS)
		add_stacks(&text, view, frame);
	else if (view->page == PAGE_NOTES)
		texts_notes(&text, frame, chosen_service(view, frame));
	else
		texts_help(&text);
	view->rows = height;
	cursor->first = MIN(cursor->first, text.all.count - MIN(text.all.count, height));
	place_lines(screen, &text, cursor->first, height);
}

static void add_title(struct lines *screen, const struct view *view, const struct top_frame *frame)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	enum column sort = view->cursors[view->page].sort;

	out_printf(&text, "%s%s | last %s, in %% of one thread", view->is_paused ? "PAUSED " : "",
		   format_local_time(frame->realtime_ns, "%T").text, format_duration(frame->window_ns).text);
	if (is_table(view->page))
		out_printf(&text, " | by %s",
			   view->page == PAGE_THREADS && sort == COLUMN_FINDING ? "time" : columns[sort].sorted_by);
	lines_add(screen, LINE_HEADING, "%s | %s", out_string(&text), view->target);
}

static void add_header(struct lines *screen, const struct view *view, const struct top_frame *frame, unsigned height)
{
	_cleanup_(lines_free) struct lines limits = {.width = view->width};
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	if (frame->number == 0) {
		lines_add(screen, LINE_HEADING, "Recording the first second of %s", view->target);
		return;
	}
	add_title(screen, view, frame);
	if (frame->warnings.count > 0)
		out_printf(&text, "%zu warning%s (n) | ", frame->warnings.count, PLURAL(frame->warnings.count));
	out_text(&text, frame->limits);
	lines_wrap(&limits, LINE_PLAIN, "", out_string(&text));
	if (height < TALL_SCREEN) {
		lines_add(screen, LINE_PLAIN, "%s", out_string(&text));
		return;
	}
	/* The second line takes all the rest, so that it is marked if that does not fit. */
	const char *rest = out_string(&text) + MIN(strlen(limits.all.items[0].text), text.used);

	place_lines(screen, &limits, 0, 1);
	lines_add(screen, LINE_PLAIN, "%s", rest + strspn(rest, " "));
}

struct lines view_layout(struct view *view, const struct top_frame *frame, unsigned width, unsigned height)
{
	_cleanup_(lines_free) struct lines footer = {.width = width};
	struct lines screen = {.width = width};

	view->width = width;
	add_header(&screen, view, frame, height);
	if (view->message)
		lines_wrap(&footer, LINE_BAR, "", view->message);
	else
		lines_add(&footer, LINE_BAR, "q quit  ? help  Enter open  Esc back  s sort  p %s  w save  n notes",
			  view->is_paused ? "go on" : "pause");
	unsigned body = height - MIN(height, screen.all.count + footer.all.count);

	if (is_table(view->page))
		add_table_page(&screen, view, frame, body);
	else
		add_text_page(&screen, view, frame, body);
	place_lines(&screen, &footer, 0, footer.all.count);
	lines_truncate(&screen, height);
	return screen;
}
