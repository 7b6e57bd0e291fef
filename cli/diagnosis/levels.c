/* Whether the target's memory, descriptors and threads stayed level, by the kernel's counters. */
#include <ctype.h>

#include "cli/diagnosis/diagnosis.h"
#include "cli/report/growth_table.h"

/* A change within this share, or within a few units, is the ordinary coming and going of requests. */
#define LEVEL_SHARE 0.02

struct amount {
	const char *name;
	struct formatted (*format)(uint64_t value);
	enum gauge gauge;
	uint64_t slack, first, last;
	enum trend_shape shape;
};

static uint64_t change_of(const struct amount *level)
{
	return MAX(level->first, level->last) - MIN(level->first, level->last);
}

static bool is_level(const struct amount *level)
{
	uint64_t change = change_of(level);

	if (level->shape == TREND_GROWING ||
	    (level->shape == TREND_TOO_SHORT && level->last > level->first + level->slack))
		return false;
	return change <= level->slack || share_of(change, level->first) <= LEVEL_SHARE;
}

static void print_level_ones(struct out *out, const struct amount *levels, size_t count)
{
	size_t total = 0, shown = 0;

	for (size_t i = 0; i < count; i++)
		total += is_level(&levels[i]);
	for (size_t i = 0; i < count; i++) {
		if (!is_level(&levels[i]))
			continue;
		shown++;
		if (shown == 1)
			out_text(out, levels[i].name);
		else
			out_printf(out, "%s%c%s", shown == total ? " and " : ", ", tolower(levels[i].name[0]),
				   levels[i].name + 1);
	}
	if (total > 0)
		out_text(out, total == 1 && is_level(&levels[0]) ? " is level. " : " are level. ");
}

static const char *remark_on(const struct amount *level)
{
	if (level->last < level->first)
		return "";
	if (level->shape == TREND_LEVELLING_OFF)
		return ", and levelled off";
	if (level->shape == TREND_SWINGING)
		return ", going up and down";
	return level->shape == TREND_TOO_SHORT ? "; the capture is too short to tell whether that goes on" : "";
}

static void print_change(struct out *out, const struct amount *level)
{
	struct formatted first = level->format(level->first), last = level->format(level->last);

	out_printf(out, "%s %s ", level->name, level->last > level->first ? "rose" : "fell");
	if (streq(first.text, last.text))
		out_printf(out, "by %s", level->format(change_of(level)).text);
	else
		out_printf(out, "from %s", first.text);
	out_printf(out, " to %s%s. ", last.text, remark_on(level));
}

static bool files_and_shared_are_level(const struct growth_table *table)
{
	const struct growth_level *files = &table->levels[GAUGE_FILES], *shared = &table->levels[GAUGE_SHARED];

	return is_level(&(struct amount){
		.slack = MIB, .first = files->first + shared->first, .last = files->last + shared->last});
}

char *levels_text(const struct evidence *evidence)
{
	struct amount levels[] = {
		{.name = "Memory", .format = format_size, .gauge = GAUGE_MEMORY, .slack = MIB},
		{.name = "Descriptors", .format = format_count, .gauge = GAUGE_DESCRIPTORS, .slack = 8},
		{.name = "Threads", .format = format_count, .gauge = GAUGE_THREADS, .slack = 2},
	};
	const struct growth_table *table = growth_table_of(evidence->report);
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	if (table->process_count == 0)
		return NULL;
	if (!files_and_shared_are_level(table))
		levels[0].name = "Private memory";
	for (struct amount *level = levels; level < levels + ARRAY_SIZE(levels); level++) {
		level->first = table->levels[level->gauge].first;
		level->last = table->levels[level->gauge].last;
		level->shape = table->levels[level->gauge].shape;
		if (!is_level(level))
			print_change(&text, level);
	}
	if (table->levels[GAUGE_MAPPINGS].fastest)
		out_printf(&text, "Mappings rose from %s to %s. ",
			   format_count(table->levels[GAUGE_MAPPINGS].first).text,
			   format_count(table->levels[GAUGE_MAPPINGS].last).text);
	print_level_ones(&text, levels, ARRAY_SIZE(levels));
	text.used--;
	return out_take(&text);
}
