/* What a watchpoint's hit was. The processor tells only where it stopped, so the instruction before that is decoded. */
#pragma once

#include "daemon/worker/arch/sites_memory.h"
#include "daemon/worker/stream/tracees.h"

/* By file and address. Starts as MAP_OF(struct access); map_free ends it. */
typedef struct map watched_cache;

/* Gives the access with the process's own address of its instruction. One that cannot be decoded has no opcode, and
 * is taken for a write at `stop`. */
struct access watched_access(watched_cache *cache, const struct traced_process *process, uint64_t stop);
