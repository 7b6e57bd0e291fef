/* For probes that are there only for their breakpoint: to time it, or to keep or clear another probe's. */
#include "bpf/core/uprobe.h"

static __always_inline int on_idle_site(struct pt_regs *regs __attribute__((unused)))
{
	return 0;
}

UPROBE_PROGRAMS(idle_site, on_idle_site)
