/* The perf events through which a BPF program has its CPU interrupt itself: see bpf/zones/waits.h. */
#pragma once

#include "lib/base/vec.h"

struct self_interrupts {
	VEC(void *) buffers; /* each keeps its CPU's event alive */
};

/* Gives each online CPU a new event, in that map. */
int self_interrupts_open(struct self_interrupts *interrupts, int map_fd, unsigned cpu_count);
void self_interrupts_close(struct self_interrupts *interrupts);
