/* Joins a file's sources of unwind rules into one table, and fills the holes that toolchains are known to leave. */
#include "lib/elf/bisect.h"
#include "lib/elf/code.h"
#include "lib/elf/file.h"

#define LEAF_RULE UNWIND_RULE(UNWIND_SP, 8, 0)
#define PLT_ENTRY_BYTES 16
#define CALL_BYTES 5
#define NEAR_JUMP_BYTES 5
#define SHORT_JUMP_BYTES 2
#define V8_MIN_BYTES (256 * KIB)

bool frames_begin(struct frames *frames, uint64_t start, uint64_t size, bool has_handlers)
{
	/* Linkers leave the entries of discarded functions at address 0. */
	if (!start || !size || start > UINT32_MAX || size > UINT32_MAX - start ||
	    frames->rows.count >= ELF_MAX_UNWIND_ROWS)
		return false;
	vec_push(&frames->all, (struct frame){start, start + size, frames->rows.count, 0, has_handlers});
	return true;
}

void frames_add_row(struct frames *frames, uint64_t address, unsigned rule)
{
	struct frame *frame = &frames->all.items[frames->all.count - 1];

	if (address >= frame->end || (frame->row_count && frames->rows.items[frames->rows.count - 1].rule == rule))
		return;
	if (frames->rows.count >= ELF_MAX_UNWIND_ROWS) {
		frame->end = address;
		return;
	}
	vec_push(&frames->rows, (struct unwind_row){address, rule});
	frame->row_count++;
}

static int compare_frames(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->first_row, b->first_row);
}

/* Of frames that start together, the one that was read first stays. */
static void sort_frames(struct frames *frames)
{
	size_t kept = 0;

	vec_sort(&frames->all, compare_frames);
	VEC_FOREACH(frame, &frames->all)
		if (frame->row_count && (!kept || frame->start >= frames->all.items[kept - 1].end))
			frames->all.items[kept++] = *frame;
	frames->all.count = kept;
}

/* The index of the first of `count` sorted frames that ends after the address. */
static size_t frame_after(const struct frames *frames, size_t count, uint64_t address)
{
	return COUNT_WHILE(i, count, frames->all.items[i].end <= address);
}

/* Begins a frame for as much of the range as lies before the next of the `known` ones. */
static bool begin_filler(struct frames *frames, size_t known, uint64_t start, uint64_t size)
{
	size_t next = frame_after(frames, known, start);

	if (next < known && frames->all.items[next].start <= start)
		return false;
	if (next < known)
		size = MIN(size, frames->all.items[next].start - start);
	if (!frames_begin(frames, start, size, false))
		return false;
	frames->all.items[frames->all.count - 1].is_filler = true;
	return true;
}

/* glibc ends the frame of clone and clone3 before the system call, since no rule is true of both the parent and the
 * child. It is the parent that blocks and wakes there. */
static void fill_clone(struct elf_file *file, size_t known)
{
	static const uint8_t syscall_and_test[] = {0x0f, 0x05, 0x48, 0x85, 0xc0};
	const uint32_t hole_max_bytes = 32;
	struct frames *frames = &file->frames;

	for (size_t i = 1; i < known; i++) {
		struct frame parent = frames->all.items[i - 1], child = frames->all.items[i];
		uint8_t code[sizeof(syscall_and_test)];

		if (frames->rows.items[child.first_row].rule == UNWIND_OUTERMOST &&
		    child.start - parent.end <= hole_max_bytes && elf_file_read(file, parent.end, code, sizeof(code)) &&
		    memcmp(code, syscall_and_test, sizeof(code)) == 0 &&
		    begin_filler(frames, known, parent.end, hole_max_bytes))
			frames_add_row(frames, parent.end,
				       frames->rows.items[parent.first_row + parent.row_count - 1].rule);
	}
}

/* The rule at an address, while the frames are sorted and not yet flattened. */
static unsigned rule_in_frames(const struct frames *frames, uint64_t address)
{
	size_t at = frame_after(frames, frames->all.count, address);

	if (at == frames->all.count)
		return UNWIND_NONE;
	const struct frame *frame = &frames->all.items[at];

	return unwind_table_find(
		(struct unwind_table){.rows = frames->rows.items + frame->first_row, .count = frame->row_count},
		address);
}

/* Whether the frame ends with a call, `add $128, %rsp` and a jump of that length. Gives the call and the jump's target.
 */
