#include "cli/export/html/shrink.h"

#define LONGEST_STRING 1024
#define SHORTEST_STRING 200
#define LONGEST_ARRAY 256

static bool continues_character(char byte)
{
	return (byte & 0xc0) == 0x80;
}

void json_short_string(struct json *json, const char *key, const char *text, size_t limit)
{
	if (strnlen(text, limit + 1) <= limit) {
		json_text(json, key, text);
		return;
	}
	for (int back = 0; back < 3 && limit > 0 && continues_character(text[limit]); back++)
		limit--;

	_free_ char *shortened = xasprintf("%.*s...", (int)limit, text);

	json_text(json, key, shortened);
}

struct copy {
	const char *at;
	struct out *out; /* NULL while passing over what is cut */
	size_t string_limit, array_limit;
	bool in_array;
};

static void put(const struct copy *copy, const char *text, size_t size)
{
	if (copy->out)
		out_bytes(copy->out, text, size);
}

/* The bytes of the character or escape that begins here. */
static size_t character_size(const char *at)
{
	size_t size = 1;

	if (*at == '\\')
		return at[1] == 'u' ? 6 : 2;
	while (continues_character(at[size]))
		size++;
	return size;
}

static void copy_string(struct copy *copy, size_t limit)
{
	size_t length = 0;

	put(copy, copy->at++, 1);
	for (size_t size; *copy->at != '"'; copy->at += size) {
		size = character_size(copy->at);
		if (length++ >= limit)
			continue;
		if (*copy->at == '<')
			put(copy, "\\u003c", 6);
		else
			put(copy, copy->at, size);
	}
	if (length > limit)
		put(copy, "...", 3);
	put(copy, copy->at++, 1);
}

static void copy_value(struct copy *copy);

static void copy_object(struct copy *copy)
{
	for (put(copy, copy->at++, 1); *copy->at != '}';) {
		if (*copy->at == ',')
			put(copy, copy->at++, 1);
		copy_string(copy, LONGEST_STRING);
		put(copy, copy->at++, 1);
		copy_value(copy);
	}
	put(copy, copy->at++, 1);
}

/* The outermost lists are the rows of a table, and are the last to be cut. */
static void copy_array(struct copy *copy)
{
	struct out *out = copy->out;
	bool is_inner = TAKE(copy->in_array, true);
	size_t limit = is_inner ? copy->array_limit : MIN(copy->array_limit * copy->array_limit, LONGEST_ARRAY);

	put(copy, copy->at++, 1);
	for (size_t count = 0; *copy->at != ']'; count++) {
		if (count == limit) {
			put(copy, ",\"...\"", 6);
			copy->out = NULL;
		}
		if (*copy->at == ',')
			put(copy, copy->at++, 1);
		copy_value(copy);
	}
	copy->out = out;
	copy->in_array = is_inner;
	put(copy, copy->at++, 1);
}

static void copy_value(struct copy *copy)
{
	if (*copy->at == '"') {
		copy_string(copy, copy->string_limit);
	} else if (*copy->at == '{') {
		copy_object(copy);
	} else if (*copy->at == '[') {
		copy_array(copy);
	} else {
		size_t size = strcspn(copy->at, ",]}");

		put(copy, copy->at, size);
		copy->at += size;
	}
	copy->at += strspn(copy->at, "\n");
}

void json_shrunk(struct json *json, const char *key, const char *value, size_t budget_bytes)
{
	_cleanup_(out_free) struct out result = OUT_TO_MEMORY;

	for (size_t divisor = 1; divisor <= LONGEST_ARRAY; divisor *= 2) {
		result.used = 0;
		copy_value(&(struct copy){.at = value,
					  .out = &result,
					  .string_limit = MAX(LONGEST_STRING / divisor, SHORTEST_STRING),
					  .array_limit = LONGEST_ARRAY / divisor});
		if (result.used <= budget_bytes) {
			json_raw(json, key, (struct bytes){(const uint8_t *)result.data, result.used});
			return;
		}
	}
	json_none(json, key);
}
