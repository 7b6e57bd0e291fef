#include "cli/report/goroutine_table.h"

#define MAX_KEPT_COUNTS 256
/* A smaller rise is no growth. */
#define LEAST_RISE 8
/* A damaged capture must not make the sums wrap. */
#define MAX_COUNT (UINT64_C(1) << 28)
#define MAX_PERIOD_NS (60 * NS_PER_SEC)

static const struct process *wanted_process(const struct goroutine_table *table, uint64_t pid)
{
	const struct report *report = table->report;
	const struct process *process = model_end_process(report->input->model, &(struct other_end){.pid = pid});

	return process && report_is_about(report, process) && report->input->options->filter.tids.count == 0 ? process
													     : NULL;
}

static void halve(uint64_t *items, size_t *count)
{
	*count = (*count + 1) / 2;
	for (size_t i = 0; i < *count; i++)
		items[i] = items[2 * i];
}

static void thin_out(struct goroutine_table *table, struct go_process *known)
{
	known->kept_one_in *= 2;
	halve(known->times_ns.items, &known->times_ns.count);
	VEC_FOREACH(group, &table->groups)
		if (group->process == known)
			halve(group->counts.items, &group->counts.count);
}

static void add_snapshot(struct goroutine_table *table, const struct entry *entry)
{
	const struct process *process = wanted_process(table, entry->as.GOROUTINE_SNAPSHOT.pid);

	if (!process)
		return;
	struct go_process **slot = map_put(&table->processes, process->index, NULL);
	struct go_process *known = *slot = *slot ?: xcalloc(1, sizeof(**slot));

	known->process = process;
	known->kept_one_in = known->kept_one_in ?: 1;
	if (known->times_ns.count == MAX_KEPT_COUNTS)
		thin_out(table, known);
	known->keeps_latest = known->snapshots++ % known->kept_one_in == 0;
	if (known->keeps_latest)
		vec_push(&known->times_ns, model_now(table->report->input->model));
	known->period_ns = MIN(entry->as.GOROUTINE_SNAPSHOT.stands_for, MAX_PERIOD_NS);
	known->ns += known->period_ns;
	known->slots = entry->as.GOROUTINE_SNAPSHOT.slots;
	known->read = entry->as.GOROUTINE_SNAPSHOT.read;
	known->last = 0;
}

static char *text_of(const struct entry *entry, unsigned index)
{
	return index < entry->data_count && entry->data[index].size > 0
		       ? xstrndup(entry->data[index].data, entry->data[index].size)
		       : NULL;
}

static uint32_t group_of(struct goroutine_table *table, struct go_process *known, const struct entry *entry)
{
	_free_ char *state = text_of(entry, 0) ?: xstrdup("unknown");
	uint32_t site = report_site(table->report, entry->stack, 0);
	uint32_t creator = report_site(table->report, 0, entry->location);
	uint64_t key = hash_text(hash_mix(hash_mix(0, known->process->index), (uint64_t)site << 32 | creator), state);
	bool added;
	uint32_t *index = map_put(&table->group_indices, key, &added);

	if (!added)
		return *index;
	vec_push(&table->groups, (struct goroutine_group){
					 .process = known, .site = site, .creator = creator, .state = TAKE_PTR(state)});
	return *index = table->groups.count - 1;
}

static struct go_mutex *mutex_at(struct goroutine_table *table, struct go_process *known, uint64_t address)
{
	struct go_mutex *mutex = map_put(&table->mutexes, hash_mix(hash_mix(0, known->process->index), address), NULL);

	mutex->process = known;
	mutex->address = address;
	return mutex;
}

static void count_in(struct goroutine_group *group, const struct entry *entry, uint64_t count)
{
	struct go_process *known = group->process;

	if (group->snapshot != known->snapshots)
		group->last = group->last_seen = group->stack_bytes = 0;
	group->snapshot = known->snapshots;
	group->ns += count * known->period_ns;
	group->last += count;
	group->last_seen += MIN(entry->as.GOROUTINES.seen, count);
	group->stack_bytes += entry->as.GOROUTINES.stack_bytes;
	known->last += count;
	if (known->snapshots == 1) {
		group->first = group->last;
		group->first_seen = group->last_seen;
		known->first = known->last;
	}
	if (!known->keeps_latest)
		return;
	while (group->counts.count < known->times_ns.count)
		vec_push(&group->counts, 0);
	group->counts.items[group->counts.count - 1] = group->last;
}

