/* What the user has chosen by name for the function, memory and user zones, and whether it was found. */
#pragma once

#include "daemon/worker/attach/plan.h"
#include "daemon/worker/elf/match.h"

/* Over all files and processes so far. */
struct choices_found {
	uint64_t globs[ZONE_COUNT]; /* a bit for each */
	uint32_t watches;
	struct error refusal; /* the first thing that was found and cannot be traced */
};

/* Of PATTERN or PATTERN@FILE, the pattern; NULL if it is meant for other files. The caller frees it. */
char *choice_pattern(const char *glob, const struct mapped_file *file);
/* Finds each function once, and tells the plan which globs have matched and what has to be left out. */
void choices_match_functions(struct plan *plan, const struct mapped_file *file, const string_list *globs,
			     struct elf_matches *matches);
/* Fails with the first of the zone's globs and watches that has matched nothing. */
int choices_check(const struct choices_found *found, const struct settings *settings, enum zone zone,
		  struct error *error);
