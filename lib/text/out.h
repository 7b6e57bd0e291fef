/* Buffered output, to a descriptor or to memory. Writes do not fail one by one: the first error is kept, later output
 * is dropped, and out_flush reports it. */
#pragma once

#include <stdarg.h>

#include "lib/base/base.h"

struct out {
	char *data;
	size_t used, capacity;
	int fd;    /* not owned; negative for memory, which grows */
	int error; /* the first failure, as a negative errno */
};

#define OUT_TO_FD(descriptor) ((struct out){.fd = (descriptor)})
#define OUT_TO_MEMORY ((struct out){.fd = -1})

/* Returns 0, or the first failure so far. */
int out_flush(struct out *out);
/* Does not flush. For `_cleanup_(out_free) struct out out = ...`. */
void out_free(struct out *out);
/* What a memory buffer holds, with a terminator, until the next write. Set `used` to 0 to begin again. */
const char *out_string(struct out *out) __attribute__((returns_nonnull));
/* The same as a string that the caller frees. Leaves the buffer empty. */
char *out_take(struct out *out) __attribute__((returns_nonnull));

void out_make_room(struct out *out, size_t size);

/* Where to put up to `size` bytes. The caller adds what it wrote to `used`. */
static inline char *out_reserve(struct out *out, size_t size)
{
	if (__builtin_expect(out->capacity - out->used <= size, 0))
		out_make_room(out, size);
	return out->data + out->used;
}

static inline void out_bytes(struct out *out, const void *data, size_t size)
{
	if (size == 0)
		return;
	memcpy(out_reserve(out, size), data, size);
	out->used += size;
}

static inline void out_char(struct out *out, char c)
{
	*out_reserve(out, 1) = c;
	out->used++;
}

/* For our own text. Users' text goes through escape.h or json.h. */
static inline void out_text(struct out *out, const char *text)
{
	out_bytes(out, text, strlen(text));
}

void out_repeat(struct out *out, char c, size_t count);
void out_uint(struct out *out, uint64_t value);
void out_int(struct out *out, int64_t value);
/* 0x1f */
void out_hex(struct out *out, uint64_t value);
/* 0.003412871 */
void out_seconds(struct out *out, uint64_t ns);
void out_printf(struct out *out, const char *format, ...) _printf_(2, 3);
void out_vprintf(struct out *out, const char *format, va_list args) _printf_(2, 0);
