/* Reads V8's objects: their types, arrays and strings. */
#include "daemon/worker/runtimes/node/node.h"
#include "lib/text/unicode.h"

#define PAGE_BYTES (4 * KIB)
#define MOST_TYPES 1024
#define MOST_ARRAY_BYTES (4 * MIB)
#define MOST_CHARACTERS 1024
/* A string is a tree of others. This bounds both the depth of a search and its time. */
#define MOST_PIECES 256

#define WEAK_TAG 2
#define ARRAY_LENGTH 1
#define ARRAY_HEADER_BYTES 16

#define STRING_HEADER_BYTES 16
#define STRING_IS_ONE_BYTE 8
#define STRING_IS_UNCACHED 16
#define STRING_FORM(type) ((type)&7)
/* The words of a string that is not flat. */
#define STRING_FIRST 2
#define STRING_SECOND 3
#define RESOURCE_CACHED_DATA 8

enum string_form {
	FLAT = 0,
	JOINED = 1,
	EXTERNAL = 2,
	SLICED = 3,
	THIN = 5
};

/* The maps of the objects that are read here never move. Each has the map of maps, which is its own map. */
static int type_in(struct runtime *runtime, uint64_t map)
{
	struct v8 *v8 = runtime->state;
	const int *known = map_get(&v8->types, map);
	uint64_t words[2];

	if (known)
		return *known;
	if (!V8_IS_POINTER(map) || !runtime_read(runtime, map - V8_POINTER_TAG, words, sizeof(words)) ||
	    !V8_IS_POINTER(words[0]) || runtime_read_word(runtime, words[0] - V8_POINTER_TAG) != words[0])
		return V8_NO_TYPE;
	if (v8->types.count >= MOST_TYPES)
		map_free(&v8->types);
	uint16_t type;

	memcpy(&type, (const char *)words + V8_MAP_TYPE, sizeof(type));
	*(int *)map_put(&v8->types, map, NULL) = type;
	return type;
}

struct v8_object v8_object_at(struct runtime *runtime, uint64_t pointer)
{
	struct v8_object object = {.pointer = pointer, .type = V8_NO_TYPE};
	uint64_t address = pointer - V8_POINTER_TAG, in_page = PAGE_BYTES - address % PAGE_BYTES;

	/* A small object may be the last in its mapping. */
	if (V8_IS_POINTER(pointer) &&
	    (runtime_read(runtime, address, object.word, sizeof(object.word)) ||
	     (in_page < sizeof(object.word) && runtime_read(runtime, address, object.word, in_page))))
		object.type = type_in(runtime, object.word[0]);
	return object;
}

uint64_t v8_element(const struct runtime *runtime, const struct v8_object *array, int64_t index)
{
	uint64_t length = array->word[ARRAY_LENGTH];

	if (array->type < V8_FIRST_NONSTRING_TYPE || !V8_IS_INTEGER(length) || index < 0 || index >= V8_INTEGER(length))
		return 0;
	uint64_t address = array->pointer - V8_POINTER_TAG + ARRAY_HEADER_BYTES + index * sizeof(uint64_t);

	return runtime_read_word(runtime, address) & ~(uint64_t)WEAK_TAG;
}

struct v8_bytes v8_bytes_at(struct runtime *runtime, uint64_t pointer)
{
	const struct v8_constants *is = &((const struct v8 *)runtime->state)->is;
	struct v8_object array = v8_object_at(runtime, pointer);
	bool is_bytecode = array.type == is->bytecode_type;
	size_t size = (uint32_t)V8_INTEGER(array.word[ARRAY_LENGTH]);

	if ((!is_bytecode && array.type != is->bytes_type && array.type != is->trusted_bytes_type) ||
	    size > MOST_ARRAY_BYTES)
		return (struct v8_bytes){};
	_free_ uint8_t *data = xcalloc(size + 1, 1);

