#include "daemon/worker/symbols/dwarf_reader.h"

#include "lib/elf/cursor.h"
#include "lib/trace/bounds.h"

static void write_frame(struct out *out, const struct inlined_frame *frame)
{
	out_bytes(out, &frame->line, sizeof(frame->line));
	out_printf(out, "%s%c%s%c", frame->function ?: "", '\0', frame->file ?: "", '\0');
}

void dwarf_answer_write(struct out *out, bool is_readable, const struct location *location)
{
	out_char(out, (char)is_readable);
	size_t empty = out->used;

	for (uint32_t i = 0; i < location->inlined_count; i++)
		write_frame(out, &location->inlined[i]);
	if (location->file || location->inlined_count)
		write_frame(out, &(struct inlined_frame){.file = location->file, .line = location->line});
	if (out->used > DWARF_ANSWER_MAX_BYTES)
		out->used = empty;
}

int dwarf_answer_read(struct bytes answer, struct naming *naming)
{
	struct cursor cursor = cursor_at(answer.data, answer.size, 0);

	if (cursor_uint(&cursor, 1) != true)
		return -EBADMSG;
	while (cursor.left > 0) {
		struct inlined_frame frame = {.line = cursor_uint(&cursor, sizeof(frame.line))};

		frame.function = cursor_string(&cursor);
		frame.file = cursor_string(&cursor);
		if (cursor.failed || naming->inlined.count > LOCATION_MAX_INLINED)
			return -EBADMSG;
		if (cursor.left == 0) {
			naming->location.file = naming_keep(naming, xstrdup(frame.file));
			naming->location.line = frame.line;
			return 1;
		}
		naming_add_inlined(naming, &frame);
	}
	return 0;
}
