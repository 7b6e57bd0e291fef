/* Causes `fragmentation`, `heap` and `memory`. Only a stack whose blocks are known to stay is blamed. The one that
 * touches a new page is a suspect and no more: under glibc it is often a stack that frees all its blocks. */
#include "cli/diagnosis/growth.h"

#define STACKS_SHOWN 3
#define MIN_SHOWN_SHARE 0.1
#define MIN_FREE_SHARE 0.4
/* Confirmed stacks are the cause if they keep this share of the growth. */
#define MIN_CONFIRMED_SHARE 0.25
/* Without them, there must be this much growth, and after other findings this share of it must be left. */
#define MIN_BYTES (512 * KIB)
#define MIN_BYTES_A_SECOND (100 * KIB)
#define MIN_LEFT_SHARE 0.4
/* A thread or a descriptor that piles up brings this much along: its buffers, and the program's record of it. */
#define BYTES_FOR_EACH_HANDLE (32 * KIB)
/* A heap that grows at will has to do so for this long. */
#define LONG_GROWTH_NS (30 * NS_PER_SEC)
/* A program that has just started is expected to grow. */
#define MIN_AGE_NS (10 * NS_PER_SEC)
#define MIN_PAGE_SAMPLES 10
#define COMMON_CALLER_SHARE 0.6

static double rise_of(const struct growth_case *growth, double rate)
{
	return rate * (double)growth->span_ns / NS_PER_SEC;
}

static bool is_large_enough(const struct growth_case *growth, double rate)
{
	const struct footprint *fastest = growth->table->levels[GAUGE_MEMORY].fastest;

	if (!fastest || (fastest->process->counters.usage.from_birth && growth->span_ns < MIN_AGE_NS))
		return false;
	return rise_of(growth, rate) >= MIN_BYTES && (rate >= MIN_BYTES_A_SECOND || growth->span_ns >= MIN_AGE_NS) &&
	       rate > growth->handles_a_second * BYTES_FOR_EACH_HANDLE;
}

static void tell_account(const struct growth_case *growth, struct finding *finding)
{
	_free_ char *parts = account_text(&growth->account);

	if (parts)
		finding_detail(finding, "where", "%s", parts);
}

static struct finding *add_growth(struct growth_case *growth, enum finding_cause cause, const char *remark)
{
	const struct footprint *fastest = growth->table->levels[GAUGE_MEMORY].fastest;

	return finding_add(&growth->diagnosis->findings, cause, "growth",
			   "resident memory rises steadily, by %s a second; %s/%u now has %s. %s",
			   growth_amount(growth->rate, true).text, fastest->process->name, fastest->process->pid,
			   format_size(fastest->trends[GAUGE_MEMORY].last).text, remark);
}

/* The hash of the functions of the program's own, which is the same for an allocation and for the touch after it.
 * Those two may be in different inlined functions, so only the function that holds them counts. */
static uint64_t own_path(const struct report *report, uint32_t site)
{
	struct stack_names names = site_frames(report, site);
	uint64_t hash = 0;
	bool is_own = false;

	for (uint32_t i = 0; i < names.count; i++) {
		is_own |= frame_is_own(names, i);
		if (names.details[i]->inline_depth > 0)
			continue;
		if (is_own)
			hash = hash_text(hash, names.details[i]->function);
		is_own = false;
	}
	return hash;
}

struct path_verdicts {
	const struct report *report;
	struct map worst; /* by the own_path of each stack that made pages; LEAK_VERDICT_NONE if no block has that */
};

#define LEAK_VERDICT_NONE (LEAK_CLEARED + 1)

static void note_verdict(void *context, const struct leak *leak)
{
	struct path_verdicts *verdicts = context;
	uint32_t site = report_site(verdicts->report, leak->stack, leak->location);
	unsigned *worst = map_get(&verdicts->worst, own_path(verdicts->report, site));

	if (worst)
		*worst = MIN(*worst, leak->verdict);
}

