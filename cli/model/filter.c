#include "cli/model/filter.h"

#include "cli/term/console.h"
#include "cli/verbs/verb.h"
#include "lib/text/units.h"

int option_time(const struct cli_option *option, const char *text, struct error *error)
{
	const char *point = strchr(text, '.');
	bool pasted = point && strlen(point + 1) == 9 && strspn(point + 1, "0123456789") == 9;
	_free_ char *duration = xasprintf("%s%s", text, pasted ? "s" : "");

	return parse_duration(duration, option->to, error);
}

int option_words(const struct cli_option *option, const char *text, struct error *error)
{
	_free_ char *copy = xstrdup(text);

	for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
		if (!*word)
			return error_set(error, EINVAL, "\"%s\" has an empty name", text);
		vec_push((word_list *)option->to, xstrdup(word));
	}
	return 0;
}

void word_list_free(word_list *words)
{
	VEC_FOREACH(word, words)
		free(*word);
	vec_free(words);
}

int option_threads(const struct cli_option *option, const char *text, struct error *error)
{
	struct filter *filter = option->to;
	_cleanup_(word_list_free) word_list words = {};
	int r = option_words(&(struct cli_option){.to = &words}, text, error);

	for (size_t i = 0; i < words.count && r == 0; i++) {
		if (words.items[i][strspn(words.items[i], "0123456789")] == '\0')
			r = option_ids(&(struct cli_option){.to = &filter->tids}, words.items[i], error);
		else
			vec_push(&filter->thread_names, TAKE_PTR(words.items[i]));
	}
	return r;
}

int filter_check(const struct filter *filter, const char *verb)
{
	if (filter->from_ns <= filter->to_ns)
		return EXIT_DONE;
	return fail_usage(verb, "--from %s is later than --to %s; both count from the capture's beginning",
			  format_duration_exact(filter->from_ns).text, format_duration_exact(filter->to_ns).text);
}

void filter_free(struct filter *filter)
{
	word_list_free(&filter->thread_names);
	vec_free(&filter->tids);
	vec_free(&filter->pids);
}
