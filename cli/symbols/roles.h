/* Whose code a frame is. A reader can change their own code, but not a library's or a runtime's, so reports blame the
 * reader's frames, lead with them and fold the others. This is the one place that tells them apart. */
#pragma once

#include "lib/trace/dictionary.h"

enum frame_role {
	ROLE_NONE, /* it only marks something, such as a lost definition */
	ROLE_KERNEL,
	ROLE_LIBC,
	ROLE_LIBRARY, /* another shared library of the system */
	/* Text folds the frames of each of these under a frame of an earlier one. */
	ROLE_OWN,
	ROLE_PACKAGE,  /* installed by a package manager, and compiled into the program or loaded as source */
	ROLE_STANDARD, /* a language's standard library, and Go's runtime */
	ROLE_RUNTIME,  /* the machine code of an interpreter or a virtual machine */
};

/* `place` is one of the location's frames. `image` may be NULL. */
enum frame_role frame_role_of(const struct image *image, const struct location *location,
			      const struct inlined_frame *place);
bool location_is_libc(const struct dictionary *dictionary, uint32_t id);
