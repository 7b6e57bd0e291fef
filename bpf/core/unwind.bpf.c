/* Finds the unwind rule for an address, and walks the current thread's stack.
 *
 * Each function asks for PART_STACKS, because kernels before 6.8 verify a global function even if no live code calls
 * it. */
#include "bpf/core/unwind.h"

#define WINDOW_LEAD 64
#define SEARCHED_ROWS 128
_Static_assert(RULE_PAGE_ROWS <= 2 * SEARCHED_ROWS, "two searches cover a page");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 16);
	__type(key, __u64); /* PAGE_KEY(table, page) */
	__type(value, struct rule_page);
} rules SEC(".maps");

/* `step` if at <= address, else 0, for values below 2^63. The searches below have no branches, so the verifier has one
 * path to follow where it would have thousands. A mask would not do: newer verifiers follow both of its values. */
static __always_inline __u64 step_if_not_past(__u64 at, __u64 address, __u64 step)
{
	__u64 not_past = (at - address - 1) >> 63;

	opaque(not_past);
	return not_past * step;
}

static __always_inline __u64 bounded(__u64 index, __u64 count)
{
	opaque(index);
	return index % count;
}

static __always_inline struct rule_page *rule_page(__u32 table, __u64 page)
{
	__u64 key = PAGE_KEY(table, page);

	return bpf_map_lookup_elem(&rules, &key);
}

/* A function of its own, so that its branches are verified once and not at each step of the search. */
__noinline __u32 unwind_page_start(__u32 table, __u32 pages, __u32 number)
{
	struct rule_page *page = has_part(PART_STACKS) && number < pages ? rule_page(table, number) : NULL;

	return page ? page->rows[0].address : ~0U;
}

__noinline __u32 unwind_find_in_table(__u32 table, __u32 pages, __u32 address)
{
	__u64 at = 0;

	if (!has_part(PART_STACKS))
		return UNWIND_NONE;
#pragma nounroll
	for (__u64 step = RULE_MAX_PAGES / 2; step; step /= 2)
		at += step_if_not_past(unwind_page_start(table, pages, at + step), address, step);
	struct rule_page *page = pages ? rule_page(table, at) : NULL;

	if (!page || page->rows[0].address > address)
		return UNWIND_NONE;
	/* The first or the last SEARCHED_ROWS, which overlap. */
	__u64 is_late = step_if_not_past(page->rows[RULE_PAGE_ROWS - SEARCHED_ROWS].address, address, 1);
	struct unwind_row *rows = &page->rows[bounded(is_late, 2) * (RULE_PAGE_ROWS - SEARCHED_ROWS)];

	at = 0;
	for (__u64 step = SEARCHED_ROWS / 2; step; step /= 2)
		at += step_if_not_past(rows[bounded(at + step, SEARCHED_ROWS)].address, address, step);
	return rows[bounded(at, SEARCHED_ROWS)].rule;
}

static __always_inline struct code_range *range_at(struct space_page *space, __u64 index)
{
	return &space->ranges[bounded(index, SPACE_PAGE_RANGES)];
}

/* The last range that starts at or before the address, or the first. */
__noinline __u32 unwind_find_range(struct space_page *space, __u64 address)
{
	__u64 at = 0;

	if (!has_part(PART_STACKS) || !space)
		return 0;
	for (__u64 step = SPACE_PAGE_RANGES / 2; step; step /= 2)
		at += step_if_not_past(range_at(space, at + step)->start >> 1, address >> 1, step);
	return at;
}

static __always_inline struct space_page *space_page(__u32 pid, __u32 number)
{
	__u64 key = PAGE_KEY(pid, number);

	return bpf_map_lookup_elem(&spaces, &key);
}

__noinline __u64 unwind_find(__u32 pid, __u64 address, __u64 space_id)
{
	__u64 doubt = 0;

	if (!has_part(PART_STACKS))
		return UNWIND_NONE;
#pragma nounroll
	for (__u32 number = 0; number < SPACE_PAGES; number++) {
		struct space_page *space = space_page(pid, number);

		if (!space)
			return number ? UNWIND_GUESS | doubt : UNWIND_NONE | RULE_OF_OTHER_SPACE;
		if (space->id != space_id)
			doubt = RULE_OF_OTHER_SPACE;
		struct code_range *range = range_at(space, unwind_find_range(space, address));

		if (range->start <= address && address - range->start < range->length)
			return doubt | unwind_find_in_table(range->table, range->pages,
							    address - range->start + range->address);
	}
	return UNWIND_NONE | doubt;
}

/* The window begins a little early, for the registers that are saved below a return address. It stays within the
 * page, as the next one may not be there, and never moves back. */
__noinline __u64 unwind_read(struct scratch *scratch, __u64 address)
{
	__u64 offset = address % PAGE_BYTES, word;

	if (!has_part(PART_STACKS) || !scratch)
		return 0;
	if (address < scratch->walk.window || offset > PAGE_BYTES - sizeof(word) ||
	    scratch->head.args + scratch->head.frames > WINDOW_AT)
		return bpf_probe_read_user(&word, sizeof(word), (void *)address) == 0 ? word : 0;
	__u64 start = offset < WINDOW_LEAD ? 0 : offset - WINDOW_LEAD;

	if (start > PAGE_BYTES - WINDOW_BYTES)
		start = PAGE_BYTES - WINDOW_BYTES;
	scratch->walk.window = address - offset + start;
	scratch->walk.window_reach = WINDOW_BYTES - sizeof(word) + 1;
	/* A failure leaves zeros. */
	bpf_probe_read_user(&scratch->word[WINDOW_AT], WINDOW_BYTES, (void *)scratch->walk.window);
	return window_word(scratch, offset - start);
}

/* The end of the record is two parts, an older one from `cut_at` and a newer one from `newer_at`. Whenever the newer is
 * full, it takes the place of the older. This is called between frames, so no part begins inside a runtime's pair. */
__noinline int unwind_keep_outermost(struct scratch *scratch)
{
	if (!has_part(PART_STACKS) || !scratch)
		return 0;
	struct walk *walk = &scratch->walk;
	__u64 cut = scratch->head.args + walk->cut_at, newer = scratch->head.args + walk->newer_at;
	__u32 dropped = walk->newer_at - walk->cut_at - 1;

	opaque(cut);
	opaque(newer);
	if (walk->newer_at && cut < RECORD_MAX_FRAMES && newer < SCRATCH_WORDS) {
		bpf_probe_read_kernel(&scratch->word[cut + 1], (OUTERMOST_WORDS + 1) * sizeof(__u64),
				      &scratch->word[newer]);
		scratch->word[cut] = RECORD_FRAMES_LEFT_OUT;
		scratch->head.frames -= dropped;
		if (walk->trusted > walk->cut_at)
			walk->trusted = walk->trusted > walk->newer_at ? walk->trusted - dropped : walk->cut_at;
	}
	if (walk->cut_at)
		walk->newer_at = scratch->head.frames;
	else
		walk->cut_at = scratch->head.frames;
	walk->next_turn = scratch->head.frames + OUTERMOST_WORDS;
	return 0;
}

static long step_current(__u32 index __attribute__((unused)), struct walker *walker)
{
	return walk_step(walker, false);
}

__noinline int unwind_current(struct scratch *scratch, __u32 limit)
{
	struct walker walker = {.task = bpf_get_current_task_btf()};

	if (!scratch)
		return 0;
	walker.scratch = scratch;
	walk_stack(&walker, limit, step_current);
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
