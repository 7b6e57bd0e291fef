/* The clock of BPF programs. */
#pragma once

#include <stdint.h>

/* CLOCK_BOOTTIME as the kernel has it: a time namespace shifts ours, but not that of BPF programs. */
uint64_t kernel_now_ns(void);
