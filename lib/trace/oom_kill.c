#include "lib/trace/oom_kill.h"

#include <stdio.h>

#include "lib/text/units.h"

struct oom_kill oom_kill_of(const struct entry *entry)
{
	struct oom_kill kill = {
		.time_ns = entry->time_ns, .limit_bytes = entry->as.OOM_KILL.limit, .pid = entry->as.OOM_KILL.pid};

	if (entry->data_count > 0 && entry->data[0].size > 0)
		memcpy(kill.name, entry->data[0].data, MIN(entry->data[0].size, sizeof(kill.name) - 1));
	return kill;
}

struct oom_kill_text oom_kill_text(const struct oom_kill *kill)
{
	struct oom_kill_text said;

	snprintf(said.text, sizeof(said.text), "the OOM killer ended %s/%u%s%s", kill->name, kill->pid,
		 kill->limit_bytes ? " at its cgroup's memory limit of " : "",
		 kill->limit_bytes ? format_size(kill->limit_bytes).text : "");
	return said;
}
