#include "lib/elf/brief.h"

#include <ctype.h>

#include "lib/text/out.h"

#define LONG_NAME 60
#define LONG_BRACKETS 16
#define ANONYMOUS "(anonymous namespace)"

/* The end of the brackets that open here, or NULL. Rust has "->" inside them. */
static const char *closing(const char *open)
{
	unsigned depth = 0;

	for (const char *at = open; *at; at++) {
		depth += *at == '<' || *at == '(';
		if (((*at == '>' && at[-1] != '-') || *at == ')') && --depth == 0)
			return at;
	}
	return NULL;
}

char *name_shortened(const char *name)
{
	struct out out = OUT_TO_MEMORY;

	if (strlen(name) <= LONG_NAME)
		return xstrdup(name);
	for (const char *at = name; *at; at++) {
		const char *end = *at == '<' || *at == '(' ? closing(at) : NULL;

		out_char(&out, *at);
		if (end && end - at > LONG_BRACKETS && !starts_with(at, ANONYMOUS)) {
			out_text(&out, "...");
			at = end - 1;
		}
	}
	return out_take(&out);
}

static bool is_in_word(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* The length of "operator<<", "operator()" or "operator new" at this place, or 0. */
static size_t operator_length(const char *name, const char *at)
{
	size_t length = strlen("operator");

	if (!starts_with(at, "operator") || is_in_word(at[length]) || (at > name && is_in_word(at[-1])))
		return 0;
	if (starts_with(at + length, "()"))
		return length + 2;
	if (at[length] == ' ')
		return length + strcspn(at + length, "(<");
	return length + strspn(at + length, "<>=!+-*/%^&|~[],");
}

/* The length of what is left out at this place, or 0. Brackets that follow no name are a Rust type, as in "<T as U>".
 */
static size_t noise_length(const char *name, const char *at)
{
	static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
	bool follows_name = at > name && (at[-1] != ':' || (*at == '<' && !starts_with(at, "<impl ")));
	const char *end = (*at == '<' || *at == '(') && follows_name ? closing(at) : NULL;

	if (starts_with(at, ANONYMOUS "::"))
		return strlen(ANONYMOUS "::");
	if (starts_with(at, "::<") && !starts_with(at, "::<impl "))
		return 2;
	if (starts_with(at, "[abi:") || starts_with(at, " [clone "))
		return strcspn(at, "]") + (strchr(at, ']') != NULL);
	if (starts_with(at, " <"))
		return 1;
	if (!end)
		return 0;
	end++;
	for (size_t i = 0; *at == '(' && i < ARRAY_SIZE(qualifiers); i++)
		if (starts_with(end, qualifiers[i]))
			end += strlen(qualifiers[i]);
	return end - at;
}

char *name_brief(const char *name)
{
	struct out out = OUT_TO_MEMORY;
	int depth = 0;

	/* Go has "net.(*conn).Read", which is as short as it gets. */
	if (strstr(name, ".("))
		return xstrdup(name);
	for (const char *at = name; *at;) {
		size_t kept = operator_length(name, at), noise = noise_length(name, at);

		if (kept && at - name >= 3 && starts_with(at - 3, "}::operator()")) {
			out.used -= MIN(out.used, 2); /* a lambda has no other function */
			at += kept;
		} else if (kept) {
			out_bytes(&out, at, kept);
			at += kept;
		} else if (noise) {
			at += noise;
		} else if (*at == ' ' && depth == 0) {
			out.used = 0; /* that was the return type */
			at++;
		} else {
			depth += (*at == '<' || *at == '{') - (*at == '>' || *at == '}');
			out_char(&out, *at++);
		}
	}
	if (out.used == 0)
		out_text(&out, name);
	return out_take(&out);
}
