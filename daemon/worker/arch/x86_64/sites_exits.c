/* A function's ways out. */
#include "daemon/worker/arch/x86_64/reach.h"
#include "daemon/worker/elf/match.h"
#include "daemon/worker/elf/unwind.h"

/* Parts may overlap. */
static void sort_returns(struct exits *exits)
{
	size_t kept = 0;

	vec_sort(&exits->returns, compare_addresses);
	VEC_FOREACH(address, &exits->returns)
		if (!kept || exits->returns.items[kept - 1] != *address)
			exits->returns.items[kept++] = *address;
	exits->returns.count = kept;
}

/* An indirect jump that is no switch is a tail call if the frame is gone. */
static bool is_escape(const struct body *body, const struct insn *insn)
{
	addresses targets = {0};
	uint64_t slot;

	if (insn->flow == FLOW_JUMP)
		return !extent_holds(body->extent, insn->target) && plt_entry_slot(body->file, insn->target, &slot);
	if (insn->flow != FLOW_JUMP_INDIRECT)
		return false;
	enum indirect_jump kind = body_jump_targets(body, insn, &targets);
	unsigned rule = unwind_table_find(elf_file_unwind_table(body->file), insn->address);

	vec_free(&targets);
	if (UNWIND_KIND(rule) == UNWIND_NONE)
		return kind == JUMP_BY_POINTER;
	return kind != JUMP_BY_TABLE && UNWIND_KIND(rule) == UNWIND_SP && UNWIND_OFFSET(rule) == 8;
}

static bool is_cold(const struct body *body)
{
	struct elf_symbol symbol;

	return elf_file_symbol_at(body->file, body->extent.start, &symbol) && elf_name_is_cold(symbol.name);
}

static int search_part(const struct part *part, struct extent function, struct exits *exits)
{
	bool is_own = part->body.extent.start == function.start || is_cold(&part->body);

	vec_push(&exits->extents, part_extent(part));
	exits->has_tail_calls |= !is_own;
	VEC_FOREACH(insn, &part->body.insns) {
		if (!part->reached[insn - part->body.insns.items])
			continue;
		exits->loops_to_entry |= is_own && insn->flow != FLOW_CALL && insn->target == function.start;
		if (insn->flow == FLOW_RETURN && insn->probing == PROBING_REFUSED)
			return -EOPNOTSUPP;
		if (insn->flow == FLOW_RETURN)
			vec_push(&exits->returns, insn->address);
		else if (insn->probing == PROBING_REFUSED)
			exits->has_refused_jumps |= is_escape(&part->body, insn);
		else if (is_escape(&part->body, insn))
			vec_push(&exits->jumps, (struct site){insn->address, insn->probing == PROBING_EMULATED});
	}
	return 0;
}

int exits_find(struct elf_file *file, struct extent function, struct exits *exits)
{
	_cleanup_(reach_free) struct reach reach = {0};
	_cleanup_(exits_free) struct exits found = {0};
	int r = reach_find(file, function, &reach);

	if (r < 0)
		return r;
	VEC_FOREACH(part, &reach.parts) {
		r = search_part(part, function, &found);
		if (r < 0)
			return r;
	}
	VEC_FOREACH(slot, &reach.slots)
		vec_push(&found.slots, *slot);
	sort_returns(&found);
	found.escapes = reach.escapes;
	*exits = TAKE(found, (struct exits){0});
	return 0;
}

void exits_free(struct exits *exits)
{
	vec_free(&exits->returns);
	vec_free(&exits->extents);
	vec_free(&exits->jumps);
	vec_free(&exits->slots);
}