static bool ends_as_lock_stub(struct elf_file *file, const struct frame *frame, uint32_t jump_bytes, uint32_t *call,
			      uint64_t *target)
{
	static const uint8_t add[] = {0x48, 0x81, 0xc4, 0x80, 0, 0, 0};
	uint8_t code[CALL_BYTES + sizeof(add) + NEAR_JUMP_BYTES] = {};
	const uint8_t *jump = code + CALL_BYTES + sizeof(add);
	uint32_t size = CALL_BYTES + sizeof(add) + jump_bytes;
	bool is_short = jump_bytes == SHORT_JUMP_BYTES;
	int32_t distance;

	if (frame->end - frame->start <= size || !elf_file_read(file, frame->end - size, code, size))
		return false;
	if (code[0] != 0xe8 || memcmp(code + CALL_BYTES, add, sizeof(add)) != 0 || jump[0] != (is_short ? 0xeb : 0xe9))
		return false;
	memcpy(&distance, jump + 1, sizeof(distance));
	*call = frame->end - size;
	*target = (uint64_t)frame->end + (is_short ? (int8_t)distance : distance);
	return true;
}

/* Old glibc, such as 2.17, waits for a lock in a stub that steps over the red zone, makes a call and jumps back into
 * its function. Its rules compute that jump's target as a return address, which ours cannot say. During the call, the
 * stub gets the rule of the place that it jumps back to. */
static void fill_lock_stub(struct elf_file *file, struct frame *frame)
{
	const uint32_t red_zone_bytes = 128;
	struct frames *frames = &file->frames;
	uint64_t target;
	uint32_t call;

	if (frame->row_count != 1 || frames->rows.items[frame->first_row].rule != UNWIND_NONE ||
	    frames->rows.count + 3 > ELF_MAX_UNWIND_ROWS)
		return;
	if (!ends_as_lock_stub(file, frame, NEAR_JUMP_BYTES, &call, &target) &&
	    !ends_as_lock_stub(file, frame, SHORT_JUMP_BYTES, &call, &target))
		return;
	unsigned rule = rule_in_frames(frames, target);

	if (UNWIND_KIND(rule) == UNWIND_SP && UNWIND_OFFSET(rule) + red_zone_bytes <= UNWIND_MAX_OFFSET)
		rule = UNWIND_RULE(UNWIND_SP, UNWIND_OFFSET(rule) + red_zone_bytes, UNWIND_FP_SLOT(rule));
	else if (UNWIND_KIND(rule) != UNWIND_FP)
		return;
	frame->first_row = frames->rows.count;
	frame->row_count = 3;
	vec_push(&frames->rows, (struct unwind_row){.address = frame->start, .rule = UNWIND_NONE});
	vec_push(&frames->rows, (struct unwind_row){.address = call, .rule = rule});
	vec_push(&frames->rows, (struct unwind_row){.address = call + CALL_BYTES, .rule = UNWIND_NONE});
}

/* The entry code of musl's programs and of glibc's loader has no rules. The sizes reach past their last call. */
static void fill_entry(struct elf_file *file, size_t known)
{
	const struct elf_layout *layout = &file->layout;
	uint64_t size = layout->is_program ? 24 : starts_with(layout->soname, "ld-linux") ? 80 : 0;

	if (!layout->is_go && begin_filler(&file->frames, known, layout->entry, size))
		frames_add_row(&file->frames, layout->entry, UNWIND_OUTERMOST);
}

/* lld and Go's linker describe no PLT, nor does GNU ld in a static program. */
static void fill_plt(struct elf_file *file, size_t known, const char *name)
{
	const struct section *section = file_section(file, name);
	struct frames *frames = &file->frames;
	uint8_t code[PLT_ENTRY_BYTES + 1];

	if (!section || !elf_file_read(file, section->header.sh_addr, code, sizeof(code)))
		return;
	uint64_t start = section->header.sh_addr;
	bool is_lazy = code[0] == 0xff && code[1] == 0x35; /* the resolver's stub begins with a push */
	bool has_endbr = code[is_lazy ? PLT_ENTRY_BYTES : 0] == 0xf3;

	if ((!is_lazy && !has_endbr && (code[0] != 0xff || code[1] != 0x25)) ||
	    !begin_filler(frames, known, start, section->header.sh_size))
		return;
	if (!is_lazy) {
		frames_add_row(frames, start, LEAF_RULE);
		return;
	}
	frames_add_row(frames, start, UNWIND_RULE(UNWIND_SP, 16, 0));
	frames_add_row(frames, start + 6, UNWIND_RULE(UNWIND_SP, 24, 0));
	frames_add_row(frames, start + PLT_ENTRY_BYTES, UNWIND_RULE(UNWIND_PLT, (has_endbr ? 9 : 11) * 8, 0));
}

static void fill_go(struct elf_file *file, size_t known)
{
	const struct section *text = file_section(file, ".text");

	if (text && begin_filler(&file->frames, known, text->header.sh_addr, text->header.sh_size))
		frames_add_row(&file->frames, text->header.sh_addr, UNWIND_RULE(UNWIND_FP, 16, 2));
}

/* V8's interpreter and builtins are generated code that is linked into the program. Symbols take long to read, so they
 * are asked only if there is a hole that large. */
