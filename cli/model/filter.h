/* The part of a capture that the user asks about: --from, --to, --tid and --pid. */
#pragma once

#include "cli/term/options.h"

typedef VEC(char *) word_list;

struct filter {
	uint64_t from_ns, to_ns; /* both included */
	id_list tids, pids;      /* empty for all */
	word_list thread_names;  /* thread_names_resolve adds their threads to `tids` */
};

/* clang-format off */
#define FILTER_ALL ((struct filter){.to_ns = UINT64_MAX})

/* Rows for a verb's table of options. */
#define OPTIONS_WINDOW(filter) \
	{"from", 0, "TIME", "begin this long after the capture began, such as 1.5s", option_time, &(filter)->from_ns}, \
	{"to", 0, "TIME", "end this long after the capture began", option_time, &(filter)->to_ns}
#define OPTIONS_THREADS(filter) \
	{"tid", 0, "THREAD[,THREAD]", "only these threads, by id or by name", option_threads, (filter)}, \
	{"pid", 0, "PID[,PID]", "only these processes", option_ids, &(filter)->pids}
/* clang-format on */

/* A duration, or a time pasted from dump: seconds with nine decimals and no unit. */
int option_time(const struct cli_option *option, const char *text, struct error *error);
/* Ids and names, into a struct filter. */
int option_threads(const struct cli_option *option, const char *text, struct error *error);
/* Words with commas between them, into a word_list. */
int option_words(const struct cli_option *option, const char *text, struct error *error);
void word_list_free(word_list *words);

/* After parsing. Returns EXIT_DONE, or prints a usage error and returns EXIT_USAGE. */
int filter_check(const struct filter *filter, const char *verb);
void filter_free(struct filter *filter);

static inline bool filter_has_time(const struct filter *filter, uint64_t time_ns)
{
	return time_ns >= filter->from_ns && time_ns <= filter->to_ns;
}

static inline bool id_list_allows(const id_list *ids, uint32_t id)
{
	for (size_t i = 0; i < ids->count; i++)
		if (ids->items[i] == id)
			return true;
	return ids->count == 0;
}

static inline bool filter_has_thread(const struct filter *filter, uint32_t pid, uint32_t tid)
{
	return id_list_allows(&filter->pids, pid) && id_list_allows(&filter->tids, tid);
}
