/* Reads little-endian fields from bytes that are not trusted. Past the end it gives zeros and remembers the failure. */
#pragma once

#include "lib/base/base.h"

struct cursor {
	const uint8_t *at;
	size_t left;
	bool failed;
};

static inline struct cursor cursor_at(const uint8_t *data, size_t size, uint64_t offset)
{
	if (!data || offset > size)
		return (struct cursor){.at = (const uint8_t *)"", .failed = true};
	return (struct cursor){.at = data + offset, .left = size - offset};
}

/* Splits off the next `size` bytes. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
	struct cursor part = {.at = cursor->at, .left = size};

	if (cursor->failed || size > cursor->left) {
		*cursor = (struct cursor){.at = cursor->at, .failed = true};
		return *cursor;
	}
	cursor->at += size;
	cursor->left -= size;
	return part;
}

/* A number of 1 to 8 bytes. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
	struct cursor field = cursor_take(cursor, size);
	uint64_t value = 0;

	if (!field.failed)
		memcpy(&value, field.at, size);
	return value;
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0, byte;
	unsigned shift = 0;

	do {
		byte = cursor_uint(cursor, 1);
		value |= (byte & 0x7f) << shift;
		shift += 7;
	} while ((byte & 0x80) && shift < 64);
	if (is_signed && (byte & 0x40) && shift < 64)
		value |= UINT64_MAX << shift;
	return value;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	return cursor_leb(cursor, false);
}

/* In two's complement, so that arithmetic on it wraps instead of overflowing. */
static inline uint64_t cursor_sleb(struct cursor *cursor)
{
	return cursor_leb(cursor, true);
}

/* Splits off as many bytes as the ULEB128 number before them says. */
static inline struct cursor cursor_take_block(struct cursor *cursor)
{
	return cursor_take(cursor, cursor_uleb(cursor));
}

static inline const char *cursor_string(struct cursor *cursor)
{
	struct cursor text = cursor_take(cursor, strnlen((const char *)cursor->at, cursor->left) + 1);

	return text.failed ? "" : (const char *)text.at;
}
