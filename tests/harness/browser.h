/* Debian's Chromium, headless, with the HTML export in it. It gets real mouse, key and touch input through its DevTools
 * protocol, on a pipe. A test has one browser, which the first page_open starts; that is slow, so let one test look at
 * many pages.
 *
 * `where` is a CSS selector. "SELECTOR|TEXT" is the first visible match that holds the text. */
#pragma once

#include "tests/harness/live.h"

#define PAGE_LIMIT_BYTES 10000000

enum page_look {
	LOOK_LIGHT,
	LOOK_DARK,
	LOOK_PHONE, /* 400 px wide, with touch */
	LOOK_COUNT,
};

/* In LOOK_LIGHT. Fails if the file has PAGE_LIMIT_BYTES or more. */
void page_open(const char *path);
void page_look(enum page_look look);
/* The value of a JavaScript expression, once it has settled. tests/harness/viewers/page-probe.js defines `probe`.
 * It fails if the page has thrown or fetched anything so far. */
json_t *page_eval(const char *format, ...) _printf_(1, 2);
#define page_is(...) json_is_true(page_eval(__VA_ARGS__))
#define page_number(...) json_number_value(page_eval(__VA_ARGS__))
#define assert_page(...) check(page_is(__VA_ARGS__), "not so in the page: %s", fmt(__VA_ARGS__))
/* What is shown there, with its white space made single spaces; "" if nothing is. */
const char *page_text(const char *where);
#define assert_shown(where, part) assert_page_text(page_text(where), part, true)
#define assert_not_shown(where, part) assert_page_text(page_text(where), part, false)
void assert_page_text(const char *text, const char *part, bool is_wanted);

/* In the window. */
struct point {
	double x, y;
};

/* Scrolls to it. The shares are of its width and height. */
struct point page_point(const char *where, double x_share, double y_share);
/* Returns the tooltip's text. */
const char *page_hover(struct point point);
void page_press(struct point point);
void page_release(struct point point);
/* A tap in LOOK_PHONE. */
void page_click_at(struct point point);
void page_click(const char *where);
/* Each word is a key as the DOM names it, or Space. */
void page_keys(const char *keys);
/* Replaces the text of that input. */
void page_type(const char *where, const char *text);

/* Checks the layout in each look, and ends in LOOK_LIGHT. With TRACERD_TEST_SCREENSHOTS=DIR it saves a picture of each,
 * as DIR/NAME-LOOK.png. */
void page_check_looks(const char *name);
/* Works all the page's controls, and returns what page-probe.js saw. `search` is typed into each flame graph. */
json_t *page_sweep(const char *search);
/* Opens a page and sweeps it. */
json_t *page_probe(const char *path, const char *search);
