/* A task's memory cgroup, on version 1 or 2. */
#pragma once

#include "bpf/core/common.h"
#include "vmlinux/waits.h"

/* Only for a kernel that has memory_cgrp_id. */
static __always_inline void *memory_cgroup_of(__u64 task)
{
	struct css_set *set = BPF_CORE_READ((struct task_struct *)task, cgroups);
	void **states = (void *)set + bpf_core_field_offset(set->subsys), *group = NULL;

	bpf_probe_read_kernel(&group, sizeof(group),
			      states + bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));
	return group;
}
