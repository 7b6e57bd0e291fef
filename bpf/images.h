/* What the process hooks need from images.bpf.c. */
#pragma once

#include "bpf/common.h"

/* Each process's pages of code when it was last looked at. A call that leaves them alone maps or unmaps no image. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 15);
	__type(key, __u32);
	__type(value, __u64);
} code_sizes SEC(".maps") __weak;

/* Records the program and the loader that exec has just mapped. */
extern int record_exec_images(void);
