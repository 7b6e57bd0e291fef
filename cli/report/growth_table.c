#include "cli/report/growth_table.h"

#include "cli/diagnosis/frames.h"

#define MIN_STEADY_SAMPLES 4
#define FEW_SAMPLES 16
#define MIN_EARLY_SHARE 0.15
#define MAX_FORECAST_NS (UINT64_C(3650) * 86400 * NS_PER_SEC)
#define MIN_WITNESSED_SHARE 0.6
#define MAX_THREAD_STACKS 256

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct growth_table *table = context;

	if ((entry->type == EV_SYNC_THREAD || entry->type == EV_CPU_SAMPLE) && thread && entry->stack &&
	    table->thread_stacks.count < MAX_THREAD_STACKS)
		map_put(&table->thread_stacks, (uint64_t)thread->process->index << 32 | entry->stack, NULL);
	if (entry->type != EV_PROCESS_RESOURCES && entry->type != EV_MEMORY_LAYOUT)
		return;
	/* Both begin with the pid. */
	const struct process *process =
		model_end_process(table->model, &(struct other_end){.pid = entry->as.PROCESS_RESOURCES.pid});

	if (!process)
		return;
	while (table->footprints.count <= process->index)
		vec_push(&table->footprints, (struct footprint){0});
	footprint_add(&table->footprints.items[process->index], process, entry);
}

void growth_table_want(struct report *report)
{
	static const struct observer observer = {.entry = on_entry,
						 .entry_zones = ZONE_BIT(ZONE_COUNTERS) | ZONE_BIT(ZONE_PROCESS) |
								ZONE_BIT(ZONE_PROFILE)};
	struct model *model = report->input->model;

	if (report->input->growth_table)
		return;
	struct growth_table *table = xcalloc(1, sizeof(*table));

	table->model = model;
	table->thread_stacks = MAP_OF(bool);
	table->origins = origins_new(model);
	table->leaks = leaks_new(model);
	model_observe(model, &observer, table);
	report->input->growth_table = table;
}

void growth_table_free(struct growth_table *table)
{
	if (!table)
		return;
	VEC_FOREACH(footprint, &table->footprints)
		footprint_free(footprint);
	vec_free(&table->footprints);
	vec_free(&table->makers);
	map_free(&table->thread_stacks);
	origins_free(table->origins);
	leaks_free(table->leaks);
	free(table);
}

const struct footprint *growth_footprint(const struct growth_table *table, const struct process *process)
{
	if (process->index >= table->footprints.count || table->footprints.items[process->index].readings.count == 0)
		return NULL;
	return &table->footprints.items[process->index];
}

bool growth_is_rising(const struct growth_table *table, const struct process *process, enum gauge gauge)
{
	const struct footprint *footprint = growth_footprint(table, process);

	return footprint && footprint->trends[gauge].shape == TREND_GROWING;
}

bool maker_is_steady(const struct maker *maker)
{
	if (maker->samples < MIN_STEADY_SAMPLES || maker->kept_early < MIN_EARLY_SHARE * maker->kept)
		return false;
	/* A small sample may happen to have few from the second half. */
	return maker->kept_early <= (1 - MIN_EARLY_SHARE) * maker->kept ||
	       (!maker->is_exact && maker->samples < FEW_SAMPLES && maker->kept_early < maker->kept);
}

enum gauge maker_gauge(const struct maker *maker)
{
	static const enum gauge gauges[MAKER_KIND_COUNT] = {[MAKER_HEAP] = GAUGE_MEMORY,
							    [MAKER_MAPPINGS] = GAUGE_MAPPED,
							    [MAKER_PAGES] = GAUGE_MEMORY,
							    [MAKER_DESCRIPTORS] = GAUGE_DESCRIPTORS,
							    [MAKER_THREADS] = GAUGE_THREADS};

	if (maker->kind == MAKER_PAGES && maker->type != MEMORY_ANONYMOUS)
		return maker->type == MEMORY_FILE ? GAUGE_FILES : GAUGE_SHARED;
	return gauges[maker->kind];
}

bool maker_is_own_mapping(const struct maker *maker)
{
	return maker->kind == MAKER_MAPPINGS && maker->type != MEMORY_STACK && !maker->manager;
}