static void fill_v8(struct elf_file *file, size_t known)
{
	struct frames *frames = &file->frames;
	struct elf_symbol code, size_variable;
	bool has_hole = false;
	uint32_t size;

	for (size_t i = 1; i < known; i++)
		has_hole |= frames->all.items[i].start - frames->all.items[i - 1].end >= V8_MIN_BYTES;
	if (has_hole && elf_file_lookup(file, "v8_Default_embedded_blob_code_", &code) &&
	    elf_file_lookup(file, "v8_Default_embedded_blob_code_size_", &size_variable) &&
	    elf_file_read(file, size_variable.address, &size, sizeof(size)) &&
	    begin_filler(frames, known, code.address, size))
		frames_add_row(frames, code.address, UNWIND_GUESS);
}

static struct blob load_eh_frame(const struct elf_file *file)
{
	const struct section *section = file_section(file, ".eh_frame");
	const GElf_Phdr *segment = file_segment_of_type(file, PT_GNU_EH_FRAME);

	if (section || !segment)
		return file_load_section(file, section);
	_blob_ struct blob header = file_load_address(file, segment->p_vaddr, 16);
	uint64_t address = cfi_find_eh_frame(&header);
	struct blob rest = address ? file_load_address(file, address, ELF_MAX_TABLE_BYTES) : (struct blob){0};

	/* Only the entry of length 0 tells where it ends. */
	for (size_t at = 0; at + 4 <= rest.size;) {
		uint32_t length;

		memcpy(&length, rest.data + at, sizeof(length));
		if (!length)
			rest.size = at;
		at += (size_t)length + 4;
	}
	return rest;
}

static void read_cfi(struct blob section, bool is_eh_frame, struct frames *frames)
{
	cfi_read(&section, is_eh_frame, frames);
	blob_free(&section);
}

/* Puts the rows in the order of their addresses, with a row for each hole. Fillers are no functions, so they go. */
static void flatten(struct frames *frames)
{
	struct unwind_row *rows = xcalloc(frames->rows.count + frames->all.count + 1, sizeof(*rows));
	size_t count = 0, kept = 0;

	VEC_FOREACH(frame, &frames->all) {
		for (size_t i = 0; i <= frame->row_count; i++) {
			struct unwind_row row = i < frame->row_count ? frames->rows.items[frame->first_row + i]
								     : (struct unwind_row){frame->end, UNWIND_NONE};

			if (count && rows[count - 1].address == row.address)
				count--;
			if (row.rule != (count ? rows[count - 1].rule : UNWIND_NONE))
				rows[count++] = row;
		}
		if (!frame->is_filler)
			frames->all.items[kept++] = *frame;
	}
	frames->all.count = kept;
	free(frames->rows.items);
	frames->rows.items = xreallocarray(rows, count + 1, sizeof(*rows));
	frames->rows.count = frames->rows.capacity = count;
}

static void build_frames(struct elf_file *file)
{
	static const char *const plts[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	struct frames *frames = &file->frames;
	bool has_go_table;
	size_t known;

	if (!file->layout.is_64bit)
		return;
	read_cfi(load_eh_frame(file), true, frames);
	has_go_table = file->layout.is_go && go_read_frames(file, frames);
	if (!has_go_table)
		read_cfi(file_load_section(file, file_section(file, ".debug_frame")), false, frames);
	sort_frames(frames);
	known = frames->all.count;
	VEC_FOREACH(frame, &frames->all)
		fill_lock_stub(file, frame);
	fill_clone(file, known);
	fill_entry(file, known);
	fill_v8(file, known);
	for (size_t i = 0; i < ARRAY_SIZE(plts); i++)
		fill_plt(file, known, plts[i]);
	if (file->layout.is_go && !has_go_table)
		fill_go(file, known);
	if (frames->all.count != known)
		sort_frames(frames);
	flatten(frames);
}

static const struct frames *frames_of(struct elf_file *file)
{
	lazy_build(file, &file->frames_lazy, build_frames);
	return &file->frames;
}

struct unwind_table elf_file_unwind_table(struct elf_file *file)
{
	const struct frames *frames = frames_of(file);

	return (struct unwind_table){frames->rows.items, frames->rows.count};
}

unsigned unwind_table_find(struct unwind_table table, uint64_t address)
{
	size_t low = COUNT_WHILE(i, table.count, table.rows[i].address <= address);

	return low ? table.rows[low - 1].rule : UNWIND_NONE;
}

bool file_frame_after(struct elf_file *file, uint64_t address, struct elf_function *function)
{
	const struct frames *frames = frames_of(file);
	size_t at = frame_after(frames, frames->all.count, address);

	if (at == frames->all.count)
		return false;
	const struct frame *frame = &frames->all.items[at];

	*function = (struct elf_function){frame->start, frame->end, frame->has_handlers};
	/* A signal trampoline's entry starts a byte early, inside whatever instruction comes before it. */
	if (unwind_table_find(elf_file_unwind_table(file), frame->start) == UNWIND_SIGNAL &&
	    frame->start + 1 < frame->end)
		function->start++;
	return true;
}
