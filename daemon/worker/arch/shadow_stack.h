/* User shadow stacks, with which the processor kills a process whose return address is not the one that its `call`
 * pushed.
 *
 * The questions are about the machine, because no answer about a process or a file holds for long enough. The loader
 * turns a shadow stack on after the probes are in, a tunable or the program itself can do so whatever its files are
 * marked for, and probes stay through exec. */
#pragma once

#include <stdbool.h>

/* Whether this kernel and processor let a process have one. True if that cannot be found out. */
bool shadow_stacks_are_offered(void);
/* Whether the kernel updates the shadow stack when a return probe replaces an address. */
bool shadow_stacks_follow_return_probes(void);
