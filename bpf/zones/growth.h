/* What the files of the growth zone share.
 *
 * Each thing that is made costs a stack walk, so busy places in the code are sampled. Releases never are. Mappings,
 * descriptors and pages each have hooks of their own, which the worker detaches while they cost too much:
 * see daemon/worker/budget/growth_pace.h. */
#pragma once

#include "bpf/core/mappings.h"
#include "bpf/core/skips.h"
#include "bpf/core/unwind.h"
#include "bpf/zones/images.h"

/* The weight of what the current thread has just made, or 0 if it is not to be recorded. */
extern __u32 growth_sample(__u32 kind);

static __always_inline struct code_size *sizes_of(__u32 pid)
{
	return bpf_map_lookup_elem(&code_sizes, &pid);
}

static __always_inline struct vm_area_struct *mapping_at(struct scratch *scratch, __u64 address)
{
	return (struct vm_area_struct *)find_mapping(scratch, bpf_get_current_task(), address);
}

static __always_inline struct growth_cost *growth_cost_of(enum growth_kind kind)
{
	struct cpu_state *cpu = this_cpu();

	return cpu ? &cpu->growth[kind] : NULL;
}

/* Whether the current thread is a target's. The hit is counted either way. */
static __always_inline bool growth_hit(enum growth_kind kind)
{
	struct growth_cost *cost = growth_cost_of(kind);
	bool is_ours = is_target(current_tgid());

	if (!cost)
		return false;
	if (is_ours)
		cost->hits++;
	else
		cost->foreign_hits++;
	return is_ours && zone_on(ZONE_GROWTH);
}

/* `began_ns` is from timing_begin. A run that takes a sample is timed by growth_emit, and not again by this. */
static __always_inline void growth_time_hook(enum growth_kind kind, __u64 began_ns)
{
	struct growth_cost *cost = began_ns ? growth_cost_of(kind) : NULL;

	if (cost)
		cost->hook_ns += (__u64)TIMED_ONE_IN * time_since(began_ns);
}

/* Emits a record that is a sample, whose making began at that time. Returns true. */
static __always_inline bool growth_emit(struct scratch *scratch, __u32 data_size, enum growth_kind kind, __u64 began_ns)
{
	struct growth_cost *cost = growth_cost_of(kind);

	emit(scratch, data_size, ZONE_GROWTH);
	if (cost)
		cost->sample_ns += time_since(began_ns);
	return true;
}

/* A number of pages that lags by up to a few dozen for each CPU. `counter` is an enum resident_counter. */
static __always_inline __s64 resident_pages(struct mm_struct *mm, __u32 counter)
{
	__s64 pages = 0;
	void *address;

	if (bpf_core_type_exists(struct mm_rss_stat))
		address = (void *)mm + bpf_core_field_offset(struct mm_struct___batched_by_task, rss_stat) +
			  counter * sizeof(pages);
	else
		address = (void *)mm + bpf_core_field_offset(struct mm_struct___counted_by_cpu, rss_stat) +
			  (__u64)counter * bpf_core_type_size(struct percpu_counter) +
			  bpf_core_field_offset(struct percpu_counter, count);
	bpf_probe_read_kernel(&pages, sizeof(pages), address);
	return pages;
}
