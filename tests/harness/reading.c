/* Reading what the product made: captures and JSON. */
#include <inttypes.h>

#include "tests/harness/live.h"

static void free_reader(void *reader)
{
	reader_free(reader);
}

struct reader *capture_open(const char *path)
{
	struct reader *reader = NULL;
	struct error error;

	check(reader_open(path, &reader, &error) >= 0, "%s", error.text);
	return at_test_end(free_reader, reader);
}

const struct trace_summary *summary_of(const char *path)
{
	struct reader *reader = capture_open(path);

	while (reader_next(reader))
		continue;
	return reader_summary(reader);
}

const char *warnings_of(const struct trace_summary *summary)
{
	const char *text = "";

	for (size_t i = 0; i < summary->warnings.count; i++)
		text = fmt("%s%s\n", text, summary->warnings.items[i]);
	return text;
}

const struct trace_summary *assert_lossless(const char *path)
{
	const struct trace_summary *summary = summary_of(path);

	check(summary->complete, "%s is incomplete:\n%s", path, warnings_of(summary));
	check(summary->lost == 0, "%s lost %" PRIu64 " events:\n%s", path, summary->lost, warnings_of(summary));
	return summary;
}

uint64_t count_with_arg_at(const char *path, enum event_type type, unsigned arg, uint64_t value)
{
	uint64_t count = 0;

	ENTRY_FOREACH(entry, capture_open(path))
		count += entry->type == type && entry->arg[arg] == value;
	return count;
}

const char *entry_text(const struct entry *entry, unsigned index)
{
	if (index >= entry->data_count || entry->data[index].size == 0)
		return "";
	return at_test_end(free, xstrndup(entry->data[index].data, entry->data[index].size));
}

const char *entry_stack(const struct reader *reader, const struct entry *entry)
{
	const struct dictionary *dictionary = reader_dictionary(reader);
	const struct stack *stack = dictionary_stack(dictionary, entry->stack);
	char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	for (uint32_t i = 0; stack && i < stack->depth; i++) {
		const struct location *location = dictionary_location(dictionary, stack->frames[i]);

		fprintf(stream, "%s%s", i ? " < " : "", location && location->symbol ? location->symbol : "?");
	}
	fclose(stream);
	return at_test_end(free, text);
}

static void free_json(void *json)
{
	json_decref(json);
}

static json_t *parse_bytes(const char *text, size_t size)
{
	json_error_t error;
	json_t *json = json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);

	check(json, "not JSON (%s at byte %d):\n%.*s", error.text, error.position, (int)MIN(size, 4000), text);
	return json;
}

json_t *parse_json(const char *text)
{
	return at_test_end(free_json, parse_bytes(text, strlen(text)));
}

json_t *parse_json_lines(const char *text)
{
	json_t *array = at_test_end(free_json, json_array());

	while (*text) {
		size_t size = strcspn(text, "\n");

		json_array_append_new(array, parse_bytes(text, size));
		text += size + (text[size] == '\n');
	}
	return array;
}

json_t *json_find(json_t *root, const char *path)
{
	while (root && *path) {
		size_t size = strcspn(path, ".");

		root = json_is_array(root) ? json_array_get(root, strtoul(path, NULL, 10))
					   : json_object_getn(root, path, size);
		path += size + (path[size] == '.');
	}
	return root;
}

static void __attribute__((noreturn)) fail_at(json_t *root, const char *kind, const char *path)
{
	live_fail("no %s at %s in:\n%.4000s", kind, path, (char *)at_test_end(free, json_dumps(root, JSON_ENCODE_ANY)));
}

json_t *json_at(json_t *root, const char *path)
{
	json_t *found = json_find(root, path);

	if (!found)
		fail_at(root, "value", path);
	return found;
}

int64_t json_int_at(json_t *root, const char *path)
{
	json_t *found = json_find(root, path);

	if (!json_is_integer(found))
		fail_at(root, "integer", path);
	return json_integer_value(found);
}

const char *json_text_at(json_t *root, const char *path)
{
	json_t *found = json_find(root, path);

	if (!json_is_string(found))
		fail_at(root, "string", path);
	return json_string_value(found);
}
