#include "daemon/worker/arch/instructions.h"

#include <assert.h>

#include "daemon/worker/arch/x86_64/body.h"

#define BREAKPOINT 0xcc

static_assert(INSN_MAX_BYTES <= INSTRUCTION_MAX_BYTES, "callers read enough for any instruction");

bool instruction_may_be_probed(struct elf_file *file, uint64_t address)
{
	struct insn_detail detail;

	return insn_read(file, address, &detail) && detail.insn.probing != PROBING_REFUSED;
}

bool instruction_jumps_to_plt(struct elf_file *file, uint64_t address, uint64_t *slot)
{
	struct insn_detail detail;

	return insn_read(file, address, &detail) && detail.insn.flow == FLOW_JUMP &&
	       plt_entry_slot(file, detail.insn.target, slot);
}

bool instruction_is_patched(struct bytes stored, struct bytes loaded)
{
	struct insn insn;

	if (!insn_decode(stored, 0, &insn) || loaded.size < insn.length)
		return false;
	/* A breakpoint is another probe's, which the kernel shares with ours. */
	size_t skip = loaded.data[0] == BREAKPOINT ? 1 : 0;

	return memcmp(stored.data + skip, loaded.data + skip, insn.length - skip) != 0;
}

void instruction_starts(struct elf_file *file, struct extent function, addresses *starts)
{
	_cleanup_(body_free) struct body body = {};

	if (body_load(file, function, &body) < 0 || !body.is_whole)
		return;
	VEC_FOREACH(insn, &body.insns)
		vec_push(starts, insn->address);
}
