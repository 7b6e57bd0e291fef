/* What the user is looking at, how keys change that, and the lines that show it. It does no input or output. */
#pragma once

#include "cli/top/columns.h"
#include "cli/top/lines.h"

enum view_page {
	PAGE_SERVICES,
	PAGE_THREADS, /* of one service */
	PAGE_STACKS,  /* of that service or one of its threads */
	PAGE_NOTES,
	PAGE_HELP,
	PAGE_COUNT,
};

enum view_command {
	COMMAND_NOTHING,
	COMMAND_UP,
	COMMAND_DOWN,
	COMMAND_PAGE_UP,
	COMMAND_PAGE_DOWN,
	COMMAND_FIRST,
	COMMAND_LAST,
	COMMAND_OPEN,
	COMMAND_BACK,
	COMMAND_SORT_NEXT,
	COMMAND_SORT_PREVIOUS,
	COMMAND_NOTES,
	COMMAND_HELP,
	COMMAND_PAUSE,
	/* These two are for the caller to carry out. */
	COMMAND_SAVE,
	COMMAND_QUIT,
};

/* The place in a table or a text. */
struct cursor {
	size_t index, first; /* the selected row, and the first one on the screen */
	bool follows_key;    /* the user has chosen a row, which stays selected wherever it moves */
	uint64_t key;
	enum column sort;
};

struct view {
	const char *target;
	bool is_one_service;
	enum view_page page;
	enum view_page table_page; /* to go back to from the notes and the help */
	struct cursor cursors[PAGE_COUNT];
	bool is_paused;
	char *message;        /* in place of the keys, until the next one is pressed; or NULL */
	unsigned width, rows; /* of the latest layout: the screen's, and the rows of its table or text */
};

/* `target` outlives the view. */
struct view view_new(const char *target, bool is_one_service);
void view_free(struct view *view);
void view_act(struct view *view, const struct top_frame *frame, enum view_command command);
/* Exactly `height` lines. */
struct lines view_layout(struct view *view, const struct top_frame *frame, unsigned width, unsigned height);
