/* A script's name and lines. V8 knows a place as an offset in the source, and counts lines only when it is asked to, so
 * the source is read here, once. Nothing of it is kept but where its lines end. */
#include <ctype.h>

#include "daemon/worker/runtimes/node/node.h"
#include "lib/elf/bisect.h"

#define SCRIPT_SOURCE 1
#define SCRIPT_NAME 2
#define SCRIPT_LINE_OFFSET 3
#define SCRIPT_ID 8

#define MOST_SOURCE_CHARACTERS (32 * MIB)
#define MOST_SCRIPTS 16384
#define MOST_LINES (4 * MIB)
#define CHARACTERS_AT_A_TIME (64 * KIB)

#define LINE_SEPARATOR 0x2028
#define PARAGRAPH_SEPARATOR 0x2029

/* A module is known by its URL. */
static char *path_in(const char *url)
{
	const char *escaped = url + strlen("file://");
	char *path = xstrndup(escaped, strcspn(escaped, "?#")), *to = path;

	for (const char *from = path; *from; to++) {
		bool is_escape = from[0] == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2]);

		*to = is_escape ? (char)strtoul((char[]){from[1], from[2], 0}, NULL, 16) : *from;
		from += is_escape ? 3 : 1;
	}
	*to = 0;
	return path;
}

/* A script that has been freed can look whole, and point to what others have since put in its strings' places. */
char *v8_script_name(struct runtime *runtime, const struct v8_object *script)
{
	const struct v8 *v8 = runtime->state;
	struct v8_object source = v8_object_at(runtime, script->word[SCRIPT_SOURCE]);
	uint64_t pointer = script->word[SCRIPT_NAME];
	bool is_undefined = v8_object_at(runtime, pointer).type == v8->is.oddball_type;
	_free_ char *name = is_undefined ? xstrdup("") : v8_text_at(runtime, pointer);

	if (!name || !v8_string_length(&source) || v8_object_at(runtime, script->pointer).word[SCRIPT_NAME] != pointer)
		return NULL;
	if (!*name)
		return xstrdup("<eval>");
	/* The rest of such a name is the source itself. */
	if (starts_with(name, "data:"))
		return xstrdup("<data URL>");
	return starts_with(name, "file:///") ? path_in(name) : TAKE_PTR(name);
}

static bool find_ends(struct runtime *runtime, const struct v8_object *source, struct v8_lines *lines)
{
	_free_ uint16_t *text = xcalloc(CHARACTERS_AT_A_TIME, sizeof(*text));
	uint32_t length = v8_string_length(source);
	uint16_t previous = 0;

	for (uint32_t start = 0; start < length; start += CHARACTERS_AT_A_TIME) {
		uint32_t count = MIN(length - start, CHARACTERS_AT_A_TIME);

		if (lines->ends.count > MOST_LINES || !v8_characters(runtime, source->pointer, start, count, text))
			return false;
		for (uint32_t i = 0; i < count; previous = text[i++])
			if (text[i] == '\r' || (text[i] == '\n' && previous != '\r') || text[i] == LINE_SEPARATOR ||
			    text[i] == PARAGRAPH_SEPARATOR)
				vec_push(&lines->ends, start + i);
	}
	vec_push(&lines->ends, length);
	/* The collector may have moved it meanwhile, and given its place away. */
	struct v8_object after = v8_object_at(runtime, source->pointer);

	return after.word[0] == source->word[0] && v8_string_length(&after) == length;
}

void v8_forget_lines(struct v8 *v8)
{
	MAP_FOREACH(struct v8_lines, lines, &v8->lines)
		vec_free(&lines->ends);
	map_free(&v8->lines);
	v8->line_count = 0;
}

static const struct v8_lines *lines_of(struct runtime *runtime, const struct v8_object *script)
{
	struct v8 *v8 = runtime->state;
	uint64_t key =
		hash_mix(hash_mix(hash_mix(0, script->pointer), script->word[SCRIPT_ID]), script->word[SCRIPT_SOURCE]);
	struct v8_lines *lines = map_get(&v8->lines, key);

	if (lines)
		return lines;
	if (v8->lines.count >= MOST_SCRIPTS || v8->line_count >= MOST_LINES)
		v8_forget_lines(v8);
	struct v8_object source = v8_object_at(runtime, script->word[SCRIPT_SOURCE]);

	lines = map_put(&v8->lines, key, NULL);
	if (v8_string_length(&source) > MOST_SOURCE_CHARACTERS || !find_ends(runtime, &source, lines))
		vec_free(&lines->ends);
	v8->line_count += lines->ends.count;
	return lines;
}

uint32_t v8_script_line(struct runtime *runtime, const struct v8_object *script, int64_t offset)
{
	if (offset < 0)
		return 0;
	const struct v8_lines *lines = lines_of(runtime, script);
	size_t before = COUNT_WHILE(i, lines->ends.count, lines->ends.items[i] < offset);
	int64_t line = (int64_t)before + 1 + V8_INTEGER(script->word[SCRIPT_LINE_OFFSET]);

	return before < lines->ends.count && line > 0 ? line : 0;
}
