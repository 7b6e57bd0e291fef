/* The guard of --return-probes on. A return probe that fires on a stack above the thread's own makes the kernel forget
 * the return addresses that it has taken from that one, and the thread then dies of SIGILL. This finds the threads that
 * it could happen to. */
#pragma once

#include "bpf/core/common.h"

#define SIGNAL_ON_STACK 0x08000000
#define SIGNAL_IGNORED 1 /* as a handler's address; 0 is the default action */
#define SIGNAL_BIT(number) (1ULL << ((number)-1))
/* SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE and SIGSEGV: a library call that raises one does not go on. */
#define FAULT_SIGNALS (SIGNAL_BIT(4) | SIGNAL_BIT(5) | SIGNAL_BIT(6) | SIGNAL_BIT(7) | SIGNAL_BIT(8) | SIGNAL_BIT(11))
/* The C library takes this one for itself in every program with threads, and its handler calls nothing that we probe.
 */
#define LIBC_SIGNALS SIGNAL_BIT(33)

/* These are macros because libbpf relocates an index into a kernel's array only if it is a constant in the source. */
#define HANDLED_ON_STACK(number)                                         \
	(!((FAULT_SIGNALS | LIBC_SIGNALS) & SIGNAL_BIT(number)) &&       \
	 (handlers->action[(number)-1].sa.sa_flags & SIGNAL_ON_STACK) && \
	 (__u64)handlers->action[(number)-1].sa.sa_handler > SIGNAL_IGNORED)
#define ANY_OF_4(test, first) (test(first) || test((first) + 1) || test((first) + 2) || test((first) + 3))
#define ANY_OF_16(test, first)                                                                  \
	(ANY_OF_4(test, first) || ANY_OF_4(test, (first) + 4) || ANY_OF_4(test, (first) + 8) || \
	 ANY_OF_4(test, (first) + 12))

static __always_inline bool handles_signals_above(struct task_struct *task, __u64 sp)
{
	if (!has_part(PART_SIGNAL_GUARD) || !task->sas_ss_size || task->sas_ss_sp <= sp)
		return false;
	struct sighand_struct *handlers = task->sighand;

	return ANY_OF_16(HANDLED_ON_STACK, 1) || ANY_OF_16(HANDLED_ON_STACK, 17) || ANY_OF_16(HANDLED_ON_STACK, 33) ||
	       ANY_OF_16(HANDLED_ON_STACK, 49);
}
