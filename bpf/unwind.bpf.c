/* Finds the unwind rule for an address, and walks the current thread's stack. */
#include "bpf/unwind.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 17);
	__type(key, __u64); /* PAGE_KEY(table, page) */
	__type(value, struct rule_page);
} rules SEC(".maps");

/* `step` if at <= address, else 0, for values below 2^63. The searches below have no branches, so the verifier has one
 * path to follow where it would have thousands. */
static __always_inline __u64 step_if_not_past(__u64 at, __u64 address, __u64 step)
{
	__s64 difference = (__s64)(at - address - 1);

	opaque(difference);
	difference >>= 63;
	opaque(difference);
	return difference & step;
}

static __always_inline struct rule_page *rule_page(__u32 table, __u64 page)
{
	__u64 key = PAGE_KEY(table, page);

	return bpf_map_lookup_elem(&rules, &key);
}

__noinline __u32 unwind_find_in_table(__u32 table, __u32 pages, __u32 address)
{
	__u64 at = 0;

	/* A page past the end is missing. Probing for it costs less than a branch on `pages` costs the verifier. */
	if (pages == 0)
		return UNWIND_NONE;
#pragma nounroll
	for (__u64 step = RULE_MAX_PAGES / 2; step; step /= 2) {
		struct rule_page *page = rule_page(table, at + step);

		at += step_if_not_past(page ? page->rows[0].address : ~0U, address, step);
	}
	struct rule_page *page = rule_page(table, at);

	if (!page || page->rows[0].address > address)
		return UNWIND_NONE;
	at = 0;
	for (__u64 step = RULE_PAGE_ROWS / 2; step; step /= 2)
		at += step_if_not_past(page->rows[(at + step) % RULE_PAGE_ROWS].address, address, step);
	opaque(at);
	return page->rows[at % RULE_PAGE_ROWS].rule;
}

__noinline __u32 unwind_find(__u32 pid, __u64 address)
{
#pragma nounroll
	for (__u32 number = 0; number < SPACE_PAGES; number++) {
		__u64 key = PAGE_KEY(pid, number), at = 0;
		struct space_page *space = bpf_map_lookup_elem(&spaces, &key);

		if (!space)
			return number ? UNWIND_GUESS : UNWIND_NONE;
		for (__u64 step = SPACE_PAGE_RANGES / 2; step; step /= 2)
			at += step_if_not_past(space->ranges[(at + step) % SPACE_PAGE_RANGES].start >> 1, address >> 1,
					       step);
		opaque(at);
		struct code_range *range = &space->ranges[at % SPACE_PAGE_RANGES];

		if (range->start <= address && address - range->start < range->length)
			return unwind_find_in_table(range->table, range->pages,
						    address - range->start + range->address);
	}
	return UNWIND_NONE;
}

static long step_current(__u32 index __attribute__((unused)), struct walker *walker)
{
	return walk_step(walker, false);
}

__noinline int unwind_current(struct scratch *scratch, __u32 limit, __u32 zone)
{
	struct walker walker = {scratch, bpf_get_current_task_btf()};

	if (!scratch)
		return 0;
	walker.scratch = scratch;
	walk_stack(&walker, limit, step_current);
	charge(zone, scratch->head.frames * control.costs.frame_ns);
	return 0;
}

__noinline __u64 return_address_at(__u64 slot)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 address;

	if (bpf_probe_read_user(&address, sizeof(address), (void *)slot) != 0)
		return 0;
	return address == trampoline_of(task) ? displaced_return_address(task, slot) : address;
}
