#include "cli/top/lines.h"

#include <langinfo.h>
#include <wchar.h>

#include "lib/text/escape.h"

#define CUT_MARK '~'
/* A lead that leaves less room than this is not lined up with. */
#define LEAST_TEXT_WIDTH 16

/* A character without width would be drawn over its neighbour, or not at all. The caller frees the result. */
static char *shown(const char *raw)
{
	_free_ char *text = escaped(raw);
	struct out out = OUT_TO_MEMORY;
	bool is_utf8 = streq(nl_langinfo(CODESET), "UTF-8");
	struct bytes left = bytes_of(text);

	while (left.size > 0) {
		uint32_t character = 0;
		unsigned length = MAX(utf8_decode(left.data, left.size, &character), 1);

		if (length == 1 || (is_utf8 && wcwidth((wchar_t)character) > 0))
			out_bytes(&out, left.data, length);
		else
			out_printf(&out, character > UINT16_MAX ? "\\U%08x" : "\\u%04x", character);
		left = (struct bytes){.data = left.data + length, .size = left.size - length};
	}
	return out_take(&out);
}

struct stretch {
	size_t bytes;
	unsigned width;
};

/* The longest beginning of a shown text that fits. */
static struct stretch part_that_fits(const char *text, unsigned width)
{
	struct bytes all = bytes_of(text);
	struct stretch part = {0};

	while (part.bytes < all.size) {
		uint32_t character = 0;
		unsigned length = MAX(utf8_decode(all.data + part.bytes, all.size - part.bytes, &character), 1);
		unsigned more = length == 1 ? 1 : (unsigned)wcwidth((wchar_t)character);

		if (more > width - part.width)
			break;
		part.bytes += length;
		part.width += more;
	}
	return part;
}

unsigned shown_width(const char *text)
{
	_free_ char *safe = shown(text);

	return part_that_fits(safe, UINT32_MAX).width;
}

void out_name_cell(struct out *out, const char *text, unsigned width)
{
	_free_ char *safe = shown(text);
	unsigned whole = part_that_fits(safe, UINT32_MAX).width;

	if (whole <= width || width == 0) {
		out_text(out, width ? safe : "");
		out_repeat(out, ' ', width - MIN(whole, width));
		return;
	}
	struct stretch head = part_that_fits(safe, width / 2);
	/* One column more, in case that falls within a wide character. */
	unsigned least_skipped = whole - (width - 1 - head.width);
	struct stretch skipped = part_that_fits(safe, least_skipped);

	if (skipped.width < least_skipped)
		skipped = part_that_fits(safe, least_skipped + 1);
	out_bytes(out, safe, head.bytes);
	out_char(out, CUT_MARK);
	out_text(out, safe + skipped.bytes);
	out_repeat(out, ' ', skipped.width - least_skipped);
}

void lines_add(struct lines *lines, enum line_style style, const char *format, ...)
{
	_cleanup_(out_free) struct out raw = OUT_TO_MEMORY;
	va_list args;

	va_start(args, format);
	out_vprintf(&raw, format, args);
	va_end(args);
	char *text = shown(out_string(&raw));

	if (text[part_that_fits(text, lines->width).bytes]) {
		char *end = text + part_that_fits(text, lines->width - MIN(lines->width, 1)).bytes;

		if (lines->width > 0)
			*end++ = CUT_MARK;
		*end = '\0';
	}
	vec_push(&lines->all, (struct line){.text = text, .style = style});
}

void lines_wrap(struct lines *lines, enum line_style style, const char *lead, const char *text)
{
	_free_ char *whole = xasprintf("%s%s", lead, text);
	_free_ char *safe = shown(whole);
	unsigned indent = strlen(lead) + LEAST_TEXT_WIDTH <= lines->width ? strlen(lead) : 0;
	const char *rest = safe + indent;

	do {
		/* Two columns hold any character. */
		size_t bytes = part_that_fits(rest, MAX(lines->width - indent, 2)).bytes;
		const char *space = rest[bytes] ? memrchr(rest, ' ', bytes + 1) : NULL;

		if (space && space > rest)
			bytes = space - rest;
		lines_add(lines, style, "%-*s%.*s", indent, indent && rest == safe + indent ? lead : "", (int)bytes,
			  rest);
		rest += bytes + strspn(rest + bytes, " ");
	} while (*rest);
}

void lines_truncate(struct lines *lines, size_t count)
{
	while (lines->all.count > count)
		free(lines->all.items[--lines->all.count].text);
}

void lines_free(struct lines *lines)
{
	lines_truncate(lines, 0);
	vec_free(&lines->all);
}
