#include "cli/launch/copied_code.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/arch/breakpoints.h"
#include "lib/base/base.h"

#define STEP_BYTES (4 * KIB)

DEFINE_CLEANUP(Elf *, elf_end)

/* A part of the program's code: where it is in the process, and its bytes in the file. */
struct code {
	uint64_t start, end;
	const uint8_t *bytes;
};

static uint64_t entry_point(int proc_fd)
{
	_free_ char *bytes = NULL;
	size_t size = 0;

	read_file_at(proc_fd, "auxv", 4 * KIB, &bytes, &size);
	for (const Elf64_auxv_t *item = (const void *)bytes; size >= sizeof(*item); item++, size -= sizeof(*item))
		if (item->a_type == AT_ENTRY)
			return item->a_un.a_val;
	return 0;
}

static bool find_segment(Elf *elf, uint64_t entry, uint64_t address, struct code *code)
{
	size_t size;
	const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &size);
	GElf_Ehdr header;
	GElf_Phdr segment;

	if (!file || !entry || !gelf_getehdr(elf, &header))
		return false;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		uint64_t start = segment.p_vaddr + entry - header.e_entry;

		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || address - start >= segment.p_filesz ||
		    segment.p_offset > size || segment.p_filesz > size - segment.p_offset)
			continue;
		*code = (struct code){
			.start = start, .end = start + segment.p_filesz, .bytes = file + segment.p_offset};
		return true;
	}
	return false;
}

/* Narrows the code to the mapping that has the address. Returns false if that is still of the program's file. */
static bool narrow_to_copy(int proc_fd, uint64_t address, struct code *code)
{
	_free_ char *maps = NULL;
	char program[PATH_MAX] = "";

	if (readlinkat(proc_fd, "exe", program, sizeof(program) - 1) < 0 ||
	    read_file_at(proc_fd, "maps", 64 * MIB, &maps, NULL) < 0)
		return false;
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
		uint64_t start, end;

		if (sscanf(line, "%" SCNx64 "-%" SCNx64, &start, &end) != 2 || address < start || address >= end)
			continue;
		start = MAX(start, code->start);
		*code = (struct code){
			.start = start, .end = MIN(end, code->end), .bytes = code->bytes + (start - code->start)};
		return !streq(strchr(line, '/') ?: "", program);
	}
	return false;
}

/* Whether the copy has the file's own byte there, or a uprobe's. It has the first if the breakpoint has been taken out
 * for another thread's sake. */
static bool is_unpatched_at(int memory_fd, const struct code *code, uint64_t address)
{
	const uint8_t *original = code->bytes + (address - code->start);
	uint8_t byte;

	if (pread(memory_fd, &byte, 1, (off_t)address) != 1)
		return false;
	breakpoints_undo(&byte, original, 1);
	return byte == *original;
}

static bool restore(int memory_fd, const struct code *code)
{
	uint8_t copy[STEP_BYTES];

	for (uint64_t at = code->start; at < code->end; at += sizeof(copy)) {
		ssize_t size = (ssize_t)MIN(sizeof(copy), code->end - at);

		if (pread(memory_fd, copy, size, (off_t)at) != size)
			return false;
		if (breakpoints_undo(copy, code->bytes + (at - code->start), size) &&
		    pwrite(memory_fd, copy, size, (off_t)at) != size)
			return false;
	}
	return true;
}

bool copied_code_repair(int proc_fd, pid_t tid, uint64_t instruction_pointer)
{
	_close_ int fd = openat(proc_fd, "exe", O_RDONLY | O_CLOEXEC);
	_close_ int memory_fd = openat(proc_fd, "mem", O_RDWR | O_CLOEXEC);
	_cleanup_(elf_endp) Elf *elf =
		fd >= 0 && elf_version(EV_CURRENT) != EV_NONE ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
	uint64_t address = breakpoint_before(instruction_pointer);
	struct code code;

	return elf && find_segment(elf, entry_point(proc_fd), address, &code) &&
	       !breakpoint_is_at(code.bytes, address - code.start) && narrow_to_copy(proc_fd, address, &code) &&
	       is_unpatched_at(memory_fd, &code, address) && restore(memory_fd, &code) && resume_at(tid, address);
}
