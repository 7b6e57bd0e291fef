/* A record stream inside zlib, base64 or both, alone or in the console log of a target that dumped it as it died. */
#include <ctype.h>
#define ZLIB_CONST
#include <zlib.h>

#include "cli/foreign/rtems.h"

#define CONSOLE_BEGIN "*** BEGIN OF RECORDS BASE64"
#define CONSOLE_END "*** END OF RECORDS BASE64"
#define ZLIB_OR_GZIP (MAX_WBITS + 32)
#define INFLATE_STEP (64 * KIB)

typedef VEC(uint8_t) buffer;

/* Returns where the base64 ends. */
static size_t decode_base64(struct bytes text, buffer *out)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	uint32_t bits = 0, count = 0;
	size_t at = 0;

	for (; at < text.size; at++) {
		const char *digit = memchr(digits, text.data[at], sizeof(digits) - 1);

		if (isspace(text.data[at]) || text.data[at] == '=' || text.data[at] == '>')
			continue;
		if (!digit)
			break;
		bits = (bits & 0xff) << 6 | (digit - digits);
		count += 6;
		if (count >= 8) {
			count -= 8;
			vec_push(out, (uint8_t)(bits >> count));
		}
	}
	return at;
}

/* Keeps what comes out before any fault. Returns whether the end was reached. */
static bool inflate_all(struct bytes compressed, buffer *out)
{
	z_stream stream = {.next_in = compressed.data, .avail_in = compressed.size};
	int status = inflateInit2(&stream, ZLIB_OR_GZIP);

	while (status == Z_OK && out->count < IMPORT_MAX_BYTES) {
		vec_reserve(out, INFLATE_STEP);
		stream.next_out = out->items + out->count;
		stream.avail_out = INFLATE_STEP;
		status = inflate(&stream, Z_NO_FLUSH);
		out->count += INFLATE_STEP - stream.avail_out;
	}
	inflateEnd(&stream);
	return status == Z_STREAM_END;
}

static int parse_compressed(struct rtems_recording *recording, struct bytes content, struct error *error)
{
	buffer plain = {};
	bool whole = inflate_all(content, &plain);
	struct bytes inner = {plain.items, plain.count};
	int result = rtems_parse_binary(recording, inner, error);

	if (result == -ENOEXEC)
		result = rtems_parse_text(recording, inner, error);
	if (result == 0 && !whole)
		import_warn(recording->import, "the compressed stream is cut off, damaged or past the limit of 1 GiB: "
					       "it was imported as far as it could be read");
	vec_free(&plain);
	return result;
}

int rtems_parse_wrapped(struct rtems_recording *recording, struct bytes content, struct error *error)
{
	const uint8_t *end = content.data + content.size;
	const uint8_t *banner = memmem(content.data, content.size, CONSOLE_BEGIN, strlen(CONSOLE_BEGIN));
	const uint8_t *start = banner ? memchr(banner, '\n', end - banner) : content.data;
	int result = parse_compressed(recording, content, error);
	buffer decoded = {};

	if (result != -ENOEXEC || !start)
		return result;
	const uint8_t *stop = start + decode_base64((struct bytes){start, end - start}, &decoded);
	bool whole = banner ? (size_t)(end - stop) >= strlen(CONSOLE_END) &&
				      memcmp(stop, CONSOLE_END, strlen(CONSOLE_END)) == 0
			    : stop == end;
	struct bytes inner = {decoded.items, decoded.count};

	result = rtems_parse_binary(recording, inner, error);
	if (result == -ENOEXEC)
		result = parse_compressed(recording, inner, error);
	if (result == 0 && !whole)
		import_warn(recording->import, "the base64 is cut off at offset %td", stop - content.data);
	vec_free(&decoded);
	return result;
}
