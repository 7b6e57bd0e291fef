#include "daemon/worker/symbols/remapped_text.h"

#include "lib/elf/file.h"

#define COMPARED_BYTES 256
/* The copy may have been made while breakpoints were in the code. */
#define MOST_DIFFERENT_BYTES 16

static bool holds_code_of(int dir_fd, const struct elf_file *elf, uint64_t address, uint64_t bias, uint64_t room)
{
	_close_ int memory_fd = proc_open_memory(dir_fd);
	uint8_t theirs[COMPARED_BYTES], ours[COMPARED_BYTES];
	size_t size = MIN(room, COMPARED_BYTES), different = 0;

	if (!elf_file_read(elf, address - bias, ours, size) || !proc_read_memory(memory_fd, address, theirs, size))
		return false;
	for (size_t i = 0; i < size; i++)
		different += ours[i] != theirs[i];
	return different * COMPARED_BYTES <= MOST_DIFFERENT_BYTES * size;
}

/* The part of the stray that is the file's code, if the file is loaded with this bias. */
static bool find_code(int dir_fd, const struct elf_file *elf, const struct stray_code *stray, uint64_t bias,
		      struct mapping *code)
{
	VEC_FOREACH(segment, &elf->segments) {
		uint64_t start = MAX(stray->start, segment->p_vaddr + bias);
		uint64_t end = MIN(stray->end, segment->p_vaddr + segment->p_filesz + bias);

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || start >= end ||
		    !holds_code_of(dir_fd, elf, start, bias, end - start))
			continue;
		code->start = start & -ELF_PAGE_BYTES;
		code->end = MIN(stray->end, (end + ELF_PAGE_BYTES - 1) & -ELF_PAGE_BYTES);
		code->offset = segment->p_offset + (code->start - bias - segment->p_vaddr);
		return true;
	}
	return false;
}

/* Two segments can share the page of the file at which the neighbour begins, so the code itself decides. */
static bool identify(struct files *files, int dir_fd, const struct stray_code *stray, struct mapping *code)
{
	const struct mapping *beside = &stray->beside;
	const struct elf_file *elf = files_get(files, dir_fd, beside)->elf;

	for (size_t i = 0; elf && i < elf->segments.count; i++) {
		const GElf_Phdr *segment = &elf->segments.items[i];
		uint64_t bias = beside->start - beside->offset + segment->p_offset - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && beside->offset >= (segment->p_offset & -ELF_PAGE_BYTES) &&
		    beside->offset < segment->p_offset + segment->p_filesz && find_code(dir_fd, elf, stray, bias, code))
			return true;
	}
	return false;
}

static int compare_mappings(const void *a, const void *b)
{
	return COMPARE(((const struct mapping *)a)->start, ((const struct mapping *)b)->start);
}

static void replace(mapping_list *mappings, const struct stray_code *stray, struct mapping code)
{
	for (size_t i = mappings->count; i-- > 0;) {
		if (mappings->items[i].start < stray->start || mappings->items[i].start >= stray->end)
			continue;
		free(mappings->items[i].path);
		vec_remove(mappings, i);
	}
	code.inode = stray->beside.inode;
	code.path = xstrdup(stray->beside.path);
	vec_push(mappings, code);
	vec_sort(mappings, compare_mappings);
}

int mappings_read_with_remapped(struct files *files, int dir_fd, mapping_list *mappings)
{
	stray_list strays = {0};
	uint64_t found = 0;
	int r = proc_read_code(dir_fd, mappings, &strays);

	VEC_FOREACH(stray, &strays) {
		struct mapping code = {.is_remapped = true};

		if (stray->start != found && identify(files, dir_fd, stray, &code)) {
			replace(mappings, stray, code);
			found = stray->start;
		}
		free(stray->beside.path);
	}
	vec_free(&strays);
	return r;
}
