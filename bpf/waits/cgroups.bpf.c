/* CPU quotas and memory limits, which the kernel keeps in the same way for cgroup v1 and v2. */
#include "bpf/core/memory_cgroup.h"
#include "bpf/waits/parts.h"

#define MAX_DEPTH 16
#define MAX_NAME 128
#define NO_QUOTA (~0ULL)

struct cgroup_path {
	struct kernfs_node *node;
	__u64 end; /* in bytes from the first argument */
};

static long add_name(__u32 index __attribute__((unused)), struct scratch **context)
{
	struct scratch *scratch = *context;
	struct cgroup_path *path = (struct cgroup_path *)&scratch->walk;
	struct kernfs_node *node = path->node;
	__u64 end = path->end;

	if (bpf_core_field_exists(node->__parent))
		path->node = BPF_CORE_READ(node, __parent);
	else
		path->node = BPF_CORE_READ((struct kernfs_node___before_rcu *)node, parent);
	const char *name = BPF_CORE_READ(node, name);

	opaque(end);
	if (!path->node || end > sizeof(scratch->word) - MAX_NAME)
		return 1;
	long length = bpf_probe_read_kernel_str((char *)scratch->word + end, MAX_NAME, name);

	if (length <= 0)
		return 1;
	path->end += length;
	return 0;
}

/* Ends the record with the path of that struct cgroup_subsys_state's cgroup. */
__noinline int record_cgroup_path(struct scratch *scratch, __u64 state)
{
	if (UNUSABLE(scratch))
		return 0;
	struct cgroup_path *path = (struct cgroup_path *)&scratch->walk;
	struct scratch *context = scratch;

	path->node = BPF_CORE_READ((struct cgroup_subsys_state *)state, cgroup, kn);
	path->end = sizeof(struct wait_args);
	bpf_loop(MAX_DEPTH, add_name, &context, 0);
	scratch->head.marks |= RECORD_PATH;
	return path->end - sizeof(struct wait_args);
}

static __always_inline __u64 cgroup_key(__u32 kind, void *state)
{
	return mix(kind, BPF_CORE_READ((struct cgroup_subsys_state *)state, cgroup, kn, id));
}

/* A task group and a memory cgroup both begin with their state. */
static __always_inline void *parent_of(void *state)
{
	return BPF_CORE_READ((struct cgroup_subsys_state *)state, parent);
}

/* 0 without a quota. The quota that holds a task back may be that of any cgroup above its own: it is one that has run
 * out, or after the wait, the one that has done so most often. */
__noinline __u64 weigh_quota(__u64 address)
{
	struct task_group *group = (struct task_group *)address;

	if (!has_part(PART_REASONS) || !bpf_core_field_exists(group->cfs_bandwidth) ||
	    BPF_CORE_READ(group, cfs_bandwidth.quota) == NO_QUOTA)
		return 0;
	__u64 queues = address + bpf_core_field_offset(group->cfs_bandwidth.throttled_cfs_rq);

	if ((__u64)BPF_CORE_READ(group, cfs_bandwidth.throttled_cfs_rq.next) != queues)
		return ~0ULL;
	return 1ULL + (__u32)BPF_CORE_READ(group, cfs_bandwidth.nr_throttled);
}

struct quota_search {
	struct task_group *group, *best;
	__u64 weight;
};

static long find_quota(__u32 index __attribute__((unused)), struct quota_search *search)
{
	__u64 weight = weigh_quota((__u64)search->group);

	if (weight > search->weight) {
		search->weight = weight;
		search->best = search->group;
	}
	search->group = parent_of(search->group);
	return !search->group;
}

__noinline int describe_quota(struct scratch *scratch)
{
	if (UNUSABLE(scratch) || !bpf_core_field_exists(struct task_group, cfs_bandwidth))
		return NO_RECORD;
	struct resource_facts *resource = &scratch->as.wait.resource;
	struct quota_search search = {.group = BPF_CORE_READ(waiting_task(scratch), sched_task_group)};

	bpf_loop(MAX_DEPTH, find_quota, &search, 0);
	struct task_group *group = search.best;

	if (!group)
		return NO_RECORD;
	set_resource(scratch, RESOURCE_QUOTA, cgroup_key(RESOURCE_QUOTA, group));
	resource->amount = BPF_CORE_READ(group, cfs_bandwidth.quota);
	resource->period_us = (__u64)BPF_CORE_READ(group, cfs_bandwidth.period) / 1000;
	return record_cgroup_path(scratch, (__u64)group);
}

/* Fills in the amount and the traits, if the cgroup is at a limit. */
__noinline int is_at_limit(struct scratch *scratch, __u64 address, __u32 only_high)
{
	struct mem_cgroup *group = (struct mem_cgroup *)address;

	if (UNUSABLE(scratch) || !bpf_core_field_exists(group->memory))
		return false;
	struct resource_facts *resource = &scratch->as.wait.resource;
	__u64 usage = BPF_CORE_READ(group, memory.usage.counter);
	__u64 high = BPF_CORE_READ(group, memory.high), max = BPF_CORE_READ(group, memory.max);
	__u64 limit = high < max ? high : max;

	if (only_high ? usage <= high : usage < limit - limit / 8)
		return false;
	resource->amount = limit << PAGE_BITS;
	resource->traits = high < max ? RESOURCE_MEMORY_HIGH : 0;
	return true;
}

__noinline int describe_memory_limit(struct scratch *scratch, __u64 task, __u32 only_high)
{
	if (UNUSABLE(scratch) || !bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
		return NO_RECORD;
	void *group = memory_cgroup_of(task);

	for (int depth = 0; depth < MAX_DEPTH && group; depth++) {
		if (is_at_limit(scratch, (__u64)group, only_high)) {
			set_resource(scratch, RESOURCE_MEMORY, cgroup_key(RESOURCE_MEMORY, group));
			return record_cgroup_path(scratch, (__u64)group);
		}
		group = parent_of(group);
	}
	return NO_RECORD;
}
