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
