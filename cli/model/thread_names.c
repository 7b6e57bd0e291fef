/* Turns the names in --tid into ids, in a pass of its own: a thread may get its name long after it has begun. */
#include "cli/model/thread_names.h"

#include <fnmatch.h>

#include "lib/base/map.h"
#include "lib/text/suggest.h"

/* Each thread's name as the reports show it, which is its last. */
struct known_threads {
	struct reader *reader;
	id_list tids;
};

static void known_threads_free(struct known_threads *known)
{
	reader_free(known->reader);
	vec_free(&known->tids);
}

static void read_known_threads(struct known_threads *known, const struct filter *filter)
{
	_cleanup_(map_free) struct map seen = MAP_OF(bool);

	for (const struct entry *entry; (entry = reader_next(known->reader));) {
		bool is_new = false;

		if (entry->tid && id_list_allows(&filter->pids, entry->pid))
			map_put(&seen, entry->tid, &is_new);
		if (is_new)
			vec_push(&known->tids, entry->tid);
	}
}

/* Returns how many there are. */
static size_t add_matches(const struct known_threads *known, const char *word, bool is_pattern, id_list *tids)
{
	size_t count = 0;

	for (size_t i = 0; i < known->tids.count; i++) {
		uint32_t tid = known->tids.items[i];
		const char *name = reader_thread_name(known->reader, tid);
		_free_ char *label = xasprintf("%s/%u", name, tid);

		if (is_pattern ? fnmatch(word, name, 0) != 0 : !streq(word, name) && !streq(word, label))
			continue;
		count++;
		if (tids->count == 0 || !id_list_allows(tids, tid))
			vec_push(tids, tid);
	}
	return count;
}

static int refuse(const struct known_threads *known, const char *word, struct error *error)
{
	struct suggestion suggestion = {.typed = word};

	for (size_t i = 0; i < known->tids.count; i++) {
		const char *name = reader_thread_name(known->reader, known->tids.items[i]);

		/* The kernel keeps only the first 15 bytes of a name. */
		if (strlen(name) == 15 && starts_with(word, name)) {
			suggestion.best = name;
			break;
		}
		if (*name)
			suggestion_offer(&suggestion, name);
	}
	if (suggestion.best)
		return error_set(error, ENOENT, "--tid: no thread is named \"%s\"; did you mean \"%s\"?", word,
				 suggestion.best);
	return error_set(error, ENOENT, "--tid: no thread is named \"%s\"; 'report threads' lists them", word);
}

int thread_names_resolve(struct filter *filter, const char *path, struct error *error)
{
	_cleanup_(known_threads_free) struct known_threads known = {};

	if (filter->thread_names.count == 0)
		return 0;
	int r = reader_open(path, &known.reader, error);

	if (r < 0)
		return r;
	read_known_threads(&known, filter);
	VEC_FOREACH(word, &filter->thread_names)
		if (add_matches(&known, *word, false, &filter->tids) == 0 &&
		    add_matches(&known, *word, true, &filter->tids) == 0)
			return refuse(&known, *word, error);
	return 0;
}
