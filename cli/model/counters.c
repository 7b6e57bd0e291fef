#include "cli/model/internal.h"

/* Until the window begins, each reading is the first. */
#define TAKE_READING(model, readings, entry, type)                                                           \
	do {                                                                                                 \
		if ((entry)->time_ns < (model)->from_ns || !((readings)->known || (readings)->from_birth)) { \
			(readings)->first = (entry)->as.type;                                                \
			(readings)->first_ns = (entry)->time_ns;                                             \
		}                                                                                            \
		(readings)->last = (entry)->as.type;                                                         \
		(readings)->last_ns = MAX((entry)->time_ns, (readings)->first_ns);                           \
		(readings)->known = true;                                                                    \
	} while (0)

void counters_process_born(const struct model *model, struct process *process)
{
	process->counters.usage.from_birth = true;
	process->counters.usage.first_ns = process->counters.usage.last_ns = model->at_ns;
}

void counters_thread_born(const struct model *model, struct thread *thread)
{
	thread->counters.usage.from_birth = true;
	thread->counters.usage.first_ns = thread->counters.usage.last_ns = model->at_ns;
}

static struct cgroup *find_cgroup(const struct model *model, uint64_t id)
{
	struct cgroup **cgroup = map_get(&model->cgroups, id);

	return cgroup ? *cgroup : NULL;
}

static bool is_within(const struct cgroup *inner, const struct cgroup *outer)
{
	while (inner && inner != outer)
		inner = inner->above;
	return inner != NULL;
}

static void add_cgroup(struct model *model, const struct entry *entry)
{
	uint64_t id = entry->as.CGROUP_CPU.id; /* CGROUP_MEMORY begins with the same two arguments */
	struct cgroup *cgroup = find_cgroup(model, id);

	if (!id)
		return;
	if (!cgroup) {
		cgroup = xcalloc(1, sizeof(*cgroup));
		cgroup->path = entry->data_count ? xstrndup(entry->data[0].data, entry->data[0].size) : xstrdup("");
		*(struct cgroup **)map_put(&model->cgroups, id, NULL) = cgroup;
	}
	const struct cgroup *above = find_cgroup(model, entry->as.CGROUP_CPU.above);

	/* A damaged capture must not make a loop. */
	cgroup->above = is_within(above, cgroup) ? NULL : above;
	if (entry->type == EV_CGROUP_CPU)
		TAKE_READING(model, &cgroup->cpu, entry, CGROUP_CPU);
	else
		TAKE_READING(model, &cgroup->memory, entry, CGROUP_MEMORY);
	if (entry->time_ns >= model->from_ns)
		NOTIFY(model, cgroup_counters, cgroup);
}

/* A reading is PROCESS_RESOURCES, unless the process has ended, and then PROCESS_COUNTERS. */
static void add_process(struct model *model, const struct entry *entry)
{
	struct process_record *record = processes_find(model, entry->as.PROCESS_COUNTERS.pid);

	if (!record)
		return;
	struct process_counters *counters = &record->process.counters;

	if (entry->type == EV_MEMORY_LAYOUT)
		return;
	if (entry->type == EV_PROCESS_RESOURCES) {
		TAKE_READING(model, &counters->resources, entry, PROCESS_RESOURCES);
		counters->cpu_cgroup = find_cgroup(model, entry->as.PROCESS_RESOURCES.cpu_cgroup);
		counters->memory_cgroup = find_cgroup(model, entry->as.PROCESS_RESOURCES.memory_cgroup);
		return;
	}
	TAKE_READING(model, &counters->usage, entry, PROCESS_COUNTERS);
	if (entry->time_ns >= model->from_ns)
		NOTIFY(model, process_counters, &record->process);
}

static const struct thread *add_thread(struct model *model, const struct entry *entry)
{
	struct thread_record *record = threads_find(model, entry->tid);

	if (!record)
		return NULL;
	TAKE_READING(model, &record->thread.counters.usage, entry, THREAD_COUNTERS);
	if (entry->time_ns >= model->from_ns)
		NOTIFY(model, thread_counters, &record->thread);
	return &record->thread;
}

const struct thread *counters_add(struct model *model, const struct entry *entry)
{
	if (entry->type == EV_THREAD_COUNTERS)
		return add_thread(model, entry);
	if (entry->type == EV_CGROUP_CPU || entry->type == EV_CGROUP_MEMORY)
		add_cgroup(model, entry);
	else
		add_process(model, entry);
	return NULL;
}

void counters_free(struct model *model)
{
	MAP_FOREACH(struct cgroup *, cgroup, &model->cgroups) {
		free((char *)(*cgroup)->path);
		free(*cgroup);
	}
	map_free(&model->cgroups);
}
