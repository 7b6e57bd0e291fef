/* Runs `tracectl why` on a staged incident, and judges the summary of its capture. */
#include "tests/incidents/incidents.h"

/* For the load to reach its pace. */
#define SETTLE_MS 300
#define DEADLOCK_STATUS 3

static struct process *run_tracectl(const char *const *arguments)
{
	const char *other = getenv("INCIDENTS_TRACECTL");
	struct process *process = run(argv_join(ARGV(other && *other ? other : TRACECTL), arguments));

	check(process->status == 0 || process->status == DEADLOCK_STATUS, "status %d from %s:\n%s", process->status,
	      process->command, process->err);
	return process;
}

static void write_expectation(const char *path, const char *cause, const char *culprit)
{
	json_t *expected = json_pack("{s:s?, s:s?}", "cause", cause, "culprit", cause ? culprit : NULL);
	int r = json_dump_file(expected, path, JSON_INDENT(1));

	json_decref(expected);
	check(r == 0, "cannot write %s", path);
}

const char *incident_limit(void)
{
	const char *limit = getenv("INCIDENTS_LIMIT");

	return limit && *limit ? limit : NULL;
}

void incident_record(const struct incident *incident, const char *dir)
{
	struct scene scene = {.with = incident->with, .culprit = incident->culprit};
	struct process *why;

	require_bpf();
	incident->stage(&scene);
	pass_time(SETTLE_MS);
	why = run_tracectl(argv_join(ARGV("why", fmt("%d", scene.target->pid)),
				     incident_limit() ? ARGV("--max-overhead", incident_limit()) : NULL));
	for (size_t i = 0; i < scene.actor_count; i++)
		check(process_is_running(scene.actors[i]), "%s ended early:\n%s", scene.actors[i]->command,
		      scene.actors[i]->err);
	/* They would only slow the reading. */
	for (size_t i = 0; i < scene.actor_count; i++)
		kill(-scene.actors[i]->pid, SIGKILL);

	run_ok(ARGV("sh", "-c", "mkdir -p \"$0\" && rm -rf \"$0/capture\" && mv ./*.trace \"$0/capture\"", dir));
	file_write(fmt("%s/answer.txt", dir), why->out);
	write_expectation(fmt("%s/expected.json", dir), incident->cause, scene.culprit);
}

static bool has_text(json_t *value, const char *text)
{
	const char *key;
	json_t *member;
	size_t index;

	if (json_is_string(value))
		return strstr(json_string_value(value), text);
	json_array_foreach(value, index, member) if (has_text(member, text)) return true;
	/* The suggested command holds the capture's path, which is no evidence. */
	json_object_foreach(value, key, member) if (!streq(key, "command") && has_text(member, text)) return true;
	return false;
}

static bool names_culprit(json_t *row, const char *culprit)
{
	char *rest = fmt("%s", culprit);

	for (const char *name; (name = strsep(&rest, "|"));)
		if (has_text(row, name))
			return true;
	return false;
}

struct verdict incident_judge(const char *dir)
{
	json_t *expected = parse_json(file_text(fmt("%s/expected.json", dir)));
	json_t *summary = parse_json(run_tracectl(ARGV("report", "summary", fmt("%s/capture", dir), "--json"))->out);
	json_t *first = json_array_get(json_at(summary, "rows"), 0);
	const char *cause = json_string_value(json_object_get(expected, "cause"));
	const char *culprit = json_string_value(json_object_get(expected, "culprit"));
	const char *found_cause = json_string_value(json_object_get(first, "cause"));
	const char *found =
		first ? fmt("[%s] %s", found_cause ? found_cause : "no cause", json_text_at(first, "finding"))
		      : "no finding";

	if (!cause)
		return (struct verdict){.is_right = !first, .text = found};
	if (found_cause && streq(found_cause, cause) && names_culprit(first, culprit))
		return (struct verdict){.is_right = true, .text = found};
	return (struct verdict){.text = fmt("expected [%s] naming %s; got %s", cause, culprit, found)};
}