/* Stacks that differ only inside the libraries on top are one maker, if it is the same manager that they are in. */
static uint64_t key_of(const struct report *report, const struct maker *maker)
{
	struct stack_names names = site_frames(report, maker->site);
	uint64_t key = hash_mix(hash_mix(maker->kind, 0), maker->type);

	if (maker->kind == MAKER_MAPPINGS && maker->manager)
		key = hash_text(key, maker->manager->name);
	for (uint32_t i = names.count ? stack_lead(names) : 0; i < names.count; i++)
		key = hash_text(key, names.details[i]->label);
	return key;
}

static void add_maker(struct growth_table *table, const struct report *report, struct map *known,
		      const struct maker *more)
{
	bool is_new;
	size_t *index = map_put(known, key_of(report, more), &is_new);

	if (is_new) {
		*index = table->makers.count;
		vec_push(&table->makers, *more);
		return;
	}
	struct maker *maker = &table->makers.items[*index];

	maker->made += more->made;
	maker->kept += more->kept;
	maker->per_second += more->per_second;
	maker->kept_early += more->kept_early;
	maker->unjoined += more->unjoined;
	maker->samples += more->samples;
	maker->is_exact &= more->is_exact;
}

/* When mappings stop being watched, those that were there may go unseen. They are believed to have stayed if the
 * kernel's count shows the address space growing at that rate until the end. */
static void keep_unwatched(const struct footprint *footprint, const struct growth_origin *origin, uint64_t watched_ns,
			   struct maker *maker)
{
	const struct growth_point *first = origin->history.items, *last = first + origin->history.count - 1;
	double kept = origin->net + origin->unwatched, per_second = kept * NS_PER_SEC / (double)MAX(watched_ns, 1);

	if (!footprint || origin->unwatched <= origin->net ||
	    footprint->trends[GAUGE_MAPPED].per_second < MIN_WITNESSED_SHARE * per_second)
		return;
	maker->kept = kept;
	maker->per_second = per_second;
	maker->samples = origin->history.count;
	/* What comes and goes has as much half-way through as it has at any time after. */
	maker->kept_early = kept;
	for (const struct growth_point *point = last; point >= first; point--) {
		if (point->time_ns < first->time_ns / 2 + last->time_ns / 2)
			break;
		maker->kept_early = MIN(maker->kept_early, point->made - point->released);
	}
}

/* An estimate is cut to what the kernel's count of a growing level rose by. That count lacks unjoined threads. */
static void cut_to_rise(const struct footprint *footprint, struct maker *maker)
{
	const struct trend *trend = &footprint->trends[maker_gauge(maker)];
	double rise = (double)trend->last - (double)trend->first;

	if (trend->shape != TREND_GROWING || maker->unjoined > 0 || rise <= 0 || maker->kept <= rise)
		return;
	maker->per_second *= rise / maker->kept;
	maker->kept_early *= rise / maker->kept;
	maker->made = MAX(maker->made - (maker->kept - rise), rise);
	maker->kept = rise;
}

static struct maker maker_of(const struct growth_table *table, const struct report *report, enum maker_kind kind,
			     const struct growth_origin *origin)
{
	const struct footprint *footprint = growth_footprint(table, origin->process);
	uint64_t from_ns = origin->history.items[0].time_ns, to_ns = report_window(report).end_ns;
	uint64_t span_ns = origins_watch(table->origins, origin->kind).watched_ns;

	if (footprint && origin->process->exited) {
		to_ns = footprint->readings.items[footprint->readings.count - 1].time_ns;
		span_ns = MIN(span_ns, to_ns - MIN(to_ns, from_ns));
	}
	struct maker maker = {
		.kind = kind,
		.site = report_site(report, origin->stack, origin->location),
		.type = origin->type,
		.process = origin->process,
		.made = origin->made,
		.kept = origin->net,
		.per_second = span_ns ? origin->net * NS_PER_SEC / (double)span_ns : 0,
		.kept_early = origin_kept(origin, 0, from_ns / 2 + to_ns / 2),
		.unjoined = origin->unjoined,
		.samples = origin->items.count,
		.is_exact = origin->is_exact,
		.origin = origin,
	};

	if (kind == MAKER_MAPPINGS)
		keep_unwatched(footprint, origin, span_ns, &maker);
	else if (footprint && !origin->is_exact)
		cut_to_rise(footprint, &maker);
	if ((kind == MAKER_MAPPINGS || kind == MAKER_PAGES) &&
	    (origin->type == MEMORY_ANONYMOUS || origin->type == MEMORY_BREAK))
		maker.manager = manager_of_site(report, maker.site);
	return maker;
}

