#include "daemon/server/config_lines.h"

#include <ctype.h>

#include "lib/settings/values.h"

#define LINE_LIMIT 4096
#define BYTE_ORDER_MARK "\ufeff"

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

/* Moves the first line of `rest` to `line`, without its end: LF, CR LF or CR. */
static int take_line(struct bytes *rest, char line[LINE_LIMIT + 1], struct error *error)
{
	size_t length = 0, taken;

	while (length < rest->size && !is_line_end(rest->data[length]))
		length++;
	if (memchr(rest->data, '\0', length))
		return error_set(error, EINVAL, "there is a NUL byte, as in UTF-16: save the file as UTF-8");
	if (length > LINE_LIMIT)
		return error_set(error, EINVAL, "the line is over the limit of %d bytes", LINE_LIMIT);
	memcpy(line, rest->data, length);
	line[length] = '\0';

	taken = length;
	if (taken < rest->size && rest->data[taken] == '\r')
		taken++;
	if (taken < rest->size && rest->data[taken] == '\n')
		taken++;
	rest->data += taken;
	rest->size -= taken;
	return 0;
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

static int read_setting(const char *name, char *value, config_handler *handler, void *context, struct error *error)
{
	_free_ char *key = xstrdup(name + strspn(name, "-"));
	const char *plain = plain_value(value);
	struct error why;

	if (!plain)
		return error_set(error, EINVAL, "%.64s: a quote is not closed", name);
	for (char *c = key; *c; c++)
		*c = *c == '_' || *c == ' ' ? '-' : (char)tolower((unsigned char)*c);
	if (handler(context, key, plain, &why) < 0)
		return error_set(error, EINVAL, "%.64s: %s", name, why.text);
	return 0;
}

/* A line is empty, a comment, a [section], which means nothing, or a name and a value on either side of '=' or ':'. */
static int read_line(char *line, config_handler *handler, void *context, struct error *error)
{
	char *separator;

	undo_typography(line);
	line = text_trim(line);
	if (!*line || is_comment(line) || (*line == '[' && strchr(line, ']')))
		return 0;

	/* No name has a digit. Stopping at one keeps the colon of "at 02:00" from being taken for the separator. */
	separator = line + strcspn(line, "=:0123456789");
	if (*line == '[' || (*separator != '=' && *separator != ':'))
		return error_set(error, EINVAL, "this is not a setting: write KEY = VALUE, or begin a comment with #");
	*separator = '\0';
	return read_setting(text_trim(line), text_trim(separator + 1), handler, context, error);
}

int config_read_lines(const char *file, struct bytes text, config_handler *handler, void *context, struct error *error)
{
	for (unsigned number = 1; text.size; number++) {
		char line[LINE_LIMIT + 1];
		struct error why;
		int r = take_line(&text, line, &why);

		if (r >= 0) {
			bool has_mark = number == 1 && starts_with(line, BYTE_ORDER_MARK);

			r = read_line(has_mark ? line + strlen(BYTE_ORDER_MARK) : line, handler, context, &why);
		}
		if (r < 0)
			return error_set(error, EINVAL, "%s:%u: %s", file, number, why.text);
	}
	return 0;
}
