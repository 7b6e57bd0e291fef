#include "daemon/worker/attach/patches.h"

#include <fcntl.h>
#include <unistd.h>

#include "daemon/worker/arch/x86_64/insn.h"

#define BREAKPOINT 0xcc

static bool is_patched(int memory_fd, uint64_t address, int file_fd, uint64_t offset)
{
	uint8_t stored[INSN_MAX_BYTES], loaded[INSN_MAX_BYTES];
	ssize_t size = pread(file_fd, stored, sizeof(stored), offset);
	struct insn insn;

	if (size <= 0 || !insn_decode((struct bytes){.data = stored, .size = size}, address, &insn) ||
	    pread(memory_fd, loaded, insn.length, address) != insn.length)
		return false;
	/* Another probe's, which the kernel shares with ours. */
	if (loaded[0] == BREAKPOINT)
		loaded[0] = stored[0];
	return memcmp(stored, loaded, insn.length) != 0;
}

static bool mapping_is_patched(int memory_fd, const struct mapping *mapping, int file_fd, const struct plan *plan)
{
	for (unsigned program = 0; program < PROGRAM_COUNT; program++)
		VEC_FOREACH(probe, &plan->probes[program]) {
			uint64_t distance = probe->offset - mapping->offset;

			if (distance < mapping->end - mapping->start &&
			    is_patched(memory_fd, mapping->start + distance, file_fd, probe->offset))
				return true;
		}
	return false;
}

bool patches_meet_plan(int dir_fd, const mapping_list *mappings, const struct mapping *mapping,
		       const struct mapped_file *file, const struct plan *plan)
{
	_close_ int memory_fd = openat(dir_fd, "mem", O_RDONLY | O_CLOEXEC);

	if (memory_fd < 0)
		return false;
	/* The mprotect that lets a patch in splits the mapping. */
	VEC_FOREACH(part, mappings)
		if (part->inode == mapping->inode && streq(part->path, mapping->path) &&
		    mapping_is_patched(memory_fd, part, file->fd, plan))
			return true;
	return false;
}
