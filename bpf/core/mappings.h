/* Finds the mapping at an address, without the mmap lock. */
#pragma once

#include "bpf/core/common.h"

/* The struct vm_area_struct of that struct task_struct, or 0. It overwrites the words after the record's arguments. */
extern __u64 find_mapping(struct scratch *scratch, __u64 task, __u64 address);
