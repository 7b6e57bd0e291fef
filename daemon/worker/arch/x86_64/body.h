/* A function's code, decoded from its first byte on. */
#pragma once

#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/arch/x86_64/insn.h"

#define BODY_MAX_BYTES (4 * MIB)

struct body {
	struct elf_file *file;
	struct extent extent;
	uint8_t *code;
	VEC(struct insn) insns; /* up to the end, or to the first bytes that are no instruction */
	bool is_whole;          /* they reach the end */
	bool has_handlers;
};

/* An extent without a size is looked up. Fails with -ENOEXEC if it is not x86-64 code, -E2BIG past the limit. */
int body_load(struct elf_file *file, struct extent extent, struct body *body);
void body_free(struct body *body);

/* The instruction that starts at the address, or NULL. */
const struct insn *body_insn_at(const struct body *body, uint64_t address);
/* The same, but a branch may also skip a lock prefix, as older glibc does while there is one thread. */
const struct insn *body_insn_entered_at(const struct body *body, uint64_t address);
void body_detail(const struct body *body, const struct insn *insn, struct insn_detail *detail);
/* Whether the next instruction can run after it. A call does not return to code that has another frame. */
bool body_falls_through(const struct body *body, const struct insn *insn);
/* Marks the instructions of its restartable sequences as ones that cannot be probed. */
void body_refuse_restartable(struct body *body);

enum indirect_jump {
	JUMP_BY_TABLE,   /* a switch */
	JUMP_BY_POINTER, /* a tail call */
	JUMP_UNKNOWN,    /* either */
};

/* Tells what an indirect jump is, and appends the targets of a switch. */
enum indirect_jump body_jump_targets(const struct body *body, const struct insn *jump, addresses *targets);

/* One instruction anywhere in a file. */
bool insn_read(struct elf_file *file, uint64_t address, struct insn_detail *detail);
/* Whether the code at the address is a PLT entry, which only jumps through a slot of the GOT. */
bool plt_entry_slot(struct elf_file *file, uint64_t address, uint64_t *slot);
