/* Which frame of a stack to blame. A user can change their own code, but not the kernel or a system library, so time in
 * those is charged to the innermost function of the program itself. */
#pragma once

#include "cli/report/report.h"

#define FINDING_FRAMES 5

/* What the kernel was doing for the thread in a CPU sample. */
enum kernel_work {
	KERNEL_NONE, /* the thread was in user mode, or the capture has no kernel frames */
	KERNEL_NETWORK,
	KERNEL_DISK,
	KERNEL_PAGING,
	KERNEL_OTHER,
};

static inline bool frame_is_libc(struct stack_names names, uint32_t index)
{
	return names.details[index]->role == ROLE_LIBC;
}

static inline bool frame_is_own(struct stack_names names, uint32_t index)
{
	return names.details[index]->role == ROLE_OWN;
}

/* The frame if it has a name. Else its nearest named caller outside the libraries that it is called through, or the
 * library function that it calls. */
uint32_t frames_nearest_named(struct stack_names names, uint32_t frame);
/* Whether one of the words, which end with NULL, is in the name, in any case. */
bool name_has_any(const char *name, const char *const *words);

/* The innermost function of the program's own that has a name, outside any well-known lock; NULL without a stack. */
const char *site_function(const struct report *report, uint32_t site);
bool site_has_own_frame(const struct report *report, uint32_t site);
bool site_has_function(const struct report *report, uint32_t site, const char *function);
enum kernel_work site_kernel_work(const struct report *report, uint32_t site);
/* "inner < outer", from this frame to the outermost of the program's own. The caller frees it. */
char *site_text_from(const struct report *report, uint32_t site, uint32_t first);
/* The same from where the program's own code begins. The caller frees it. */
char *site_own_text(const struct report *report, uint32_t site);
