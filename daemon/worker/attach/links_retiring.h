/* Closes the uprobe_multi links of a launched command's children that have ended, without getting in the way of
 * attaching to the next ones. Any thread may call these. */
#pragma once

#include "daemon/worker/attach/links.h"

/* So few go in and out too quickly to be worth waiting for a turn. */
#define LINKS_FEW_PROBES 4

/* The links fire for nobody, and no process depends on their closing to lose its breakpoints. Frees the list. */
void links_retire(link_list *links, bool takes_turns);
/* These go round the attaching of many probes, by one thread at a time. The first waits for the close that is under
 * way, and for more if many are waiting. */
void links_pause_retiring(void);
void links_resume_retiring(void);
/* Returns when all are closed. */
void links_finish_retiring(void);
