/* Choosing functions by a shell pattern. */
#pragma once

#include "lib/base/vec.h"
#include "lib/elf/elf.h"

/* Tries the name as it is, demangled, and demangled without its parameters: "ns::run" matches _ZN2ns3runEi. A copy
 * that the compiler specialised, such as run.constprop.0, also goes by its function's name. */
bool elf_name_matches(const char *glob, const char *name);
/* The rarely run blocks that gcc moves out of a function. They are jumped to, never called. */
bool elf_name_is_cold(const char *name);

struct elf_matches {
	VEC(struct elf_symbol) functions; /* by address, one for each */
	VEC(struct elf_symbol) ifuncs;    /* these are resolvers: a probe there would see none of the calls */
};

/* Appends the functions that have an extent and a matching name, but no cold parts. Fails with -E2BIG once there are
 * more than `limit`. */
int elf_file_match(struct elf_file *file, const char *glob, size_t limit, struct elf_matches *matches);
void elf_matches_free(struct elf_matches *matches);
