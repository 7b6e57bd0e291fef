/* A directory, in memory if that can be, for the fuzz targets whose code reads files. It is removed at exit.
 * One input may stand for several files or frames: its parts, between lines of "--next--". */
#pragma once

#include "lib/base/base.h"

/* Makes or empties it. */
void scratch_reset(void);
/* The result holds for three more calls. */
const char *scratch_path(const char *name);
void scratch_write(const char *name, struct bytes content);
/* A part for each name, until NULL. */
void scratch_write_parts(const char *const *names, struct bytes input);
/* A slice file with each part compressed as a frame, so that a change does not stop at the checksum. */
void scratch_write_frames(const char *name, struct bytes input);
