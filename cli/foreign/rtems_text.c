/* RTEMS's text form, TIME:CPU:EVENT:DATA, as it looks after a trip through a console, an editor or a mail. */
#include <ctype.h>
#include <iconv.h>
#include <inttypes.h>

#include "cli/foreign/rtems.h"

#define LINE_MAX_BYTES 200
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define LOWEST_THREAD_ID 0x08000000

/* Moves past at least one and at most `limit` digits, and returns how many. */
static unsigned take_number(char **at, unsigned base, unsigned limit, uint64_t *value)
{
	unsigned count = 0;

	for (*value = 0; count < limit && (base == 16 ? isxdigit((uint8_t) * *at) : isdigit((uint8_t) * *at));
	     count++, ++*at)
		*value = *value * base + (isdigit((uint8_t) * *at) ? **at - '0' : tolower((uint8_t) * *at) - 'a' + 10);
	return count;
}

static bool take(char **at, char expected)
{
	return **at == expected && ++*at;
}

static bool take_time(char **at, uint64_t *time_ns)
{
	uint64_t seconds, fraction;

	*time_ns = RTEMS_UNDATED;
	if (take(at, '*'))
		return true;
	if (!take_number(at, 10, 10, &seconds) || seconds > UINT32_MAX || !take(at, '.') ||
	    take_number(at, 10, 9, &fraction) != 9)
		return false;
	if (seconds || fraction)
		*time_ns = seconds * NS_PER_SEC + fraction;
	return true;
}

static bool parse_item(const struct rtems_recording *recording, char *at, struct rtems_item *item)
{
	uint64_t cpu;

	if (!take_time(&at, &item->time_ns) || !take(&at, ':') || !take_number(&at, 10, 9, &cpu) ||
	    cpu >= RTEMS_CPU_LIMIT || !take(&at, ':'))
		return false;
	char *name = at, *name_end = at + strspn(at, NAME_CHARACTERS);

	at = name_end;
	if (!take(&at, ':') || !take_number(&at, 16, 16, &item->data) || *at)
		return false;
	item->cpu = cpu;
	*name_end = '\0';
	bool known = rtems_find_event(recording, name, item);

	*name_end = ':';
	return known;
}

/* Tells a mangled item, which is worth a warning, from a banner or a mail's prose. */
static bool resembles_item(const char *line)
{
	size_t time_length = strspn(line, "0123456789.,*");

	if (time_length && (line[time_length] == ':' || !line[time_length]) &&
	    (line[1] == ':' || memchr(line, '.', time_length)))
		return true;
	for (const char *colon = line; (colon = strchr(colon, ':')); colon++)
		if (colon > line && isdigit((uint8_t)colon[-1]) && strspn(colon + 1, NAME_CHARACTERS) > 2 &&
		    isupper((uint8_t)colon[1]))
			return true;
	return false;
}

/* Copies the next line without quoting and white space. Returns whether it has a line end. */
static bool take_line(struct bytes *text, char line[static LINE_MAX_BYTES])
{
	size_t size = 0, at = 0;

	for (; at < text->size && text->data[at] != '\n' && text->data[at] != '\r'; at++) {
		uint8_t c = text->data[at];

		if (size < LINE_MAX_BYTES - 1 && c > ' ' && c < 0x80 && (size || (c != '>' && c != '|')))
			line[size++] = (char)c;
	}
	line[size] = '\0';
	bool ended = at < text->size;

	at += ended + (at + 1 < text->size && text->data[at] == '\r' && text->data[at + 1] == '\n');
	*text = (struct bytes){text->data + at, text->size - at};
	return ended;
}

/* The digits of a last line may have been cut. That shows only in an id, and then the item is left out. */
static bool accept_unended(struct rtems_recording *recording, const struct rtems_item *item, size_t line_no)
{
	bool has_id = item->kind == REC_THREAD_ID || item->kind == REC_THREAD_CREATE ||
		      item->kind == REC_THREAD_DELETE || item->kind == REC_THREAD_SWITCH_IN ||
		      item->kind == REC_THREAD_SWITCH_OUT;

	if (!has_id || item->data < LOWEST_THREAD_ID)
		import_warn(recording->import, "the imported file %s cut off in line %zu, which has no line end",
			    has_id ? "is" : "may be", line_no);
	return !has_id || item->data >= LOWEST_THREAD_ID;
}

static int parse_lines(struct rtems_recording *recording, struct bytes text, struct error *error)
{
	size_t good = 0, bad = 0, first_bad = 0;

	for (size_t line_no = 1; text.size; line_no++) {
		char line[LINE_MAX_BYTES] = "";
		struct rtems_item item = {};
		bool ended = take_line(&text, line);

		if (!parse_item(recording, line, &item)) {
			if (good && !ended && resembles_item(line)) {
				import_warn(recording->import, "the imported file is cut off in line %zu", line_no);
				recording->cut_off = true;
			} else if (resembles_item(line) && bad++ == 0) {
				first_bad = line_no;
			}
			continue;
		}
		int result = item.kind == REC_VERSION ? rtems_set_version(recording, item.data, error) : 0;

		if (result < 0)
			return result;
		good++;
		if (ended || accept_unended(recording, &item, line_no))
			rtems_add(recording, item);
	}
	if (good && bad)
		import_warn(recording->import,
			    "skipped %zu line%s of the imported file, first line %zu: not TIME:CPU:EVENT:DATA with "
			    "a known event",
			    bad, bad == 1 ? "" : "s", first_bad);
	return good ? 0 : -ENOEXEC;
}

/* What Windows makes of redirected output. */
static int parse_utf16(struct rtems_recording *recording, struct bytes content, struct error *error)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	size_t room = 2 * content.size;
	_free_ char *text = xcalloc(room, 1);
	char *from = (char *)content.data, *to = text;

	if (converter == (iconv_t)-1)
		return error_set(error, errno, "it is in UTF-16, which this machine cannot convert; save it as UTF-8");
	iconv(converter, &from, &content.size, &to, &room);
	iconv_close(converter);
	if (content.size)
		import_warn(recording->import, "the imported file's last %zu bytes are not UTF-16, and were left out",
			    content.size);
	return parse_lines(recording, (struct bytes){(uint8_t *)text, to - text}, error);
}

int rtems_parse_text(struct rtems_recording *recording, struct bytes content, struct error *error)
{
	if (content.size >= 2 && (memcmp(content.data, "\xff\xfe", 2) == 0 || memcmp(content.data, "\xfe\xff", 2) == 0))
		return parse_utf16(recording, content, error);
	return parse_lines(recording, content, error);
}
