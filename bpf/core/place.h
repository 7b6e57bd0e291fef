/* For events about the instruction that the current thread is at: its description, its registers, and its stack. */
#pragma once

#include "bpf/abi/sites.h"
#include "bpf/core/uprobe.h"

/* Leaves room in the scratch for the most arguments and data. */
#define PLACE_MAX_FRAMES 64
#define PLACE_MAX_WORDS (RECORD_MAX_ARGS + PLACE_MAX_FRAMES)
#define PLACE_DATA_BYTES ((SCRATCH_WORDS - PLACE_MAX_WORDS) * sizeof(__u64))

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_DESCRIBED_SITES);
	__type(key, __u64);
	__type(value, struct site_description);
} described_sites SEC(".maps") __weak;

extern __u64 register_value(__u32 number);
extern __u64 recipe_address(const struct address_recipe *recipe, __u64 bias);

/* Follows the record's arguments with that instruction, and with its callers if the zone has stacks. */
static __always_inline void record_instruction(struct scratch *scratch, __u64 address, __u32 zone)
{
	record_place(scratch, zone, PLACE_MAX_FRAMES);

	__u64 args = scratch->head.args;

	opaque(args);
	scratch->word[args % 16] = address;
	scratch->head.marks |= RECORD_AT_IP | RECORD_ABOUT_IP;
}

static __always_inline struct site_description *site_described(__u64 cookie)
{
	__u64 key = cookie & ((1ULL << COOKIE_PID_SHIFT) - 1);

	return bpf_map_lookup_elem(&described_sites, &key);
}

/* PLACE_DATA_BYTES may be written there. */
static __always_inline char *data_after_place(struct scratch *scratch)
{
	__u64 words = scratch->head.args + scratch->head.frames;

	opaque(words);
	if (words > PLACE_MAX_WORDS)
		words = PLACE_MAX_WORDS;
	return (char *)&scratch->word[words];
}

/* Each function and instruction is counted apart, as far as the counters go. */
static __always_inline bool place_is_recorded(__u64 address)
{
	return call_is_recorded(FIRST_PLACE_KIND + (address * GOLDEN_RATIO_64 >> 32) % PLACE_KINDS);
}
