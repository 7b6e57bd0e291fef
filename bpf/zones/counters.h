/* What the process zone needs of the counters zone. */
#pragma once

#include "bpf/core/common.h"

/* The last reading of the current thread, which is exiting, and with `last` that of its process. */
extern int count_at_exit(struct thread *thread, struct scratch *scratch, __u32 last);
/* Tells the growth zone what a target has now, so that it knows which kinds are rising. */
extern int growth_note_levels(__u32 pid, __u64 descriptors);
