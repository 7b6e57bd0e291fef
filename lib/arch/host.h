/* The processor that this build runs on. The Makefile's ARCH chooses the folder that defines it. */
#pragma once

#include "lib/base/base.h"
#include "proto/processors.h"

struct host_processor {
	enum processor id;
	const char *name; /* as `uname -m` prints it */
	uint16_t elf_machine;
	uint8_t instruction_alignment_bytes;
	/* The types of the dynamic relocations that fill a pointer: with an address in the same file, with the target
	 * of a PLT entry, and with a symbol's address. */
	uint32_t relative_relocation, plt_relocation, symbol_relocation;
};

extern const struct host_processor host_processor;

static inline struct syscall_abi host_syscall_abi(bool compat)
{
	return (struct syscall_abi){.processor = host_processor.id, .compat = compat};
}
