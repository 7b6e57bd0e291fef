/* Keeps track of which interrupt each CPU is in, so that a wake-up is never put down to the task that was interrupted.
 * The kernel's own count is out of reach without CONFIG_KALLSYMS_ALL. */
#include "bpf/core/common.h"

static __always_inline int enter(__u32 context)
{
	struct cpu_state *cpu = this_cpu();

	if (cpu)
		cpu->interrupts = cpu->interrupts << 2 | context;
	return 0;
}

static __always_inline int leave(void)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	cpu->interrupts >>= 2;
	/* A server on loopback has a soft interrupt for each packet. */
	if (in_scope(current_tgid()))
		charge_short_run(ZONE_LOCKWAIT);
	return 0;
}

/* Exits come first: programs are attached in this order, and an entry must never lack its exit. */
#define CONTEXT(name, context)                                         \
	SEC("tp_btf/" #name "_exit")                                   \
	int context_##name##_exit(__u64 *args __attribute__((unused))) \
	{                                                              \
		return leave();                                        \
	}                                                              \
	SEC("tp_btf/" #name "_entry")                                  \
	int context_##name##_in(__u64 *args __attribute__((unused)))   \
	{                                                              \
		return enter(context);                                 \
	}

CONTEXT(hrtimer_expire, WAKE_TIMER)
CONTEXT(softirq, args[0] == TIMER_SOFTIRQ || args[0] == HRTIMER_SOFTIRQ ? WAKE_TIMER : WAKE_SOFTIRQ)
CONTEXT(irq_handler, WAKE_HARDIRQ)
CONTEXT(irq_work, WAKE_HARDIRQ)
CONTEXT(call_function, WAKE_HARDIRQ)
CONTEXT(call_function_single, WAKE_HARDIRQ)
