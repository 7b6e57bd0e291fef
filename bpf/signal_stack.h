/* A return probe that fires on a stack above the thread's own makes the kernel forget the return addresses that it has
 * taken from that one, and the thread then dies of SIGILL. This finds the threads that it could happen to. */
#pragma once

#include "bpf/common.h"

#define SIGNAL_COUNT 64
#define SIGNAL_ON_STACK 0x08000000
/* SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE and SIGSEGV: a library call that raises one does not go on. */
#define FAULT_SIGNALS (1 << 4 | 1 << 5 | 1 << 6 | 1 << 7 | 1 << 8 | 1 << 11)

static __always_inline bool handles_signals_above(struct task_struct *task, __u64 sp)
{
	if (!task->sas_ss_size || task->sas_ss_sp <= sp)
		return false;
	struct sighand_struct *handlers = task->sighand;
	__u64 flags = 0;

#pragma unroll
	for (__u64 signal = 1; signal <= SIGNAL_COUNT; signal++)
		if (signal >= 32 || !(FAULT_SIGNALS >> signal & 1))
			flags |= handlers->action[signal - 1].sa.sa_flags;
	return flags & SIGNAL_ON_STACK;
}
