/* The programs and libraries that each traced process has mapped. */
#pragma once

#include "daemon/worker/stream/tracees.h"

void images_map(struct tracees *tracees, const struct record *record);
void images_unmap(struct tracees *tracees, const struct record *record);
void images_resync(struct tracees *tracees, const struct traced_process *process);
/* The files that some process has mapped: pointers, by id. The caller frees the map. */
struct map images_mapped_files(const struct tracees *tracees);
/* Between two slices: drops the images of all other files from the dictionary. */
void images_keep_only(struct tracees *tracees, const struct map *files);
/* The image whose code or data is at the address, or NULL. */
const struct traced_image *images_find(const struct traced_process *process, uint64_t address);
