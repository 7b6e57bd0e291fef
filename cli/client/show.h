/* The daemon's word on a capture, for people and as JSON. */
#pragma once

#include <stdio.h>

#include "lib/control/message.h"
#include "lib/text/units.h"

/* `out` is stdout or stderr. */

/* "recording NAME (pid 12, 9 threads) for 30 s, overhead limit 2%", and then show_zones. */
void show_started(FILE *out, const Control__Capture *capture);
/* A line each of the zones that are on, sampled and shed, and one for each that is unavailable. */
void show_zones(FILE *out, const Control__Capture *capture);
/* Warns on standard error if the capture slows its target by much. */
void show_slowdown(const Control__Capture *capture);
/* "NAME: 1,200 events, 0 lost, 14 KB in PATH". */
void show_ended(FILE *out, const Control__Capture *capture);
/* One capture as an object, or all of a reply's as an array, and a newline. */
void show_capture_json(FILE *out, const Control__Capture *capture);
void show_captures_json(FILE *out, Control__Capture *const *captures, size_t count);

#define FORMAT_ISO_TIME "%Y-%m-%dT%H:%M:%S%z"

/* A CLOCK_REALTIME time in the local zone, by strftime. */
struct formatted format_local_time(uint64_t time_ns, const char *format);
/* "memcached/12283" */
char *format_target(const Control__Capture *capture);
