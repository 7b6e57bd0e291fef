#include "lib/text/unicode.h"

#include <iconv.h>

#define MOST_UTF8_BYTES 4
#define REPLACEMENT 0xfffd

char *unicode_to_utf8(const void *characters, size_t count, size_t width)
{
	_free_ uint32_t *wide = xcalloc(count + 1, sizeof(*wide));
	size_t left = count * sizeof(*wide), room = count * MOST_UTF8_BYTES;
	char *text = xcalloc(1, room + 1), *from = (char *)wide, *to = text;
	iconv_t converter = iconv_open("UTF-8", "WCHAR_T");

	for (size_t i = 0; i < count; i++) {
		memcpy(&wide[i], (const char *)characters + i * width, width);
		if (wide[i] > 0x10ffff || (wide[i] >= 0xd800 && wide[i] < 0xe000))
			wide[i] = REPLACEMENT;
	}
	iconv(converter, &from, &left, &to, &room);
	iconv_close(converter);
	return text;
}

char *utf16_to_utf8(const uint16_t *units, size_t count)
{
	_free_ uint32_t *points = xcalloc(count + 1, sizeof(*points));
	size_t length = 0;

	for (size_t i = 0; i < count; i++) {
		uint32_t point = units[i];

		if (point >> 10 == 0xd800 >> 10 && i + 1 < count && units[i + 1] >> 10 == 0xdc00 >> 10)
			point = 0x10000 + ((point & 0x3ff) << 10 | (units[++i] & 0x3ff));
		points[length++] = point;
	}
	return unicode_to_utf8(points, length, sizeof(*points));
}
