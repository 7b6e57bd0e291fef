/* The reader: an input is taken as the files of a capture, and as the content of a slice's frames. */
#include <assert.h>

#include "lib/trace/reader.h"
#include "proto/events.h"
#include "tests/fuzz/scratch.h"

static volatile size_t touched;

static void touch(struct bytes bytes)
{
	touched += bytes.size ? bytes.data[0] + bytes.data[bytes.size - 1] : 0;
}

static void touch_location(const struct dictionary *dictionary, uint32_t id)
{
	const struct location *location = dictionary_location(dictionary, id);
	const struct image *image = location ? dictionary_image(dictionary, location->image) : NULL;

	if (location)
		touch(bytes_of(location->symbol));
	if (image) {
		touch(bytes_of(image->path));
		touch(image->build_id);
	}
}

static void read_all(const char *path)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;
	struct error error;
	uint64_t events = 0;

	if (reader_open(path, &reader, &error) < 0)
		return;
	for (const struct entry *entry; (entry = reader_next(reader)); events++) {
		const struct stack *stack = dictionary_stack(reader_dictionary(reader), entry->stack);

		assert(event_by_type(entry->type) && entry->arg_count <= ENTRY_MAX_ARGS);
		assert(!stack || stack->depth <= STACK_MAX_FRAMES);
		for (unsigned i = 0; i < entry->data_count; i++)
			touch(entry->data[i]);
		touch(entry->payload);
		touch(bytes_of(reader_thread_name(reader, entry->tid)));
		touch_location(reader_dictionary(reader), entry->location);
		for (size_t i = 0; stack && i < stack->depth; i++)
			touch_location(reader_dictionary(reader), stack->frames[i]);
	}
	const struct trace_summary *summary = reader_summary(reader);

	assert(summary->events == events && summary->from_ns <= summary->to_ns);
	assert(summary->complete || summary->warnings.count > 0); /* damage is never silent */
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const files[] = {"meta", "slice-000001.pb.zst", "slice-000002.pb.zst", NULL};

	scratch_reset();
	scratch_write_parts(files, (struct bytes){data, size});
	read_all(scratch_path("."));
	scratch_write_frames("alone", (struct bytes){data, size});
	read_all(scratch_path("alone"));
	return 0;
}
