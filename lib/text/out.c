#include "lib/text/out.h"

#include <stdio.h>

#define FILE_BUFFER_BYTES (128 * KIB)
#define MEMORY_FIRST_BYTES 128
#define UINT64_DIGITS 20

int out_flush(struct out *out)
{
	if (out->fd < 0)
		return 0;
	if (out->error == 0 && out->used > 0)
		out->error = write_all(out->fd, out->data, out->used);
	out->used = 0;
	return out->error;
}

void out_free(struct out *out)
{
	free(out->data);
	*out = (struct out){.fd = out->fd};
}

void out_make_room(struct out *out, size_t size)
{
	out_flush(out);
	if (out->capacity - out->used > size)
		return;
	out->capacity = MAX(2 * out->capacity, out->used + size + 1);
	out->capacity = MAX(out->capacity, out->fd < 0 ? MEMORY_FIRST_BYTES : FILE_BUFFER_BYTES);
	out->data = xreallocarray(out->data, out->capacity, 1);
}

const char *out_string(struct out *out)
{
	*out_reserve(out, 1) = '\0';
	return out->data;
}

char *out_take(struct out *out)
{
	char *text = xstrndup(out_string(out), out->used);

	out_free(out);
	return text;
}

void out_repeat(struct out *out, char c, size_t count)
{
	memset(out_reserve(out, count), c, count);
	out->used += count;
}

/* Exactly `count` digits, two for each division. */
static void put_digits(struct out *out, uint64_t value, unsigned count)
{
	static const char pairs[] =
		"0001020304050607080910111213141516171819202122232425262728293031323334353637383940414243444546474849"
		"5051525354555657585960616263646566676869707172737475767778798081828384858687888990919293949596979899";
	char *at = out_reserve(out, count);

	out->used += count;
	for (; count >= 2; count -= 2, value /= 100)
		memcpy(at + count - 2, pairs + 2 * (value % 100), 2);
	if (count)
		at[0] = (char)('0' + value);
}

void out_uint(struct out *out, uint64_t value)
{
	unsigned count = 1;

	for (uint64_t limit = 10; count < UINT64_DIGITS && value >= limit; limit *= 10)
		count++;
	put_digits(out, value, count);
}

void out_int(struct out *out, int64_t value)
{
	if (value < 0)
		out_char(out, '-');
	out_uint(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void out_hex(struct out *out, uint64_t value)
{
	unsigned count = (67 - __builtin_clzll(value | 1)) / 4;
	char *at = out_reserve(out, 2 + count);

	out->used += 2 + count;
	at[0] = '0';
	at[1] = 'x';
	for (; count > 0; count--, value >>= 4)
		at[1 + count] = "0123456789abcdef"[value & 15];
}

void out_seconds(struct out *out, uint64_t ns)
{
	out_uint(out, ns / NS_PER_SEC);
	out_char(out, '.');
	put_digits(out, ns % NS_PER_SEC, 9);
}

void out_vprintf(struct out *out, const char *format, va_list args)
{
	char *at = out_reserve(out, 64);
	size_t room = out->capacity - out->used;
	va_list again;

	va_copy(again, args);
	int size = vsnprintf(at, room, format, args);
	if (size >= 0 && (size_t)size >= room)
		size = vsnprintf(out_reserve(out, size), (size_t)size + 1, format, again);
	va_end(again);
	out->used += MAX(size, 0);
}

void out_printf(struct out *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	out_vprintf(out, format, args);
	va_end(args);
}
