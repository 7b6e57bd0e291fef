#include "cli/report/lock_table.h"

#include "cli/diagnosis/frames.h"
#include "cli/model/known_frames.h"
#include "cli/report/packing.h"

static void pack_lock(struct packer *packer, void *row, void *model)
{
	struct lock *lock = row;

	pack_object(packer, model, &lock->object);
	if (lock->object) {
		lock->pid = lock->object->process->pid;
	} else {
		PACK(packer, lock->pid);
		PACK_POINTER(packer, lock->name);
	}
	PACK_POINTER(packer, lock->kind);
	PACK(packer, lock->is_idle);
	pack_histogram(packer, &lock->holds);
	PACK(packer, lock->longest_hold_site);
	if (packer_number(packer, lock->calls != NULL)) {
		lock->calls = lock->calls ?: xcalloc(1, sizeof(*lock->calls));
		pack_estimate(packer, lock->calls);
		PACK(packer, lock->called_kind);
		PACK(packer, lock->call_site);
	}
	if (!packer_number(packer, lock->contention != NULL))
		return;
	struct contention *contention = lock->contention ?: xcalloc(1, sizeof(*contention));

	lock->contention = contention;
	pack_histogram(packer, &contention->waits);
	pack_estimate(packer, &contention->time);
	pack_estimate(packer, &contention->count);
	pack_ledger(packer, &contention->waiters);
	PACK(packer, contention->wakeup_ns);
	pack_shares(packer, model, &contention->unsettled);
}

static void free_lock(void *row)
{
	struct lock *lock = row;
	struct contention *contention = lock->contention;

	if (contention) {
		histogram_free(&contention->waits);
		ledger_free(&contention->waiters);
		shares_free(&contention->unsettled);
		share_list_free(&contention->shares);
	}
	histogram_free(&lock->holds);
	free(contention);
	free(lock->calls);
}

static const struct row_type lock_type = {
	.size = sizeof(struct lock), .most_open = 1024, .rank_keys = 3, .pack = pack_lock, .free = free_lock};

/* `id` is a lock's number plus one. The lock holds until the next call. */
static struct lock *open_lock(struct lock_table *table, uint32_t id)
{
	row_store_trim(&table->locks);
	return row_store_open(&table->locks, id - 1);
}

static struct lock *get_lock(struct lock_table *table, const struct object *object)
{
	object = object->merged_into ?: object;
	while (table->by_object.count <= object->index)
		vec_push(&table->by_object, 0);
	uint32_t *id = &table->by_object.items[object->index];

	*id = *id ?: row_store_count(&table->locks) + 1;
	struct lock *lock = open_lock(table, *id);

	lock->object = object;
	lock->pid = object->process->pid;
	return lock;
}

/* "LWLock in XLogFlush" */
static char *name_by_stack(const struct report *report, const struct doing *doing)
{
	struct stack_names frames = site_frames(report, doing->stack);
	uint32_t caller = known_frames_on_top(frames) + doing->known->parks;

	if (stack_lead(frames) > caller && frames.details[stack_lead(frames)]->has_symbol)
		caller = stack_lead(frames);
	while (caller < frames.count && !frames.details[caller]->has_symbol)
		caller++;
	if (caller >= frames.count)
		return xstrdup(doing->known->name);
	return xasprintf("%s in %s", doing->known->name, frames.details[caller]->brief);
}

static const char *kind_of_other(const struct doing *doing)
{
	if (doing->known)
		return doing->known->name;
	if (doing->resource && doing->resource->kind == RESOURCE_SYSV_SEMAPHORE)
		return "sysv-semaphore";
	return doing->resource && doing->resource->kind == RESOURCE_KERNEL_LOCK ? "kernel-lock" : "file-lock";
}

static struct lock *get_other_lock(struct lock_table *table, const struct doing *doing)
{
	uint32_t id = id_map_get(&table->by_stack, doing_hash(0, doing));

	if (id)
		return open_lock(table, id);
	_free_ char *name = doing->known && !doing->resource ? name_by_stack(table->report, doing)
							     : doing_object(table->report, doing);

	id = id_map_intern(&table->others, hash_text(doing->resource ? doing->resource->index + 1 : 0, name),
			   row_store_count(&table->locks) + 1);
	id_map_set(&table->by_stack, doing_hash(0, doing), id);
	struct lock *lock = open_lock(table, id);

	if (!lock->name) {
		lock->pid = doing->thread->process->pid;
		lock->name = name;
		lock->kind = kind_of_other(doing);
		vec_push(&table->names, TAKE_PTR(name));
	}
	return lock;
}

static struct lock *lock_of_wait(struct lock_table *table, const struct wait *wait)
{
	bool contends = wait->doing.class == WAIT_LOCK;

	if (contends && !wait->doing.cause.object)
		return get_other_lock(table, &wait->doing);
	struct lock *lock = get_lock(table, wait->lock_wait->object);

	lock->is_idle = !contends;
	if (contends && wait->doing.known)
		lock->kind = wait->doing.known->name;
	return lock;
}

