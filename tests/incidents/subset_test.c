/* The incidents of `make test`: a few that need little CPU time, so that the tests beside them do not change the
 * answer. */
#include "tests/incidents/incidents.h"

static void try_incident(void **state)
{
	const char *name = *state;
	const struct incident *incident = incidents;
	struct verdict verdict;

	while (!streq(incident->name, name))
		check(++incident < incidents + incident_count, "there is no incident called %s", name);
	incident_record(incident, "kept");
	verdict = incident_judge("kept");
	check(verdict.is_right, "%s\n%s", verdict.text, file_text("kept/answer.txt"));
}

#define INCIDENT(incident)                                                              \
	{                                                                               \
		.name = #incident, .test_func = try_incident, .setup_func = live_setup, \
		.teardown_func = live_teardown, .initial_state = #incident              \
	}

LIVE_MAIN(INCIDENT(lock_mutex), INCIDENT(peer_nagle), INCIDENT(sleep_backoff), INCIDENT(deadlock_flock),
	  INCIDENT(hang_silent_backend), INCIDENT(threads_never_told), INCIDENT(healthy_redis_idle))
