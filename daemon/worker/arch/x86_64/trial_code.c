#include "daemon/worker/arch/trial_code.h"

/* The kernel emulates a push, and single-steps a lea. */
__asm__(".pushsection .text\n"
	".globl trial_emulated, trial_returning, trial_stepped\n"
	"trial_emulated: push %rbp; pop %rbp; ret\n"
	"trial_returning: push %rbp; pop %rbp; ret\n"
	"trial_stepped: lea 1(%rdi), %rax; ret\n"
	".popsection");
