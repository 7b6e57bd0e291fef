/* The programs that the gate on sched_switch can jump to: see bpf/zones/switch_gate.bpf.c. */
#pragma once

#include "bpf/core/common.h"

/* By enum switch_handler. The worker fills a slot in place of attaching its program. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, SWITCH_HANDLER_LIMIT);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} switch_handlers SEC(".maps") __weak;
