/* Takes the images, locations and stacks that a frame defines into a reader's dictionary. */
#pragma once

#include "lib/trace/codec.h"
#include "lib/trace/dictionary.h"

/* `field` is SLICE_IMAGE, SLICE_LOCATION or SLICE_STACK. Returns the number of fields that it passed over, -EBADMSG,
 * or -ENOSPC once the dictionary is as large as it may be. */
int definition_read(struct dictionary *dictionary, enum slice_field field, struct bytes message);
