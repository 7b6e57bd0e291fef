#include "daemon/worker/arch/sites_memory.h"

#include "daemon/worker/arch/x86_64/reach.h"
#include "daemon/worker/elf/code.h"
#include "daemon/worker/elf/match.h"
#include "daemon/worker/elf/unwind.h"

/* An instruction among its neighbours. */
struct place {
	const struct reach *reach;
	const struct part *part;
	const struct insn *insn;
	struct insn_detail detail;
};

static bool is_access(const struct insn_detail *detail, const ZydisDecodedOperand *operand)
{
	ZydisInstructionCategory category = detail->decoded.meta.category;

	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || !operand->actions || detail->insn.is_nop ||
	    (operand->mem.type != ZYDIS_MEMOP_TYPE_MEM && operand->mem.type != ZYDIS_MEMOP_TYPE_VSIB))
		return false;
	if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN && operand->mem.segment == ZYDIS_REGISTER_SS)
		return false;
	return category != ZYDIS_CATEGORY_PREFETCH && category != ZYDIS_CATEGORY_PREFETCHWT1 &&
	       category != ZYDIS_CATEGORY_CLFLUSHOPT && category != ZYDIS_CATEGORY_CLWB &&
	       detail->decoded.mnemonic != ZYDIS_MNEMONIC_CLFLUSH;
}

static bool is_repeated(const struct insn_detail *detail)
{
	return detail->decoded.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
}

/* Adds what the instruction does with this operand. */
static void describe(const struct insn_detail *detail, const ZydisDecodedOperand *operand, struct access *access)
{
	access->address = detail->insn.address;
	access->opcode = ZydisMnemonicGetString(detail->decoded.mnemonic);
	access->size = operand->size / 8;
	access->reads |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
	access->writes |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
	access->is_atomic = detail->insn.has_lock || detail->decoded.mnemonic == ZYDIS_MNEMONIC_XCHG;
}

static unsigned char register_number(ZydisRegister reg)
{
	ZydisRegister whole = register_whole(reg);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? whole - ZYDIS_REGISTER_RAX
									  : CPU_NO_REGISTER;
}

static bool make_recipe(const struct insn_detail *detail, const ZydisDecodedOperand *operand,
			struct address_recipe *recipe)
{
	ZydisRegister segment = operand->mem.segment;

	*recipe = (struct address_recipe){
		.displacement = operand->mem.disp.value,
		.base = register_number(operand->mem.base),
		.index = register_number(operand->mem.index),
		.scale = operand->mem.scale,
		.origin = segment == ZYDIS_REGISTER_FS   ? ORIGIN_THREAD_POINTER
			  : segment == ZYDIS_REGISTER_GS ? ORIGIN_SECOND_THREAD_POINTER
							 : ORIGIN_ZERO,
		.is_32bit = detail->decoded.address_width == 32,
	};
	if (operand->mem.base == ZYDIS_REGISTER_RIP && recipe->origin == ORIGIN_ZERO) {
		recipe->origin = ORIGIN_IMAGE;
		recipe->displacement = insn_end(&detail->insn) + operand->mem.disp.value;
		return true;
	}
	return operand->mem.base != ZYDIS_REGISTER_RIP && operand->mem.base != ZYDIS_REGISTER_EIP &&
	       operand->mem.type == ZYDIS_MEMOP_TYPE_MEM && detail->decoded.mnemonic != ZYDIS_MNEMONIC_XLAT;
}

static bool spoils_recipe(const struct insn_detail *detail, const struct address_recipe *recipe)
{
	return (recipe->base != CPU_NO_REGISTER && insn_writes_register(detail, ZYDIS_REGISTER_RAX + recipe->base)) ||
	       (recipe->index != CPU_NO_REGISTER && insn_writes_register(detail, ZYDIS_REGISTER_RAX + recipe->index));
}

static bool is_target(const struct place *place, const struct insn *insn)
{
	return place->part->has_unknown_jump || reach_has_target(place->reach, insn->address) ||
	       (insn->has_lock && reach_has_target(place->reach, insn->address + 1));
}

static struct site site_at(const struct insn *insn)
{
	return insn->probing == PROBING_REFUSED ? (struct site){0}
						: (struct site){insn->address, insn->probing == PROBING_EMULATED};
}

/* Whether a probe may look past a neighbour that cannot have one: it takes no time and touches no memory. */
static bool is_passable(const struct insn_detail *detail)
{
	ZydisMnemonic mnemonic = detail->decoded.mnemonic;

	if (detail->insn.probing != PROBING_REFUSED)
		return false;
	return detail->insn.is_nop || mnemonic == ZYDIS_MNEMONIC_LEA ||
	       (mnemonic == ZYDIS_MNEMONIC_MOV && detail->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		detail->operands[1].type != ZYDIS_OPERAND_TYPE_MEMORY);
}

static struct site site_before(const struct place *place, const struct address_recipe *recipe)
{
	const struct body *body = &place->part->body;
	const struct insn *insn = place->insn;
	struct insn_detail previous;

