/* A terminal emulator of the test's own: one window of tmux. */
#pragma once

#include "tests/harness/live.h"

/* Runs a shell command in it, in the scratch directory. */
void terminal_start(unsigned width, unsigned height, const char *command);
void terminal_resize(unsigned width, unsigned height);
/* By tmux's names, with spaces between them: "Down Enter q". */
void terminal_press(const char *keys);
/* What it shows; with `styled`, with the escape sequences of colours and attributes. */
const char *terminal_text(bool styled);
/* Waits until it shows that, and returns all that it shows. */
const char *terminal_expect(const char *text);
/* A format of tmux, such as "#{alternate_on}", without a newline. */
const char *terminal_state(const char *format);
