/* Where a file's functions lie, and which of them jump into the start of another. */
#include "lib/elf/code.h"
#include "lib/elf/bisect.h"
#include "lib/elf/file.h"

#define SCAN_CHUNK_BYTES (256 * KIB)
#define JUMP_MAX_BYTES 6
#define FAR_JUMPS_MAX (1U << 20)

bool elf_file_function_at(struct elf_file *file, uint64_t address, struct elf_function *function)
{
	struct elf_function frame;
	struct elf_symbol symbol;

	if (file_frame_after(file, address, &frame) && frame.start <= address) {
		*function = frame;
		return true;
	}
	if (!elf_file_symbol_at(file, address, &symbol) || !symbol.is_function)
		return false;
	*function = (struct elf_function){symbol.address, symbol.address + symbol.size};
	return true;
}

bool elf_file_function_from(struct elf_file *file, uint64_t address, struct elf_function *function)
{
	struct elf_function frame;
	struct elf_symbol symbol;
	bool has_frame = file_frame_after(file, address, &frame);

	if (has_frame && frame.start < address)
		has_frame = file_frame_after(file, frame.end, &frame);
	for (size_t i = elf_file_symbol_index(file, address); elf_file_symbol(file, i, &symbol); i++) {
		if (has_frame && symbol.address >= frame.start)
			break;
		if (symbol.is_function && symbol.size) {
			*function = (struct elf_function){symbol.address, symbol.address + symbol.size};
			return true;
		}
	}
	if (has_frame)
		*function = frame;
	return has_frame;
}

struct scan {
	struct elf_file *file;
	struct elf_function around; /* the first function that ends after the last jump seen */
};

static void note_jump(struct scan *scan, uint64_t source, uint64_t target)
{
	struct elf_file *file = scan->file;
	struct elf_function callee;

	if (target < file->layout.low || target >= file->layout.high || MAX(source, target) > UINT32_MAX)
		return;
	if (source >= scan->around.end && !file_frame_after(file, source, &scan->around))
		scan->around = (struct elf_function){UINT64_MAX, UINT64_MAX};
	if (source >= scan->around.start && target >= scan->around.start && target < scan->around.end)
		return;
	if (file_frame_after(file, target, &callee) && callee.start <= target &&
	    (target == callee.start || target - callee.start > ELF_ENTRY_BLOCK_BYTES))
		return;
	vec_push(&file->jumps, (struct far_jump){target, source});
}

/* Looks for an opcode byte with memchr, which is many times faster than decoding. */
static void scan_chunk(struct scan *scan, const struct blob *code, uint8_t opcode)
{
	size_t length = opcode == 0xe9 ? 5 : 6;
	const uint8_t *end = code->data + MIN(code->size, SCAN_CHUNK_BYTES);

	scan->around = (struct elf_function){0};
	for (const uint8_t *at = code->data; (at = memchr(at, opcode, end - at)); at++) {
		uint64_t offset = at - code->data;
		int32_t distance;

		if (offset + length > code->size || (opcode == 0x0f && (at[1] & 0xf0) != 0x80))
			continue;
		memcpy(&distance, at + length - sizeof(distance), sizeof(distance));
		note_jump(scan, code->address + offset, code->address + offset + length + distance);
	}
}

static int compare_jumps(const void *a, const void *b)
{
	return COMPARE(((const struct far_jump *)a)->target, ((const struct far_jump *)b)->target);
}

static void build_jumps(struct elf_file *file)
{
	struct scan scan = {.file = file};
	uint64_t budget = 4 * ELF_MAX_TABLE_BYTES;

	VEC_FOREACH(segment, &file->segments) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		for (uint64_t at = 0; at < segment->p_filesz; at += SCAN_CHUNK_BYTES, budget -= SCAN_CHUNK_BYTES) {
			_blob_ struct blob code =
				file_load_address(file, segment->p_vaddr + at, SCAN_CHUNK_BYTES + JUMP_MAX_BYTES);

			if (!code.data || !budget || file->jumps.count > FAR_JUMPS_MAX)
				return;
			scan_chunk(&scan, &code, 0xe9);
			scan_chunk(&scan, &code, 0x0f);
		}
	}
	vec_sort(&file->jumps, compare_jumps);
	file->knows_jumps = true;
}

size_t elf_file_far_jumps(struct elf_file *file, uint64_t entry, uint64_t last, uint64_t *sources, size_t room)
{
	size_t low, count = 0;

	lazy_build(file, &file->jumps_lazy, build_jumps);
	if (!file->knows_jumps)
		return SIZE_MAX;
	low = COUNT_WHILE(i, file->jumps.count, file->jumps.items[i].target <= entry);
	for (; low < file->jumps.count && file->jumps.items[low].target <= last; low++, count++)
		if (count < room)
			sources[count] = file->jumps.items[low].source;
	return count;
}
