/* What an inlined function is called. */
#pragma once

#include <elfutils/libdw.h>

/* As its symbol would be after demangling, as far as DWARF tells; NULL if it has no name. `language` is that of the
 * unit. The caller frees it. */
char *die_function_name(Dwarf_Die *die, int language);
