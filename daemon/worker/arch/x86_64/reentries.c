#include "daemon/worker/arch/reentries.h"

#include "daemon/worker/arch/x86_64/reach.h"
#include "daemon/worker/elf/code.h"

static bool leads_to(struct elf_file *file, const struct insn *insn, uint64_t entry)
{
	struct elf_function bound;
	uint64_t slot;

	if (insn->flow != FLOW_JUMP && insn->flow != FLOW_BRANCH && insn->flow != FLOW_JUMP_INDIRECT)
		return false;
	if (insn->target == entry)
		return true;
	/* Without a PLT, the jump itself has the form of a PLT entry. */
	return plt_entry_slot(file, insn->flow == FLOW_JUMP_INDIRECT ? insn->address : insn->target, &slot) &&
	       elf_file_slot_function(file, slot, &bound) && bound.start == entry;
}

static bool add_reentry(const struct body *body, const struct insn *jump, reentry_list *list)
{
	struct reentry reentry = {
		.site = {.address = jump->address, .emulated = jump->probing == PROBING_EMULATED},
		.is_conditional = jump->flow == FLOW_BRANCH,
	};
	struct insn_detail detail;

	if (jump->probing == PROBING_REFUSED)
		return false;
	body_detail(body, jump, &detail);
	if (reentry.is_conditional && !insn_condition(&detail, &reentry.condition))
		return false;
	vec_push(list, reentry);
	return true;
}

bool reentries_find(struct elf_file *file, struct extent code, uint64_t entry, reentry_list *list)
{
	_cleanup_(reach_free) struct reach reach = {0};
	bool complete = true;

	if (reach_find(file, code, &reach) < 0)
		return true;
	VEC_FOREACH(part, &reach.parts)
		VEC_FOREACH(insn, &part->body.insns)
			if (part->reached[insn - part->body.insns.items] && leads_to(file, insn, entry))
				complete &= add_reentry(&part->body, insn, list);
	return complete;
}
