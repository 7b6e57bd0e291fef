#include "lib/arch/host.h"

#include <elf.h>

const struct host_processor host_processor = {
	.id = PROCESSOR_X86_64,
	.name = "x86_64",
	.elf_machine = EM_X86_64,
	.instruction_alignment_bytes = 1,
	.relative_relocation = R_X86_64_RELATIVE,
	.plt_relocation = R_X86_64_JUMP_SLOT,
	.symbol_relocation = R_X86_64_GLOB_DAT,
};
