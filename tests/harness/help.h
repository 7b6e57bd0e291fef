/* For tests that read what --help prints. */
#pragma once

#include "tests/harness/live.h"

/* The first group of each match in the text, and then NULL. */
const char **matches(const char *text, const char *pattern);
/* The rows of help that begin with a word: verbs, kinds of report, formats. */
const char **words_of(const char *help);
