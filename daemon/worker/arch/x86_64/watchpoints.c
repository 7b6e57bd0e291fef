#include "daemon/worker/arch/watchpoints.h"

#include <cpuid.h>
#include <linux/hw_breakpoint.h>
#include <string.h>

/* x86 cannot watch for reads alone, so one debug register takes both. */
unsigned watchpoint_type(void)
{
	return HW_BREAKPOINT_RW;
}

bool watchpoints_are_emulated(void)
{
	const unsigned hypervisor_leaf = 0x40000000;
	unsigned last_leaf, name[3];

	__cpuid(hypervisor_leaf, last_leaf, name[0], name[1], name[2]);
	return memcmp(name, "TCGTCGTCGTCG", sizeof(name)) == 0;
}
