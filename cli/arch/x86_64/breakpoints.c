#include "cli/arch/breakpoints.h"

#include <sys/ptrace.h>
#include <sys/user.h>

#define INT3 0xcc
/* The same trap, spelled as `int 3`. */
#define INT_WITH_NUMBER 0xcd
#define BREAKPOINT_VECTOR 3

uint64_t breakpoint_before(uint64_t instruction_pointer)
{
	return instruction_pointer - 1;
}

bool breakpoint_is_at(const uint8_t *code, size_t offset)
{
	return code[offset] == INT3 ||
	       (offset > 0 && code[offset - 1] == INT_WITH_NUMBER && code[offset] == BREAKPOINT_VECTOR);
}

size_t breakpoints_undo(uint8_t *copy, const uint8_t *original, size_t size)
{
	size_t count = 0;

	for (size_t at = 0; at < size; at++) {
		if (copy[at] != INT3 || original[at] == INT3)
			continue;
		copy[at] = original[at];
		count++;
	}
	return count;
}

bool resume_at(pid_t tid, uint64_t address)
{
	return ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rip), address) == 0;
}
