/* The memory of a HotSpot process: its tables of types, code blobs, methods, classes, threads, locks and counters. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/worker/runtimes/java/java.h"
#include "daemon/worker/stream/tracees.h"

/* The input is all the memory there is. Its first words are what the stack walker says. */
#define MEMORY_WORDS 256
#define OFFSET_COUNT (sizeof(struct java_offsets) / sizeof(uint64_t))
#define NMETHOD_AT 512

enum {
	OPTIONS,
	FRAME,
	PLACE,
	OBJECT,
	CLASS_BITS,
	MONITOR,
	OWNER,
};

static struct java *java_with(const uint64_t *memory)
{
	static const unsigned versions[] = {11, 17, 21, 25};
	struct java *java = xcalloc(1, sizeof(*java));
	uint64_t options = memory[OPTIONS], offsets[OFFSET_COUNT];

	/* Each member has a word of its own, but for those that the options turn to 0, as an older version would. */
	for (size_t i = 0; i < OFFSET_COUNT; i++)
		offsets[i] = options >> (16 + i % 47) & 1 ? 0 : 64 + 8 * (i % 48);
	memcpy(&java->at, offsets, sizeof(offsets));
	java->at.blob_frame_words = java->at.blob_prologue_bytes = 8;
	java->at.blob_header_bytes = 16;
	java->at.blob_code = java->at.nmethod_deopt = java->at.nmethod_handle_deopt = 24;
	java->at.thread_bytes = 512;
	java->at.point_bytes = 8;
	java->version = versions[options & 3];
	java->flags = (struct java_flags){.narrow_objects = options & 4,
					  .narrow_classes = options & 8,
					  .compact_headers = options & 16,
					  .z = options & 32,
					  .g1 = options & 64,
					  .places_everywhere = options & 128};
	return java;
}

static void name(struct runtime *runtime, uint64_t first, uint64_t second)
{
	_cleanup_(naming_free) struct naming naming = {};

	if (java_name_frame(runtime, first, second, &naming))
		assert(naming.location.symbol && naming.location.inlined_count < JAVA_MOST_SCOPES);
}

static void read_lock(struct runtime *runtime, const uint64_t *memory)
{
	const uint64_t words[] = {TAGGED(TAG_WAIT, memory[OBJECT]),  memory[CLASS_BITS],
				  TAGGED(TAG_WAIT, memory[MONITOR]), memory[OWNER],
				  TAGGED(TAG_FRAME, memory[FRAME]),  memory[PLACE]};
	struct traced_thread thread = {.handle = memory[OWNER],
				       .wait.kind = memory[MONITOR] ? LOCK_MONITOR : LOCK_MUTEX};
	struct runtime_wait wait = {.thread = &thread, .words = words, .count = ARRAY_SIZE(words)};
	struct runtime_lock answer = {};
	uint64_t owner;

	java_identify_wait(runtime, &wait, &(struct lock_identity){.kind = LOCK_CONDITION}, &answer);
	assert(strnlen(answer.name, sizeof(answer.name)) < sizeof(answer.name));
	java_read_owner(runtime, &thread, &owner);
	java_monitor_owner(runtime, memory[OWNER], memory[MONITOR]);
}

/* Memory is made to agree with the walker, which no search would find by itself. */
static void read_nmethod(struct runtime *runtime, uint32_t offset)
{
	struct java_offsets *at = &java_of(runtime)->at;
	union java_place place = {.compiled = {offset, java_read(runtime, NMETHOD_AT + at->nmethod_id, 4)}};

	at->nmethod_bytes = java_read(runtime, NMETHOD_AT + at->blob_header_bytes, 2);
	if (pwrite(runtime->memory_fd, "\1", 1, (off_t)(NMETHOD_AT - at->block_bytes + at->block_is_used)) != 1)
		abort();
	name(runtime, NMETHOD_AT | JAVA_COMPILED, place.word);
}

static void read_code(struct runtime *runtime, const uint64_t *memory)
{
	struct java_code code = {.address = NMETHOD_AT};

	for (uint32_t offset = 5; offset < 256; offset += 50)
		vec_push(&code.points, (struct java_point){offset, offset});
	java_sides_of(runtime, &code, (uint8_t)memory[PLACE], true);
	vec_free(&code.points);
}

static void read_pauses(struct runtime *runtime)
{
	struct java_pauses *pauses = &java_of(runtime)->pauses;

	java_look_for_pauses(runtime, 1);
	java_look_for_pauses(runtime, 2);
	pauses->collectors[0] = (struct java_collector){.count_at = 64, .time_at = 72, .began_at = 80, .ended_at = 88};
	pauses->cause_at = pauses->last_cause_at = 96;
	java_look_for_pauses(runtime, 3);
	java_look_for_pauses(runtime, 4);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct java_table fields = {64, 32, .field = 8, .is_static = 16, .offset = 24, .address = 24};
	static uint64_t memory[MEMORY_WORDS];
	_close_ int fd = memfd_create("memory", MFD_CLOEXEC);

	/* Pointers are cut down so that most lead into it. */
	memset(memory, 0, sizeof(memory));
	memcpy(memory, data, MIN(size, sizeof(memory)));
	for (size_t i = 0; i < MEMORY_WORDS; i++)
		if (memory[i] >> 63)
			memory[i] %= sizeof(memory);
	if (write(fd, memory, sizeof(memory)) != sizeof(memory) || ftruncate(fd, 2 * sizeof(memory)) < 0)
		abort();
	struct runtime runtime = {.memory_fd = fd, .state = java_with(memory)};

	java_find_layout(&runtime, NULL);
	name(&runtime, UNTAGGED(memory[FRAME]), memory[PLACE]);
	read_lock(&runtime, memory);
	read_nmethod(&runtime, memory[PLACE]);
	read_code(&runtime, memory);
	read_pauses(&runtime);
	java_field_offset(&runtime, memory[CLASS_BITS], "sync");
	java_line_at(java_of(&runtime)->version, (struct bytes){data, size}, (uint16_t)memory[PLACE]);
	java_read_tables(&runtime, &fields, &(struct java_table){.rows = 1024, .stride = 16, .offset = 8}, NULL);
	java_runtime.close(&runtime);
	return 0;
}
