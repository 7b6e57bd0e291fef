#include "cli/fleet/wire.h"

#include <ctype.h>
#include <math.h>

void sql_text(struct out *sql, const char *text)
{
	out_char(sql, '\'');
	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		if (*at < 0x80 && isalnum(*at))
			out_char(sql, (char)*at);
		else
			out_printf(sql, "\\x%02X", *at);
	out_char(sql, '\'');
}

void row_put_uint(struct out *row, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		out_char(row, (char)(value >> 8 * i));
}

void row_put_double(struct out *row, double value)
{
	uint64_t bits = 0;

	/* One NaN would spoil a whole fleet's sum. */
	if (isfinite(value))
		memcpy(&bits, &value, sizeof(bits));
	row_put_uint(row, bits, sizeof(bits));
}

void row_put_length(struct out *row, uint64_t length)
{
	for (; length >= 0x80; length >>= 7)
		out_char(row, (char)(length | 0x80));
	out_char(row, (char)length);
}

void row_put_text(struct out *row, const char *text)
{
	row_put_length(row, strlen(text));
	out_text(row, text);
}

void answer_close(struct answer *answer)
{
	VEC_FOREACH(text, &answer->texts)
		free(*text);
	vec_free(&answer->texts);
	out_free(&answer->body);
}

uint64_t answer_uint(struct answer *answer)
{
	return cursor_uint(&answer->at, sizeof(uint64_t));
}

double answer_double(struct answer *answer)
{
	uint64_t bits = answer_uint(answer);
	double value;

	memcpy(&value, &bits, sizeof(value));
	return isfinite(value) ? value : 0;
}

size_t answer_length(struct answer *answer)
{
	uint64_t length = cursor_uleb(&answer->at);

	if (length <= answer->at.left)
		return length;
	cursor_take(&answer->at, length);
	return 0;
}

const char *answer_text(struct answer *answer)
{
	struct cursor block = cursor_take_block(&answer->at);
	char *text = block.left > 0 ? xstrndup(block.at, block.left) : xstrdup("");

	vec_push(&answer->texts, text);
	return text;
}
