/* For the tests of compatibility with release 0.1.0: what it wrote, and its tracectl. */
#pragma once

#include "tests/harness/live.h"

/* A file of tests/data/release. */
const char *kept_path(const char *relative);
/* The JSON values in such a file, as an array. */
json_t *kept_json(const char *relative);
/* Skips where the program could not be built, for lack of the git history; with CI=true, fails. */
const char *release_tracectl(void);

/* The JSON values in the text, as an array, however they are spread over lines. */
json_t *parse_json_values(const char *text);
/* Every key in `old`, at any depth, is at the same place in `new` and has the same types. The elements of an array are
 * taken together, and a key that was only ever null may have any type. Returns the number of keys. */
size_t assert_keys_kept(json_t *old, json_t *new, const char *what);
/* Runs both programs with these arguments and --json. They must end with the same status, and the keys must be kept. */
size_t assert_prints_the_releases_keys(const char *const *arguments);
