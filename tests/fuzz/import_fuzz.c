/* The importers: an input is taken as an RTEMS recording, and as the files of a Maple log. What they accept must
 * become a capture that reads whole and in order. */
#include <assert.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/foreign/import.h"
#include "lib/trace/reader.h"
#include "tests/fuzz/scratch.h"

static void try_import(const char *input, const char *output)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;
	_close_ int dir_fd = mkdir(output, 0700) ?: open(output, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(import_free) struct import import = {.path = input, .dir_fd = dir_fd};
	struct error error;
	uint64_t last_ns = 0;

	assert(dir_fd >= 0);
	if (import_run(&import, &error) < 0)
		return;
	if (reader_open(output, &reader, &error) < 0)
		abort();
	for (const struct entry *entry; (entry = reader_next(reader)); last_ns = entry->time_ns)
		assert(entry->time_ns >= last_ns);
	assert(reader_summary(reader)->complete && reader_summary(reader)->unknown == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const files[] = {"1", "sinfo.db", "meta", "2", "warnings.txt", NULL};

	scratch_reset();
	scratch_write("recording", (struct bytes){data, size});
	try_import(scratch_path("recording"), scratch_path("from-rtems"));
	scratch_write_parts(files, (struct bytes){data, size});
	try_import(scratch_path("."), scratch_path("from-maple"));
	return 0;
}
