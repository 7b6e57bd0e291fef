#include "daemon/server/config_lines.h"

#include <ctype.h>

#include "lib/settings/values.h"

#define LINE_LIMIT 4096
#define BYTE_ORDER_MARK "\ufeff"

static bool is_line_end(uint8_t c)
{
	return c == '\n' || c == '\r';
}

/* A line in which no-break spaces and curly quotes have become plain ones. They come with text that is pasted from a
 * web page, and are hard to see. */
struct line {
	char text[LINE_LIMIT + 1];
	bool was_typographic[LINE_LIMIT + 1];
};

static void undo_typography(const char *from, struct line *line)
{
	static const char *const forms[][2] = {
		{"\u00a0", " "}, {"\u2018", "'"}, {"\u2019", "'"}, {"\u201c", "\""}, {"\u201d", "\""}};
	size_t length = 0;

	for (; *from; length++) {
		size_t form = 0;

		while (form < ARRAY_SIZE(forms) && !starts_with(from, forms[form][0]))
			form++;
		line->was_typographic[length] = form < ARRAY_SIZE(forms);
		line->text[length] = *(form < ARRAY_SIZE(forms) ? forms[form][1] : from);
		from += form < ARRAY_SIZE(forms) ? strlen(forms[form][0]) : 1;
	}
	line->text[length] = '\0';
}

/* `part` lies in the line. */
static int check_typography(const struct line *line, const char *part, bool is_command, struct error *error)
{
	for (const char *c = part; *c; c++) {
		if (!line->was_typographic[c - line->text])
			continue;
		if (*c != ' ')
			return error_set(error, EINVAL, "it has a curly quote: type a straight ' or \" in its place");
		if (is_command)
			return error_set(error, EINVAL, "it has a no-break space: type its spaces again");
	}
	return 0;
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

/* Where the comment after a value begins, or else the value's end. NULL if a quote stays open. */
static char *find_comment(char *value)
{
	char quote = 0, *end;

	for (end = value; *end; end++) {
		if (!quote && is_comment(end) && (end == value || isspace((unsigned char)end[-1])))
			break;
		if (quote ? *end == quote : *end == '"' || *end == '\'')
			quote = quote ? 0 : *end;
	}
	return quote ? NULL : end;
}

/* Quotes count as such only around the whole value: a command may have others. */
static char *unquote(char *value)
{
	if ((*value != '"' && *value != '\'') || strchr(value + 1, *value) != value + strlen(value) - 1)
		return value;
	value[strlen(value) - 1] = '\0';
	return value + 1;
}

/* Nothing in a command is changed or guessed at, because root runs it. */
static int take_value(const struct line *line, char **value, bool is_command, struct error *error)
{
	char *comment = find_comment(*value);

	if (!comment)
		return check_typography(line, *value, false, error) < 0
			       ? -EINVAL
			       : error_set(error, EINVAL, "a quote is not closed");
	if (is_command && *comment == ';')
		return error_set(
			error, EINVAL,
			"' ;' could begin a comment or a second command: use # for a comment, or leave out the "
			"space before the ;");
	*comment = '\0';
	*value = text_trim(*value);
	if (is_command && check_typography(line, *value, true, error) < 0)
		return -EINVAL;
	*value = unquote(*value);
	return check_typography(line, *value, false, error);
}

static int read_setting(const struct line *line, const char *name, char *value, config_handler *handler, void *context,
			struct error *error)
{
	_free_ char *key = xstrdup(name + strspn(name, "-"));
	struct error why;

	for (char *c = key; *c; c++)
		*c = *c == '_' || *c == ' ' ? '-' : (char)tolower((unsigned char)*c);
	if (take_value(line, &value, streq(key, "on-finish"), &why) < 0 || handler(context, key, value, &why) < 0)
		return error_set(error, EINVAL, "%.64s: %s", name, why.text);
	return 0;
}

/* A line is empty, a comment, a [section], which means nothing, or a name and a value on either side of '=' or ':'. */
static int read_line(const char *written, config_handler *handler, void *context, struct error *error)
{
	struct line line;

	undo_typography(written, &line);
	char *text = text_trim(line.text);

	if (!*text || is_comment(text) || (*text == '[' && strchr(text, ']')))
		return 0;

	/* No name has a digit. Stopping at one keeps the colon of "at 02:00" from being taken for the separator. */
	char *separator = text + strcspn(text, "=:0123456789");

	if (*text == '[' || (*separator != '=' && *separator != ':'))
		return error_set(error, EINVAL, "this is not a setting: write KEY = VALUE, or begin a comment with #");
	*separator = '\0';
	return read_setting(&line, text_trim(text), text_trim(separator + 1), handler, context, error);
}

int config_read_lines(const char *file, struct bytes text, config_handler *handler, void *context, struct error *error)
{
	for (unsigned number = 1; text.size; number++) {
		char line[LINE_LIMIT + 1] = "";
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
