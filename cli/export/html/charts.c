#include "cli/export/html/charts.h"

#include "cli/diagnosis/diagnosis.h"

struct point {
	bool is_set;
	uint64_t time_ns;
	struct args_of_PROCESS_RESOURCES has;
};

struct chart {
	uint32_t process_index, pid;
	char name[NAME_BYTES];
	uint64_t memory_limit, descriptor_limit;
	struct point points[CHART_POINTS]; /* of the readings in each equal part of the window, the largest */
};

struct charts {
	struct span window;
	size_t candidates;
	VEC(struct chart) shown;
};

static uint64_t memory_of(const struct args_of_PROCESS_RESOURCES *has)
{
	return has->anonymous + has->file + has->shared + has->swapped;
}

/* Against `usual` too, so that a change from nearly nothing does not count as a large one. */
static double relative_change(uint64_t first, uint64_t last, uint64_t usual)
{
	return (double)(MAX(first, last) - MIN(first, last)) / ((double)MIN(first, last) + (double)usual);
}

static double change_of(const struct process *process)
{
	const struct args_of_PROCESS_RESOURCES *first = &process->counters.resources.first;
	const struct args_of_PROCESS_RESOURCES *last = &process->counters.resources.last;

	return relative_change(memory_of(first), memory_of(last), 16 * MIB) +
	       relative_change(first->mappings, last->mappings, 256) +
	       relative_change(first->descriptors, last->descriptors, 64) +
	       relative_change(first->threads, last->threads, 16);
}

static int most_changed_first(const void *left, const void *right)
{
	const struct process *a = *(const struct process *const *)left, *b = *(const struct process *const *)right;

	return COMPARE(change_of(b), change_of(a)) ?: COMPARE(a->index, b->index);
}

static void add_reading(void *context, const struct process *process)
{
	struct charts *charts = context;
	const struct args_of_PROCESS_RESOURCES *has = &process->counters.resources.last;
	uint64_t time_ns = process->counters.resources.last_ns;

	if (!process->counters.resources.known || time_ns < charts->window.begin_ns)
		return;
	size_t at = MIN((time_ns - charts->window.begin_ns) / (span_ns(&charts->window) / CHART_POINTS + 1),
			CHART_POINTS - 1);

	VEC_FOREACH(chart, &charts->shown)
		if (chart->process_index == process->index && memory_of(has) >= memory_of(&chart->points[at].has))
			chart->points[at] = (struct point){.is_set = true, .time_ns = time_ns, .has = *has};
}

/* The lowest of its cgroups' limits, or 0. */
static uint64_t memory_limit_of(const struct process *process)
{
	uint64_t lowest = 0;

	for (const struct cgroup *cgroup = process->counters.memory_cgroup; cgroup; cgroup = cgroup->above)
		if (cgroup->memory.last.limit && (!lowest || cgroup->memory.last.limit < lowest))
			lowest = cgroup->memory.last.limit;
	return lowest;
}

static bool has_readings(const struct process *process, struct span window)
{
	return !process->peer_of && process->counters.resources.known &&
	       process->counters.resources.last_ns >= window.begin_ns &&
	       COUNTER_SPAN_NS(&process->counters.resources) > 0;
}

static void show(struct charts *charts, const struct process *process)
{
	struct chart chart = {.process_index = process->index,
			      .pid = process->pid,
			      .memory_limit = memory_limit_of(process),
			      .descriptor_limit = process->counters.resources.last.descriptor_limit};

	VEC_FOREACH(other, &charts->shown)
		if (other->process_index == process->index)
			return;
	memcpy(chart.name, process->name, sizeof(chart.name));
	if (charts->shown.count < CHART_PROCESSES && has_readings(process, charts->window))
		vec_push(&charts->shown, chart);
}

struct charts *charts_new(const struct report *summary, struct span window)
{
	struct charts *charts = xcalloc(1, sizeof(*charts));
	VEC(const struct process *) all = {};
	const struct process *process;

	charts->window = window;
	VEC_FOREACH(finding, &summary_diagnosis(summary)->findings)
		if (finding_is_growth(finding) && finding->thread)
			show(charts, finding->thread->process);
	for (size_t i = 0; (process = model_process_at(summary->input->model, i)); i++)
		if (has_readings(process, window))
			vec_push(&all, process);
	vec_sort(&all, most_changed_first);
	charts->candidates = all.count;
	for (size_t i = 0; i < MIN(all.count, CHART_PROCESSES); i++)
		show(charts, all.items[i]);
	vec_free(&all);
	return charts;
}

void charts_observe(struct charts *charts, struct model *again)
{
	static const struct observer filler = {.process_counters = add_reading};

	model_observe(again, &filler, charts);
}

void charts_free(struct charts *charts)
{
	if (!charts)
		return;
	vec_free(&charts->shown);
	free(charts);
}

static void write_point(struct json *json, const struct point *point)
{
	json_begin_object(json, NULL);
	json_uint(json, "time_ns", point->time_ns);
	json_uint(json, "anonymous", point->has.anonymous);
	json_uint(json, "shared", point->has.shared);
	json_uint(json, "file", point->has.file);
	json_uint(json, "swapped", point->has.swapped);
	json_uint(json, "mappings", point->has.mappings);
	json_uint(json, "descriptors", point->has.descriptors);
	json_uint(json, "threads", point->has.threads);
	json_end_object(json);
}

static void write_chart(struct json *json, const struct chart *chart)
{
	_free_ char *name = xasprintf("%s/%u", chart->name, chart->pid);

	json_begin_object(json, NULL);
	json_text(json, "name", name);
	json_uint(json, "pid", chart->pid);
	json_uint(json, "memory_limit", chart->memory_limit);
	json_uint(json, "descriptor_limit", chart->descriptor_limit);
	json_begin_array(json, "points");
	for (size_t i = 0; i < CHART_POINTS; i++)
		if (chart->points[i].is_set)
			write_point(json, &chart->points[i]);
	json_end_array(json);
	json_end_object(json);
}

void charts_write(const struct charts *charts, struct json *json)
{
	json_uint(json, "processes", charts->candidates);
	json_begin_array(json, "charts");
	VEC_FOREACH(chart, &charts->shown)
		write_chart(json, chart);
	json_end_array(json);
}
