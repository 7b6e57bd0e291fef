#include "cli/decode/elements.h"

#include <math.h>

#include "lib/text/escape.h"

#define REPLACEMENT_CHARACTER 0xfffd

enum {
	DATA_ELEMENT = 2,
	DATA_COUNT
};

/* Captures are little-endian. */
static uint64_t bits_at(const struct entry *entry, size_t index)
{
	size_t size = element_bytes(entry->arg[DATA_ELEMENT]);
	uint64_t bits = 0;

	memcpy(&bits, entry->payload.data + index * size, size);
	return bits;
}

static size_t count_of(const struct entry *entry)
{
	return entry->payload.size / (element_bytes(entry->arg[DATA_ELEMENT]) ?: 1);
}

static void put_utf8(struct out *out, uint32_t character)
{
	if (character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
		character = REPLACEMENT_CHARACTER;
	unsigned more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;

	out_char(out, (char)((more ? 0xff80U >> more : 0) | character >> 6 * more));
	while (more-- > 0)
		out_char(out, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

/* An element type of a later release is shown as bytes. */
static bool is_text(const struct entry *entry)
{
	uint64_t element = entry->arg[DATA_ELEMENT];

	return element == ELEMENT_CHAR || element == ELEMENT_WCHAR || element >= ELEMENT_COUNT;
}

static struct bytes text_of(const struct entry *entry, struct out *buffer)
{
	if (entry->arg[DATA_ELEMENT] != ELEMENT_WCHAR)
		return entry->payload;
	for (size_t i = 0; i < count_of(entry); i++)
		put_utf8(buffer, bits_at(entry, i));
	return (struct bytes){(const uint8_t *)buffer->data, buffer->used};
}

/* With the fewest digits, of two choices, that give the value back. */
static void put_real(struct out *out, uint64_t bits, bool is_float, bool as_json)
{
	union {
		uint64_t bits;
		float single;
		double whole;
	} real = {bits};
	double value = is_float ? real.single : real.whole;
	_free_ char *brief = xasprintf("%.*g", is_float ? 6 : 15, value);

	if (as_json && !isfinite(value))
		out_text(out, "null");
	else if ((is_float ? strtof(brief, NULL) : strtod(brief, NULL)) == value)
		out_text(out, brief);
	else
		out_printf(out, "%.*g", is_float ? 9 : 17, value);
}

static void put_numbers(struct out *out, const struct entry *entry, bool as_json)
{
	uint64_t element = entry->arg[DATA_ELEMENT];

	out_char(out, '[');
	for (size_t i = 0; i < count_of(entry); i++) {
		uint64_t bits = bits_at(entry, i);

		out_text(out, i == 0 ? "" : as_json ? "," : ", ");
		if (element == ELEMENT_FLOAT || element == ELEMENT_DOUBLE)
			put_real(out, bits, element == ELEMENT_FLOAT, as_json);
		else if (element == ELEMENT_INT16)
			out_int(out, (int16_t)bits);
		else if (element == ELEMENT_INT32)
			out_int(out, (int32_t)bits);
		else if (element == ELEMENT_INT64)
			out_int(out, (int64_t)bits);
		else
			out_uint(out, bits);
	}
	out_char(out, ']');
}

void elements_print(struct out *out, const struct entry *entry)
{
	_cleanup_(out_free) struct out buffer = OUT_TO_MEMORY;

	if (is_text(entry))
		out_quoted(out, text_of(entry, &buffer));
	else
		put_numbers(out, entry, false);
	if (count_of(entry) < entry->arg[DATA_COUNT])
		out_text(out, "...");
}

void elements_write(struct json *json, const char *key, const struct entry *entry)
{
	_cleanup_(out_free) struct out buffer = OUT_TO_MEMORY;

	if (is_text(entry)) {
		json_bytes(json, key, text_of(entry, &buffer));
		return;
	}
	json_begin_value(json, key);
	put_numbers(json->out, entry, true);
	json_end_value(json);
}
