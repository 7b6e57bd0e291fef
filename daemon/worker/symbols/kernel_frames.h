/* Turns the kernel's addresses into locations. These have a name and no address, which would give away where the kernel
 * lies in memory. */
#pragma once

#include "daemon/worker/load/kernel.h"
#include "lib/base/map.h"
#include "lib/trace/dictionary.h"

struct kernel_frames {
	struct kernel *kernel; /* without one, no frame is kept */
	struct dictionary *dictionary;
	struct map by_address, by_name;
};

void kernel_frames_init(struct kernel_frames *frames, struct kernel *kernel, struct dictionary *dictionary);
/* Leaves it empty, and ready for use. */
void kernel_frames_free(struct kernel_frames *frames);

/* Both lists are innermost first. Returns the count of locations, which leave out the frames of tracing itself. */
size_t kernel_frames_locate(struct kernel_frames *frames, const uint64_t *addresses, size_t count, uint32_t *locations);