static struct map verdicts_by_path(const struct growth_case *growth)
{
	struct path_verdicts verdicts = {.report = growth->report, .worst = MAP_OF(unsigned)};

	VEC_FOREACH(maker, &growth->table->makers)
		if (maker->kind == MAKER_PAGES)
			*(unsigned *)map_put(&verdicts.worst, own_path(growth->report, maker->site), NULL) =
				LEAK_VERDICT_NONE;
	if (verdicts.worst.count > 0)
		leaks_visit(growth->table->leaks, note_verdict, &verdicts);
	return verdicts.worst;
}

/* The new anonymous pages of the growing processes. With `clears`, without the stacks whose blocks are known to go. */
static struct ledger new_pages(const struct growth_case *growth, bool clears, double *all_bytes)
{
	_cleanup_(map_free) struct map verdicts = clears ? verdicts_by_path(growth) : MAP_OF(unsigned);
	struct ledger pages = {0};

	*all_bytes = 0;
	VEC_FOREACH(maker, &growth->table->makers) {
		if (maker->kind != MAKER_PAGES || maker->type != MEMORY_ANONYMOUS ||
		    !growth_is_rising(growth->table, maker->process, GAUGE_MEMORY))
			continue;
		const unsigned *verdict = map_get(&verdicts, own_path(growth->report, maker->site));

		*all_bytes += maker->kept;
		if (maker->site && !(verdict && *verdict == LEAK_CLEARED))
			profile_add(&pages, maker->site, (uint64_t)maker->kept, maker->samples);
	}
	return pages;
}

static void tell_toucher(const struct growth_case *growth, struct finding *finding, const char *label,
			 const struct hot_function *function, double all_bytes)
{
	_free_ char *place = hot_function_text(growth->report, function);
	double share = MIN((double)function->ns / all_bytes, 1);

	finding_detail(finding, finding->suspects.count ? "" : label, "%s of the new pages were first touched in %s",
		       format_percent(share).text, place);
	vec_push(&finding->suspects, (struct finding_suspect){.site = function->site, .share = share});
	if (!finding->site) {
		finding->site = function->site;
		finding->function = function->name;
	}
}

static void tell_touchers(const struct growth_case *growth, struct finding *finding, const char *label, bool clears)
{
	double all_bytes, told_bytes = 0;
	_cleanup_(ledger_free) struct ledger pages = new_pages(growth, clears, &all_bytes);
	_cleanup_(hot_function_list_free) hot_function_list functions = profile_by_function(growth->report, &pages);

	if (pages.count < MIN_PAGE_SAMPLES)
		return;
	for (size_t i = 0; i < MIN(functions.count, STACKS_SHOWN); i++) {
		if ((double)functions.items[i].ns < MIN_SHOWN_SHARE * all_bytes)
			break;
		tell_toucher(growth, finding, label, &functions.items[i], all_bytes);
		told_bytes += (double)functions.items[i].ns;
	}
	if (told_bytes >= COMMON_CALLER_SHARE * (double)pages.ns)
		return;
	struct hot_function caller = profile_innermost(growth->report, &pages, COMMON_CALLER_SHARE);

	if (caller.name && (double)caller.ns > told_bytes)
		tell_toucher(growth, finding, label, &caller, all_bytes);
}

/* A runtime's compiler takes memory as the program warms up, and uses it again afterwards. This is its share of the new
 * pages. */
static double compiler_share(const struct growth_case *growth)
{
	double all_bytes, bytes = 0;
	_cleanup_(ledger_free) struct ledger pages = new_pages(growth, false, &all_bytes);

	if (!growth->table->manager || pages.count < MIN_PAGE_SAMPLES || all_bytes <= 0)
		return 0;
	VEC_FOREACH(item, &pages.items)
		if (manager_compiles_in(growth->table->manager, growth->report, item->key.site))
			bytes += (double)item->ns;
	return MIN(bytes / all_bytes, 1);
}

