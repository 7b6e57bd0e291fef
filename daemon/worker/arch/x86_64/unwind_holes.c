/* Rules for the code that toolchains and C libraries are known to leave without any. */
#include "daemon/worker/arch/unwind_sources.h"

#define LEAF_RULE UNWIND_RULE(UNWIND_SP, 8, 0)
#define PLT_ENTRY_BYTES 16
#define CALL_BYTES 5
#define NEAR_JUMP_BYTES 5
#define SHORT_JUMP_BYTES 2

/* glibc ends the range of clone and clone3 before the system call, since no rule is true of both the parent and the
 * child. It is the parent that blocks and wakes there. */
static void fill_clone(struct elf_file *file, struct unwind_ranges *ranges, size_t known)
{
	static const uint8_t syscall_and_test[] = {0x0f, 0x05, 0x48, 0x85, 0xc0};
	const uint32_t hole_max_bytes = 32;

	for (size_t i = 1; i < known; i++) {
		struct unwind_range parent = ranges->all.items[i - 1], child = ranges->all.items[i];
		uint8_t code[sizeof(syscall_and_test)];

		if (ranges->rows.items[child.first_row].rule == UNWIND_OUTERMOST &&
		    child.start - parent.end <= hole_max_bytes && elf_file_read(file, parent.end, code, sizeof(code)) &&
		    memcmp(code, syscall_and_test, sizeof(code)) == 0 &&
		    unwind_ranges_begin_filler(ranges, known, parent.end, hole_max_bytes))
			unwind_ranges_add_row(ranges, parent.end,
					      ranges->rows.items[parent.first_row + parent.row_count - 1].rule);
	}
}

/* Whether the range ends with a call, `add $128, %rsp` and a jump of that length. Gives the call and the jump's target.
 */
static bool ends_as_lock_stub(struct elf_file *file, const struct unwind_range *range, uint32_t jump_bytes,
			      uint32_t *call, uint64_t *target)
{
	static const uint8_t add[] = {0x48, 0x81, 0xc4, 0x80, 0, 0, 0};
	uint8_t code[CALL_BYTES + sizeof(add) + NEAR_JUMP_BYTES] = {};
	const uint8_t *jump = code + CALL_BYTES + sizeof(add);
	uint32_t size = CALL_BYTES + sizeof(add) + jump_bytes;
	bool is_short = jump_bytes == SHORT_JUMP_BYTES;
	int32_t distance;

	if (range->end - range->start <= size || !elf_file_read(file, range->end - size, code, size))
		return false;
	if (code[0] != 0xe8 || memcmp(code + CALL_BYTES, add, sizeof(add)) != 0 || jump[0] != (is_short ? 0xeb : 0xe9))
		return false;
	memcpy(&distance, jump + 1, sizeof(distance));
	*call = range->end - size;
	*target = (uint64_t)range->end + (is_short ? (int8_t)distance : distance);
	return true;
}

/* Old glibc, such as 2.17, waits for a lock in a stub that steps over the red zone, makes a call and jumps back into
 * its function. Its rules compute that jump's target as a return address, which ours cannot say. During the call, the
 * stub gets the rule of the place that it jumps back to. */
static void fill_lock_stub(struct elf_file *file, struct unwind_ranges *ranges, struct unwind_range *range)
{
	const uint32_t red_zone_bytes = 128;
	uint64_t target;
	uint32_t call;

	if (range->row_count != 1 || ranges->rows.items[range->first_row].rule != UNWIND_NONE ||
	    ranges->rows.count + 3 > UNWIND_MAX_ROWS)
		return;
	if (!ends_as_lock_stub(file, range, NEAR_JUMP_BYTES, &call, &target) &&
	    !ends_as_lock_stub(file, range, SHORT_JUMP_BYTES, &call, &target))
		return;
	unsigned rule = unwind_ranges_rule_at(ranges, target);

	if (UNWIND_KIND(rule) == UNWIND_SP && UNWIND_OFFSET(rule) + red_zone_bytes <= UNWIND_MAX_OFFSET)
		rule = UNWIND_RULE(UNWIND_SP, UNWIND_OFFSET(rule) + red_zone_bytes, UNWIND_FP_SLOT(rule));
	else if (UNWIND_KIND(rule) != UNWIND_FP)
		return;
	range->first_row = ranges->rows.count;
	range->row_count = 3;
	vec_push(&ranges->rows, (struct unwind_row){.address = range->start, .rule = UNWIND_NONE});
	vec_push(&ranges->rows, (struct unwind_row){.address = call, .rule = rule});
	vec_push(&ranges->rows, (struct unwind_row){.address = call + CALL_BYTES, .rule = UNWIND_NONE});
}

