/* The named values and flags of syscall arguments, spelt as in the kernel's headers. */
#pragma once

#include "lib/text/out.h"
#include "proto/syscalls.h"

/* "O_WRONLY|O_CREAT", for the kinds from SYSARG_ACCESS on. What has no name is kept as a number. */
void syscall_print_value(struct out *out, enum syscall_arg kind, uint64_t value);
/* "SIGTERM", or the number. */
void signal_print(struct out *out, uint64_t signal);
