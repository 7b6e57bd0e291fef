#include "daemon/config_lines.h"

#include <ctype.h>
#include <ini.h>

#include "lib/settings/values.h"

#define LINE_LIMIT 4096

struct reading {
	struct bytes rest;
	unsigned line;
	config_handler *handler;
	void *context;
	unsigned failed_line;
	struct error why;
};

static bool is_line_end(uint8_t c)
{
	return c == '\n' || c == '\r';
}

/* No-break spaces and curly quotes come with text that is pasted from a web page, and are hard to see. */
static void undo_typography(char *line)
{
	static const char *const forms[][2] = {
		{"\u00a0", " "}, {"\u2018", "'"}, {"\u2019", "'"}, {"\u201c", "\""}, {"\u201d", "\""}};

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		for (char *found; (found = strstr(line, forms[i][0]));) {
			const char *rest = found + strlen(forms[i][0]);

			*found = *forms[i][1];
			memmove(found + 1, rest, strlen(rest) + 1);
		}
	}
}

/* Lines are handed to inih from here, so that we know their numbers and none is cut in two. */
static char *next_line(char *buffer, int capacity, void *stream)
{
	struct reading *reading = stream;
	const uint8_t *data = reading->rest.data;
	size_t length = 0, size = reading->rest.size;

	if (!size || reading->failed_line)
		return NULL;
	reading->line++;
	while (length < size && !is_line_end(data[length]))
		length++;
	if (memchr(data, '\0', length) || length + 2 > (size_t)capacity) {
		reading->failed_line = reading->line;
		if (memchr(data, '\0', length))
			error_format(&reading->why, EINVAL,
				     "there is a NUL byte, as in UTF-16: save the file as UTF-8");
		else
			error_format(&reading->why, E2BIG, "the line is over the limit of %d bytes", capacity - 2);
		return NULL;
	}
	memcpy(buffer, data, length);
	buffer[length] = '\0';
	undo_typography(buffer);
	length += length + 1 < size && data[length] == '\r' && data[length + 1] == '\n';
	length += length < size;
	reading->rest = (struct bytes){data + length, size - length};
	return buffer;
}

static bool is_comment(const char *text)
{
	return *text == '#' || *text == ';';
}

/* Quotes count as such only around the whole value: a command may have others. NULL if one stays open. */
static char *plain_value(char *value)
{
	char quote = 0, *end;

	for (end = value; *end; end++) {
		if (!quote && is_comment(end) && (end == value || isspace((unsigned char)end[-1])))
			break;
		if (quote ? *end == quote : *end == '"' || *end == '\'')
			quote = quote ? 0 : *end;
	}
	if (quote)
		return NULL;
	*end = '\0';
	value = text_trim(value);
	if ((*value == '"' || *value == '\'') && strchr(value + 1, *value) == value + strlen(value) - 1) {
		value[strlen(value) - 1] = '\0';
		value++;
	}
	return value;
}

static int on_pair(void *context, const char *section, const char *name, const char *raw)
{
	struct reading *reading = context;
	_free_ char *key = xstrdup(name + strspn(name, "-"));
	_free_ char *value = xstrdup(raw);
	const char *plain = plain_value(value);
	struct error why = {"a quote is not closed"};

	(void)section;
	/* inih also splits at a colon, which in "at 02:00" is the value's. */
	if (strpbrk(name, "0123456789"))
		return false;
	for (char *c = key; *c; c++)
		*c = *c == '_' || *c == ' ' ? '-' : (char)tolower((unsigned char)*c);
	if (plain && reading->handler(reading->context, key, plain, &why) >= 0)
		return true;
	reading->failed_line = reading->line;
	error_format(&reading->why, EINVAL, "%.64s: %s", name, why.text);
	return false;
}

int config_read_lines(const char *file, struct bytes text, config_handler *handler, void *context, struct error *error)
{
	struct reading reading = {.rest = text, .handler = handler, .context = context};
	int line;

	ini_allow_multiline = false; /* an indented line is a line like any other */
	ini_allow_inline_comments = false;
	ini_stop_on_first_error = true;
	ini_max_line = LINE_LIMIT + 2;
	line = ini_parse_stream(next_line, &reading, on_pair, &reading);
	if (reading.failed_line)
		return error_set(error, EINVAL, "%s:%u: %s", file, reading.failed_line, reading.why.text);
	if (line)
		return error_set(error, EINVAL,
				 "%s:%d: this is not a setting: write KEY = VALUE, or begin a comment with #", file,
				 line);
	return 0;
}
