#include "daemon/worker/attach/patches.h"

#include <unistd.h>

#include "daemon/worker/arch/instructions.h"

#define WINDOW_BYTES 4096UL

/* A page of a file's code, as it is stored and as a process has it. Probes lie close together, so one serves many. */
struct window {
	int memory_fd, file_fd;
	const struct mapping *mapping;
	bool is_read;
	uint64_t offset;
	ssize_t stored_size, loaded_size;
	uint8_t stored[WINDOW_BYTES + INSTRUCTION_MAX_BYTES], loaded[WINDOW_BYTES + INSTRUCTION_MAX_BYTES];
};

static void move_window(struct window *window, uint64_t offset)
{
	const struct mapping *mapping = window->mapping;

	if (window->is_read && window->offset == offset)
		return;
	window->is_read = true;
	window->offset = offset;
	window->stored_size = pread(window->file_fd, window->stored, sizeof(window->stored), offset);
	window->loaded_size = pread(window->memory_fd, window->loaded, sizeof(window->loaded),
				    mapping->start + offset - mapping->offset);
}

static bool is_patched(struct window *window, uint64_t offset)
{
	ssize_t at = offset % WINDOW_BYTES;

	move_window(window, offset - at);
	return window->stored_size > at && window->loaded_size > at &&
	       instruction_is_patched((struct bytes){.data = window->stored + at, .size = window->stored_size - at},
				      (struct bytes){.data = window->loaded + at, .size = window->loaded_size - at});
}

static bool mapping_is_patched(int memory_fd, const struct mapping *mapping, int file_fd, const struct plan *plan)
{
	struct window window = {.memory_fd = memory_fd, .file_fd = file_fd, .mapping = mapping};
	addresses offsets = {};
	bool found = false;

	for (unsigned program = 0; program < PROGRAM_COUNT; program++)
		VEC_FOREACH(probe, &plan->probes[program])
			if (probe->offset - mapping->offset < mapping->end - mapping->start)
				vec_push(&offsets, probe->offset);
	vec_sort(&offsets, compare_addresses);
	for (size_t i = 0; i < offsets.count && !found; i++)
		found = is_patched(&window, offsets.items[i]);
	vec_free(&offsets);
	return found;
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
	struct window window = {.memory_fd = memory_fd, .file_fd = file->fd, .mapping = mapping};
	size_t count = plan_probe_count(plan);

	for (unsigned program = 0; program < PROGRAM_COUNT && memory_fd >= 0; program++) {
		size_t kept = 0;

		VEC_FOREACH(probe, &plan->probes[program])
			if (!is_patched(&window, probe->offset))
				plan->probes[program].items[kept++] = *probe;
		plan->probes[program].count = kept;
	}
	return plan_probe_count(plan) < count;
}
