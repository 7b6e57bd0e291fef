#include "daemon/worker/arch/x86_64/far_jumps.h"

#include "daemon/worker/elf/unwind.h"
#include "lib/elf/bisect.h"
#include "lib/elf/file.h"

#define SCAN_CHUNK_BYTES (256 * KIB)
#define JUMP_MAX_BYTES 6
#define FAR_JUMPS_MAX (1U << 20)

struct far_jump {
	uint32_t target, source;
};

struct far_jumps {
	VEC(struct far_jump) all; /* by target */
	bool is_complete;
};

struct scan {
	struct elf_file *file;
	struct far_jumps *jumps;
	struct elf_function around; /* the first function that ends after the last jump seen */
};

static void note_jump(struct scan *scan, uint64_t source, uint64_t target)
{
	struct elf_file *file = scan->file;
	struct elf_function callee;

	if (target < file->layout.low || target >= file->layout.high || MAX(source, target) > UINT32_MAX)
		return;
	if (source >= scan->around.end && !unwind_function_after(file, source, &scan->around))
		scan->around = (struct elf_function){.start = UINT64_MAX, .end = UINT64_MAX};
	if (source >= scan->around.start && target >= scan->around.start && target < scan->around.end)
		return;
	if (unwind_function_after(file, target, &callee) && callee.start <= target &&
	    (target == callee.start || target - callee.start > ELF_ENTRY_BLOCK_BYTES))
		return;
	vec_push(&scan->jumps->all, (struct far_jump){.target = target, .source = source});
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

static void free_jumps(void *data)
{
	struct far_jumps *jumps = data;

	vec_free(&jumps->all);
	free(jumps);
}

static void build_jumps(struct elf_file *file)
{
	struct far_jumps *jumps = xcalloc(1, sizeof(*jumps));
	struct scan scan = {.file = file, .jumps = jumps};
	uint64_t budget = 4 * ELF_MAX_TABLE_BYTES;

	file->far_jumps.data = jumps;
	file->far_jumps.destroy = free_jumps;
	VEC_FOREACH(segment, &file->segments) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		for (uint64_t at = 0; at < segment->p_filesz; at += SCAN_CHUNK_BYTES, budget -= SCAN_CHUNK_BYTES) {
			_blob_ struct blob code =
				file_load_address(file, segment->p_vaddr + at, SCAN_CHUNK_BYTES + JUMP_MAX_BYTES);

			if (!code.data || !budget || jumps->all.count > FAR_JUMPS_MAX)
				return;
			scan_chunk(&scan, &code, 0xe9);
			scan_chunk(&scan, &code, 0x0f);
		}
	}
	vec_sort(&jumps->all, compare_jumps);
	jumps->is_complete = true;
}

size_t elf_file_far_jumps(struct elf_file *file, uint64_t entry, uint64_t last, uint64_t *sources, size_t room)
{
	size_t low, count = 0;

	lazy_build(file, &file->far_jumps.lazy, build_jumps);
	const struct far_jumps *jumps = file->far_jumps.data;

	if (!jumps->is_complete)
		return SIZE_MAX;
	low = COUNT_WHILE(i, jumps->all.count, jumps->all.items[i].target <= entry);
	for (; low < jumps->all.count && jumps->all.items[low].target <= last; low++, count++)
		if (count < room)
			sources[count] = jumps->all.items[low].source;
	return count;
}
