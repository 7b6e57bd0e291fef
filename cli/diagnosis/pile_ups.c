/* Causes `threads`, `descriptors` and `mapping`. The kernel's count must keep rising, and a stack is blamed only if it
 * kept some of what it made all through the capture. */
#include "cli/diagnosis/frames.h"
#include "cli/diagnosis/growth.h"

#define MAKERS_SHOWN 3
#define MIN_SHOWN_SHARE 0.15
/* The stacks must account for this share of the rise, or a smaller one if they rest on a sample. Without them, a count
 * must rise by much more than requests in progress would make it. */
#define MIN_ACCOUNTED_SHARE 0.4
#define MIN_ESTIMATED_SHARE 0.15
#define MIN_RISE_WITHOUT_STACK 20
#define MIN_RISE_SHARE_WITHOUT_STACK 0.05
#define MIN_MAPPED_BYTES (512 * KIB)

struct makers {
	const struct maker *best[MAKERS_SHOWN];
	size_t count;
	double kept, per_second;
};

typedef bool maker_test(const struct growth_table *table, const struct maker *maker);

static struct makers steady_makers(const struct growth_table *table, maker_test *is_wanted)
{
	struct makers makers = {0};

	VEC_FOREACH(maker, &table->makers) {
		if (!is_wanted(table, maker) || !maker_is_steady(maker))
			continue;
		makers.kept += maker->kept;
		makers.per_second += maker->per_second;
		if (makers.count < MAKERS_SHOWN && maker->kept >= MIN_SHOWN_SHARE * makers.kept)
			makers.best[makers.count++] = maker;
	}
	return makers;
}

static bool is_believed(const struct growth_level *level, struct makers *makers)
{
	uint64_t rise = level->last - MIN(level->first, level->last);

	double needed = makers->count > 0 && makers->best[0]->is_exact ? MIN_ACCOUNTED_SHARE : MIN_ESTIMATED_SHARE;

	if (makers->count > 0 && makers->per_second >= needed * level->per_second)
		return true;
	*makers = (struct makers){0};
	return level->fastest && rise >= MIN_RISE_WITHOUT_STACK &&
	       share_of(rise, level->last) >= MIN_RISE_SHARE_WITHOUT_STACK;
}

static void take_count(struct growth_case *growth, struct finding *finding, const struct makers *makers,
		       const char *unit, double per_second)
{
	/* Estimates are compared only with each other. */
	double all = makers->count > 0 && makers->best[0]->is_exact ? MAX(per_second, makers->per_second)
								    : makers->per_second;
	double share = makers->count > 0 && all > 0 ? makers->best[0]->per_second / all : 1;

	finding->growth = (struct finding_growth){.unit = unit, .per_second = per_second};
	finding->share = (struct range){.value = share, .is_exact = true};
	growth->handles_a_second += per_second;
	if (makers->count == 0)
		finding_detail(finding, "stack", "%s",
			       report_has_zone(growth->report, ZONE_GROWTH)
				       ? "no recorded stack accounts for them; a longer capture may show one"
				       : "not recorded; the growth zone would have it");
}

static const char *about(const struct maker *maker)
{
	return maker->is_exact ? "" : "about ";
}

/* A thread that has exited is not counted any more, but its stack stays mapped. */
static bool piles_up_threads(const struct growth_table *table, const struct maker *maker)
{
	return maker->kind == MAKER_THREADS &&
	       growth_is_rising(table, maker->process,
				2 * maker->unjoined > maker->kept ? GAUGE_MAPPED : GAUGE_THREADS);
}

