/* While waits are sampled, a long one is recorded some time after it began: when it ends, or when a periodic look at
 * all threads finds it. This makes those looks, and says how far the stream may go without passing a wait's beginning.
 * Any thread may call these functions. */
#pragma once

#include "daemon/worker/attach/prober.h"
#include "daemon/worker/load/kernel.h"

struct open_waits;

struct open_waits *open_waits_new(struct kernel *kernel, struct prober *prober, struct inbox *inbox);
void open_waits_free(struct open_waits *waits);

/* Before waits are first sampled; otherwise the first long ones have no stack. */
void open_waits_prepare(struct open_waits *waits);
/* Looks if that is due. The rings have been drained up to `drained_ns`. Returns the time up to which every long wait's
 * beginning was among those records. */
uint64_t open_waits_poll(struct open_waits *waits, uint64_t drained_ns);
/* Someone waits for the stream to reach the present, so the look for that does not wait for its turn. */
void open_waits_hurry(struct open_waits *waits);
/* Looks now. */
void open_waits_look(struct open_waits *waits);
