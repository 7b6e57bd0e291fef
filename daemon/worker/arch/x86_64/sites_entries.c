#include "daemon/worker/arch/sites_entries.h"

#include "bpf/abi/records.h"
#include "daemon/worker/arch/x86_64/jumps.h"
#include "daemon/worker/elf/code.h"

static bool sets_frame_pointer(const struct insn_detail *detail)
{
	return detail->decoded.mnemonic == ZYDIS_MNEMONIC_MOV && detail->decoded.operand_width == 64 &&
	       operand_register(&detail->operands[0]) == ZYDIS_REGISTER_RBP &&
	       operand_register(&detail->operands[1]) == ZYDIS_REGISTER_RSP;
}

/* The first emulated instruction from `insn` on, if it still sees the call. `pushed` is the register that has been
 * pushed, if one has. */
static const struct insn *next_emulated(const struct body *body, const struct insn *insn, unsigned argument_mask,
					ZydisRegister pushed)
{
	struct insn_detail detail;

	for (; insn < body->insns.items + body->insns.count; insn++) {
		if (insn->probing == PROBING_EMULATED)
			return insn;
		body_detail(body, insn, &detail);
		if (insn->flow != FLOW_NEXT || (insn_changes_call_state(&detail, argument_mask) &&
						!(pushed == ZYDIS_REGISTER_RBP && sets_frame_pointer(&detail))))
			break;
	}
	return NULL;
}

/* Adds a site for the path that goes from `passed` to `first`. */
static bool add_site(const struct body *body, const struct insn *passed, const struct insn *first,
		     unsigned argument_mask, struct entry_sites *sites)
{
	struct insn_detail detail;

	body_detail(body, passed, &detail);
	bool pushes = detail.decoded.mnemonic == ZYDIS_MNEMONIC_PUSH;
	const struct insn *site = next_emulated(body, first, argument_mask,
						pushes ? operand_register(&detail.operands[0]) : ZYDIS_REGISTER_NONE);

	bool is_target = first != passed + 1;
	uint64_t except = is_target ? first->address : 0;

	if (site && other_jumps_may_land_in(body, (struct extent){first->address, site->address + 1}, except))
		site = NULL;
	/* A `ret` has the probe that ends the call, and that one might fire first. */
	if (!site && is_target && first->probing == PROBING_STEPPED && first->flow == FLOW_NEXT &&
	    !other_jumps_may_land_in(body, (struct extent){first->address, first->address + 1}, except))
		site = first;
	if (!site)
		return false;
	sites->at[sites->count++] = (struct entry_site){
		.site = {.address = site->address, .emulated = site->probing == PROBING_EMULATED},
		.after_push = pushes,
	};
	return true;
}

static bool add_rejoins(const struct body *body, const struct insn *jump, struct entry_sites *sites)
{
	struct insn_detail detail;

	VEC_FOREACH(insn, &body->insns) {
		if (insn == jump || insn->target != jump->target)
			continue;
		struct reentry rejoin = {.site = {.address = insn->address, .emulated = true}, .is_conditional = true};

		body_detail(body, insn, &detail);
		if (sites->rejoin_count == ARRAY_SIZE(sites->rejoins) || !body->is_whole || insn->flow != FLOW_BRANCH ||
		    insn->probing != PROBING_EMULATED || !insn_condition(&detail, &rejoin.condition))
			return false;
		sites->rejoins[sites->rejoin_count++] = rejoin;
	}
	return true;
}

static bool add_site_at_target(const struct body *body, const struct insn *jump, unsigned argument_mask,
			       struct entry_sites *sites)
{
	const struct insn *target = body_insn_at(body, jump->target);

	if (!target || target <= jump + 1 || (sites->count && target->address <= sites->at[0].site.address))
		return false;
	const struct insn *before = target - 1;

	while (before->is_nop)
		before--;
	return !body_falls_through(body, before) &&
	       !jumps_may_land_in(body, (struct extent){insn_end(before), target->address}) &&
	       add_rejoins(body, jump, sites) && add_site(body, jump, target, argument_mask, sites);
}

/* BPF takes a direct call to anywhere in the CALLEE_SITE_REACH bytes up to the site for one of the callee. */
static bool add_site_in_callee(struct elf_file *file, const struct insn *jump, unsigned argument_mask,
			       struct entry_sites *sites)
{
	_cleanup_(body_free) struct body body = {0};
	struct elf_function callee, nearest;
	struct site site;

	if (!elf_file_function_at(file, jump->target, &callee) || callee.start != jump->target ||
	    site_choose(file, (struct extent){callee.start, callee.end}, argument_mask, &site) < 0 || !site.emulated ||
	    site.address == callee.start || site.address - callee.start >= CALLEE_SITE_REACH)
		return false;
	if (!elf_file_function_from(file, site.address - CALLEE_SITE_REACH + 1, &nearest) ||
	    nearest.start != callee.start || body_load(file, (struct extent){callee.start, callee.end}, &body) < 0 ||
	    !is_only_called_but_for(&body, jump))
		return false;
	sites->at[sites->count++] = (struct entry_site){.site = site};
	sites->callee = callee.start;
	return true;
}

bool sites_move_on(struct elf_file *file, struct extent function, unsigned argument_mask, struct site site,
		   struct entry_sites *sites)
{
	_cleanup_(body_free) struct body body = {0};
	struct entry_sites found = {0};

	if (!site.emulated || body_load(file, function, &body) < 0)
		return false;
	body_refuse_restartable(&body);
	const struct insn *passed = body_insn_at(&body, site.address);

	if (!passed || passed->flow == FLOW_CALL)
		return false;
	if (passed->flow != FLOW_JUMP && !add_site(&body, passed, passed + 1, argument_mask, &found))
		return false;
	if (passed->flow == FLOW_JUMP && !extent_holds(body.extent, passed->target)) {
		if (!add_site_in_callee(file, passed, argument_mask, &found))
			return false;
	} else if (passed->flow != FLOW_NEXT && !add_site_at_target(&body, passed, argument_mask, &found)) {
		return false;
	}
	*sites = found;
	return true;
}
