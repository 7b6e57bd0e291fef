/* sprawling: has a function with more loads than one file may have probes, and waits. */
#include "tests/workloads/workload.h"

__asm__(".text\n"
	".type sprawl, @function\n"
	"sprawl:\n"
	".rept 40000\n"
	"mov (%rdi), %rax\n"
	".endr\n"
	"ret\n"
	".size sprawl, . - sprawl\n");

int main(void)
{
	workload_ready();
	return 0;
}
