#include "lib/text/escape.h"

struct range {
	uint32_t first, last;
};

static bool in_ranges(uint32_t character, const struct range *ranges, size_t count)
{
	for (size_t i = 0; i < count && character >= ranges[i].first; i++)
		if (character <= ranges[i].last)
			return true;
	return false;
}

unsigned utf8_decode(const uint8_t *text, size_t size, uint32_t *character)
{
	static const uint32_t lowest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};

	if (text[0] < 0x80) {
		*character = text[0];
		return 1;
	}
	unsigned length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	if (text[0] < 0xc0 || text[0] > 0xf4 || length > size)
		return 0;

	uint32_t value = text[0] & (0x7f >> length);
	for (unsigned i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (text[i] & 0x3f);
	}
	if (value < lowest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 0;
	*character = value;
	return length;
}

bool character_is_control(uint32_t character)
{
	/* C0; DEL and C1; then the bidirectional controls, and the line and paragraph separators. */
	static const struct range controls[] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},
						{0x200e, 0x200f}, {0x2028, 0x202e}, {0x2066, 0x2069}};

	return in_ranges(character, controls, ARRAY_SIZE(controls));
}

/* Writes the one character or stray byte at `text`, and returns how many bytes it took. */
static size_t escape_one(struct out *out, const uint8_t *text, size_t size)
{
	uint32_t character = 0;
	unsigned length = utf8_decode(text, size, &character);

	if (character == '"' || character == '\\')
		out_printf(out, "\\%c", (int)character);
	else if (character == '\n' || character == '\t' || character == '\r')
		out_text(out, character == '\n' ? "\\n" : character == '\t' ? "\\t" : "\\r");
	else if (length <= 1)
		out_printf(out, "\\x%02x", text[0]);
	else if (character_is_control(character))
		out_printf(out, "\\u%04x", character);
	else
		out_bytes(out, text, length);
	return MAX(length, 1);
}

static void escape(struct out *out, struct bytes text, bool quoted)
{
	size_t at = 0;

	while (at < text.size) {
		size_t start = at;

		for (; at < text.size; at++) {
			uint8_t c = text.data[at];

			if (c < ' ' || c > '~' || (quoted && (c == '"' || c == '\\')))
				break;
		}
		out_bytes(out, text.data + start, at - start);
		if (at < text.size)
			at += escape_one(out, text.data + at, text.size - at);
	}
}

void out_escaped_bytes(struct out *out, struct bytes text)
{
	escape(out, text, false);
}

void out_escaped(struct out *out, const char *text)
{
	escape(out, bytes_of(text), false);
}

void out_quoted(struct out *out, struct bytes text)
{
	out_char(out, '"');
	escape(out, text, true);
	out_char(out, '"');
}

char *escaped(const char *text)
{
	struct out out = OUT_TO_MEMORY;

	out_escaped(&out, text);
	return out_take(&out);
}

/* wcwidth would make the layout of a report depend on the locale. The big blocks are enough to align columns. */
size_t text_width(const char *text)
{
	static const struct range combining[] = {{0x300, 0x36f}, {0x200b, 0x200d}, {0xfe00, 0xfe0f}};
	static const struct range wide[] = {{0x1100, 0x115f}, {0x2e80, 0xa4cf},   {0xac00, 0xd7a3},  {0xf900, 0xfaff},
					    {0xff00, 0xff60}, {0x1f300, 0x1faff}, {0x20000, 0x3fffd}};
	struct bytes bytes = bytes_of(text);
	size_t width = 0;

	for (size_t at = 0; at < bytes.size;) {
		uint32_t character = 0;
		unsigned length = utf8_decode(bytes.data + at, bytes.size - at, &character);

		at += MAX(length, 1);
		if (!in_ranges(character, combining, ARRAY_SIZE(combining)))
			width += in_ranges(character, wide, ARRAY_SIZE(wide)) ? 2 : 1;
	}
	return width;
}

void out_shell_path(struct out *out, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@,=";

	if (word[0] == '-')
		out_text(out, "./");
	if (word[strspn(word, plain)] == '\0') {
		out_text(out, word);
		return;
	}
	out_char(out, '\'');
	for (; *word; word++)
		if (*word == '\'')
			out_text(out, "'\\''");
		else
			out_char(out, *word);
	out_char(out, '\'');
}
