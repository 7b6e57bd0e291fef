/* `make incidents`: a line for each incident, and the score. Its arguments are globs of their names, or --list. */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "tests/incidents/incidents.h"

#define GOAL_PERCENT 95
#define GOAL_PERCENT_WITH_LIMIT 90

struct tally {
	unsigned tried, right;
};

static struct tally faults, twins;
static unsigned unjudged;
static struct verdict verdict;
static FILE *results;
/* Where captures are kept, or NULL; and whether they are only scored again. */
static const char *kept_dir;
static bool only_score;
static volatile sig_atomic_t interrupted_by;

/* The incident under way is finished first, so that its cgroup and files are removed. A second signal ends the run. */
static void note_interruption(int number)
{
	interrupted_by = number;
	signal(number, SIG_DFL);
}

static void try_incident(void **state)
{
	const struct incident *incident = *state;
	const char *dir = kept_dir ? fmt("%s/%s", kept_dir, incident->name) : "kept";

	if (!only_score)
		incident_record(incident, dir);
	verdict = incident_judge(dir);
}

/* This runs also when the staging failed or was skipped. */
static int count_incident(void **state)
{
	const struct incident *incident = *state;
	struct tally *tally = incident->cause ? &faults : &twins;
	int r;

	if (verdict.text) {
		tally->tried++;
		tally->right += verdict.is_right;
		fprintf(results, "%-5s  %-26s %s\n", verdict.is_right ? "right" : "WRONG", incident->name,
			verdict.text);
	} else {
		unjudged++;
		fprintf(results, "ERROR  %-26s could not be staged, recorded or read\n", incident->name);
	}
	fflush(results);
	verdict = (struct verdict){0};
	r = live_teardown(state);
	if (interrupted_by)
		raise(interrupted_by);
	return r;
}

static bool find_kept_dir(void)
{
	static char absolute[PATH_MAX];
	const char *from = getenv("INCIDENTS_FROM"), *dir = getenv("INCIDENTS_KEEP");

	only_score = from && *from;
	if (only_score)
		dir = from;
	if (!dir || !*dir)
		return true;
	if (!only_score)
		mkdir(dir, 0755);
	kept_dir = realpath(dir, absolute);
	if (!kept_dir)
		perror(dir);
	return kept_dir;
}

/* cmocka's own progress lines would bury the results. Its errors go to standard error. */
static bool take_over_output(void)
{
	results = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
	return results && freopen("/dev/null", "w", stdout);
}

static bool print_score(void)
{
	unsigned goal = incident_limit() ? GOAL_PERCENT_WITH_LIMIT : GOAL_PERCENT;
	bool passed = faults.right * 100 >= faults.tried * goal && twins.right == twins.tried && unjudged == 0;

	fprintf(results, "%s: %u of %u faults named", passed ? "Passed" : "FAILED", faults.right, faults.tried);
	if (faults.tried > 0)
		fprintf(results, " (%.1f%%; the goal is %u%%)", 100.0 * faults.right / faults.tried, goal);
	fprintf(results, ", %u of %u healthy twins without a finding, %u errors\n", twins.right, twins.tried, unjudged);
	return passed;
}

int main(int argc, char **argv)
{
	_free_ struct CMUnitTest *tests = xcalloc(incident_count, sizeof(*tests));
	int status;

	for (size_t i = 0; i < incident_count; i++)
		tests[i] = (struct CMUnitTest){
			.name = incidents[i].name,
			.test_func = try_incident,
			.setup_func = live_setup,
			.teardown_func = count_incident,
			.initial_state = (void *)&incidents[i],
		};
	if (argc == 2 && streq(argv[1], "--list"))
		return live_main(argc, argv, tests, incident_count);
	if (!find_kept_dir() || !take_over_output())
		return 2;
	/* Some incidents need a disk, and /tmp may be in memory. */
	setenv("TMPDIR", "/var/tmp", 0);
	signal(SIGINT, note_interruption);
	signal(SIGTERM, note_interruption);
	status = live_main(argc, argv, tests, incident_count);
	if (status == 2)
		return status;
	return print_score() ? status : 1;
}