/* The entry code of musl's programs and of glibc's loader has no rules. The sizes reach past their last call. */
static void fill_entry(struct elf_file *file, struct unwind_ranges *ranges, size_t known)
{
	const struct elf_layout *layout = &file->layout;
	uint64_t size = layout->is_program ? 24 : starts_with(layout->soname, "ld-linux") ? 80 : 0;

	if (!layout->is_go && unwind_ranges_begin_filler(ranges, known, layout->entry, size))
		unwind_ranges_add_row(ranges, layout->entry, UNWIND_OUTERMOST);
}

/* lld and Go's linker describe no PLT, nor does GNU ld in a static program. */
static void fill_plt(struct elf_file *file, struct unwind_ranges *ranges, size_t known, const char *name)
{
	const struct section *section = file_section(file, name);
	uint8_t code[PLT_ENTRY_BYTES + 1];

	if (!section || !elf_file_read(file, section->header.sh_addr, code, sizeof(code)))
		return;
	uint64_t start = section->header.sh_addr;
	bool is_lazy = code[0] == 0xff && code[1] == 0x35; /* the resolver's stub begins with a push */
	bool has_endbr = code[is_lazy ? PLT_ENTRY_BYTES : 0] == 0xf3;

	if ((!is_lazy && !has_endbr && (code[0] != 0xff || code[1] != 0x25)) ||
	    !unwind_ranges_begin_filler(ranges, known, start, section->header.sh_size))
		return;
	if (!is_lazy) {
		unwind_ranges_add_row(ranges, start, LEAF_RULE);
		return;
	}
	unwind_ranges_add_row(ranges, start, UNWIND_RULE(UNWIND_SP, 16, 0));
	unwind_ranges_add_row(ranges, start + 6, UNWIND_RULE(UNWIND_SP, 24, 0));
	unwind_ranges_add_row(ranges, start + PLT_ENTRY_BYTES, UNWIND_RULE(UNWIND_PLT, (has_endbr ? 9 : 11) * 8, 0));
}

/* V8 collects garbage under a few lines of assembly that save the registers. They begin with a frame and a filler. */
static void fill_v8_collector(struct elf_file *file, struct unwind_ranges *ranges, size_t known)
{
	static const uint8_t prologue[] = {0x55, 0x48, 0x89, 0xe5, 0x68, 0xcd, 0xcd, 0xcd, 0x00};
	const size_t least_bytes = 32;
	uint8_t code[96];

	for (size_t i = 1; i < known; i++) {
		uint64_t start = ranges->all.items[i - 1].end, size = ranges->all.items[i].start - start;

		if (size >= least_bytes && size <= sizeof(code) && elf_file_read(file, start, code, size) &&
		    memmem(code, size, prologue, sizeof(prologue)) &&
		    unwind_ranges_begin_filler(ranges, known, start, size))
			unwind_ranges_add_row(ranges, start, unwind_rule_by_frame_pointer());
	}
}

/* The way back from a signal handler ends with its syscall, so a thread that is in that is just past its end. */
static void fill_signal_return(struct unwind_ranges *ranges, size_t known, struct unwind_range range)
{
	if (range.row_count == 1 && ranges->rows.items[range.first_row].rule == UNWIND_SIGNAL &&
	    unwind_ranges_begin_filler(ranges, known, range.end, 1))
		unwind_ranges_add_row(ranges, range.end, UNWIND_SIGNAL);
}

void unwind_fill_holes(struct elf_file *file, struct unwind_ranges *ranges, size_t known)
{
	static const char *const plts[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

	for (size_t i = 0; i < known; i++)
		fill_lock_stub(file, ranges, &ranges->all.items[i]);
	for (size_t i = 0; i < known; i++)
		fill_signal_return(ranges, known, ranges->all.items[i]);
	fill_clone(file, ranges, known);
	fill_entry(file, ranges, known);
	fill_v8_collector(file, ranges, known);
	for (size_t i = 0; i < ARRAY_SIZE(plts); i++)
		fill_plt(file, ranges, known, plts[i]);
}

/* Go saves rbp a few instructions after it grows the stack, and not in every function, so only C's rules are offered
 * it. */
unsigned unwind_rule_for_go(uint64_t frame_size, bool is_called_by_c)
{
	return UNWIND_RULE(UNWIND_SP, frame_size + 8, !frame_size ? 0 : is_called_by_c ? 2 : UNWIND_FP_LOST);
}

unsigned unwind_rule_by_frame_pointer(void)
{
	return UNWIND_BY_FRAME_POINTER;
}
