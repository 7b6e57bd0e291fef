/* Adds lines and inlined functions to the dictionary's locations, some time after they were made. The stream's thread
 * asks and collects, and a thread of this module waits for the DWARF reader. Answers come in the order of the
 * questions. */
#pragma once

#include "daemon/worker/symbols/mapped_files.h"
#include "lib/trace/dictionary.h"

typedef VEC(uint32_t) location_list;

struct lines;

/* It starts nothing until there is a question. `dictionary` outlives it. */
struct lines *lines_new(struct dictionary *dictionary);
void lines_free(struct lines *lines);

/* Asks about a location in that file, unless it has a line or the file has no DWARF. Returns whether it has asked. */
bool lines_ask(struct lines *lines, const struct mapped_file *file, uint32_t location);
/* Lets go of the files that `files` has closed, and has the reader do so. */
void lines_follow_files(struct lines *lines, struct files *files);
/* How many questions there have been. */
uint64_t lines_asked(const struct lines *lines);
/* Puts the answers that have come into the dictionary. Returns how many there have been. */
uint64_t lines_collect(struct lines *lines);
/* Adds the locations that have no answer yet. */
void lines_list_open(struct lines *lines, location_list *locations);
/* Waits for all answers, until the reader has worked for `cpu_ns` more, or for several times as long on the clock. */
void lines_wait(struct lines *lines, uint64_t cpu_ns);
/* The capture goes on without the answers that are still open. */
void lines_note_late(struct lines *lines);
/* The next warning about a file whose frames lack lines, or NULL. The caller frees it. */
char *lines_take_warning(struct lines *lines);
