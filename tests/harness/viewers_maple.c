#include "proto/events.h"
#include "tests/harness/viewers.h"

static struct process *protoc(const char *action, const char *message, const char *redirections)
{
	require_program("protoc");
	struct process *process = shell_ok("protoc -I '%s' --%s=%s maple.proto %s",
					   source_path("tests/harness/viewers"), action, message, redirections);

	assert_string_equal(process->err, ""); /* a missing field is only a warning */
	return process;
}

const char *maple_decode(const char *message, const char *path)
{
	const char *text = protoc("decode", message, fmt("<'%s'", path))->out;

	/* A field or a value that the schema lacks is printed by the field's number. */
	for (const char *line = text; *line; line = strchr(line, '\n') + 1)
		check(!strchr("0123456789", line[strspn(line, " ")]), "%s has an unknown field: %.40s", path, line);
	return text;
}

void maple_encode(const char *message, const char *text, const char *path)
{
	file_write("message.txt", text);
	protoc("encode", message, fmt("<message.txt >'%s'", path));
}

/* The export also announces, with these, what a resync lists. */
static bool is_start(uint32_t type)
{
	return type == EV_PROGRAM_START || type == EV_THREAD_START || type == EV_IMAGE_LOAD;
}

static const struct entry *next_maple_event(struct reader *reader)
{
	const struct entry *entry;

	while ((entry = reader_next(reader)) && (!event_is_maple(entry->type) || is_start(entry->type)))
		;
	return entry;
}

static const char *site_of(const struct reader *reader, const struct entry *entry, char text[static 256])
{
	const struct dictionary *dictionary = reader_dictionary(reader);
	const struct location *location = dictionary_location(dictionary, entry->location);
	const struct image *image = location ? dictionary_image(dictionary, location->image) : NULL;

	snprintf(text, 256, "%llx %s", location ? location->offset - (image ? image->base : 0) : 0ULL,
		 image ? image->path : "");
	return text;
}

static void assert_same_maple_events(const char *first, const char *second)
{
	struct reader *before = capture_open(first), *after = capture_open(second);
	char site[256], other_site[256];

	for (const struct entry *entry; (entry = next_maple_event(before));) {
		const struct entry *other = next_maple_event(after);

		assert_non_null(other);
		assert_int_equal(other->type, entry->type);
		if (entry->type > EV_IMAGE_UNLOAD)
			assert_int_equal(other->tid, entry->tid);
		if (entry->type > EV_THREAD_MAIN)
			assert_string_equal(site_of(after, other, other_site), site_of(before, entry, site));
		/* Images are numbered afresh. */
		for (unsigned i = entry->type == EV_IMAGE_UNLOAD; i < event_maple_arg_count(entry->type); i++)
			assert_int_equal(other->arg[i], entry->arg[i]);
	}
	assert_null(next_maple_event(after));
}

void assert_maple_agrees(const char *dir, const char *capture)
{
	const char *meta = maple_decode("LogMetaProto", fmt("%s/meta", dir)), *again = fmt("%s.again", dir);
	uint64_t found[EVENT_TYPE_LIMIT] = {};
	unsigned slices = 0;

	maple_decode("StaticInfoProto", fmt("%s/sinfo.db", dir));
	while (access(fmt("%s/%u", dir, slices + 1), F_OK) == 0) {
		const char *text = maple_decode("LogSliceProto", fmt("%s/%u", dir, ++slices));

		assert_contains(text, fmt("slice_no: %u\nentry {", slices));
		for (const struct event *event = event_next(NULL); event; event = event_next(event))
			found[event->type] += count_text(text, fmt(" LOG_ENTRY_%s\n", event->name));
	}
	assert_contains(meta, fmt("slice_count: %u\n", slices));
	tracectl_ok("import", dir, "-o", again);
	const uint64_t *counts = summary_of(capture)->counts, *imported = summary_of(again)->counts;

	for (uint32_t type = 0; type < EVENT_TYPE_LIMIT; type++) {
		if (!event_is_maple(type))
			continue;
		check(is_start(type) ? found[type] >= counts[type] : found[type] == counts[type],
		      "the log has %s entries of type %u, not %s", number(found[type]), type, number(counts[type]));
		assert_int_equal(imported[type], found[type]);
	}
	assert_same_maple_events(capture, again);
}
