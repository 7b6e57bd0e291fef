/* What report growth and the summary's findings say alike. */
#include <stdio.h>

#include "cli/report/growth_table.h"

#define MIN_TOLD_SHARE 0.05
/* The two forecasts of a memory limit are both told if they differ by more than this factor. */
#define TELLING_CACHE_FACTOR 1.5

struct formatted growth_amount(double amount, bool is_bytes)
{
	double size = MIN(amount < 0 ? -amount : amount, (double)INT64_MAX);
	struct formatted plain = is_bytes ? format_size((uint64_t)size) : format_count((uint64_t)(size + 0.5)), text;

	if (!is_bytes && size < 10 && size != (double)(uint64_t)size)
		snprintf(plain.text, sizeof(plain.text), "%.1f", size);
	snprintf(text.text, sizeof(text.text), "%s%.30s", amount <= -1 ? "-" : "", plain.text);
	return text;
}

const char *account_part_title(enum account_part part)
{
	static const char *const titles[PART_COUNT] = {
		[PART_LIVE_HEAP] = "live heap blocks",  [PART_FREE_HEAP] = "free memory inside the allocator",
		[PART_HEAP] = "the heap, live or free", [PART_MAPPINGS] = "anonymous mappings",
		[PART_STACKS] = "thread stacks",        [PART_FILES] = "mapped files",
		[PART_SHARED] = "shared memory",        [PART_SWAPPED] = "moved to or from swap",
		[PART_UNEXPLAINED] = "unexplained",
	};

	return titles[part];
}

char *account_text(const struct account *account)
{
	double all = account_placed_bytes(account);
	struct out text = OUT_TO_MEMORY;
	unsigned told = 0;

	while (all > 0) {
		enum account_part most = PART_COUNT;

		for (enum account_part part = 0; part <= PART_STACKS; part++)
			if (!(told & 1U << part) && (most == PART_COUNT || account->bytes[part] > account->bytes[most]))
				most = part;
		if (most == PART_COUNT || account->bytes[most] < MIN_TOLD_SHARE * all)
			break;
		out_printf(&text, "%s%s in %s", told ? "; " : "", format_percent(account->bytes[most] / all).text,
			   account_part_title(most));
		told |= 1U << most;
	}
	return told ? out_take(&text) : NULL;
}

char *growth_limit_text(const struct growth_table *table, const struct growth_limit *limit)
{
	struct out text = OUT_TO_MEMORY;

	if (limit == &table->descriptor_limit)
		out_printf(&text, "%s's limit of %s descriptors", limit->object, format_count(limit->limit).text);
	else
		out_printf(&text, "the memory limit of %s of the cgroup %s", format_size(limit->limit).text,
			   limit->object);
	out_printf(&text, " would be reached in %s", format_duration(limit->in_ns).text);
	if ((double)limit->latest_ns > TELLING_CACHE_FACTOR * (double)limit->in_ns)
		out_printf(&text, ", or in %s if the rest of its memory is cache that can be dropped",
			   format_duration(limit->latest_ns).text);
	return out_take(&text);
}

char *maker_subject_text(const struct maker *maker)
{
	const struct growth_origin *origin = maker->origin;
	const struct growth_subject *most = origin->subjects.items;

	if (maker->kind == MAKER_MAPPINGS && maker->manager)
		return xasprintf("the heap of %s", maker->manager->name);
	if (origin->subjects.count == 0)
		return xstrdup(origin_type_name(origin));
	if (origin->subjects.count == 1)
		return xstrdup(most->name);
	return xasprintf("%s and %s more", most->name, format_count(origin->subjects.count - 1).text);
}
