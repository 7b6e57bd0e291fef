/* Values that can be read in two ways, such as `keep = 1M`. They are refused where they are typed. Release 0.1.0 took
 * them, so what is on disk may have them, and must still load. */
#pragma once

#include "lib/settings/settings.h"

/* Spells such a value so that it means what it meant to that release. NULL for any other. The caller frees it. */
char *ambiguous_respell(const char *key, const char *value);
/* Copies `written` to `list` with those values respelled. Returns how many there were, with the first in `error`. */
int ambiguous_respell_list(const setting_list *written, setting_list *list, struct error *error);
