#include "tests/harness/busy_loop.h"

struct process *busy_loop_start(void)
{
	require_bpf();
	daemon_start();
	return workload_start(ARGV(WORKLOAD("busy_loop")));
}

static json_t *find_running(const char *name)
{
	json_t *rows = tracectl_json("status");

	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_t *row = json_array_get(rows, i);

		if (starts_with(json_text_at(row, "name"), name) && !streq(json_text_at(row, "state"), "starting"))
			return row;
	}
	return NULL;
}

json_t *status_of(const char *name)
{
	json_t *row;

	WAIT_UNTIL((row = find_running(name)));
	return row;
}

void await_zone(const char *name, const char *zone, const char *state)
{
	WAIT_UNTIL(streq(json_text_at(status_of(name), fmt("zones.%s", zone)), state));
}
