/* The parts of a USDT probe that are written in the processor's assembly language. */
#pragma once

#include "bpf/abi/recipe.h"
#include "lib/elf/elf.h"

/* One argument as the assembler wrote it: "SIZE@OPERAND". `file` resolves symbols, and may be NULL. */
struct usdt_argument usdt_parse_argument(struct elf_file *file, const char *text);
/* Whether the file has the nop that marks a probe at that address. */
bool usdt_is_nop(const struct elf_file *file, uint64_t address);