static void find_threads(struct growth_case *growth)
{
	const struct growth_level *level = &growth->table->levels[GAUGE_THREADS];
	struct makers makers = steady_makers(growth->table, piles_up_threads);
	finding_list *findings = &growth->diagnosis->findings;
	struct finding *finding;

	if (!is_believed(level, &makers))
		return;
	bool are_unjoined = makers.count > 0 && 2 * makers.best[0]->unjoined > makers.best[0]->kept;
	double per_second = are_unjoined ? makers.per_second : level->per_second;

	if (are_unjoined)
		finding = finding_add(
			findings, CAUSE_THREADS, "growth",
			"%s threads a second exit and are neither joined nor detached, so their stacks stay.",
			growth_amount(per_second, false).text);
	else
		finding = finding_add(findings, CAUSE_THREADS, "growth",
				      "threads pile up, by %s a second, from %s to %s.",
				      growth_amount(per_second, false).text, format_count(level->first).text,
				      format_count(level->last).text);
	for (size_t i = 0; i < makers.count; i++) {
		const struct maker *maker = makers.best[i];
		_free_ char *remark =
			xasprintf("%s%s of the %s that it started %s", about(maker),
				  growth_amount(maker->kept, false).text, growth_amount(maker->made, false).text,
				  2 * maker->unjoined > maker->kept ? "were never joined" : "still run");

		growth_tell_maker(growth, finding, maker, "started in", remark);
	}
	take_count(growth, finding, &makers, "threads", per_second);
	if (growth->table->levels[GAUGE_MAPPED].fastest)
		finding_detail(finding, "memory", "address space grows by %s a second, and resident stacks by %s",
			       growth_amount(growth->table->levels[GAUGE_MAPPED].per_second, true).text,
			       growth_amount(growth->table->account.per_second[PART_STACKS], true).text);
	growth_explain(growth, finding, growth_rate_in(growth, PART_STACKS));
}

static bool piles_up_descriptors(const struct growth_table *table, const struct maker *maker)
{
	return maker->kind == MAKER_DESCRIPTORS && growth_is_rising(table, maker->process, GAUGE_DESCRIPTORS);
}

/* The capture does not say which call made a socket, so this goes by the names on top of the stack. */
static bool accepts_connections(const struct report *report, const struct maker *maker)
{
	static const char *const words[] = {"accept", NULL};
	struct stack_names names = site_frames(report, maker->site);

	if (maker->type != RESOURCE_TCP && maker->type != RESOURCE_UNIX && maker->type != RESOURCE_SOCKET)
		return false;
	for (uint32_t i = 0; i < names.count && i <= stack_lead(names); i++)
		if (name_has_any(names.details[i]->function, words))
			return true;
	return false;
}

static void find_descriptors(struct growth_case *growth)
{
	const struct growth_level *level = &growth->table->levels[GAUGE_DESCRIPTORS];
	struct makers makers = steady_makers(growth->table, piles_up_descriptors);

	if (!is_believed(level, &makers))
		return;
	const char *doubt = makers.count > 0 && accepts_connections(growth->report, makers.best[0])
				    ? " They are accepted connections, so it may just have more clients."
				    : "";
	struct finding *finding = finding_add(&growth->diagnosis->findings, CAUSE_DESCRIPTORS, "growth",
					      "open descriptors pile up, by %s a second, from %s to %s.%s",
					      growth_amount(level->per_second, false).text,
					      format_count(level->first).text, format_count(level->last).text, doubt);

	for (size_t i = 0; i < makers.count; i++) {
		const struct maker *maker = makers.best[i];
		_free_ char *subject = maker_subject_text(maker);
		_free_ char *remark = xasprintf("%s%s of the %s that it opened are still open: %s", about(maker),
						growth_amount(maker->kept, false).text,
						growth_amount(maker->made, false).text, subject);

		growth_tell_maker(growth, finding, maker, "opened in", remark);
		finding->object = finding->object ?: TAKE_PTR(subject);
	}
	take_count(growth, finding, &makers, "descriptors", level->per_second);
	growth_tell_limit(growth, finding, &growth->table->descriptor_limit);
}

