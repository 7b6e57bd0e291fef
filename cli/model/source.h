/* A capture that a verb reads: found, opened, and with names for its frames. */
#pragma once

#include "cli/model/filter.h"
#include "cli/model/locate.h"
#include "cli/symbols/names.h"
#include "cli/term/console.h"
#include "lib/trace/reader.h"

struct source {
	char *path;
	char *map_program;
	struct reader *reader;
	struct names *names;
	bool quiet; /* no progress line, because output goes to the same terminal meanwhile */
	uint32_t ticks;
};

/* `socket` is the daemon's, `capture` what the user typed; `options` may be NULL.
 * For `_cleanup_(source_close) struct source source = {0}`. */
int source_open(struct source *source, const char *socket, const char *capture, const struct name_options *options,
		struct error *error);
void source_close(struct source *source);

/* Whether it is a file, and no shared library. */
bool image_path_is_program(const char *path);

void source_show_progress(struct source *source);

/* reader_next, with a progress line on a terminal. */
static inline const struct entry *source_next(struct source *source)
{
	const struct entry *entry = reader_next(source->reader);

	if (!entry)
		progress_clear();
	else if (++source->ticks % 65536 == 0)
		source_show_progress(source);
	return entry;
}

/* After the last entry: warns on standard error if the window lies outside the capture. */
void source_warn_of_window(const struct source *source, const struct filter *filter);
