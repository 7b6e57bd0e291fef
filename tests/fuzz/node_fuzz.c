/* The heap of a node process: functions, their scripts and strings, their code and its tables of positions. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/worker/runtimes/node/node.h"

/* Memory has a map for each type, at 16 times one more than the type, and then the input. That begins with a pointer to
 * a function, an address in its code and an offset in its bytecode. */
#define TYPE_COUNT 140
#define MAP_OF_TYPE(type) (16 * ((type) + 1) + V8_POINTER_TAG)
#define INPUT_AT 4096
#define MEMORY_BYTES 8192

static const struct v8_constants constants = {
	.shared_type = 128,
	.scope_type = 129,
	.script_type = 130,
	.debug_info_type = 131,
	.bytecode_type = 132,
	.interpreter_data_type = 133,
	.code_type = 134,
	.instructions_type = 135,
	.bytes_type = 136,
	.trusted_bytes_type = 137,
	.oddball_type = 139,
	.bytecode_header = 56,
	.instructions_header = 16,
	.scope_locals = 3,
	.baseline_kind = 11,
};

static void name(struct runtime *runtime, union node_frame frame)
{
	_cleanup_(naming_free) struct naming naming = {};

	if (!node_name_frame(runtime, frame.word[0], frame.word[1], &naming))
		return;
	assert(naming.location.symbol && *naming.location.symbol && naming.location.file);
	VEC_FOREACH(inlined, &naming.inlined)
		assert(inlined->function);
}

static void read_as(struct runtime *runtime, const uint64_t *input, const struct v8_version *version)
{
	struct v8 *v8 = xcalloc(1, sizeof(*v8));

	*v8 = (struct v8){.version = version,
			  .is = constants,
			  .bytecode_count = 200,
			  .types = MAP_OF(int),
			  .lines = MAP_OF(struct v8_lines)};
	for (size_t i = 0; i < sizeof(v8->bytecode_sizes); i++)
		v8->bytecode_sizes[i] = i % 5;
	runtime->state = v8;
	struct v8_object shared = v8_object_at(runtime, input[0]);
	union node_frame frame = {.shared = input[0] / sizeof(uint64_t), .place = input[2]};

	frame.shared_check = node_shared_check(shared.word[version->shared_script], shared.word[version->shared_ids]);
	name(runtime, frame);
	frame.is_compiled = true;
	frame.place = input[1];
	frame.code_check = node_code_check(runtime_read_word(runtime, frame.place));
	name(runtime, frame);
	node_runtime.close(runtime);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint64_t memory[MEMORY_BYTES / sizeof(uint64_t)] = {}, *input = memory + INPUT_AT / sizeof(uint64_t);
	_close_ int fd = memfd_create("memory", MFD_CLOEXEC);
	struct runtime runtime = {.memory_fd = fd};

	for (uint64_t type = 0; type < TYPE_COUNT; type++) {
		memory[MAP_OF_TYPE(type) / sizeof(uint64_t)] = MAP_OF_TYPE(TYPE_COUNT - 1);
		memory[MAP_OF_TYPE(type) / sizeof(uint64_t) + 1] = type << 32;
	}
	memcpy(input, data, MIN(size, MEMORY_BYTES - INPUT_AT));
	if (write(fd, memory, sizeof(memory)) != sizeof(memory))
		abort();
	for (size_t i = 0; v8_version_at(i); i++)
		read_as(&runtime, input, v8_version_at(i));
	return 0;
}