static void add_wait(struct lock_table *table, const struct wait *wait, uint32_t site)
{
	uint64_t length_ns = wait_lock_ns(wait), ns = length_ns * wait->weight;
	struct lock *lock = lock_of_wait(table, wait);

	if (!lock->contention)
		lock->contention = xcalloc(1, sizeof(*lock->contention));
	struct contention *contention = lock->contention;

	estimate_add(&contention->time, (double)length_ns, wait->weight);
	estimate_add(&contention->count, 1, wait->weight);
	histogram_add_weighted(&contention->waits, length_ns, wait->weight);
	ledger_add(&contention->waiters, &(struct ledger_key){.site = site}, ns, wait->weight);
	contention->wakeup_ns += ns - MIN(ns, span_ns(&wait->span) * wait->weight);
	wait_graph_explain(report_wait_graph(table->report), wait, &contention->unsettled);
	table->is_thinned |= contention->unsettled.is_thinned;
}

static void on_wait(void *context, const struct wait *wait)
{
	struct lock_table *table = context;
	uint64_t length_ns = wait_lock_ns(wait), ns = length_ns * wait->weight;

	if (!report_wants(table->report, wait->doing.thread))
		return;
	if (!wait_is_for_lock(wait, table->report->input->options->idle)) {
		if (wait->lock_wait)
			table->idle_ns[wait->lock_wait->kind] += ns;
		return;
	}
	uint32_t site = report_site(table->report, wait->doing.stack, 0);

	table->wait_ns += ns;
	table->waits++;
	table->partial += wait->span.flags != 0;
	estimate_add(&table->time, (double)length_ns, wait->weight);
	if (!table->report->input->findings_only)
		add_wait(table, wait, site);
}

static void on_hold(void *context, const struct hold *hold)
{
	struct lock_table *table = context;

	if (!report_wants(table->report, hold->thread))
		return;
	struct lock *lock = get_lock(table, hold->object);

	if (span_ns(&hold->span) >= lock->holds.max)
		lock->longest_hold_site = report_site(table->report, hold->stack, hold->location);
	histogram_add(&lock->holds, span_ns(&hold->span));
}

/* LOCK_FUTEX if the entry is no call that takes a lock. */
static enum lock_kind kind_taken_by(const struct entry *entry)
{
	switch (entry->type) {
	case EV_BEFORE_PTHREAD_MUTEX_LOCK:
	case EV_BEFORE_PTHREAD_MUTEX_TRYLOCK:
	case EV_BEFORE_PTHREAD_MUTEX_TIMEDLOCK:
		return LOCK_MUTEX;
	case EV_BEFORE_PTHREAD_RWLOCK_RDLOCK:
	case EV_BEFORE_PTHREAD_RWLOCK_WRLOCK:
		return LOCK_RWLOCK;
	default:
		return LOCK_FUTEX;
	}
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct lock_table *table = context;
	const struct report_input *input = table->report->input;
	enum lock_kind kind = kind_taken_by(entry);

	if (kind == LOCK_FUTEX || !thread || !report_wants(table->report, thread))
		return;
	struct lock *lock =
		get_lock(table, model_object(input->model, thread, entry->as.BEFORE_PTHREAD_MUTEX_LOCK.mutex));
	const struct burst *burst = model_burst_of(input->model, entry);
	double weight = (double)coverage_entry_weight(input->summary->coverage, entry);

	if (!lock->calls) {
		lock->calls = xcalloc(1, sizeof(*lock->calls));
		lock->called_kind = kind;
		lock->call_site = report_site(table->report, entry->stack, entry->location);
	}
	estimate_add_call(lock->calls, 1, weight, burst, thread->tid);
	estimate_add_call(&table->calls, 1, weight, burst, thread->tid);
}

static uint64_t needs_since(void *context)
{
	return ((const struct lock_table *)context)->report->input->options->idle ? 0 : UINT64_MAX;
}

void lock_table_start(struct lock_table *table, struct report *report)
{
	static const struct observer observer = {
		.hold = on_hold, .entry = on_entry, .entry_zones = ZONE_BIT(ZONE_PTHREAD)};
	static const struct wait_observer wait_observer = {.wait = on_wait, .needs_since = needs_since};

	table->report = report;
	table->locks = (struct row_store){.type = &lock_type, .context = report->input->model};
	if (!report->input->findings_only)
		model_observe(report->input->model, &observer, table);
	wait_graph_observe(report_wait_graph(report), &wait_observer, table);
}

void lock_settle(const struct report *report, struct lock *lock)
{
	struct contention *contention = lock->contention;

	if (!contention || contention->unsettled.items.count == 0)
		return;
	contention->shares = report_shares(report, &contention->unsettled);
	shares_free(&contention->unsettled);
}

void lock_table_free(struct lock_table *table)
{
	VEC_FOREACH(name, &table->names)
		free(*name);
	vec_free(&table->names);
	vec_free(&table->by_object);
	row_store_free(&table->locks);
	id_map_free(&table->others);
	id_map_free(&table->by_stack);
}
