/* Whether the target's memory, descriptors and threads stayed level, by the kernel's counters. */
#include <ctype.h>

#include "cli/diagnosis/diagnosis.h"

/* A change within this share, or within a few units, is the ordinary coming and going of requests. */
#define LEVEL_SHARE 0.02

struct amount {
	const char *name;
	struct formatted (*format)(uint64_t value);
	uint64_t slack, first, last;
};

static bool is_level(const struct amount *level)
{
	uint64_t change = MAX(level->first, level->last) - MIN(level->first, level->last);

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

char *levels_text(const struct evidence *evidence)
{
	struct amount levels[] = {
		{.name = "Memory", .format = format_size, .slack = MIB},
		{.name = "Descriptors", .format = format_count, .slack = 8},
		{.name = "Threads", .format = format_count, .slack = 2},
	};
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	const struct process *process;
	bool is_known = false;

	for (size_t i = 0; (process = model_process_at(evidence->report->input->model, i)); i++) {
		const struct process_counters *counters = &process->counters;

		if (!report_is_about(evidence->report, process) || !counters->resources.known ||
		    COUNTER_SPAN_NS(&counters->resources) == 0)
			continue;
		/* What comes and goes within the capture holds nothing. */
		if (process->exited && counters->usage.from_birth)
			continue;
		is_known = true;
		/* Pages of files and of shared memory are only being touched, and can be dropped again. */
		levels[0].first += counters->resources.first.anonymous + counters->resources.first.swapped;
		levels[0].last += counters->resources.last.anonymous + counters->resources.last.swapped;
		levels[1].first += counters->resources.first.descriptors;
		levels[1].last += counters->resources.last.descriptors;
		levels[2].first += counters->resources.first.threads;
		levels[2].last += counters->resources.last.threads;
	}
	if (!is_known)
		return NULL;
	for (const struct amount *level = levels; level < levels + ARRAY_SIZE(levels); level++)
		if (!is_level(level))
			out_printf(&text, "%s %s from %s to %s. ", level->name,
				   level->last > level->first ? "rose" : "fell", level->format(level->first).text,
				   level->format(level->last).text);
	print_level_ones(&text, levels, ARRAY_SIZE(levels));
	text.used--;
	return out_take(&text);
}
