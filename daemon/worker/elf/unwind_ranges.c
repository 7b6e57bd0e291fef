#include "daemon/worker/elf/unwind_ranges.h"

#include "lib/elf/bisect.h"

bool unwind_ranges_begin(struct unwind_ranges *ranges, uint64_t start, uint64_t size, bool has_handlers)
{
	/* Linkers leave the entries of discarded functions at address 0. */
	if (!start || !size || start > UINT32_MAX || size > UINT32_MAX - start || ranges->rows.count >= UNWIND_MAX_ROWS)
		return false;
	vec_push(&ranges->all, (struct unwind_range){.start = start,
						     .end = start + size,
						     .first_row = ranges->rows.count,
						     .has_handlers = has_handlers});
	return true;
}

void unwind_ranges_add_row(struct unwind_ranges *ranges, uint64_t address, unsigned rule)
{
	struct unwind_range *range = &ranges->all.items[ranges->all.count - 1];

	if (address >= range->end || (range->row_count && ranges->rows.items[ranges->rows.count - 1].rule == rule))
		return;
	if (ranges->rows.count >= UNWIND_MAX_ROWS) {
		range->end = address;
		return;
	}
	vec_push(&ranges->rows, (struct unwind_row){.address = address, .rule = rule});
	range->row_count++;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct unwind_range *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->first_row, b->first_row);
}

void unwind_ranges_sort(struct unwind_ranges *ranges)
{
	size_t kept = 0;

	vec_sort(&ranges->all, compare_ranges);
	VEC_FOREACH(range, &ranges->all)
		if (range->row_count && (!kept || range->start >= ranges->all.items[kept - 1].end))
			ranges->all.items[kept++] = *range;
	ranges->all.count = kept;
}

size_t unwind_ranges_after(const struct unwind_ranges *ranges, size_t count, uint64_t address)
{
	return COUNT_WHILE(i, count, ranges->all.items[i].end <= address);
}

bool unwind_ranges_begin_filler(struct unwind_ranges *ranges, size_t known, uint64_t start, uint64_t size)
{
	size_t next = unwind_ranges_after(ranges, known, start);

	if (next < known && ranges->all.items[next].start <= start)
		return false;
	if (next < known)
		size = MIN(size, ranges->all.items[next].start - start);
	if (!unwind_ranges_begin(ranges, start, size, false))
		return false;
	ranges->all.items[ranges->all.count - 1].is_filler = true;
	return true;
}

unsigned unwind_ranges_rule_at(const struct unwind_ranges *ranges, uint64_t address)
{
	size_t at = unwind_ranges_after(ranges, ranges->all.count, address);

	if (at == ranges->all.count)
		return UNWIND_NONE;
	const struct unwind_range *range = &ranges->all.items[at];

	return unwind_table_find(
		(struct unwind_table){.rows = ranges->rows.items + range->first_row, .count = range->row_count},
		address);
}

void unwind_ranges_flatten(struct unwind_ranges *ranges)
{
	struct unwind_row *rows = xcalloc(ranges->rows.count + ranges->all.count + 1, sizeof(*rows));
	size_t count = 0, kept = 0;

	VEC_FOREACH(range, &ranges->all) {
		for (size_t i = 0; i <= range->row_count; i++) {
			struct unwind_row row =
				i < range->row_count ? ranges->rows.items[range->first_row + i]
						     : (struct unwind_row){.address = range->end, .rule = UNWIND_NONE};

			if (count && rows[count - 1].address == row.address)
				count--;
			if (row.rule != (count ? rows[count - 1].rule : UNWIND_NONE))
				rows[count++] = row;
		}
		if (!range->is_filler)
			ranges->all.items[kept++] = *range;
	}
	ranges->all.count = kept;
	free(ranges->rows.items);
	ranges->rows.items = xreallocarray(rows, count + 1, sizeof(*rows));
	ranges->rows.count = ranges->rows.capacity = count;
}
