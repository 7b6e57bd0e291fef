#include "lib/trace/builder.h"

struct builder {
	struct trace_info info;
	struct dictionary *dictionary;
	struct encoder *encoder;
	struct compressor *compressor;
	struct writer *writer;
	int failure;
	struct error error;
};

int builder_open(int dir_fd, const struct trace_info *info, struct builder **builder, struct error *error)
{
	struct writer *writer;
	int result = writer_open(dir_fd, 0666, info, &writer, error);

	if (result < 0)
		return result;
	struct builder *made = xcalloc(1, sizeof(*made));

	made->info = *info;
	made->dictionary = dictionary_new();
	made->encoder = encoder_new(&made->info, made->dictionary);
	made->compressor = compressor_new();
	made->writer = writer;
	encoder_begin_slice(made->encoder, 0);
	*builder = made;
	return 0;
}

void builder_free(struct builder *builder)
{
	if (!builder)
		return;
	writer_free(builder->writer);
	compressor_free(builder->compressor);
	encoder_free(builder->encoder);
	dictionary_free(builder->dictionary);
	free(builder);
}

struct dictionary *builder_dictionary(struct builder *builder)
{
	return builder->dictionary;
}

static void write_frame(struct builder *builder, bool ends_slice, uint64_t time_ns)
{
	struct frame frame = encoder_take(builder->encoder, ends_slice, time_ns);

	if (frame.size && !builder->failure) {
		compressor_run(builder->compressor, &frame);
		builder->failure = writer_append(builder->writer, &frame, &builder->error);
	}
	free(frame.data);
}

void builder_end_frame(struct builder *builder)
{
	write_frame(builder, false, 0);
}

void builder_add(struct builder *builder, const struct entry *entry)
{
	encoder_add(builder->encoder, entry);
	if (encoder_pending(builder->encoder) >= FRAME_TARGET_BYTES)
		builder_end_frame(builder);
}

void builder_next_slice(struct builder *builder, uint64_t time_ns)
{
	write_frame(builder, true, time_ns);
	encoder_begin_slice(builder->encoder, time_ns);
}

int builder_finish(struct builder *builder, uint64_t time_ns, struct error *error)
{
	write_frame(builder, true, time_ns);
	if (builder->failure)
		return error_set(error, builder->failure, "%s", builder->error.text);
	return writer_update(builder->writer, &(struct trace_progress){.complete = true, .to_ns = time_ns}, error);
}