/* The origins come with the largest first, so a maker keeps the process and the subjects of that one. */
static void add_origins(struct growth_table *table, const struct report *report, struct map *known,
			enum growth_kind growth_kind, enum maker_kind kind)
{
	VEC_FOREACH(origin, origins_of(table->origins, growth_kind)) {
		if ((*origin)->history.count == 0 || !report_is_about(report, (*origin)->process))
			continue;
		struct maker maker = maker_of(table, report, kind, *origin);

		if (maker.kept > 0)
			add_maker(table, report, known, &maker);
	}
}

/* The leaks come with the worst verdict first. */
static void add_leaks(struct growth_table *table, const struct report *report, struct map *known)
{
	VEC_FOREACH(leak, leaks_listed(table->leaks)) {
		if (leak->verdict > LEAK_SUSPECT || !report_is_about(report, leak->process))
			continue;
		add_maker(table, report, known,
			  &(struct maker){
				  .kind = MAKER_HEAP,
				  .site = report_site(report, leak->stack, leak->location),
				  .type = leak->verdict,
				  .process = leak->process,
				  .kept = (double)leak->kept_bytes,
				  .per_second = (double)leak->kept_per_second,
				  .samples = leak->kept_blocks,
				  .is_exact = leak->is_exact,
				  .leak = leak,
			  });
	}
}

static int most_kept_first(const void *a, const void *b)
{
	const struct maker *x = a, *y = b;

	if (x->kind != y->kind)
		return COMPARE(x->kind, y->kind);
	if (x->kind == MAKER_HEAP && x->type != y->type)
		return COMPARE(x->type, y->type);
	return COMPARE(y->kept, x->kept) ?: COMPARE(x->site, y->site) ?: COMPARE(x->type, y->type);
}

static void find_makers(struct growth_table *table, const struct report *report)
{
	_cleanup_(map_free) struct map known = MAP_OF(size_t);
	size_t counts[MAKER_KIND_COUNT] = {0};

	add_leaks(table, report, &known);
	add_origins(table, report, &known, GROWTH_MAPPINGS, MAKER_MAPPINGS);
	add_origins(table, report, &known, GROWTH_PAGES, MAKER_PAGES);
	add_origins(table, report, &known, GROWTH_DESCRIPTORS, MAKER_DESCRIPTORS);
	add_origins(table, report, &known, GROWTH_THREADS, MAKER_THREADS);
	vec_sort(&table->makers, most_kept_first);
	VEC_FOREACH(maker, &table->makers)
		maker->rank = counts[maker->kind]++;
}

/* A runtime is preferred to an allocator, and that to plain malloc, which may be glibc's. */
static void prefer(const struct memory_manager **best, const struct memory_manager *manager)
{
	if (manager && manager != plain_malloc && (!*best || ((*best)->is_malloc && !manager->is_malloc)))
		*best = manager;
}

static const struct memory_manager *manager_of(const struct growth_table *table, const struct report *report,
					       const struct process *process)
{
	const struct memory_manager *best = manager_by_name(report->input->summary->allocator);

	VEC_FOREACH(maker, &table->makers)
		if (maker->process == process)
			prefer(&best, maker->manager);
	MAP_FOREACH(bool, seen, &table->thread_stacks)
		if (map_key(seen) >> 32 == process->index)
			prefer(&best, manager_of_site(report, report_site(report, (uint32_t)map_key(seen), 0)));
	return best;
}

/* An allocator other than glibc's has all its memory in mappings. The program's own mappings are set apart. */
static void move_to_other_allocator(const struct growth_table *table, struct footprint *footprint)
{
	double bytes = footprint->account.bytes[PART_MAPPINGS];

	VEC_FOREACH(maker, &table->makers)
		if (maker_is_own_mapping(maker) && maker->type == MEMORY_ANONYMOUS &&
		    maker->process == footprint->process)
			bytes -= maker->kept;
	account_move(&footprint->account, PART_MAPPINGS, PART_HEAP, bytes);
}

static void add_levels(struct growth_table *table, const struct footprint *footprint)
{
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		const struct trend *trend = &footprint->trends[gauge];
		struct growth_level *level = &table->levels[gauge];

		level->first += trend->first;
		level->last += trend->last;
		level->per_second += trend->per_second;
		level->shape = MAX(level->shape, trend->shape);
		if (trend->per_second > (level->fastest ? level->fastest->trends[gauge].per_second : 0))
			level->fastest = footprint;
	}
	table->process_count++;
	table->span_ns = MAX(table->span_ns, footprint->trends[GAUGE_MEMORY].span_ns);
}

