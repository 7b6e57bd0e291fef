/* Names of generated code, from the /tmp/perf-PID.map that a JIT compiler appends to: "START SIZE name" on each line.
 * The file is a target's, so it is not trusted. One thread at a time may use a perf_map. */
#pragma once

#include "lib/elf/elf.h"

#define PERF_MAP_MAX_NAME_BYTES 1024  /* longer names are cut */
#define PERF_MAP_MAX_BYTES (16 * MIB) /* of names and entries in memory */
#define PERF_MAP_READ_BYTES (8 * MIB) /* for one perf_map_update */

struct perf_map;

struct perf_map *perf_map_new(void);
void perf_map_free(struct perf_map *map);
DEFINE_CLEANUP(struct perf_map *, perf_map_free)

/* Opens the map of a process inside its root, by the id that it has in its own PID namespace. Anybody may write to
 * /tmp, so only a regular file of that user's or of root's is accepted. Returns a descriptor or a negative errno. */
int perf_map_open(int root_fd, int ns_pid, unsigned uid);

/* Reads the whole lines that were added since the last call, and starts again if the file has shrunk or is another
 * one. Returns how many symbols were added, or a negative errno. A full map is emptied before it is read further,
 * since old names may be wrong once newer lines are ignored. */
int perf_map_update(struct perf_map *map, int fd);
/* The newest symbol that holds the address (the process's own). A symbol that a newer one overlaps is gone. The name
 * lives until the next update. */
bool perf_map_find(const struct perf_map *map, uint64_t address, struct elf_symbol *symbol);
