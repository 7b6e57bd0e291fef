/* A target's DWARF, as the confined reader reads it, and the answer that the worker then gets. */
#include "daemon/worker/symbols/dwarf_reader.h"
#include "lib/elf/brief.h"
#include "lib/elf/dwarf_file.h"

#include <assert.h>
#include <sys/mman.h>

/* Where the seeds have their code. */
#define FIRST_ADDRESS 0x1000
#define LAST_ADDRESS 0x2400
#define ADDRESS_STEP 23

static void try_address(struct dwarf_file *file, uint64_t address)
{
	_cleanup_(naming_free) struct naming found = {.location.offset = address}, told = {0};
	_cleanup_(out_free) struct out answer = OUT_TO_MEMORY;

	if (!dwarf_file_describe(file, &found))
		return;
	dwarf_answer_write(&answer, true, &found.location);
	int r = dwarf_answer_read((struct bytes){.data = (uint8_t *)answer.data, .size = answer.used}, &told);

	assert(r == 0 || (r == 1 && told.inlined.count == found.inlined.count));
	VEC_FOREACH(frame, &told.inlined)
		free(name_brief(frame->function));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_close_ int fd = memfd_create("input", MFD_CLOEXEC);

	if (write_all(fd, data, size) < 0)
		abort();
	_cleanup_(dwarf_file_freep) struct dwarf_file *file = dwarf_file_open(fd, -1);

	for (uint64_t address = FIRST_ADDRESS; file && address < LAST_ADDRESS; address += ADDRESS_STEP)
		try_address(file, address);
	return 0;
}
