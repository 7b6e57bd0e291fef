#include "tests/harness/answers.h"

#include <dirent.h>

size_t row_count(json_t *report)
{
	return json_array_size(json_at(report, "rows"));
}

const char *joined(json_t *stack)
{
	const char *text = "";

	for (size_t i = 0; i < json_array_size(stack); i++)
		text = fmt("%s%s%s", text, i ? " < " : "", json_string_value(json_array_get(stack, i)));
	return text;
}

json_t *row_with(json_t *report, const char *key, const char *text)
{
	for (size_t i = 0; i < row_count(report); i++)
		if (streq(json_string_value(json_find(report, fmt("rows.%zu.%s", i, key))) ?: "", text))
			return json_at(report, fmt("rows.%zu", i));
	live_fail("no row has the %s %s", key, text);
}

int threads_in(pid_t pid, int syscall_number)
{
	DIR *tasks = opendir(fmt("/proc/%d/task", pid));
	int count = 0;

	assert_non_null(tasks);
	for (struct dirent *task; (task = readdir(tasks));) {
		FILE *file = fopen(fmt("/proc/%d/task/%s/syscall", pid, task->d_name), "re");
		char line[32];

		count += file && task->d_name[0] != '.' && fgets(line, sizeof(line), file) &&
			 starts_with(line, fmt("%d ", syscall_number));
		if (file)
			fclose(file);
	}
	closedir(tasks);
	return count;
}

const char *const *without_debug_files(const char *const *command)
{
	const char *script = "{ [ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug; } && exec \"$@\"";

	return argv_join(ARGV("unshare", "--mount", "--propagation", "private", "sh", "-c", script, "sh"), command);
}

void assert_nothing_stands_out(const char *capture)
{
	json_t *summary = tracectl_json("report", "summary", capture);

	/* The tests beside this one can really take its CPU. */
	for (size_t i = 0; i < row_count(summary); i++)
		check(streq(json_text_at(summary, fmt("rows.%zu.cause", i)), "no-cpu"),
		      "a healthy program has findings:\n%s", tracectl_ok("report", "summary", capture)->out);
}

void record_until(struct process *target, const char *const *settings, enum event_type type, uint64_t count)
{
	attach("capture", settings, target->pid);
	WAIT_UNTIL((pass_time(200), summary_of("capture")->counts[type] >= count));
	detach("capture");
	process_wait_ok(target);
}
