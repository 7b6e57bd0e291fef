#include "tests/harness/help.h"

#include <regex.h>

const char **matches(const char *text, const char *pattern)
{
	const char **found = at_test_end(free, xcalloc(strlen(text) + 1, sizeof(*found))), **next = found;
	regmatch_t match[2];
	regex_t regex;

	assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE), 0);
	for (; regexec(&regex, text, 2, match, REG_NOTBOL) == 0; text += match[0].rm_eo)
		*next++ = fmt("%.*s", match[1].rm_eo - match[1].rm_so, text + match[1].rm_so);
	regfree(&regex);
	return found;
}

const char **words_of(const char *help)
{
	return matches(help, "^  ([a-z][a-z-]*)  ");
}
