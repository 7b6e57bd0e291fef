#include "cli/arch/loader_syscalls.h"

#include <asm/prctl.h>
#include <linux/audit.h>
#include <sys/syscall.h>

#define I386_MMAP2 192
#define I386_SET_THREAD_AREA 243

bool syscall_is_mmap(uint32_t abi, uint64_t number)
{
	return number == (abi == AUDIT_ARCH_I386 ? I386_MMAP2 : SYS_mmap);
}

bool syscall_sets_thread_pointer(uint32_t abi, uint64_t number, uint64_t first_argument)
{
	if (abi == AUDIT_ARCH_I386)
		return number == I386_SET_THREAD_AREA;
	return number == SYS_arch_prctl && first_argument == ARCH_SET_FS;
}

bool syscall_starts_task(uint64_t number)
{
	return number == SYS_execve || number == SYS_execveat || number == SYS_clone || number == SYS_fork;
}
