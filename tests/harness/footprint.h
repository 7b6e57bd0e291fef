/* What a process holds, and whether its code is as it was. */
#pragma once

#include "tests/harness/live.h"

struct footprint {
	uint64_t memory_kib, descriptors, threads;
};

struct footprint footprint_of(pid_t pid);
/* Of the C library's code in its memory, which a breakpoint changes. */
const char *checksum_of_libc(pid_t pid);
