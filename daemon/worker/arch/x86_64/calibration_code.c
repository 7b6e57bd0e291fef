#include "daemon/worker/arch/calibration_code.h"

/* The kernel emulates a push, and single-steps a lea. */
__asm__(".pushsection .text\n"
	".globl calibration_emulated, calibration_returning, calibration_stepped\n"
	"calibration_emulated: push %rbp; pop %rbp; ret\n"
	"calibration_returning: push %rbp; pop %rbp; ret\n"
	"calibration_stepped: lea 1(%rdi), %rax; ret\n"
	".popsection");
