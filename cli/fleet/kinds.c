#include "cli/fleet/kinds.h"

#include "lib/text/suggest.h"

#define LEAST_TIME_APART (5.0 * NS_PER_MS)
#define LEAST_SAMPLES_APART 20

#define CPU                                                                                                \
	.name = "cpu", .report = "cpu", .zones = ZONE_BIT(ZONE_PROFILE), .needs_zones = true,              \
	.rank = {"sum(items.value)", "sum(items.extra1)"}, .least_apart = LEAST_TIME_APART,                \
	.least_count = LEAST_SAMPLES_APART, .text_keys = {[TOTAL_NAME] = "name"}, .total_key = "total_ns", \
	.measure_key = "self_ns", .when_empty = "No sample found a thread running."
#define LOCKS                                                                                                          \
	.name = "locks", .report = "locks", .zones = ZONE_BIT(ZONE_LOCKWAIT), .needs_zones = true,                     \
	.rank = {"sum(items.value)", "count()"}, .least_apart = LEAST_TIME_APART,                                      \
	.text_keys = {[TOTAL_KIND] = "kind", [TOTAL_NAME] = "name"}, .total_key = "wait_ns", .measure_key = "wait_ns", \
	.when_empty = "No capture has a wait for a lock."

const struct fleet_kind fleet_kinds[] = {
	/* The value is the finding's share of the capture's length, or all of it if it has no share. `count` says
	 * whether it has one, `peak` is its urgency and `extra1` its weight. */
	{
		.name = "findings",
		.summary = "the causes that the captures' summaries name",
		.stored_as = "findings",
		.report = "summary",
		.zones = ZONES_OF_WAITS | ZONE_BIT(ZONE_PROFILE) | ZONE_BIT(ZONE_COUNTERS),
		.unit = FLEET_SHARE,
		.rank = {"max(items.peak)", "sum(items.extra1)"},
		.text_keys = {[TOTAL_KIND] = "cause",
			      [TOTAL_NAME] = "function",
			      [TOTAL_OBJECT] = "object",
			      [TOTAL_SENTENCE] = "finding"},
		.measure_key = "share",
		.when_empty = "No capture has a finding.",
	},
	{
		CPU,
		.summary = "the functions in which CPU samples fell",
		.stored_as = "cpu",
		.figure_keys = {[TOTAL_VALUE] = "self_ns",
				[TOTAL_COUNT] = "samples",
				[TOTAL_EXTRA1] = "total_ns",
				[TOTAL_EXTRA2] = "kernel_ns"},
	},
	{
		CPU,
		.stored_as = "cpu_stacks",
		.is_by_stack = true,
		.figure_keys = {[TOTAL_VALUE] = "self_ns", [TOTAL_COUNT] = "samples", [TOTAL_EXTRA2] = "kernel_ns"},
	},
	{
		LOCKS,
		.summary = "the locks that threads waited for",
		.stored_as = "locks",
		.figure_keys = {[TOTAL_VALUE] = "wait_ns",
				[TOTAL_COUNT] = "count",
				[TOTAL_EXTRA1] = "wakeup_ns",
				[TOTAL_PEAK] = "max_ns"},
	},
	{
		LOCKS,
		.stored_as = "lock_stacks",
		.is_by_stack = true,
		.figure_keys = {[TOTAL_VALUE] = "wait_ns", [TOTAL_COUNT] = "count"},
	},
	{
		.name = "waits",
		.summary = "what threads waited for, by object and stack",
		.stored_as = "waits",
		.report = "waits",
		.zones = ZONES_OF_WAITS,
		.rank = {"sum(items.value)", "count()"},
		.least_apart = LEAST_TIME_APART,
		.figure_keys = {[TOTAL_VALUE] = "wait_ns", [TOTAL_COUNT] = "count", [TOTAL_PEAK] = "max_ns"},
		.text_keys = {[TOTAL_KIND] = "class", [TOTAL_NAME] = "name", [TOTAL_OBJECT] = "object"},
		.total_key = "wait_ns",
		.measure_key = "wait_ns",
		.when_empty = "No thread waited, except for work.",
	},
	{
		.name = "growth",
		.summary = "the stacks that keep memory, mappings, descriptors and threads",
		.stored_as = "growth",
		.report = "growth",
		.zones = ZONE_BIT(ZONE_GROWTH) | ZONE_BIT(ZONE_COUNTERS),
		.unit = FLEET_GROWTH,
		.rank = {"sum(items.value)", "sum(items.extra1)"},
		.least_apart = 10000,
		.figure_keys = {[TOTAL_EXTRA1] = "kept", [TOTAL_EXTRA2] = "made"},
		.text_keys = {[TOTAL_KIND] = "kind", [TOTAL_NAME] = "type", [TOTAL_OBJECT] = "object"},
		.measure_key = "kept",
		.when_empty = "No capture has a stack that keeps what it makes.",
	},
	{0},
};

int fleet_kind_find(const char *name, bool by_stack, const struct fleet_kind **found, struct error *error)
{
	struct suggestion suggestion = {.typed = name};
	bool is_known = false;

	for (const struct fleet_kind *kind = fleet_kinds; kind->name; kind++) {
		if ((streq(kind->name, name) || streq(kind->report, name)) && kind->is_by_stack == by_stack) {
			*found = kind;
			return 0;
		}
		is_known |= streq(kind->name, name);
		suggestion_offer(&suggestion, kind->name);
	}
	if (is_known)
		return error_set(error, EINVAL, "--by-stack goes with cpu and locks");
	if (suggestion.best)
		return error_set(error, EINVAL, "unknown kind '%s' (did you mean '%s'?)", name, suggestion.best);
	return error_set(error, EINVAL, "unknown kind '%s': it is one of findings, cpu, locks, waits, growth", name);
}