/* A mapping within space that was reserved before adds nothing to the address space. */
static bool piles_up_mappings(const struct growth_table *table, const struct maker *maker)
{
	return maker_is_own_mapping(maker) && (growth_is_rising(table, maker->process, GAUGE_MAPPED) ||
					       growth_is_rising(table, maker->process, GAUGE_MAPPINGS) ||
					       growth_is_rising(table, maker->process, GAUGE_MEMORY));
}

static void find_mappings(struct growth_case *growth)
{
	const struct growth_table *table = growth->table;
	struct makers makers = steady_makers(table, piles_up_mappings);

	if (makers.count == 0 || (makers.kept < MIN_MAPPED_BYTES && !table->levels[GAUGE_MAPPINGS].fastest))
		return;
	uint32_t type = makers.best[0]->type;
	bool is_anonymous = type != MEMORY_FILE && type != MEMORY_SHARED;
	/* A mapping with a guard page below it looks like a stack, and a moved break like the heap. */
	double anonymous = growth_rate_in(growth, PART_MAPPINGS) + growth_rate_in(growth, PART_STACKS) +
			   (type == MEMORY_BREAK ? growth_rate_in(growth, PART_LIVE_HEAP) : 0);
	double resident = is_anonymous ? MIN(growth->account.lacks_layout ? growth->rate : anonymous, growth->rate_left)
				       : table->account.per_second[PART_FILES] + table->account.per_second[PART_SHARED];

	resident = MAX(MIN(resident, makers.per_second), 0);
	struct finding *finding =
		finding_add(&growth->diagnosis->findings, CAUSE_MAPPING, "growth",
			    "%s a second is mapped and not unmapped, and %s of that is resident.",
			    growth_amount(makers.per_second, true).text, growth_amount(resident, true).text);

	for (size_t i = 0; i < makers.count; i++) {
		const struct maker *maker = makers.best[i];
		_free_ char *subject = maker_subject_text(maker);
		_free_ char *remark = xasprintf("%s%s of the %s that it mapped is still there: %s", about(maker),
						growth_amount(maker->kept, true).text,
						growth_amount(maker->made, true).text, subject);

		growth_tell_maker(growth, finding, maker, "mapped in", remark);
		finding->object = finding->object ?: TAKE_PTR(subject);
	}
	/* Mappings that are hardly touched still use up the address space, and the number that a process may have. */
	double own =
		is_anonymous && growth->rate > 0 && 2 * resident > makers.per_second ? resident : makers.per_second;
	double others = growth->rate - (is_anonymous ? resident : 0);

	finding->growth = (struct finding_growth){.unit = "bytes", .per_second = makers.per_second};
	finding->share = (struct range){.value = own > 0 ? own / (own + others) : 0, .is_exact = true};
	growth_explain(growth, finding, is_anonymous ? resident : 0);
}

static bool keeps_uncounted_mappings(const struct growth_table *table, const struct maker *maker)
{
	return maker_is_own_mapping(maker) && !growth_footprint(table, maker->process);
}

/* Without the kernel's counts, a leak cannot be told from a warm-up, or from mappings that replace older ones. */
static void note_uncounted_mappings(const struct growth_case *growth)
{
	struct makers makers = steady_makers(growth->table, keeps_uncounted_mappings);

	if (report_has_zone(growth->report, ZONE_COUNTERS) || makers.count == 0 || makers.kept < MIN_MAPPED_BYTES)
		return;
	_free_ char *place = site_own_text(growth->report, makers.best[0]->site);

	report_note(growth->diagnosis->report,
		    "%s a second is mapped and not unmapped, most of all in %s. That may be a leak, but it takes the "
		    "counters zone to tell. report growth shows the stacks.",
		    growth_amount(makers.per_second, true).text, *place ? place : "an unknown place");
}

void growth_find_pile_ups(struct growth_case *growth)
{
	find_threads(growth);
	find_descriptors(growth);
	find_mappings(growth);
	note_uncounted_mappings(growth);
}
