/* What a reader does when memory runs out: it ends at once. A library would report the failure as something else, such
 * as a damaged frame or a file without debug information, and the answer would be wrong. */
#pragma once

#include "lib/base/base.h"

/* From now on, a failed allocation anywhere in the process calls `end`, which must not allocate or return. */
void memory_watch(void (*end)(void));
/* An `end` that says so, and exits with 1. */
void fail_for_lack_of_memory(void) __attribute__((noreturn));
/* Every allocation's result passes through this. */
void *memory_checked(void *memory, size_t bytes);
/* After a library could not be loaded or could not start a thread: ends the same way if address space is what it
 * lacked.
 */
void memory_suspect(void);