	if (insn->probing != PROBING_REFUSED)
		return site_at(insn);
	do {
		if (insn == body->insns.items || insn[-1].flow != FLOW_NEXT ||
		    !place->part->reached[insn - 1 - body->insns.items] || is_target(place, insn))
			return (struct site){0};
		body_detail(body, --insn, &previous);
		if (spoils_recipe(&previous, recipe))
			return (struct site){0};
	} while (is_passable(&previous));
	return site_at(insn);
}

static void choose_site_after(const struct place *place, struct access *access)
{
	const struct body *body = &place->part->body;
	struct insn_detail detail = place->detail;

	access->recipe_holds_after = true;
	for (const struct insn *next = place->insn + 1; next < body->insns.items + body->insns.count; next++) {
		access->recipe_holds_after &= !spoils_recipe(&detail, &access->recipe);
		access->after_is_shared |= is_target(place, next);
		access->after = site_at(next);
		body_detail(body, next, &detail);
		if (!is_passable(&detail))
			break;
	}
}

/* Returns why there is no way to probe it, or NULL. */
static const char *choose_sites(const struct place *place, struct access *access)
{
	if (is_repeated(&place->detail))
		return "a repeated string instruction has no fixed size";
	access->before = site_before(place, &access->recipe);
	if (place->insn->flow == FLOW_NEXT)
		choose_site_after(place, access);
	if (access->before.address || (access->after.address && !access->after_is_shared && access->recipe_holds_after))
		return NULL;
	return "the instruction cannot be probed, and neither neighbour can stand in for it";
}

static void plan_access(const struct place *place, const ZydisDecodedOperand *operand, struct accesses *accesses)
{
	struct access access = {0};

	describe(&place->detail, operand, &access);
	unsigned rule = unwind_table_find(elf_file_unwind_table(place->reach->file), access.address);
	bool has_frame_pointer = UNWIND_KIND(rule) == UNWIND_FP || UNWIND_KIND(rule) == UNWIND_REALIGNED;
	const char *reason = make_recipe(&place->detail, operand, &access.recipe)
				     ? choose_sites(place, &access)
				     : "its address is not a sum of general registers";

	access.is_stack = access.recipe.base == CPU_RSP || (access.recipe.base == CPU_RBP && has_frame_pointer);
	if (reason)
		vec_push(&accesses->unprobed,
			 (struct unprobed_access){access.address, access.opcode, reason, access.is_stack});
	else
		vec_push(&accesses->probed, access);
}

static void plan_part(const struct reach *reach, const struct part *part, struct accesses *accesses)
{
	struct place place = {.reach = reach, .part = part};

	for (size_t i = 0; i < part->body.insns.count; i++) {
		if (!part->reached[i])
			continue;
		place.insn = &part->body.insns.items[i];
		body_detail(&part->body, place.insn, &place.detail);
		for (unsigned o = 0; o < place.detail.decoded.operand_count; o++)
			if (is_access(&place.detail, &place.detail.operands[o]))
				plan_access(&place, &place.detail.operands[o], accesses);
	}
}

/* What the function tail-calls has a cold part too, under another name. */
static bool is_cold_part_of(struct elf_file *file, uint64_t part, uint64_t function)
{
	struct elf_symbol cold, alias;

	if (!elf_file_symbol_at(file, part, &cold) || !elf_name_is_cold(cold.name))
		return false;
	for (size_t i = elf_file_symbol_index(file, function);
	     elf_file_symbol(file, i, &alias) && alias.address == function; i++)
		if (starts_with(cold.name, alias.name) && starts_with(cold.name + strlen(alias.name), ".cold"))
			return true;
	return false;
}

int accesses_find(struct elf_file *file, struct extent function, struct accesses *accesses)
{
	_cleanup_(reach_free) struct reach reach = {0};
	int r = reach_find(file, function, &reach);

	if (r < 0)
		return r;
	VEC_FOREACH(part, &reach.parts)
		if (part == reach.parts.items || is_cold_part_of(file, part->body.extent.start, function.start))
			plan_part(&reach, part, accesses);
	return 0;
}

void accesses_free(struct accesses *accesses)
{
	vec_free(&accesses->probed);
	vec_free(&accesses->unprobed);
}

static void describe_all(const struct insn_detail *detail, struct access *access)
{
	for (unsigned o = 0; o < detail->decoded.operand_count; o++)
		if (is_access(detail, &detail->operands[o]))
			describe(detail, &detail->operands[o], access);
}

void access_before(struct elf_file *file, uint64_t stop, struct access *access)
{
	_cleanup_(body_free) struct body body = {0};
	struct access found = {0};
	struct elf_function function;
	struct insn_detail detail;

	if (!elf_file_function_at(file, stop, &function) ||
	    body_load(file, (struct extent){function.start, function.end}, &body) < 0)
		return;
	const struct insn *next = body_insn_at(&body, stop);

	if (next && next != body.insns.items && next[-1].flow == FLOW_NEXT) {
		body_detail(&body, next - 1, &detail);
		describe_all(&detail, &found);
	}
	/* A string instruction is stopped between two repetitions. */
	if (!found.opcode && insn_read(file, stop, &detail) && is_repeated(&detail))
		describe_all(&detail, &found);
	if (found.opcode)
		*access = found;
}
