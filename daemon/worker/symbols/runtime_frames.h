/* Turns the frames of a language runtime into the dictionary's locations. */
#pragma once

#include "daemon/worker/symbols/locations.h"

/* The location of a pair of TAG_FRAME. */
uint32_t runtime_frame_locate(struct locator *locator, struct traced_process *process, uint64_t first, uint64_t second);
