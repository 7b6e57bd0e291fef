/* A Go program: its function table, its code, and its goroutines. The input is the file, and what that loads is the
 * memory of the process. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/worker/elf/unwind.h"
#include "daemon/worker/runtimes/go/go.h"
#include "daemon/worker/symbols/lines.h"
#include "daemon/worker/symbols/locations.h"

#define FUNCTIONS_TRIED 16
#define BYTES_TRIED 32

static void try_table(const struct go_table *table)
{
	struct go_function function, found;
	struct go_place places[4];

	for (uint64_t i = 0; i < FUNCTIONS_TRIED && go_function_at(table, i, &function); i++) {
		free(go_printed_name(function.name, 64));
		for (uint64_t at = function.start; at - function.start < MIN(function.size, BYTES_TRIED); at++) {
			size_t count = go_places_at(table, &function, at, places, ARRAY_SIZE(places));

			assert(count >= 1 && count <= ARRAY_SIZE(places) &&
			       places[count - 1].function == function.name);
			if (go_function_holding(table, at, &found))
				assert(at - found.start < found.size);
		}
	}
}

/* The rest of the memory is zeros. */
static void load(const struct elf_file *elf, int memory_fd)
{
	if (ftruncate(memory_fd, UINT32_MAX) < 0)
		abort();
	VEC_FOREACH(segment, &elf->segments) {
		_blob_ struct blob bytes = file_load_address(elf, segment->p_vaddr, segment->p_filesz);

		if (bytes.size > 0 && bytes.address < UINT32_MAX &&
		    pwrite(memory_fd, bytes.data, bytes.size, (off_t)bytes.address) < 0)
			abort();
	}
}

/* With no slice open, the entries go nowhere. */
static void take_snapshot(struct runtime *runtime)
{
	const struct elf_layout *layout = elf_file_layout(runtime->file->elf);
	_cleanup_(dictionary_freep) struct dictionary *dictionary = dictionary_new();
	struct slicer slicer = {.lines = lines_new(dictionary)};
	struct tracees tracees = {.slicer = &slicer, .dictionary = dictionary};
	struct locator locator = {.tracees = &tracees, .locations = MAP_OF(uint32_t)};
	struct traced_image image = {.low = layout->low,
				     .high = layout->high,
				     .file = runtime->file,
				     .id = dictionary_add_image(dictionary, &(struct image){.path = "input"})};
	/* It has just looked for a map of generated code. */
	struct traced_process process = {.images = {.items = &image, .count = 1}, .perf_map_ns = 200 * NS_PER_MS};

	go_tick(runtime, &locator, &process, ZONE_BIT(ZONE_LOCKWAIT));
	map_free(&locator.locations);
	lines_free(slicer.lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_close_ int fd = memfd_create("input", MFD_CLOEXEC), memory_fd = memfd_create("memory", MFD_CLOEXEC);
	_cleanup_(elf_file_freep) struct elf_file *elf = NULL;
	int dwarf_fds[2];

	if (write_all(fd, data, size) < 0)
		abort();
	/* For a file with DWARF, naming a frame would start another process. */
	if (elf_file_open(fd, &elf, NULL) < 0 || !go_table_of(elf) || elf_file_dwarf(elf, dwarf_fds))
		return 0;
	struct mapped_file file = {.elf = elf, .path = "input"};
	struct runtime runtime = {.type = &go_runtime, .file = &file, .memory_fd = memory_fd};

	try_table(go_table_of(elf));
	elf_file_unwind_table(elf);
	load(elf, memory_fd);
	if (go_runtime.open(&runtime, NULL) < 0)
		return 0;
	take_snapshot(&runtime);
	go_runtime.close(&runtime);
	return 0;
}
