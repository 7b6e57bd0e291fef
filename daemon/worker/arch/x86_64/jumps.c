#include "daemon/worker/arch/x86_64/jumps.h"

#include "daemon/worker/arch/x86_64/far_jumps.h"
#include "daemon/worker/elf/code.h"
#include "lib/elf/file.h"

#define SHORT_JUMP_REACH 130
#define FAR_JUMPS_CHECKED 8
#define SWITCHES_CHECKED 256
#define SEARCHED_CODE_BYTES (32 * MIB)

static bool may_branch_to(const struct body *body, struct extent range, uint64_t except)
{
	size_t switches = 0;

	for (size_t i = 0; i < body->insns.count; i++) {
		const struct insn *insn = &body->insns.items[i];
		addresses targets = {0};
		bool may = insn->target != except && extent_holds(range, insn->target);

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
static bool neighbour_jumps_to(const struct body *body, struct extent range, uint64_t except)
{
	uint64_t start = range.start - MIN(range.start, SHORT_JUMP_REACH), end = range.end + SHORT_JUMP_REACH;
	_free_ uint8_t *code = xcalloc(end + 1 - start, 1);

	/* The code may begin or end among them. */
	if (!elf_file_read(body->file, start, code, end + 1 - start))
		for (uint64_t at = start; at <= end; at++)
			if (!elf_file_read(body->file, at, &code[at - start], 1))
				code[at - start] = 0;
	for (uint64_t at = start; at < end; at++) {
		const uint8_t *jump = &code[at - start];

		if (at != except && !extent_holds(body->extent, at) && (jump[0] == 0xeb || (jump[0] & 0xf0) == 0x70) &&
		    extent_holds(range, at + 2 + (int8_t)jump[1]) && is_jump_to(body->file, at, range, false))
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

bool other_jumps_may_land_in(const struct body *body, struct extent range, uint64_t except)
{
	uint64_t block_last = body->extent.start + ELF_ENTRY_BLOCK_BYTES;

	return may_branch_to(body, range, except) || neighbour_jumps_to(body, range, 0) ||
	       (range.start <= block_last && stranger_jumps_to(body, range)) ||
	       (range.end - 1 > block_last && cold_part_jumps_to(body, range));
}

bool jumps_may_land_in(const struct body *body, struct extent range)
{
	return other_jumps_may_land_in(body, range, 0);
}

/* Whether a jump, or an operand that is relative to rip, could have its distance at `field`. */
static bool may_hold_distance(const uint8_t *field)
{
	return field[-1] == 0xe9 || (field[-2] == 0x0f && (field[-1] & 0xf0) == 0x80) || (field[-1] & 0xc7) == 0x05;
}

/* Looks at the bytes for a 32-bit distance to the address that is not a call's. */
static bool has_far_reference(struct elf_file *file, uint64_t address, const struct insn *except)
{
	VEC_FOREACH(segment, &file->segments) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		if (segment->p_filesz > SEARCHED_CODE_BYTES)
			return true;
		_blob_ struct blob code = file_load_address(file, segment->p_vaddr, segment->p_filesz);
		uint32_t distance, wanted = address - code.address - sizeof(distance);

		if (!code.data)
			return true;
		for (size_t at = 2; at + sizeof(distance) <= code.size; at++) {
			memcpy(&distance, code.data + at, sizeof(distance));
			if (distance == wanted - (uint32_t)at && may_hold_distance(code.data + at) &&
			    code.address + at + sizeof(distance) != insn_end(except))
				return true;
		}
	}
	return false;
}

bool is_only_called_but_for(const struct body *body, const struct insn *jump)
{
	struct extent entry = {body->extent.start, body->extent.start + 1};

	return !may_branch_to(body, entry, 0) && !neighbour_jumps_to(body, entry, jump->address) &&
	       !has_far_reference(body->file, entry.start, jump);
}
