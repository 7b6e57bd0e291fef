#include "cli/arch/loader_syscalls.h"

#include <linux/audit.h>
#include <sys/syscall.h>

#define I386_MMAP2 192

bool syscall_is_mmap(uint32_t abi, uint64_t number)
{
	return number == (abi == AUDIT_ARCH_I386 ? I386_MMAP2 : SYS_mmap);
}

bool syscall_starts_task(uint64_t number)
{
	return number == SYS_execve || number == SYS_execveat || number == SYS_clone || number == SYS_fork;
}
