/* The first bytes that a read, write, send or receive has transferred. */
#pragma once

#include "bpf/core/common.h"

/* Ends a SYSCALL_EXIT record with them, and returns their size. `form` is an enum payload_form; `count` is the argument
 * after `address`. Of several messages, only the first is copied. */
extern int payload_copy(struct scratch *scratch, __u32 form, __u64 address, __u64 count);