static void add_goroutines(struct goroutine_table *table, const struct entry *entry)
{
	const struct args_of_GOROUTINES *args = &entry->as.GOROUTINES;
	const struct process *process = wanted_process(table, args->pid);
	struct go_process **slot = process ? map_get(&table->processes, process->index) : NULL;

	if (!slot)
		return;
	struct go_process *known = *slot;
	struct ledger_key key = {.other = group_of(table, known, entry)};
	struct goroutine_group *group = &table->groups.items[key.other];
	uint64_t count = MIN(args->count, MAX_COUNT);

	count_in(group, entry, count);
	group->waits_for_mutex |= args->mutex != 0;
	group->holds_mutex |= args->holds != 0;
	if (args->holds)
		ledger_add(&mutex_at(table, known, args->holds)->holders, &key, known->period_ns, 1);
	if (!args->mutex)
		return;
	struct go_mutex *mutex = mutex_at(table, known, args->mutex);

	ledger_add(&mutex->waiters, &key, count * known->period_ns, args->seen);
	mutex->name = mutex->name ?: text_of(entry, 1);
	mutex->snapshots += mutex->snapshot != known->snapshots;
	mutex->snapshot = known->snapshots;
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	(void)thread;
	if (entry->type == EV_GOROUTINE_SNAPSHOT)
		add_snapshot(context, entry);
	else if (entry->type == EV_GOROUTINES)
		add_goroutines(context, entry);
}

void goroutine_table_start(struct goroutine_table *table, struct report *report)
{
	static const struct observer observer = {.entry = on_entry, .entry_zones = ZONE_BIT(ZONE_LOCKWAIT)};

	table->report = report;
	table->processes = MAP_OF(struct go_process *);
	table->group_indices = MAP_OF(uint32_t);
	table->mutexes = MAP_OF(struct go_mutex);
	model_observe(report->input->model, &observer, table);
}

void goroutine_table_conclude(struct goroutine_table *table)
{
	VEC_FOREACH(group, &table->groups) {
		const struct go_process *known = group->process;
		trend_series series = {0};

		if (group->snapshot != known->snapshots)
			group->last = group->last_seen = group->stack_bytes = 0;
		for (size_t i = 0; i < known->times_ns.count; i++)
			vec_push(&series,
				 (struct trend_point){.time_ns = known->times_ns.items[i],
						      .value = i < group->counts.count ? group->counts.items[i] : 0});
		group->trend = trend_of(&series, LEAST_RISE);
		vec_free(&series);
	}
}

void goroutine_table_free(struct goroutine_table *table)
{
	MAP_FOREACH(struct go_process *, known, &table->processes) {
		vec_free(&(*known)->times_ns);
		free(*known);
	}
	VEC_FOREACH(group, &table->groups) {
		free(group->state);
		vec_free(&group->counts);
	}
	MAP_FOREACH(struct go_mutex, mutex, &table->mutexes) {
		free(mutex->name);
		ledger_free(&mutex->waiters);
		ledger_free(&mutex->holders);
	}
	map_free(&table->processes);
	vec_free(&table->groups);
	map_free(&table->group_indices);
	map_free(&table->mutexes);
}

void goroutines_note_unseen(struct report *report)
{
	if (report->input->summary->counts[EV_GOROUTINE_SNAPSHOT] > 0)
		report_note(report, "A goroutine that waits for a sync.Mutex or a channel blocks no thread, and is not "
				    "seen here. report goroutines shows those.");
}

char *goroutine_group_text(const struct report *report, const struct goroutine_group *group, uint32_t limit)
{
	struct stack_names names = site_frames(report, group->site);
	uint32_t first = 0;

	if (names.count == 0 || report->input->options->full || names.details[stack_lead(names)]->role != ROLE_STANDARD)
		return site_text(report, group->site, SITE_WITHOUT_LIBC, limit);
	/* With no code of the program's own, as in a server's idle connections, the outer frames tell most. */
	uint32_t end = names.count - streq(names.details[names.count - 1]->function, "runtime.goexit");

	if (limit && end > limit)
		first = end - limit;
	return stack_view_text(names, (struct stack_view){.first = first, .end = MAX(end, 1), .limit = limit});
}

char *goroutine_creator_text(const struct report *report, const struct goroutine_group *group)
{
	struct stack_names names = site_frames(report, group->creator);

	/* The runtime starts the main goroutine. */
	return names.count > 0 && !streq(names.details[0]->function, "runtime.newproc") &&
			       !streq(names.details[0]->function, "runtime.rt0_go")
		       ? frame_text(names.details[0])
		       : NULL;
}
