/* The tables that the timeline's lanes refer to by number: what a thread was doing, texts, stacks and their frames.
 * Each has a limit. Number 0 is "not known", and is what anything gets that no longer fits. */
#pragma once

#include "cli/report/doing.h"

/* Fits three digits of base 64. */
#define MAX_ACTIVITIES 16384

struct activities;

/* `report` gives the names, and outlives the result. */
struct activities *activities_new(const struct report *report);
void activities_free(struct activities *activities);
DEFINE_CLEANUP(struct activities *, activities_free)

uint32_t activities_number(struct activities *activities, const struct doing *doing);
uint32_t activities_text(struct activities *activities, const char *text);
/* The keys `activities`, `texts`, `stacks` and `frames`. Nothing can be added afterwards. */
void activities_write(struct activities *activities, struct json *json);
