/* A streaming JSON writer. Each value takes its key: one of our own plain words inside an object, or NULL inside an
 * array, at the top, and after json_key. A value at the top ends with a newline.
 *
 * Strings may hold any bytes. JSON has no way to write a byte that is not UTF-8, and many parsers refuse NUL, so these
 * become the four characters \x80 to \xff and \x00. A real backslash that would read as one of them, or as \x5c,
 * becomes \x5c. So every parser takes the result, and the bytes can be had back. */
#pragma once

#include "lib/text/out.h"

struct json {
	struct out *out;
	bool for_html; /* also escapes < > and &, so that the text can stand inside a script element */
	bool needs_comma;
	unsigned depth;
};

#define JSON_TO(output) ((struct json){.out = (output)})

/* Begins a value that the caller writes to `out` itself, and follows with json_end_value. */
static inline void json_begin_value(struct json *json, const char *key)
{
	if (json->needs_comma)
		out_char(json->out, ',');
	json->needs_comma = false;
	if (key) {
		out_char(json->out, '"');
		out_text(json->out, key);
		out_text(json->out, "\":");
	}
}

static inline void json_end_value(struct json *json)
{
	json->needs_comma = json->depth > 0;
	if (json->depth == 0)
		out_char(json->out, '\n');
}

/* Those that dump calls for every entry are inline, so that a constant key is copied whole. */

static inline void json_open(struct json *json, const char *key, char bracket)
{
	json_begin_value(json, key);
	out_char(json->out, bracket);
	json->depth++;
}

static inline void json_close(struct json *json, char bracket)
{
	out_char(json->out, bracket);
	json->depth--;
	json_end_value(json);
}

static inline void json_begin_object(struct json *json, const char *key)
{
	json_open(json, key, '{');
}

static inline void json_end_object(struct json *json)
{
	json_close(json, '}');
}

static inline void json_begin_array(struct json *json, const char *key)
{
	json_open(json, key, '[');
}

static inline void json_end_array(struct json *json)
{
	json_close(json, ']');
}

/* A key that is users' text. */
void json_key(struct json *json, const char *key);

/* One of our own plain words, which needs no escaping. */
static inline void json_word(struct json *json, const char *key, const char *word)
{
	json_begin_value(json, key);
	out_char(json->out, '"');
	out_text(json->out, word);
	out_char(json->out, '"');
	json_end_value(json);
}

/* NULL gives null. */
void json_text(struct json *json, const char *key, const char *text);
void json_bytes(struct json *json, const char *key, struct bytes text);

static inline void json_uint(struct json *json, const char *key, uint64_t value)
{
	json_begin_value(json, key);
	out_uint(json->out, value);
	json_end_value(json);
}

static inline void json_int(struct json *json, const char *key, int64_t value)
{
	json_begin_value(json, key);
	out_int(json->out, value);
	json_end_value(json);
}

/* "0x1f" */
static inline void json_hex(struct json *json, const char *key, uint64_t value)
{
	json_begin_value(json, key);
	out_char(json->out, '"');
	out_hex(json->out, value);
	out_char(json->out, '"');
	json_end_value(json);
}

/* null unless it is finite. */
void json_double(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_none(struct json *json, const char *key);
/* A value that is JSON already. */
void json_raw(struct json *json, const char *key, struct bytes value);

/* A string with its quotes, for callers that keep encoded text. */
void out_json_string(struct out *out, struct bytes text);
