/* Time by stack, and the functions that it is in or under. A profile is a ledger whose keys have only a site. */
#pragma once

#include "cli/diagnosis/frames.h"

/* A function, and the part of a profile that has it. */
struct hot_function {
	const char *name; /* NULL if there is none */
	uint64_t ns, count;
	uint32_t site, frame; /* its commonest stack, and its place in that */
};

static inline void profile_add(struct ledger *profile, uint32_t site, uint64_t ns, uint64_t count)
{
	ledger_add(profile, &(struct ledger_key){.site = site}, ns, count);
}

/* The time of the stacks that have the function. */
uint64_t profile_time_under(const struct report *report, const struct ledger *profile, const char *function);
/* The innermost named function of the program's own that at least this share of the time is in or under. */
struct hot_function profile_innermost(const struct report *report, const struct ledger *profile, double share);

typedef VEC(struct hot_function) hot_function_list;

/* Each stack's time is charged to its innermost function of the program's own. If that spreads it thin, small
 * inlined functions count for their callers, as they would without DWARF. The hottest comes first. */
hot_function_list profile_by_function(const struct report *report, const struct ledger *profile);
void hot_function_list_free(hot_function_list *list);
/* Its name; for one without a symbol, that of its nearest named caller. The caller frees it. */
char *hot_function_name(const struct report *report, const struct hot_function *function);
/* The function and its callers. The caller frees it. */
char *hot_function_text(const struct report *report, const struct hot_function *function);