static void find_fragmentation(struct growth_case *growth, double warm_up_share)
{
	const double *bytes = growth->account.bytes;
	/* Blocks that were freed add to the free memory without making the heap any larger. */
	double added = MIN(bytes[PART_FREE_HEAP], bytes[PART_FREE_HEAP] + bytes[PART_LIVE_HEAP] + bytes[PART_HEAP]);
	double all = account_placed_bytes(&growth->account) - (bytes[PART_FREE_HEAP] - added);

	added -= warm_up_share * MAX(all, 0);
	if (added <= 0 || added < MIN_FREE_SHARE * all || !is_large_enough(growth, growth->rate * added / all))
		return;
	struct finding *finding =
		add_growth(growth, CAUSE_FRAGMENTATION, "The allocator keeps memory that the program has freed.");

	tell_account(growth, finding);
	tell_touchers(growth, finding, "used for", false);
	finding_detail(
		finding, "remedy",
		"malloc_trim returns whole free pages; so may another allocator, or fewer arenas (MALLOC_ARENA_MAX)");
	growth_explain(growth, finding, growth->rate * MIN(added / all, 1));
}

/* A large block has a mapping to itself, so it stays for as long as that does. A mapping that is far longer than what
 * such blocks have gained is a heap of many blocks. */
static bool keeps_large_blocks(const struct growth_case *growth, const struct maker *maker)
{
	return maker->kind == MAKER_MAPPINGS && maker->manager == plain_malloc && maker->type == MEMORY_ANONYMOUS &&
	       maker_is_steady(maker) && maker->kept <= 2 * growth->account.large_block_length &&
	       growth_is_rising(growth->table, maker->process, GAUGE_MEMORY);
}

/* Every call shows a leak that is too small for the counters, but cannot tell it from a cache that is getting full. */
static bool keeps_blocks(const struct growth_case *growth, const struct maker *maker)
{
	if (maker->kind != MAKER_HEAP || maker->leak->verdict != LEAK_CONFIRMED)
		return false;
	const struct footprint *footprint = growth_footprint(growth->table, maker->process);
	enum trend_shape shape = footprint ? footprint->trends[GAUGE_MEMORY].shape : TREND_LEVEL;

	return shape == TREND_GROWING || (maker->is_exact && shape != TREND_LEVELLING_OFF && shape != TREND_SWINGING);
}

struct keepers {
	VEC(const struct maker *) makers;
	double kept, per_second;
};

static void keepers_free(struct keepers *keepers)
{
	vec_free(&keepers->makers);
}

static int fastest_first(const void *a, const void *b)
{
	const struct maker *x = *(const struct maker *const *)a, *y = *(const struct maker *const *)b;

	return COMPARE(y->per_second, x->per_second) ?: COMPARE(y->kept, x->kept) ?: COMPARE(x->site, y->site);
}

static struct keepers find_keepers(const struct growth_case *growth)
{
	_cleanup_(map_free) struct map confirmed = MAP_OF(bool);
	struct keepers keepers = {0};

	/* The heap's makers come first, and the same blocks may be among the mappings. */
	VEC_FOREACH(maker, &growth->table->makers) {
		if (keeps_blocks(growth, maker))
			map_put(&confirmed, own_path(growth->report, maker->site), NULL);
		else if (!keeps_large_blocks(growth, maker) ||
			 map_get(&confirmed, own_path(growth->report, maker->site)))
			continue;
		vec_push(&keepers.makers, maker);
		keepers.kept += maker->kept;
		keepers.per_second += maker->per_second;
	}
	vec_sort(&keepers.makers, fastest_first);
	return keepers;
}

static void tell_keepers(const struct growth_case *growth, struct finding *finding, const struct keepers *keepers)
{
	for (size_t i = 0; i < MIN(keepers->makers.count, STACKS_SHOWN); i++) {
		const struct maker *maker = keepers->makers.items[i];

		if (i > 0 && maker->per_second < MIN_SHOWN_SHARE * keepers->per_second)
			return;
		_free_ char *evidence = maker->leak ? leak_evidence(maker->leak)
						    : xstrdup("large blocks, whose own mappings are still there");
		_free_ char *remark = xasprintf("%s%s a second: %s", maker->is_exact ? "" : "about ",
						growth_amount(maker->per_second, true).text, evidence);

		growth_tell_maker(growth, finding, maker, "allocated in", remark);
	}
}

