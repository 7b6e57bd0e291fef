#include "daemon/worker/arch/x86_64/body.h"

#include "daemon/worker/elf/code.h"
#include "daemon/worker/elf/unwind.h"

static struct bytes code_from(const struct body *body, uint64_t address)
{
	return (struct bytes){body->code + (address - body->extent.start), body->extent.end - address};
}

int body_load(struct elf_file *file, struct extent extent, struct body *body)
{
	struct elf_function known = {0};
	uint64_t at = extent.start, offset;
	struct insn insn;

	*body = (struct body){.file = file};
	if (!elf_file_layout(file)->is_64bit || !elf_file_code_offset(file, extent.start, &offset))
		return -ENOEXEC;
	elf_file_function_at(file, extent.start, &known);
	if (extent.end <= extent.start)
		extent.end = known.end;
	if (extent.end <= extent.start)
		return -ENOEXEC;
	if (extent.end - extent.start > BODY_MAX_BYTES)
		return -E2BIG;
	body->extent = extent;
	body->has_handlers = known.has_handlers;
	body->code = xcalloc(extent.end - extent.start, 1);
	if (!elf_file_read(file, extent.start, body->code, extent.end - extent.start))
		return -ENOEXEC;
	for (; at < extent.end && insn_decode(code_from(body, at), at, &insn); at += insn.length)
		vec_push(&body->insns, insn);
	body->is_whole = at == extent.end;
	return body->insns.count ? 0 : -ENOEXEC;
}

void body_free(struct body *body)
{
	free(TAKE_PTR(body->code));
	vec_free(&body->insns);
}

static int compare_address(const void *address, const void *insn)
{
	return COMPARE(*(const uint64_t *)address, ((const struct insn *)insn)->address);
}

const struct insn *body_insn_at(const struct body *body, uint64_t address)
{
	return bsearch(&address, body->insns.items, body->insns.count, sizeof(struct insn), compare_address);
}

const struct insn *body_insn_entered_at(const struct body *body, uint64_t address)
{
	const struct insn *insn = body_insn_at(body, address);

	if (insn)
		return insn;
	insn = body_insn_at(body, address - 1);
	return insn && insn->has_lock ? insn : NULL;
}

void body_detail(const struct body *body, const struct insn *insn, struct insn_detail *detail)
{
	if (!insn_decode_detail(code_from(body, insn->address), insn->address, detail))
		*detail = (struct insn_detail){.insn = *insn};
}

bool body_falls_through(const struct body *body, const struct insn *insn)
{
	const struct insn *next = insn, *last = &body->insns.items[body->insns.count - 1];

	if (insn->flow != FLOW_CALL)
		return insn->flow == FLOW_NEXT || insn->flow == FLOW_BRANCH;
	while (next != last && (next == insn || next->is_nop))
		next++;
	unsigned before = unwind_table_find(elf_file_unwind_table(body->file), insn->address);
	unsigned after = unwind_table_find(elf_file_unwind_table(body->file), next->address);

	if (UNWIND_KIND(after) != UNWIND_SP || (UNWIND_KIND(before) != UNWIND_SP && UNWIND_KIND(before) != UNWIND_FP))
		return true;
	return UNWIND_KIND(before) == UNWIND_SP && UNWIND_OFFSET(before) == UNWIND_OFFSET(after);
}

bool insn_read(struct elf_file *file, uint64_t address, struct insn_detail *detail)
{
	uint8_t code[INSN_MAX_BYTES];
	size_t size = sizeof(code);
	uint64_t offset;

	if (!elf_file_layout(file)->is_64bit || !elf_file_code_offset(file, address, &offset))
		return false;
	while (size && !elf_file_read(file, address, code, size))
		size--;
	return insn_decode_detail((struct bytes){code, size}, address, detail);
}

bool plt_entry_slot(struct elf_file *file, uint64_t address, uint64_t *slot)
{
	struct insn_detail detail;

	if (!insn_read(file, address, &detail))
		return false;
	if (detail.decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64 && !insn_read(file, insn_end(&detail.insn), &detail))
		return false;
	return detail.insn.flow == FLOW_JUMP_INDIRECT && insn_fixed_address(&detail, 0, slot);
}
