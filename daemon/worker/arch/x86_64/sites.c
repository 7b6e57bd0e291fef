/* The entry probe's place. A moved site is only faster, so any doubt sends the probe back to the entry. */
#include "daemon/worker/arch/x86_64/body.h"
#include "daemon/worker/arch/x86_64/far_jumps.h"
#include "daemon/worker/arch/x86_64/jumps.h"
#include "daemon/worker/elf/code.h"

/* The first instruction that is probed in that way and still sees the call as it was made. */
static const struct insn *first_intact(const struct body *body, unsigned argument_mask, enum probing probing)
{
	struct insn_detail detail;

	for (size_t i = 0; i < body->insns.count; i++) {
		const struct insn *insn = &body->insns.items[i];

		if (insn->address - body->extent.start > ELF_ENTRY_BLOCK_BYTES)
			break;
		if (insn->probing == probing)
			return insn;
		body_detail(body, insn, &detail);
		if (insn->flow != FLOW_NEXT || insn_changes_call_state(&detail, argument_mask))
			break;
	}
	return NULL;
}

/* Nothing but the entry leads to the site: no branch lands after the one and up to the other. */
static bool runs_once_per_call(const struct body *body, const struct insn *site)
{
	struct extent range = {body->extent.start + 1, site->address + 1};
	struct elf_function around;
	struct elf_symbol symbol;

	if (site->address == body->extent.start)
		return true;
	if (elf_file_function_at(body->file, body->extent.start, &around) && around.start != body->extent.start)
		return false;
	for (size_t i = elf_file_symbol_index(body->file, range.start);
	     elf_file_symbol(body->file, i, &symbol) && symbol.address < range.end; i++)
		if (symbol.is_function)
			return false;
	return !jumps_may_land_in(body, range);
}

static int use_entry(struct elf_file *file, uint64_t entry, struct site *site)
{
	struct insn_detail detail;

	if (!insn_read(file, entry, &detail))
		return -ENOEXEC;
	if (detail.insn.probing == PROBING_REFUSED)
		return -EOPNOTSUPP;
	*site = (struct site){entry, detail.insn.probing == PROBING_EMULATED};
	return 0;
}

int site_choose(struct elf_file *file, struct extent function, unsigned argument_mask, struct site *site)
{
	_cleanup_(body_free) struct body body = {0};
	struct site entry = {0};
	int r = use_entry(file, function.start, &entry);

	if (!entry.emulated && body_load(file, function, &body) == 0)
		for (enum probing probing = PROBING_EMULATED; probing < PROBING_REFUSED; probing++) {
			const struct insn *insn = first_intact(&body, argument_mask, probing);

			if (insn && runs_once_per_call(&body, insn)) {
				*site = (struct site){insn->address, probing == PROBING_EMULATED};
				return 0;
			}
		}
	if (r == 0)
		*site = entry;
	return r;
}

bool site_move_aside(struct elf_file *file, struct extent function, unsigned argument_mask, struct site *site,
		     bool *after_push)
{
	_cleanup_(body_free) struct body body = {0};
	struct insn_detail passed;
	bool pushed = false;

	if (site->address != function.start)
		return use_entry(file, function.start, site) == 0;
	if (body_load(file, function, &body) < 0)
		return false;
	for (size_t i = 1; i < body.insns.count; i++) {
		const struct insn *insn = &body.insns.items[i];

		body_detail(&body, insn - 1, &passed);
		bool pushes =
			!pushed && passed.decoded.mnemonic == ZYDIS_MNEMONIC_PUSH && passed.decoded.operand_width == 64;

		if (passed.insn.flow != FLOW_NEXT || (!pushes && insn_changes_call_state(&passed, argument_mask)) ||
		    insn->address - function.start > ELF_ENTRY_BLOCK_BYTES)
			return false;
		pushed |= pushes;
		if (insn->probing == PROBING_REFUSED)
			continue;
		/* A `ret` has the probe that ends the call, and that one might fire first. */
		if (insn->flow == FLOW_RETURN || !runs_once_per_call(&body, insn))
			return false;
		*site = (struct site){insn->address, insn->probing == PROBING_EMULATED};
		*after_push = pushed;
		return true;
	}
	return false;
}
