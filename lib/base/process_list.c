#include "lib/base/process_list.h"

#include <dirent.h>

#include "lib/base/pids.h"

static int oldest_first(const void *a, const void *b)
{
	const struct listed_process *x = a, *y = b;

	return COMPARE(x->facts.start_ticks, y->facts.start_ticks) ?: COMPARE(x->pid, y->pid);
}

process_list process_list_read(void)
{
	process_list list = {};
	DIR *proc = opendir("/proc");

	if (!proc)
		return list;
	for (const struct dirent *entry; (entry = readdir(proc));) {
		_free_ char *path = xasprintf("%s/stat", entry->d_name);
		struct listed_process process = {
			.pid = pid_of_proc_entry(dirfd(proc), (int)strtol(entry->d_name, NULL, 10))};

		if (process.pid <= 0 || process_facts_at(dirfd(proc), path, &process.facts) < 0 || process.facts.dead)
			continue;
		process.parent = pid_of_proc_entry(dirfd(proc), process.facts.parent_in_proc);
		vec_push(&list, process);
	}
	closedir(proc);
	vec_sort(&list, oldest_first);
	return list;
}

void process_list_free(process_list *list)
{
	vec_free(list);
}