/* A leak that only a record of every call shows. */
static void add_small_leak(struct growth_case *growth, const struct keepers *keepers)
{
	const struct maker *most = keepers->makers.items[0];
	_free_ char *place = site_text(growth->report, most->site, SITE_WHOLE_TOP, FINDING_FRAMES - 1);
	struct finding *finding = finding_add(&growth->diagnosis->findings, CAUSE_HEAP, "heap",
					      "The heap keeps growing in %s: %s in %s blocks, not freed.", place,
					      growth_amount(most->kept, true).text, format_count(most->samples).text);

	finding->site = most->site;
	finding->share = (struct range){.value = most->kept / MAX(keepers->kept, 1), .is_exact = true};
	finding->growth = (struct finding_growth){.unit = "bytes", .per_second = most->per_second};
}

static bool has_growth_finding(const struct growth_case *growth)
{
	VEC_FOREACH(finding, &growth->diagnosis->findings)
		if (finding->growth.unit)
			return true;
	return false;
}

static bool find_heap(struct growth_case *growth)
{
	_cleanup_(keepers_free) struct keepers keepers = find_keepers(growth);
	bool is_alone = !has_growth_finding(growth);

	if (keepers.makers.count == 0 || keepers.per_second < growth->handles_a_second * BYTES_FOR_EACH_HANDLE)
		return false;
	if (!growth->table->levels[GAUGE_MEMORY].fastest) {
		add_small_leak(growth, &keepers);
		return true;
	}
	if (keepers.per_second < MIN_CONFIRMED_SHARE * growth->rate) {
		if (is_alone && keepers.makers.items[0]->is_exact && !is_large_enough(growth, growth->rate))
			add_small_leak(growth, &keepers);
		return false;
	}
	struct finding *finding = add_growth(growth, CAUSE_HEAP, "Heap blocks are allocated and not freed.");

	tell_keepers(growth, finding, &keepers);
	tell_account(growth, finding);
	growth_explain(growth, finding, keepers.per_second);
	return true;
}

static void tell_heap_suspects(const struct growth_case *growth, struct finding *finding)
{
	VEC_FOREACH(maker, &growth->table->makers) {
		if (maker->kind != MAKER_HEAP || finding->suspects.count == STACKS_SHOWN ||
		    maker->per_second < MIN_SHOWN_SHARE * growth->rate ||
		    !growth_is_rising(growth->table, maker->process, GAUGE_MEMORY))
			continue;
		_free_ char *place = site_own_text(growth->report, maker->site), *evidence = leak_evidence(maker->leak);

		finding_detail(finding, finding->site ? "" : "suspects", "%s: %s", place, evidence);
		vec_push(&finding->suspects,
			 (struct finding_suspect){.site = maker->site,
						  .share = MIN(maker->per_second / growth->rate, 1)});
		finding->site = finding->site ?: maker->site;
	}
}

static void tell_next_step(const struct growth_case *growth, struct finding *finding, bool may_be_heap)
{
	const struct growth_table *table = growth->table;
	uint32_t cost_ppm = leaks_whole_cost_ppm(table->leaks), pid = table->levels[GAUGE_MEMORY].fastest->process->pid;

	if (table->manager && (table->manager->is_malloc || !may_be_heap))
		finding_detail(finding, "note", "some of it may be %s %s",
			       table->manager->headroom ? "garbage that is not yet collected by"
							: "freed memory that is held by",
			       table->manager->name);
	else if (growth->account.lacks_free || !growth->account.has_arenas)
		finding_detail(finding, "note", "some of it may be freed memory that the allocator holds");
	if (table->manager && !table->manager->is_malloc && !may_be_heap) {
		finding_detail(
			finding, "to be sure",
			"tracectl why %u --for 60s, at the same cost; %s's own heap profiler shows what keeps objects",
			pid, table->manager->name);
	} else if (!may_be_heap) {
		finding_detail(finding, "to be sure",
			       "the memory is not malloc's, so no record of calls shows what keeps it; read the "
			       "suspects' code");
	} else if (report_zone_is_whole(growth->report, ZONE_HEAP) &&
		   !report_coverage(growth->report, ZONE_HEAP).sampled_ns) {
		finding_detail(finding, "to be sure", "tracectl why %u --for 60s, at the same cost", pid);
	} else {
		finding_detail(finding, "to be sure",
			       "tracectl record --zones heap -p %u --for 5s, and then report heap", pid);
		finding_detail(finding, "", "that sees every free, with no overhead limit%s%s",
			       cost_ppm ? ", at a cost of " : "", cost_ppm ? format_cost(cost_ppm).text : "");
	}
}

