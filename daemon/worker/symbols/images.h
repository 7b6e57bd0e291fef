/* The programs and libraries that each process of the world has mapped. */
#pragma once

#include "daemon/worker/stream/world.h"

void images_map(struct world *world, const struct record *record);
void images_unmap(struct world *world, const struct record *record);
void images_resync(struct world *world, const struct world_process *process);
/* The image whose code or data is at the address, or NULL. */
const struct world_image *images_find(const struct world_process *process, uint64_t address);
