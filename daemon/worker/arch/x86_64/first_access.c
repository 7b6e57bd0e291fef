/* For x86-64. */
#include "daemon/worker/arch/first_access.h"

#include "daemon/worker/arch/x86_64/body.h"

#define BYTES_TO_LOOK_AT 60

bool first_access_through_argument(struct elf_file *elf, uint64_t function, int64_t *offset)
{
	struct insn_detail detail;

	for (uint64_t at = function; at < function + BYTES_TO_LOOK_AT && insn_read(elf, at, &detail);
	     at = insn_end(&detail.insn)) {
		for (unsigned i = 0; i < detail.decoded.operand_count; i++) {
			const ZydisDecodedOperand *operand = &detail.operands[i];

			if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RDI) {
				*offset = operand->mem.disp.value;
				return true;
			}
		}
		if (insn_writes_register(&detail, ZYDIS_REGISTER_RDI))
			break;
	}
	return false;
}
