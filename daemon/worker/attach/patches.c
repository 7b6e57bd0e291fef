#include "daemon/worker/attach/patches.h"

#include <unistd.h>

#include "daemon/worker/arch/instructions.h"

static bool is_patched(int memory_fd, uint64_t address, int file_fd, uint64_t offset)
{
	uint8_t stored[INSTRUCTION_MAX_BYTES], loaded[INSTRUCTION_MAX_BYTES];
	ssize_t stored_size = pread(file_fd, stored, sizeof(stored), offset);
	ssize_t loaded_size = pread(memory_fd, loaded, sizeof(loaded), address);

	return stored_size > 0 && loaded_size > 0 &&
	       instruction_is_patched((struct bytes){.data = stored, .size = stored_size},
				      (struct bytes){.data = loaded, .size = loaded_size});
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
	_close_ int memory_fd = proc_open_memory(dir_fd);

	if (memory_fd < 0)
		return false;
	/* The mprotect that lets a patch in splits the mapping. */
	VEC_FOREACH(part, mappings)
		if (part->inode == mapping->inode && streq(part->path, mapping->path) &&
		    mapping_is_patched(memory_fd, part, file->fd, plan))
			return true;
	return false;
}

bool patches_meet_plan_in(pid_t pid, const mapping_list *parts, const struct mapped_file *file, const struct plan *plan)
{
	_close_ int memory_fd = proc_open_memory_of(pid);

	if (memory_fd < 0)
		return false;
	VEC_FOREACH(part, parts)
		if (mapping_is_patched(memory_fd, part, file->fd, plan))
			return true;
	return false;
}

bool patches_drop_from_plan(pid_t pid, const struct mapping *mapping, const struct mapped_file *file, struct plan *plan)
{
	_close_ int memory_fd = proc_open_memory_of(pid);
	size_t count = plan_probe_count(plan);

	for (unsigned program = 0; program < PROGRAM_COUNT && memory_fd >= 0; program++) {
		size_t kept = 0;

		VEC_FOREACH(probe, &plan->probes[program])
			if (!is_patched(memory_fd, mapping->start + probe->offset - mapping->offset, file->fd,
					probe->offset))
				plan->probes[program].items[kept++] = *probe;
		plan->probes[program].count = kept;
	}
	return plan_probe_count(plan) < count;
}
