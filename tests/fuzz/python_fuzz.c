/* The memory of a CPython process: code objects, their strings and tables of lines, and lock objects. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/worker/runtimes/python/python.h"
#include "daemon/worker/stream/tracees.h"

/* The input is all the memory there is. Pointers are cut down so that most lead into it. */
#define MEMORY_WORDS 512
#define CODE_AT 64

static uint32_t fingerprint_at(const uint64_t *code, const struct python_version *version)
{
	const uint64_t *pointers = code + version->walker.code_file / sizeof(*code);

	return python_fingerprint(pointers[0], pointers[1], pointers[2]);
}

static void read_as(struct runtime *runtime, const uint64_t *memory, const struct python_version *version)
{
	struct python *python = xcalloc(1, sizeof(*python));
	uint64_t place = (uint64_t)fingerprint_at(memory + CODE_AT / 8, version) << 32 | (uint32_t)memory[0];
	uint64_t words[] = {TAGGED(TAG_FRAME, CODE_AT), place}, owner;
	struct traced_thread thread = {.wait = {.object = memory[1], .kind = memory[2] % 2 ? LOCK_GIL : LOCK_MUTEX}};
	struct runtime_wait wait = {&thread,  &(struct futex_wait){.address = memory[3]}, words, 2, memory[1],
				    memory[4]};
	_cleanup_(naming_free) struct naming naming = {};
	struct runtime_lock answer = {};

	*python = (struct python){.version = version,
				  .layout = {.at = version->walker, .gil = memory[5]},
				  .lock_types = MAP_OF(int),
				  .signal_frames = MAP_OF(bool)};
	runtime->state = python;
	if (python_name_frame(runtime, CODE_AT, place, &naming))
		assert(naming.location.symbol && naming.location.file);
	python_identify_wait(runtime, &wait, &(struct lock_identity){}, &answer);
	assert(strnlen(answer.name, sizeof(answer.name)) < sizeof(answer.name));
	python_read_owner(runtime, &thread, &owner);
	python_runtime.close(runtime);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint64_t memory[MEMORY_WORDS];
	_close_ int fd = memfd_create("memory", MFD_CLOEXEC);
	struct runtime runtime = {.memory_fd = fd};

	memset(memory, 0, sizeof(memory));
	memcpy(memory, data, MIN(size, sizeof(memory)));
	for (size_t i = 0; i < MEMORY_WORDS; i++)
		if (memory[i] >> 63)
			memory[i] %= sizeof(memory);
	if (write(fd, memory, sizeof(memory)) != sizeof(memory))
		abort();
	for (unsigned minor = 9; python_version(minor); minor++) {
		read_as(&runtime, memory, python_version(minor));
		python_line_at(minor, (struct bytes){data, size}, 1, (int32_t)memory[0] % (1 << 16));
	}
	return 0;
}
