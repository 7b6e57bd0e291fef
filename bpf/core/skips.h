/* What each CPU knows of the programs that the kernel skips on it: see skips.bpf.c. */
#pragma once

#include "bpf/core/common.h"

struct skips {
	__u32 pinned;        /* tasks that wait for this CPU and may be inside one of our programs */
	bool may_be_blocked; /* by one of those, for the current task */
	__u64 watched;       /* the address of the task that `counts` are for: some kernels hide a switch from us */
	__u64 since_ns;
	__u64 counts[MAX_SKIP_COUNTERS];
	__u64 address; /* of this struct, as a plain number */
	struct scratch scratch;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct skips);
} cpu_skips SEC(".maps") __weak;

static __always_inline struct skips *skips_of_cpu(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&cpu_skips, &zero);
}

static __always_inline __u64 skips_counted_by_kernel(struct skips *skips, __u64 slot)
{
	__u64 count = 0;

	bpf_probe_read_kernel(&count, sizeof(count), (void *)(skips->address + control.skip_counters[slot].distance));
	return count;
}

/* Whether the kernel has just skipped that program. The skip is then the caller's to make up for, and is no loss. */
static __always_inline bool skips_take_over(enum spared_program program)
{
	struct skips *skips = skips_of_cpu();

	if (!skips || !skips->may_be_blocked)
		return false;
	__u64 slot = control.counter_of[program];
	opaque(slot);
	slot %= MAX_SKIP_COUNTERS;
	__u64 settled = *(volatile __u64 *)&skips->counts[slot];

	/* If this task is preempted meanwhile, the switch settles the count, and the exchange fails. */
	return skips_counted_by_kernel(skips, slot) > settled &&
	       __sync_val_compare_and_swap(&skips->counts[slot], settled, settled + 1) == settled;
}

/* A tracepoint's program, and a spare that is attached after it. An event is lost only if both are skipped. */
#define PROGRAM_WITH_SPARE(section, name, spared, handler)          \
	SEC(section)                                                \
	int name(__u64 *args)                                       \
	{                                                           \
		return handler(args);                               \
	}                                                           \
	SEC(section)                                                \
	int name##_spare(__u64 *args)                               \
	{                                                           \
		return skips_take_over(spared) ? handler(args) : 0; \
	}
