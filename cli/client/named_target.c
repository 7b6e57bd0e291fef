#include "cli/client/named_target.h"

#include <unistd.h>

#include "lib/base/map.h"
#include "lib/base/process_list.h"
#include "lib/control/target.h"
#include "lib/text/out.h"
#include "lib/text/suggest.h"

static bool is_candidate(const struct listed_process *process)
{
	return !process->facts.kernel_thread && process->pid != getpid();
}

/* The kernel keeps only the beginning of a long name. */
static bool has_name(const struct listed_process *process, const char *name)
{
	return is_candidate(process) && strncmp(process->facts.comm, name, COMM_SIZE - 1) == 0;
}

static bool follows_children(const setting_list *list)
{
	struct settings settings = {};

	VEC_FOREACH(given, list)
		if (streq(given->key, "children"))
			setting_find(given->key)->parse(&settings, given->value, NULL);
	return settings.children != CHILDREN_NONE;
}

/* A server's workers come with the process that started them. Returns -ESRCH if no process has the name. */
static int add_processes(const process_list *all, const char *name, setting_list *list, struct error *error)
{
	_cleanup_(map_free) struct map named = MAP_OF(bool);
	_cleanup_(out_free) struct out pids = OUT_TO_MEMORY;
	bool only_eldest = follows_children(list);
	size_t count = 0;

	VEC_FOREACH(process, all)
		if (has_name(process, name))
			map_put(&named, process->pid, NULL);
	VEC_FOREACH(process, all)
		if (map_get(&named, process->pid) && !(only_eldest && map_get(&named, process->parent)))
			out_printf(&pids, "%s%d", count++ ? "," : "", process->pid);
	if (count == 0)
		return -ESRCH;
	if (count > TARGET_PID_LIMIT)
		return setting_list_add(list, "comm", name, error);
	return setting_list_add(list, "pid", out_string(&pids), error);
}

static int open_unit(const char *name, struct error *error)
{
	struct fd_list fds = {};
	int r = target_open(&(struct target){.kind = TARGET_UNIT, .text = (char *)name}, &fds, error);

	fd_list_close(&fds);
	return r;
}

static int explain_absence(const process_list *all, const char *name, struct error *error)
{
	struct suggestion suggestion = {.typed = name};
	const char *longer = NULL;

	VEC_FOREACH(process, all) {
		if (!is_candidate(process))
			continue;
		suggestion_offer(&suggestion, process->facts.comm);
		if (!longer && starts_with(process->facts.comm, name))
			longer = process->facts.comm;
	}
	if (longer || suggestion.best)
		return error_set(error, ESRCH, "no process or running unit is named '%s' (did you mean %s?)", name,
				 longer ?: suggestion.best);
	return error_set(error, ESRCH, "no process or running unit is named '%s': look its PID up with `pgrep -af`",
			 name);
}

int named_target_find(const char *name, setting_list *list, struct error *error)
{
	if (strchr(name, '/'))
		return error_set(
			error, EINVAL,
			"'%s' is a path: give a running process's name or PID, or run a program with `tracectl "
			"record -- COMMAND`",
			name);
	_cleanup_(process_list_free) process_list all = process_list_read();
	const char *suffix = strrchr(name, '.') ?: "";
	bool is_unit = streq(suffix, ".service") || streq(suffix, ".scope") || streq(suffix, ".slice");
	int r = is_unit ? -ESRCH : add_processes(&all, name, list, error);

	if (r != -ESRCH)
		return r;
	r = open_unit(name, error);
	if (r == 0)
		return setting_list_add(list, "unit", name, error);
	return is_unit ? r : explain_absence(&all, name, error);
}
