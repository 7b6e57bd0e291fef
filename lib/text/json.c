#include "lib/text/json.h"

#include <math.h>

#include "lib/text/escape.h"

static bool is_one_of(uint8_t c, const char *set)
{
	return c != 0 && strchr(set, c);
}

/* Whether a real backslash begins what would be taken for one of our byte escapes. */
static bool reads_as_byte(const uint8_t *text, size_t size)
{
	if (size < 4 || text[1] != 'x')
		return false;
	return (is_one_of(text[2], "89abcdef") && is_one_of(text[3], "0123456789abcdef")) ||
	       memcmp(text + 2, "00", 2) == 0 || memcmp(text + 2, "5c", 2) == 0;
}

static size_t encode_one(struct out *out, const uint8_t *text, size_t size)
{
	uint32_t character = 0;
	unsigned length = utf8_decode(text, size, &character);

	if (character == 0 || (character == '\\' && reads_as_byte(text, size)))
		out_printf(out, "\\\\x%02x", text[0]);
	else if (character == '"' || character == '\\')
		out_printf(out, "\\%c", (int)character);
	else if (character == '\n' || character == '\t')
		out_text(out, character == '\n' ? "\\n" : "\\t");
	else if (length == 1 || character_is_control(character))
		out_printf(out, "\\u%04x", character);
	else
		out_bytes(out, text, length);
	return MAX(length, 1);
}

static inline bool is_plain(uint8_t c, bool for_html)
{
	return c >= ' ' && c <= '~' && c != '"' && c != '\\' && !(for_html && (c == '<' || c == '>' || c == '&'));
}

static void encode(struct out *out, struct bytes text, bool for_html)
{
	out_char(out, '"');
	for (size_t at = 0; at < text.size;) {
		size_t start = at;

		while (at < text.size && is_plain(text.data[at], for_html))
			at++;
		out_bytes(out, text.data + start, at - start);
		if (at < text.size)
			at += encode_one(out, text.data + at, text.size - at);
	}
	out_char(out, '"');
}

void out_json_string(struct out *out, struct bytes text)
{
	encode(out, text, false);
}

void json_key(struct json *json, const char *key)
{
	json_begin_value(json, NULL);
	encode(json->out, bytes_of(key), json->for_html);
	out_char(json->out, ':');
}

void json_bytes(struct json *json, const char *key, struct bytes text)
{
	json_begin_value(json, key);
	encode(json->out, text, json->for_html);
	json_end_value(json);
}

void json_text(struct json *json, const char *key, const char *text)
{
	if (text)
		json_bytes(json, key, bytes_of(text));
	else
		json_none(json, key);
}

void json_double(struct json *json, const char *key, double value)
{
	json_begin_value(json, key);
	if (isfinite(value))
		out_printf(json->out, "%.15g", value);
	else
		out_text(json->out, "null");
	json_end_value(json);
}

void json_raw(struct json *json, const char *key, struct bytes value)
{
	json_begin_value(json, key);
	out_bytes(json->out, value.data, value.size);
	json_end_value(json);
}

void json_bool(struct json *json, const char *key, bool value)
{
	json_raw(json, key, bytes_of(value ? "true" : "false"));
}

void json_none(struct json *json, const char *key)
{
	json_raw(json, key, bytes_of("null"));
}
