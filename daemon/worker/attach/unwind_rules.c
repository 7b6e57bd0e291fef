#include "daemon/worker/attach/unwind_rules.h"

#include <bpf/bpf.h>
#include <sched.h>

#include "daemon/worker/elf/unwind.h"

#define UPDATE_TRIES 100

struct rules rules_new(const struct kernel *kernel)
{
	return (struct rules){.rules_fd = kernel_map_fd(kernel, "rules"),
			      .spaces_fd = kernel_map_fd(kernel, "spaces"),
			      .pages_by_file = MAP_OF(uint32_t)};
}

void rules_free(struct rules *rules)
{
	map_free(&rules->pages_by_file);
}

/* These maps take their memory from a small cache that the kernel refills in the background. */
static int update(int map_fd, uint64_t key, const void *value)
{
	int r = -ENOMEM;

	for (int tries = 0; tries < UPDATE_TRIES && (r == -ENOMEM || r == -EBUSY); tries++) {
		if (tries)
			sched_yield();
		r = bpf_map_update_elem(map_fd, &key, value, BPF_ANY);
	}
	return r;
}

/* A table's pages are numbered without a gap, also if loading it failed half-way. */
void rules_drop_file(struct rules *rules, const struct mapped_file *file)
{
	if (!map_remove(&rules->pages_by_file, file->id))
		return;
	for (size_t number = 0; bpf_map_delete_elem(rules->rules_fd, &(uint64_t){PAGE_KEY(file->id, number)}) == 0;)
		number++;
}

static int load_table(struct rules *rules, const struct mapped_file *file, uint32_t *pages)
{
	struct unwind_table table = elf_file_unwind_table(file->elf);
	size_t count = (table.count + RULE_PAGE_ROWS - 1) / RULE_PAGE_ROWS;
	struct rule_page page;

	if (count > RULE_MAX_PAGES)
		return -E2BIG;
	for (size_t number = 0; number < count; number++) {
		size_t first = number * RULE_PAGE_ROWS;

		memset(&page, 0xff, sizeof(page));
		memcpy(page.rows, table.rows + first, MIN(table.count - first, RULE_PAGE_ROWS) * sizeof(*table.rows));
		int r = update(rules->rules_fd, PAGE_KEY(file->id, number), &page);

		if (r < 0)
			return r;
	}
	*pages = count;
	return 0;
}

int rules_add_range(struct rules *rules, const struct mapped_file *file, const struct mapping *mapping,
		    range_list *ranges)
{
	struct code_range range = {.start = mapping->start, .length = MIN(mapping->end - mapping->start, UINT32_MAX)};
	uint64_t bias;
	int r = 0;

	/* Code in a file that is no ELF file is a JIT compiler's. */
	if (file->fd >= 0 && !file->elf)
		return 0;
	if (mapped_file_bias(file, mapping, &bias) && mapping->end - bias < UINT32_MAX) {
		bool added;
		uint32_t *pages = map_put(&rules->pages_by_file, file->id, &added);

		if (added)
			r = load_table(rules, file, pages);
		range.address = mapping->start - bias;
		range.table = file->id;
		range.pages = *pages;
	}
	vec_push(ranges, range);
	return r;
}

/* The forks of a server have the same code at the same places, so they share what the walker has cached. */
static uint64_t space_id(const range_list *ranges)
{
	uint64_t id = 0;

	VEC_FOREACH(range, ranges) {
		id = hash_mix(id, range->start);
		id = hash_mix(id, (uint64_t)range->length << 32 | range->address);
		id = hash_mix(id, (uint64_t)range->table << 32 | range->pages);
	}
	return id;
}

int rules_set_space(struct rules *rules, pid_t pid, const range_list *ranges, const struct runtime_layout *runtime)
{
	uint64_t id = space_id(ranges);
	int r = ranges->count > (size_t)SPACE_PAGES * SPACE_PAGE_RANGES ? -E2BIG : 0;
	struct space_page page;
	size_t count = MIN((ranges->count + SPACE_PAGE_RANGES - 1) / SPACE_PAGE_RANGES, SPACE_PAGES);

	/* The first page has the id under which the walker caches what it finds. While it has the old one, or the new
	 * one, no page of that id may be missing. */
	for (size_t number = count; number-- > 0;) {
		size_t first = number * SPACE_PAGE_RANGES;

		memset(&page, 0xff, sizeof(page));
		page.id = id;
		page.runtime = runtime ? *runtime : (struct runtime_layout){};
		memcpy(page.ranges, ranges->items + first,
		       MIN(ranges->count - first, SPACE_PAGE_RANGES) * sizeof(*ranges->items));
		r = update(rules->spaces_fd, PAGE_KEY(pid, number), &page) ?: r;
		if (r < 0 && r != -E2BIG)
			id = hash_mix(id, number);
	}
	for (size_t number = count; number < SPACE_PAGES; number++)
		bpf_map_delete_elem(rules->spaces_fd, &(uint64_t){PAGE_KEY(pid, number)});
	return r;
}
