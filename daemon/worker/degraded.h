/* Whether a flight recorder can see all that its --dump-on conditions are about. */
#pragma once

#include "daemon/worker/capture.h"

/* What it would miss now, and why; "" if nothing. `is_losing` says that events have just been lost. The caller frees
 * the text. */
char *degraded_reason(const struct settings *settings, const struct capture_status *status, bool is_losing);
