/* A moment, as people type it. */
#pragma once

#include <time.h>

#include "lib/base/error.h"

/* "now", "today", "yesterday"; "7d" or "7d ago"; "2026-03-10", with " 14:00" or "T14:00:30", and with "Z", " UTC",
 * "+0100" or "+01:00" unless it is local time. The result is in seconds since 1970, from 1 to UINT32_MAX. */
int when_parse(const char *text, time_t now, uint64_t *seconds, struct error *error);
