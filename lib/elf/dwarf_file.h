/* Source lines and inlined functions, from DWARF. libdw reads it from a mapping of the file, so a crafted or truncated
 * one can crash the caller: the worker leaves this to a confined process. One thread at a time may use a dwarf_file. */
#pragma once

#include "lib/trace/symbol_source.h"

struct dwarf_file;

/* NULL if it has no DWARF. `shared_fd` is the file that dwz moved the common parts to; if it is negative, libdw looks
 * for that. Duplicates both. */
struct dwarf_file *dwarf_file_open(int fd, int shared_fd);
void dwarf_file_free(struct dwarf_file *file);
DEFINE_CLEANUP(struct dwarf_file *, dwarf_file_free)

/* Gives a location that has neither its file and line, and its inlined frames. False if DWARF does not cover it. */
bool dwarf_file_describe(struct dwarf_file *file, struct naming *naming);
