/* Unwind rules for Go code, from the table that its runtime unwinds with. */
#pragma once

#include "daemon/worker/elf/unwind_ranges.h"

/* False if the file has no table in a format that we know. */
bool unwind_add_go(struct elf_file *file, struct unwind_ranges *ranges);
/* Whether a function of this name is entered by a call that a signal handler has made up. */
bool go_function_interrupts(const char *name);
