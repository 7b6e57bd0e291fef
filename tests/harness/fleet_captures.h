/* Captures made by hand for the tests of a fleet, with a date, a host and CPU samples that are known exactly. */
#pragma once

#include "tests/harness/live.h"

#define HOUR 3600
#define DAY (24 * HOUR)
#define SAMPLE_NS (10 * NS_PER_MS)

struct fleet_plan {
	const char *host, *program, *unit, *build_id; /* "web1", "app", none and none if NULL */
	unsigned age_s;
	unsigned seconds;          /* 10 if it is 0 */
	unsigned profiled_seconds; /* if it is not 0, the profile zone is shed after so many */
	bool lacks_profile;
	struct {
		const char *stack; /* "inner<outer" */
		unsigned samples;
	} work[4];
};

/* Returns its path. */
const char *fleet_capture_of(const struct fleet_plan *plan);
#define fleet_capture(...) fleet_capture_of(&(struct fleet_plan){__VA_ARGS__})

/* The first of an answer's rows that has this text under this key, or NULL. */
json_t *find_row(json_t *answer, const char *key, const char *text);
double json_number_at(json_t *root, const char *path);
/* Fails unless the two differ by at most 1%. */
void assert_near(double value, double expected, const char *what);
