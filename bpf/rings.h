/* The rings that events go through, a shard of the CPUs each. The worker makes them, in the size that it wants. */
#pragma once

#include "bpf/common.h"

#define RECORD_ROOM (sizeof(struct record) + SCRATCH_WORDS * sizeof(__u64))

struct event_ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MAX_SHARDS);
	__type(key, __u32);
	__array(values, struct event_ring);
} rings SEC(".maps") __weak;

static __always_inline __u64 record_size(const struct scratch *scratch, __u32 data_size)
{
	return sizeof(struct record) + (scratch->head.args + scratch->head.frames) * sizeof(__u64) + data_size;
}

/* `emit` for the hottest paths, which also charges what the hook itself has cost. */
static __always_inline int emit_inline(struct scratch *scratch, __u32 data_size, __u32 zone, __u32 hook_ns)
{
	__u32 cpu_id = bpf_get_smp_processor_id();
	struct cpu_state *cpu = bpf_map_lookup_elem(&cpus, &cpu_id);
	__u64 wake = BPF_RB_NO_WAKEUP;

	if (!cpu)
		return 0;
	void *ring = bpf_map_lookup_elem(&rings, &cpu->shard);
	__u64 size = record_size(scratch, data_size);

	cpu->cost_ns[zone % 16] += control.costs.record_ns + hook_ns;
	cpu->written_bytes += size;
	if (cpu->written_bytes > control.wake_bytes) {
		cpu->written_bytes = 0;
		wake = BPF_RB_FORCE_WAKEUP;
	}
	scratch->head.cpu = cpu_id;
	scratch->head.time_ns = bpf_ktime_get_boot_ns() - scratch->age_ns;
	opaque(size);
	if (!ring || size > RECORD_ROOM || bpf_ringbuf_output(ring, scratch, size, wake) != 0)
		count_loss(LOSS_RING_FULL, scratch->head.type == EV_BEFORE_FREE ? 2 : 1);
	return 0;
}
