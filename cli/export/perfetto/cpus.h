/* Turns the model's intervals back into the switches and wake-ups from which Perfetto builds its CPU tracks and
 * thread states. A CPU on which no traced thread runs is shown as idle. */
#pragma once

#include "cli/export/perfetto/stream.h"

struct cpus;

struct cpus *cpus_new(struct stream *stream);
void cpus_free(struct cpus *cpus);

/* Returns false for a running interval that no CPU track can hold, because its CPU is not known. */
bool cpus_add(struct cpus *cpus, const struct interval *interval);
/* After the model has taken a SWITCH_OUT or SWITCH_IN. If the run at its other side is unknown, as between sampled
 * waits, a run of no length carries the new state. */
void cpus_switch(struct cpus *cpus, const struct thread *thread);
void cpus_end_thread(struct cpus *cpus, const struct thread *thread);
void cpus_finish(struct cpus *cpus);