static uint64_t time_to_reach(uint64_t used, uint64_t limit, double per_second)
{
	double ns = (double)(limit - MIN(limit, used)) / per_second * NS_PER_SEC;

	return ns < (double)MAX_FORECAST_NS ? MAX((uint64_t)ns, 1) : MAX_FORECAST_NS;
}

static void keep_nearer(struct growth_limit *nearest, struct growth_limit limit)
{
	if (limit.in_ns < MAX_FORECAST_NS && (!nearest->object || limit.latest_ns < nearest->latest_ns))
		*nearest = limit;
}

static bool is_in_cgroup(const struct process *process, const struct cgroup *wanted)
{
	const struct cgroup *cgroup = process->counters.memory_cgroup;

	while (cgroup && cgroup != wanted)
		cgroup = cgroup->above;
	return cgroup != NULL;
}

static void forecast_cgroup(struct growth_table *table, const struct cgroup *cgroup)
{
	struct growth_limit limit = {.object = cgroup->path,
				     .used = cgroup->memory.last.used,
				     .limit = cgroup->memory.last.limit ?: cgroup->memory.last.high};
	uint64_t anonymous = 0;
	double per_second = 0;

	FOOTPRINTS_FOREACH(footprint, table) {
		if (!is_in_cgroup(footprint->process, cgroup))
			continue;
		per_second += footprint->trends[GAUGE_MEMORY].per_second;
		anonymous += footprint->trends[GAUGE_MEMORY].last - footprint->trends[GAUGE_SWAPPED].last;
	}
	if (limit.limit == 0 || per_second <= 0)
		return;
	limit.in_ns = time_to_reach(limit.used, limit.limit, per_second);
	limit.latest_ns = time_to_reach(MIN(anonymous, limit.used), limit.limit, per_second);
	keep_nearer(&table->memory_limit, limit);
}

static void forecast(struct growth_table *table, const struct footprint *footprint)
{
	const struct trend *descriptors = &footprint->trends[GAUGE_DESCRIPTORS];
	struct growth_limit limit = {
		.object = footprint->process->name,
		.used = descriptors->last,
		.limit = footprint->readings.items[footprint->readings.count - 1].levels.descriptor_limit,
	};

	if (descriptors->per_second > 0 && limit.limit > 0) {
		limit.in_ns = limit.latest_ns = time_to_reach(limit.used, limit.limit, descriptors->per_second);
		keep_nearer(&table->descriptor_limit, limit);
	}
	if (footprint->trends[GAUGE_MEMORY].per_second <= 0)
		return;
	for (const struct cgroup *cgroup = footprint->process->counters.memory_cgroup; cgroup; cgroup = cgroup->above)
		forecast_cgroup(table, cgroup);
}

static bool is_of_interest(const struct report *report, const struct footprint *footprint)
{
	return footprint->readings.count >= 2 && report_is_about(report, footprint->process) &&
	       /* What comes and goes within a longer-lived parent's life holds nothing. */
	       !(footprint->process->exited && footprint->process->counters.usage.from_birth &&
		 model_end_process(report->input->model, &(struct other_end){.pid = footprint->process->parent_pid}));
}

static void conclude(struct growth_table *table, const struct report *report)
{
	const struct footprint *largest = NULL;

	FOOTPRINTS_FOREACH(footprint, table) {
		if (!is_of_interest(report, footprint)) {
			footprint_free(footprint);
			continue;
		}
		footprint_conclude(footprint);
		add_levels(table, footprint);
		if (!largest || footprint->trends[GAUGE_MEMORY].last > largest->trends[GAUGE_MEMORY].last)
			largest = footprint;
	}
	find_makers(table, report);
	if (largest)
		table->manager = manager_of(table, report, (table->levels[GAUGE_MEMORY].fastest ?: largest)->process);
	FOOTPRINTS_FOREACH(footprint, table) {
		if (table->manager && table->manager->is_malloc)
			move_to_other_allocator(table, footprint);
		account_add(&table->account, &footprint->account);
		forecast(table, footprint);
	}
}

const struct growth_table *growth_table_of(const struct report *report)
{
	struct growth_table *table = report->input->growth_table;

	if (!table->is_concluded)
		conclude(table, report);
	table->is_concluded = true;
	return table;
}
