/* The syscalls by which the ptrace loop follows a dynamic loader, whose numbers depend on the processor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `abi` is the AUDIT_ARCH_ value that ptrace gives with the number. */
bool syscall_is_mmap(uint32_t abi, uint64_t number);
bool syscall_sets_thread_pointer(uint32_t abi, uint64_t number, uint64_t first_argument);
/* Whether it starts a thread, a process or another program. */
bool syscall_starts_task(uint64_t number);
