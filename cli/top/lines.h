/* Lines of text that fit a terminal. Users' text goes in raw. It comes out with escapes in place of all that the
 * terminal would act on, or cannot show in the locale's character set. */
#pragma once

#include "lib/base/vec.h"
#include "lib/text/out.h"

enum line_style {
	LINE_PLAIN,
	LINE_HEADING,
	LINE_BAR,     /* the titles of a table, and the keys */
	LINE_FINDING, /* of something slow or growing */
	LINE_STUCK,
	LINE_STYLE_COUNT,
};

struct line {
	char *text;
	enum line_style style;
	bool is_selected;
};

/* All zeros but for the width is an empty one. */
struct lines {
	unsigned width;
	VEC(struct line) all;
};

/* One line, which ends in ~ if it had to be cut. */
void lines_add(struct lines *lines, enum line_style style, const char *format, ...) _printf_(3, 4);
/* As many as the text needs, broken at spaces. The first begins with `lead`, which is ours, and the others line up. */
void lines_wrap(struct lines *lines, enum line_style style, const char *lead, const char *text);
void lines_truncate(struct lines *lines, size_t count);
void lines_free(struct lines *lines);

/* The columns that the text will take. */
unsigned shown_width(const char *text);
/* The text in exactly that many columns. A long name keeps its end too, where names differ most. */
void out_name_cell(struct out *out, const char *text, unsigned width);
