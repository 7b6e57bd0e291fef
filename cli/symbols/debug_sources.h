/* The symbol sources that add to a capture afterwards: --debug-dir, --map, --lines and debuginfod. */
#pragma once

#include "cli/symbols/names.h"
#include "lib/trace/symbol_source.h"

struct debug_sources;

/* `dictionary` outlives the result. */
int debug_sources_open(const struct dictionary *dictionary, const struct name_options *options,
		       struct debug_sources **result, struct error *error);
void debug_sources_close(struct debug_sources *sources);
DEFINE_CLEANUP(struct debug_sources *, debug_sources_close)

/* The location with all that the sources can add. The caller frees it. */
struct naming debug_sources_ask(struct debug_sources *sources, const struct location *location);
/* As names_variable. */
char *debug_sources_variable(struct debug_sources *sources, uint32_t image_id, uint64_t offset);
/* As names_warn. */
void debug_sources_warn(const struct debug_sources *sources);
