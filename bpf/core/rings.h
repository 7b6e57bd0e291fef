/* The writing side of the rings that events go through: see struct ring_head. */
#pragma once

#include "bpf/core/common.h"

#define RECORD_ROOM (sizeof(struct record) + SCRATCH_WORDS * sizeof(__u64))
#define RING_FULL (-1)
/* Up to here a record is copied word by word, which is quicker than a helper. */
#define SHORT_RECORD_WORDS 11

/* The worker sets the number of rings and their size. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct ring_head));
} rings SEC(".maps") __weak;

/* Returns the position of `stride` bytes that are the caller's, or RING_FULL. Wakes the worker at each fill mark. */
extern __s64 ring_claim(__u32 shard, __u32 stride);

static __always_inline __u64 record_size(const struct scratch *scratch, __u32 data_size)
{
	return sizeof(struct record) + (scratch->head.args + scratch->head.frames) * sizeof(__u64) + data_size;
}

/* `end` may be older than what the worker has read since, hence the sign. */
static __always_inline bool ring_has_room(struct ring_head *ring, __u64 end)
{
	return (__s64)(end - *(volatile __u64 *)&ring->consumer) <= (__s64)fixed.ring_bytes;
}

static __always_inline bool passes_fill_mark(__u64 start, __u64 end)
{
	return (start ^ end) >= fixed.ring_bytes / 4;
}

/* Room for a record of `size` bytes, which must then be committed; NULL if there is none. */
static __always_inline __u64 *ring_reserve(struct cpu_state *cpu, __u64 size)
{
	struct ring_head *ring = bpf_map_lookup_elem(&rings, &cpu->shard);

	if (!ring)
		return NULL;
	__u64 start = *(volatile __u64 *)&ring->producer, end = start + RECORD_STRIDE(size);

	if (!ring_has_room(ring, end) || passes_fill_mark(start, end) ||
	    __sync_val_compare_and_swap(&ring->producer, start, end) != start) {
		start = ring_claim(cpu->shard, RECORD_STRIDE(size));
		if (start == (__u64)RING_FULL)
			return NULL;
	}
	return (__u64 *)((char *)(ring + 1) + (start & (fixed.ring_bytes - sizeof(__u64))) + RECORD_PREFIX);
}

/* The worker must never see the size before the record. */
static __always_inline void ring_commit(void *record, __u64 size)
{
	order_stores();
	((volatile __u64 *)record)[-1] = size;
}

/* `emit` for the hottest paths. */
static __always_inline int emit_inline(struct scratch *scratch, __u32 data_size)
{
	__u32 cpu_id = bpf_get_smp_processor_id();
	struct cpu_state *cpu = bpf_map_lookup_elem(&cpus, &cpu_id);

	if (!cpu)
		return 0;
	scratch->head.cpu = cpu_id;
	if (scratch->deferred_cpu) {
		scratch->head.cpu = scratch->deferred_cpu - 1;
		scratch->head.flags |= RECORD_DEFERRED;
	}
	scratch->head.time_ns = scratch->at_ns ?: bpf_ktime_get_boot_ns();

	__u64 size = record_size(scratch, data_size);

	opaque(size);
	__u64 *to = size <= RECORD_ROOM ? ring_reserve(cpu, size) : NULL;

	if (!to)
		return count_loss(LOSS_RING_FULL, scratch->head.type == EV_BEFORE_FREE ? 2 : 1);
	if (size <= SHORT_RECORD_WORDS * sizeof(__u64)) {
#pragma unroll
		for (__u64 i = 0; i < SHORT_RECORD_WORDS && (i < sizeof(struct record) / 8 || i * 8 < size); i++)
			to[i] = ((volatile __u64 *)scratch)[i];
	} else {
		bpf_probe_read_kernel(to, size, scratch);
	}
	ring_commit(to, size);
	return 0;
}
