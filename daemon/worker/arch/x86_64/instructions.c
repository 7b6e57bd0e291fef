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

bool instruction_returns_from_signal(struct elf_file *file, uint64_t address)
{
	/* mov $15 (rt_sigreturn) to %rax or %eax, and syscall */
	static const uint8_t wide[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
	static const uint8_t narrow[] = {0xb8, 0x0f, 0, 0, 0, 0x0f, 0x05};
	uint8_t code[sizeof(wide)];

	if (!elf_file_layout(file)->is_64bit || !elf_file_read(file, address, code, sizeof(code)))
		return false;
	return memcmp(code, wide, sizeof(wide)) == 0 || memcmp(code, narrow, sizeof(narrow)) == 0;
}

bool instruction_before_calls_import(struct elf_file *file, uint64_t address, uint64_t *slot)
{
	uint8_t code[6];
	int32_t distance;

	if (!elf_file_layout(file)->is_64bit || !elf_file_read(file, address - sizeof(code), code, sizeof(code)))
		return false;
	memcpy(&distance, code + sizeof(code) - sizeof(distance), sizeof(distance));
	/* call *distance(%rip), as with -fno-plt */
	if (code[0] == 0xff && code[1] == 0x15) {
		*slot = address + distance;
		return true;
	}
	return code[1] == 0xe8 && plt_entry_slot(file, address + distance, slot);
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

static bool decode_at(struct bytes code, uint64_t address, size_t offset, struct insn *insn)
{
	return insn_decode((struct bytes){code.data + offset, code.size - offset}, address + offset, insn);
}

void instruction_jumps(struct bytes code, uint64_t address, jump_list *jumps)
{
	struct insn insn;

	for (size_t at = 0; decode_at(code, address, at, &insn); at += insn.length)
		if (insn.flow == FLOW_BRANCH || insn.flow == FLOW_JUMP)
			vec_push(jumps, (struct jump){.address = insn.address, .target = insn.target});
}

uint64_t instruction_first_call(struct bytes code, uint64_t address)
{
	struct insn insn;

	for (size_t at = 0; decode_at(code, address, at, &insn); at += insn.length)
		if (insn.flow != FLOW_NEXT)
			return insn.flow == FLOW_CALL ? insn_end(&insn) : 0;
	return 0;
}

void instruction_starts(struct elf_file *file, struct extent function, addresses *starts)
{
	_cleanup_(body_free) struct body body = {};

	if (body_load(file, function, &body) < 0 || !body.is_whole)
		return;
	VEC_FOREACH(insn, &body.insns)
		vec_push(starts, insn->address);
}
