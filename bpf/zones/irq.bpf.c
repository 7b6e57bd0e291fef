/* The irq zone: the interrupts that hit a traced thread, and in a capture of the system all of them. */
#include "bpf/core/common.h"

#define MAX_IRQ_NAME 48

CPU_SCRATCH(irq_scratch);
CPU_SCRATCH(softirq_entry_scratch);
CPU_SCRATCH(softirq_exit_scratch);

static const char softirq_names[][9] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
					"IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};

/* `name` is the address of a string in the kernel, or 0. */
static __always_inline int record_interrupt(void *cpu_scratch, __u16 type, __s32 number, const char *name, bool handled)
{
	__u8 args = type == EV_IRQ_EXIT ? EVENT_ARG_COUNT(IRQ_EXIT) : EVENT_ARG_COUNT(IRQ_ENTRY);
	struct scratch *scratch = interrupted_record(ZONE_IRQ, cpu_scratch, type, args);

	if (!scratch) {
		if (!zone_on(ZONE_IRQ) || fixed.scope != SCOPE_IS_SYSTEM || !(scratch = scratch_of_cpu(cpu_scratch)))
			return 0;
		record_begin(scratch, 0, 0, type, args);
	}
	/* The other three types have only the first of these. */
	scratch->as.IRQ_EXIT.irq = number;
	scratch->as.IRQ_EXIT.handled = handled;
	long size =
		name ? bpf_probe_read_kernel_str(&scratch->word[EVENT_ARG_COUNT(IRQ_ENTRY)], MAX_IRQ_NAME, name) : 0;

	if (size > 0)
		scratch->head.marks = RECORD_STRING;
	return emit(scratch, size > 0 ? size : 0, ZONE_IRQ);
}

/* Exits come first: programs are attached in this order, and an entry must never lack its exit. */
SEC("tp_btf/irq_handler_exit")
int irq_device_exit(__u64 *args)
{
	return record_interrupt(&irq_scratch, EV_IRQ_EXIT, (int)args[0], NULL, (int)args[2] != 0);
}

SEC("tp_btf/irq_handler_entry")
int irq_device_entry(__u64 *args)
{
	struct irqaction *action = (void *)args[1];

	return record_interrupt(&irq_scratch, EV_IRQ_ENTRY, (int)args[0], action->name, false);
}

SEC("tp_btf/softirq_exit")
int irq_soft_exit(__u64 *args)
{
	return record_interrupt(&softirq_exit_scratch, EV_SOFTIRQ_EXIT, (int)args[0], NULL, false);
}

SEC("tp_btf/softirq_entry")
int irq_soft_entry(__u64 *args)
{
	__u64 vector = (__u32)args[0];

	opaque(vector);
	const char *name = vector < sizeof(softirq_names) / sizeof(*softirq_names) ? softirq_names[vector] : NULL;

	return record_interrupt(&softirq_entry_scratch, EV_SOFTIRQ_ENTRY, (int)vector, name, false);
}

#define CPU_INTERRUPT(name)                                                                             \
	static const char name##_name[] = #name;                                                        \
	SEC("tp_btf/" #name "_exit")                                                                    \
	int irq_cpu_##name##_exit(__u64 *args)                                                          \
	{                                                                                               \
		return record_interrupt(&irq_scratch, EV_IRQ_EXIT, -(int)args[0], NULL, true);          \
	}                                                                                               \
	SEC("tp_btf/" #name "_entry")                                                                   \
	int irq_cpu_##name##_entry(__u64 *args)                                                         \
	{                                                                                               \
		return record_interrupt(&irq_scratch, EV_IRQ_ENTRY, -(int)args[0], name##_name, false); \
	}

CPU_INTERRUPT(local_timer)
CPU_INTERRUPT(reschedule)
CPU_INTERRUPT(call_function)
CPU_INTERRUPT(call_function_single)
