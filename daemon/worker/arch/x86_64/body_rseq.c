/* Restartable sequences. The kernel restarts one if the thread is interrupted at an address inside it. A single-stepped
 * instruction runs at another address, so a thread that is preempted there goes on with stale per-CPU data. */
#include "daemon/worker/arch/x86_64/body.h"
#include "daemon/worker/elf/code.h"

/* In bytes: an opcode, and 32 bits. */
#define SHORTEST_WITH_ADDRESS 5

/* struct rseq_cs, which linux/rseq.h has spelled in more than one way. */
struct descriptor {
	uint32_t version, flags;
	uint64_t start, length, abort;
};

/* The address that an instruction puts in a register or in memory, or 0. */
static uint64_t address_taken(const struct insn_detail *detail)
{
	uint64_t address = 0;

	if (detail->decoded.mnemonic == ZYDIS_MNEMONIC_LEA)
		insn_fixed_address(detail, 1, &address);
	else if (detail->decoded.mnemonic == ZYDIS_MNEMONIC_MOV &&
		 detail->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		address = detail->operands[1].imm.value.u;
	return address;
}

static bool read_sequence(const struct body *body, uint64_t address, struct extent *sequence)
{
	struct descriptor descriptor;

	if (!address || address % sizeof(descriptor) != 0 ||
	    !elf_file_read(body->file, address, &descriptor, sizeof(descriptor)) || descriptor.version != 0 ||
	    descriptor.length == 0 || descriptor.length > body->extent.end - body->extent.start)
		return false;
	if (!elf_file_pointer(body->file, address + offsetof(struct descriptor, start), &descriptor.start))
		return false;
	*sequence = (struct extent){.start = descriptor.start, .end = descriptor.start + descriptor.length};
	return extent_holds(body->extent, sequence->start);
}

void body_refuse_restartable(struct body *body)
{
	struct insn_detail detail;
	struct extent sequence;

	/* Code must hand the kernel a sequence's descriptor before it enters it. That finds them in any section. */
	VEC_FOREACH(taker, &body->insns) {
		if (taker->length < SHORTEST_WITH_ADDRESS)
			continue;
		body_detail(body, taker, &detail);
		if (!read_sequence(body, address_taken(&detail), &sequence))
			continue;
		VEC_FOREACH(insn, &body->insns)
			if (extent_holds(sequence, insn->address))
				insn->probing = PROBING_REFUSED;
	}
}
