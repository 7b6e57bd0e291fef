#include "daemon/worker/arch/x86_64/jumps.h"

#include "daemon/worker/arch/x86_64/far_jumps.h"
#include "daemon/worker/elf/code.h"

#define SHORT_JUMP_REACH 130
#define FAR_JUMPS_CHECKED 8
#define SWITCHES_CHECKED 256

static bool may_branch_to(const struct body *body, struct extent range)
{
	size_t switches = 0;

	for (size_t i = 0; i < body->insns.count; i++) {
		const struct insn *insn = &body->insns.items[i];
		addresses targets = {0};
		bool may = extent_holds(range, insn->target);

		if (insn->flow == FLOW_JUMP_INDIRECT)
			may = ++switches > SWITCHES_CHECKED || body_jump_targets(body, insn, &targets) == JUMP_UNKNOWN;
		VEC_FOREACH(target, &targets)
			may |= extent_holds(range, *target);
		vec_free(&targets);
		if (may)
			return true;
	}
	return !body->is_whole;
}

/* Bytes that look like a jump to the range are one, unless their function decodes otherwise. */
static bool is_jump_to(struct elf_file *file, uint64_t source, struct extent range, bool if_in_no_function)
{
	_cleanup_(body_free) struct body body = {0};
	struct elf_function function;

	if (!elf_file_function_at(file, source, &function))
		return if_in_no_function;
	if (body_load(file, (struct extent){function.start, function.end}, &body) < 0)
		return true;
	VEC_FOREACH(insn, &body.insns)
		if (extent_holds(range, insn->target))
			return true;
	return !body.is_whole;
}

/* Hand-written functions share code by short jumps to their neighbours. */
static bool neighbour_jumps_to(const struct body *body, struct extent range)
{
	for (uint64_t at = range.start - MIN(range.start, SHORT_JUMP_REACH); at < range.end + SHORT_JUMP_REACH; at++) {
		uint8_t code[2];

		if (extent_holds(body->extent, at) || !elf_file_read(body->file, at, code, sizeof(code)))
			continue;
		if ((code[0] == 0xeb || (code[0] & 0xf0) == 0x70) &&
		    extent_holds(range, at + sizeof(code) + (int8_t)code[1]) &&
		    is_jump_to(body->file, at, range, false))
			return true;
	}
	return false;
}

/* In the entry block, cold parts are found in this way too, however the function gets to them. */
static bool stranger_jumps_to(const struct body *body, struct extent range)
{
	uint64_t sources[FAR_JUMPS_CHECKED];
	size_t count = elf_file_far_jumps(body->file, range.start - 1, range.end - 1, sources, ARRAY_SIZE(sources));

	if (count > ARRAY_SIZE(sources))
		return true;
	for (size_t i = 0; i < count; i++)
		if (is_jump_to(body->file, sources[i], range, true))
			return true;
	return false;
}

static bool cold_part_jumps_to(const struct body *body, struct extent range)
{
	addresses targets = {0};
	struct elf_function part = {0};
	bool may = false;

	VEC_FOREACH(insn, &body->insns) {
		if (insn->flow == FLOW_JUMP_INDIRECT)
			body_jump_targets(body, insn, &targets);
		else if (insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH)
			vec_push(&targets, insn->target);
	}
	VEC_FOREACH(target, &targets) {
		if (may || extent_holds(body->extent, *target) ||
		    extent_holds((struct extent){part.start, part.end}, *target))
			continue;
		may = elf_file_function_at(body->file, *target, &part) && is_jump_to(body->file, *target, range, false);
	}
	vec_free(&targets);
	return may;
}

bool jumps_may_land_in(const struct body *body, struct extent range)
{
	uint64_t block_last = body->extent.start + ELF_ENTRY_BLOCK_BYTES;

	return may_branch_to(body, range) || neighbour_jumps_to(body, range) ||
	       (range.start <= block_last && stranger_jumps_to(body, range)) ||
	       (range.end - 1 > block_last && cold_part_jumps_to(body, range));
}
