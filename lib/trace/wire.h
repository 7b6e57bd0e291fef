/* Protobuf's wire format, for the paths that every event takes. */
#pragma once

#include "lib/base/base.h"

/* Whoever reads with these functions keeps this many readable bytes after the end of the data. */
#define WIRE_PADDING 32
#define VARINT_MAX_BYTES 10

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED32 = 5,
};

#define WIRE_TAG(field, type) ((field) << 3 | (type))

static inline uint8_t *wire_put_varint(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)value | 0x80;
	*at++ = (uint8_t)value;
	return at;
}

/* For fields up to 15, whose tag is one byte. */
static inline uint8_t *wire_put_number(uint8_t *at, unsigned field, uint64_t value)
{
	*at++ = WIRE_TAG(field, WIRE_VARINT);
	return wire_put_varint(at, value);
}

/* The tag and length of a string or message, which the caller puts after them. */
static inline uint8_t *wire_put_length(uint8_t *at, unsigned field, size_t size)
{
	*at++ = WIRE_TAG(field, WIRE_BYTES);
	return wire_put_varint(at, size);
}

/* A message of unknown size is written this far after its start, since nearly every length takes one byte. */
#define WIRE_SHORT_HEAD 2

/* Puts the tag and length before such a message, moving it along if it is long. Returns its end. */
static inline uint8_t *wire_end_message(uint8_t *start, unsigned field, uint8_t *end)
{
	uint8_t *body = start + WIRE_SHORT_HEAD, length[1 + VARINT_MAX_BYTES];
	size_t size = end - body;

	if (size < 0x80)
		return wire_put_length(start, field, size) + size;
	size_t head = wire_put_length(length, field, size) - length;

	memmove(start + head, body, size);
	memcpy(start, length, head);
	return start + head + size;
}

/* Takes at most VARINT_MAX_BYTES and checks no bound: the caller compares the result with the end. */
static inline const uint8_t *wire_get_varint(const uint8_t *at, uint64_t *value)
{
	uint64_t result = at[0];

	if (result < 0x80) {
		*value = result;
		return at + 1;
	}
	result &= 0x7f;
#pragma GCC unroll 9
	for (int i = 1; i < VARINT_MAX_BYTES; i++) {
		result |= (uint64_t)(at[i] & 0x7f) << (7 * i);
		if (at[i] < 0x80) {
			*value = result;
			return at + i + 1;
		}
	}
	*value = result;
	return at + VARINT_MAX_BYTES;
}

struct wire_field {
	uint64_t tag;
	uint64_t number;    /* of a WIRE_VARINT */
	struct bytes bytes; /* of a WIRE_BYTES */
};

/* Reads the field at `at`, which is before `end`. Returns where the next one begins, or NULL if it is malformed. */
static inline const uint8_t *wire_get_field(const uint8_t *at, const uint8_t *end, struct wire_field *field)
{
	at = wire_get_varint(at, &field->tag);
	switch (field->tag & 7) {
	case WIRE_VARINT:
		at = wire_get_varint(at, &field->number);
		break;
	case WIRE_BYTES:
		at = wire_get_varint(at, &field->number);
		if (at > end || field->number > (size_t)(end - at))
			return NULL;
		field->bytes = (struct bytes){at, field->number};
		return at + field->number;
	case WIRE_FIXED64:
		at += 8;
		break;
	case WIRE_FIXED32:
		at += 4;
		break;
	default:
		return NULL;
	}
	return at <= end ? at : NULL;
}
