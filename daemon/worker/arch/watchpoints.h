/* What the processor's hardware watchpoints can do. */
#pragma once

#include <stdbool.h>

/* The HW_BREAKPOINT_ type that stops at both loads and stores. access_before then tells which it was. */
unsigned watchpoint_type(void);
/* Whether the processor is QEMU's software emulation. It hangs when a single-stepped instruction meets a watchpoint. */
bool watchpoints_are_emulated(void);
