/* Reads the names and fields of classes, and follows references. */
#include "daemon/worker/runtimes/java/java.h"
#include "lib/text/unicode.h"

#define LONGEST_SYMBOL 1024
#define MOST_FIELD_BYTES (64 * KIB)
#define STATIC_AND_FINAL 0x18
/* Up to 17 a field is six numbers of 16 bits. The last two are its offset, above a tag. */
#define OLD_FIELD_BYTES 12
#define OLD_TAG_BITS 2
/* From 21 each of these flags of a field adds a number. */
#define FIELD_EXTRAS 0x15

/* Six bits a byte and five bytes at most, where a byte below 192 is the last. From Java 20 no byte is 0. */
uint32_t java_take_number(unsigned version, struct cursor *cursor)
{
	uint32_t sum = 0, least = version >= 20;

	for (unsigned i = 0; i < 5; i++) {
		uint32_t byte = cursor_uint(cursor, 1);

		sum += (byte - least) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}

/* The JVM's texts are UTF-16, with each unit encoded as UTF-8. Returns NULL if this is no such text. */
static char *decode(struct cursor text)
{
	uint32_t points[LONGEST_SYMBOL];
	size_t count = 0;

	while (text.left) {
		uint32_t point = cursor_uint(&text, 1);
		unsigned more = point >= 0xe0 ? 2 : point >= 0xc0;

		if (point == 0 || point >= 0xf0 || point >> 6 == 2)
			return NULL;
		for (point &= more ? 0x3fU >> more : 0x7f; more > 0; more--) {
			uint32_t byte = cursor_uint(&text, 1);

			if (byte >> 6 != 2)
				return NULL;
			point = point << 6 | (byte & 0x3f);
		}
		if (point >> 10 == 0x37 && count > 0 && points[count - 1] >> 10 == 0x36)
			points[count - 1] = 0x10000 + ((points[count - 1] & 0x3ff) << 10 | (point & 0x3ff));
		else
			points[count++] = point;
	}
	return unicode_to_utf8(points, count, sizeof(*points));
}

static char *read_symbol(const struct runtime *runtime, uint64_t symbol)
{
	const struct java_offsets *at = &java_of(runtime)->at;
	size_t length = symbol ? java_read(runtime, symbol + at->symbol_length, sizeof(uint16_t)) : 0;
	uint8_t text[LONGEST_SYMBOL];

	if (length == 0 || length > sizeof(text) || !runtime_read(runtime, symbol + at->symbol_text, text, length))
		return NULL;
	return decode(cursor_at(text, length, 0));
}

uint64_t java_pool_entry(const struct runtime *runtime, uint64_t pool, uint32_t index)
{
	const struct java_offsets *at = &java_of(runtime)->at;

	if (index == 0 || index >= java_read(runtime, pool + at->pool_count, sizeof(uint32_t)))
		return 0;
	return pool + at->pool_bytes + index * sizeof(uint64_t);
}

char *java_pool_text(const struct runtime *runtime, uint64_t pool, uint32_t index)
{
	return read_symbol(runtime, runtime_read_word(runtime, java_pool_entry(runtime, pool, index)));
}

/* A class that was made at run time has an address after its name, which would differ from run to run. */
char *java_class_name(const struct runtime *runtime, uint64_t class)
{
	char *name = read_symbol(runtime, runtime_read_word(runtime, class + java_of(runtime)->at.class_name));
	char *address = name ? strstr(name, "+0x") ?: strstr(name, "/0x") : NULL;

	if (address)
		*address = '\0';
	for (char *at = name; at && (at = strchr(at, '/'));)
		*at = '.';
	return name;
}

uint64_t java_class_of(const struct runtime *runtime, uint64_t class_bits)
{
	return java_of(runtime)->class_base + (class_bits << java_of(runtime)->class_shift);
}

static struct java_field take_old_field(struct cursor *cursor)
{
	struct java_field field = {.is_constant = (cursor_uint(cursor, 2) & STATIC_AND_FINAL) == STATIC_AND_FINAL};

	field.name = cursor_uint(cursor, 2);
	cursor_take(cursor, 4);
	field.offset = cursor_uint(cursor, 4) >> OLD_TAG_BITS;
	return field;
}

static struct java_field take_field(unsigned version, struct cursor *cursor)
{
	struct java_field field = {.name = java_take_number(version, cursor)};

	java_take_number(version, cursor); /* its type */
	field.offset = java_take_number(version, cursor);
	field.is_constant = (java_take_number(version, cursor) & STATIC_AND_FINAL) == STATIC_AND_FINAL;
	for (int extras = __builtin_popcount(java_take_number(version, cursor) & FIELD_EXTRAS); extras > 0; extras--)
		java_take_number(version, cursor);
	return field;
}

java_field_list java_fields(const struct runtime *runtime, uint64_t class)
{
	const struct java *java = java_of(runtime);
	bool is_old = java->at.class_field_count != 0;
	uint64_t array = runtime_read_word(runtime, class + java->at.class_fields);
	uint32_t count = is_old ? java_read(runtime, class + java->at.class_field_count, sizeof(uint16_t)) : 0;
	size_t size = is_old ? (size_t)count * OLD_FIELD_BYTES : java_read(runtime, array, sizeof(uint32_t));
	java_field_list fields = {};

	size = MIN(size, MOST_FIELD_BYTES);
	_free_ uint8_t *bytes = xcalloc(1, size + 1);
	struct cursor cursor = cursor_at(bytes, size, 0);

	if (!array || !runtime_read(runtime, array + java->at.small_array_items, bytes, size))
		return fields;
	if (!is_old) {
		count = java_take_number(java->version, &cursor);
		java_take_number(java->version, &cursor); /* how many the JVM has added */
	}
	while (fields.count < count) {
		struct java_field field = is_old ? take_old_field(&cursor) : take_field(java->version, &cursor);

		if (cursor.failed)
			break;
		vec_push(&fields, field);
	}
	return fields;
}

uint32_t java_field_offset(const struct runtime *runtime, uint64_t class, const char *name)
{
	uint64_t pool = runtime_read_word(runtime, class + java_of(runtime)->at.class_pool);
	java_field_list fields = java_fields(runtime, class);
	uint32_t offset = 0;

	for (size_t i = 0; i < fields.count && !offset; i++) {
		_free_ char *text = java_pool_text(runtime, pool, fields.items[i].name);

		if (text && streq(text, name))
			offset = fields.items[i].offset;
	}
	vec_free(&fields);
	return offset;
}

uint64_t java_read_root(const struct runtime *runtime, uint64_t address)
{
	const struct java_heap *heap = &java_of(runtime)->layout.heap;

	return java_root(heap,
			 runtime_read_word(runtime, heap->has_handles ? runtime_read_word(runtime, address) : address));
}

uint64_t java_read_reference(const struct runtime *runtime, uint64_t address)
{
	return java_reference(&java_of(runtime)->layout.heap, runtime_read_word(runtime, address));
}

uint64_t java_read_class_bits(const struct runtime *runtime, uint64_t object)
{
	const struct java_heap *heap = &java_of(runtime)->layout.heap;

	return java_class_bits(heap, runtime_read_word(runtime, object + heap->class_at));
}