static bool has_collected(const struct growth_case *growth)
{
	THREADS_FOREACH(known, &growth->diagnosis->evidence)
	{
		if (!growth_is_rising(growth->table, known->thread->process, GAUGE_MEMORY))
			continue;
		VEC_FOREACH(item, &known->samples.items)
			if (manager_collects_in(growth->table->manager, growth->report, item->key.site))
				return true;
	}
	return false;
}

/* Between two collections, garbage rises just like a leak. */
static bool may_be_garbage(const struct growth_case *growth)
{
	const struct memory_manager *manager = growth->table->manager;
	double in_mappings = growth->account.lacks_layout ? growth->rate : growth_rate_in(growth, PART_MAPPINGS);
	double before = (double)growth->bytes - rise_of(growth, growth->rate);

	if (!manager || !manager->headroom || 2 * in_mappings < growth->rate_left ||
	    (double)growth->bytes >= manager->headroom * before)
		return false;
	return !has_collected(growth) || (manager->grows_at_will && growth->span_ns < LONG_GROWTH_NS);
}

static void note_garbage(const struct growth_case *growth)
{
	report_note(growth->diagnosis->report,
		    "Memory rises steadily, by %s a second, but that may be garbage that %s has yet to collect. The "
		    "capture is too short to tell: try --for %s. report growth shows where the new pages were touched.",
		    growth_amount(growth->rate, true).text, growth->table->manager->name,
		    format_duration_exact(MAX(60, growth->span_ns / NS_PER_SEC * 4) * NS_PER_SEC).text);
}

static void find_unowned(struct growth_case *growth)
{
	if (growth->rate_left < MIN_LEFT_SHARE * growth->rate || !is_large_enough(growth, growth->rate_left))
		return;
	if (may_be_garbage(growth)) {
		note_garbage(growth);
		return;
	}
	struct finding *finding = add_growth(growth, CAUSE_MEMORY, "What keeps it is not certain.");
	const struct memory_manager *manager = growth->table->manager;
	double in_heap = growth_rate_in(growth, PART_LIVE_HEAP) + growth_rate_in(growth, PART_HEAP);
	bool may_be_heap = in_heap >= MIN_CONFIRMED_SHARE * growth->rate_left ||
			   (!manager && (growth->account.lacks_layout || !growth->account.has_arenas));

	tell_account(growth, finding);
	if (may_be_heap)
		tell_heap_suspects(growth, finding);
	tell_touchers(growth, finding, "suspects", may_be_heap);
	tell_next_step(growth, finding, may_be_heap);
	growth_explain(growth, finding, growth->rate_left);
}

void growth_find_memory(struct growth_case *growth)
{
	double warm_up_share = compiler_share(growth);

	if (warm_up_share >= MIN_LEFT_SHARE && is_large_enough(growth, growth->rate))
		report_note(growth->diagnosis->report,
			    "%s of the new memory is for %s's compiler, as the program warms up.",
			    format_percent(warm_up_share).text, growth->table->manager->name);
	growth->rate_left -= MIN(warm_up_share * growth->rate, growth->rate_left);
	find_fragmentation(growth, warm_up_share);
	if (!find_heap(growth))
		find_unowned(growth);
}
