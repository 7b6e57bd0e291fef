/* The terminal of a live view, through ncurses. It is put back as it was by screen_close, and also if a signal kills us
 * that the caller has not blocked. */
#pragma once

#include "cli/top/view.h"

/* False, with the terminal untouched, unless standard input and output are one that can show a whole screen. */
bool screen_open(void);
/* Does nothing unless it is open. */
void screen_close(void);
void screen_draw(struct view *view, const struct top_frame *frame);
/* False once no more keys wait. A change of size counts as a key without a command. */
bool screen_next_command(enum view_command *command);
