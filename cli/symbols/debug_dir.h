/* Names and source lines for a capture's images, found afterwards in a directory of debug files or unstripped
 * binaries. Only a file with the image's build id is used. One thread at a time may use a debug_dir. */
#pragma once

#include "cli/symbols/debuginfod.h"
#include "lib/elf/dwarf_file.h"
#include "lib/elf/elf.h"

struct debug_dir;

/* `path` holds .build-id/ab/cdef.debug, as /usr/lib/debug does, or any tree of files. The tree is searched once, and
 * only when a build id is not in .build-id. */
int debug_dir_open(const char *path, struct debug_dir **dir, struct error *error);
/* A debug_dir with no tree: it has only the files that debug_dir_add gives it. */
struct debug_dir *debug_dir_new(void);
void debug_dir_free(struct debug_dir *dir);
DEFINE_CLEANUP(struct debug_dir *, debug_dir_free)

/* Offers one more file, such as the traced binary where it still exists. False if it is not an ELF file with a build
 * id. It is used only for its own build id, and only if no file with more to tell is found. */
bool debug_dir_add(struct debug_dir *dir, const char *path);

/* The file with that build id, for elf_file_symbol_at, or NULL. It belongs to `dir`; answers are cached. */
struct elf_file *debug_dir_find(struct debug_dir *dir, struct bytes build_id);
/* Unless a file with DWARF is at hand for that build id, gets one from the servers. It asks them once. */
void debug_dir_fetch(struct debug_dir *dir, struct bytes build_id, struct debug_servers *servers);
/* The DWARF of that build id, or NULL. It belongs to `dir`. */
struct dwarf_file *debug_dir_dwarf(struct debug_dir *dir, struct bytes build_id);