	if (!runtime_read(runtime, pointer - V8_POINTER_TAG + (is_bytecode ? is->bytecode_header : ARRAY_HEADER_BYTES),
			  data, size))
		return (struct v8_bytes){};
	return (struct v8_bytes){.data = TAKE_PTR(data), .size = size};
}

static bool is_string(const struct v8_object *object)
{
	return object->type >= 0 && object->type < V8_FIRST_NONSTRING_TYPE;
}

uint32_t v8_string_length(const struct v8_object *string)
{
	return is_string(string) ? string->word[1] >> 32 : 0;
}

/* The characters that are still to be copied. */
struct range {
	uint32_t start, count;
	uint16_t *to;
};

static bool copy_flat(const struct runtime *runtime, const struct v8_object *string, uint64_t data, struct range range)
{
	const uint8_t *bytes = (const uint8_t *)range.to;
	size_t width = string->type & STRING_IS_ONE_BYTE ? 1 : 2;

	if (!data || !runtime_read(runtime, data + range.start * width, range.to, range.count * width))
		return false;
	for (size_t i = range.count; width == 1 && i > 0; i--)
		range.to[i - 1] = bytes[i - 1];
	return true;
}

static uint64_t external_data(const struct runtime *runtime, const struct v8_object *string)
{
	if (string->type & STRING_IS_UNCACHED)
		return runtime_read_word(runtime, string->word[STRING_FIRST] + RESOURCE_CACHED_DATA);
	return string->word[STRING_SECOND];
}

static bool copy(struct runtime *runtime, uint64_t pointer, struct range range, unsigned *pieces);

static bool copy_joined(struct runtime *runtime, const struct v8_object *string, struct range range, unsigned *pieces)
{
	struct v8_object first = v8_object_at(runtime, string->word[STRING_FIRST]);
	uint32_t length = v8_string_length(&first), skipped = MIN(range.start, length);
	struct range head = {.start = skipped, .count = MIN(range.count, length - skipped), .to = range.to};
	struct range tail = {
		.start = range.start - skipped, .count = range.count - head.count, .to = range.to + head.count};

	return is_string(&first) && copy(runtime, first.pointer, head, pieces) &&
	       copy(runtime, string->word[STRING_SECOND], tail, pieces);
}

static bool copy(struct runtime *runtime, uint64_t pointer, struct range range, unsigned *pieces)
{
	if (range.count == 0)
		return true;
	struct v8_object string = v8_object_at(runtime, pointer);

	if (++*pieces > MOST_PIECES || (uint64_t)range.start + range.count > v8_string_length(&string))
		return false;
	switch (STRING_FORM(string.type)) {
	case FLAT:
		return copy_flat(runtime, &string, pointer - V8_POINTER_TAG + STRING_HEADER_BYTES, range);
	case EXTERNAL:
		return copy_flat(runtime, &string, external_data(runtime, &string), range);
	case JOINED:
		return copy_joined(runtime, &string, range, pieces);
	case SLICED:
		range.start += V8_INTEGER(string.word[STRING_SECOND]);
		return copy(runtime, string.word[STRING_FIRST], range, pieces);
	case THIN:
		return copy(runtime, string.word[STRING_FIRST], range, pieces);
	default:
		return false;
	}
}

bool v8_characters(struct runtime *runtime, uint64_t string, uint32_t start, uint32_t count, uint16_t *to)
{
	unsigned pieces = 0;

	return copy(runtime, string, (struct range){.start = start, .count = count, .to = to}, &pieces);
}

char *v8_text_at(struct runtime *runtime, uint64_t pointer)
{
	struct v8_object string = v8_object_at(runtime, pointer);
	uint32_t count = MIN(v8_string_length(&string), MOST_CHARACTERS);
	uint16_t units[MOST_CHARACTERS];

	if (!is_string(&string) || !v8_characters(runtime, pointer, 0, count, units))
		return NULL;
	return utf16_to_utf8(units, count);
}
