/* The sizes past which a capture is not believed. They bound the reader's memory; docs/format.md states them. */
#pragma once

#include "lib/base/base.h"

#define FRAME_MAX_BYTES (32 * MIB) /* compressed or not */
#define META_MAX_BYTES (64 * KIB)
#define STRING_MAX_BYTES (64 * KIB) /* an entry's string or payload, a path, a symbol */
#define SOURCE_PATH_MAX_BYTES (4 * KIB)
#define LOCATION_MAX_INLINED 64
#define LOCATION_MAX_INLINED_BYTES (48 * KIB) /* their functions' names and files together */
#define DEFINITION_MAX_BYTES (2 * STRING_MAX_BYTES)
#define DICTIONARY_MAX_BYTES (512 * MIB)
#define THREADS_MAX (4 * MIB) /* as many as Linux has ids for */
#define THREAD_NAME_MAX_BYTES 255
#define SLICES_MAX 1000000
#define SLICE_MAX_BAD_FRAMES 256 /* then the rest of the file is given up */
#define WARNINGS_MAX 100
#define WARNING_MAX_BYTES 1000
