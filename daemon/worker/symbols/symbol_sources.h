/* The symbol sources that name an address when it is recorded. A new one is a function and a row in their table. */
#pragma once

#include "daemon/worker/symbols/perf_map.h"
#include "lib/trace/symbol_source.h"

/* What the sources may look at. Each is NULL where it does not apply. */
struct code_origin {
	struct elf_file *elf;            /* the file that the address is in */
	const struct perf_map *perf_map; /* the process's, for an address outside any file */
};

/* `location` has its image, offset and is_return. The caller frees the result. */
struct naming symbol_sources_ask(struct code_origin origin, const struct location *location);
/* A symbol's name as a capture stores it: demangled, and of limited length. The caller frees it. */
char *symbol_stored_name(const char *name);
