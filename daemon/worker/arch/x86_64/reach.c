#include "daemon/worker/arch/x86_64/reach.h"

#include "daemon/worker/elf/code.h"

#define REACH_MAX_PARTS 256
#define REACH_MAX_BYTES (2 * BODY_MAX_BYTES)
#define REACH_MAX_SWITCHES 1024
#define OPEN_EXTENT_BYTES (8 * KIB)

void reach_free(struct reach *reach)
{
	VEC_FOREACH(part, &reach->parts) {
		body_free(&part->body);
		free(part->reached);
	}
	vec_free(&reach->parts);
	vec_free(&reach->pending);
	vec_free(&reach->targets);
	vec_free(&reach->slots);
}

/* Handlers and unknown jumps may lead anywhere in a function. Compilers make those, and put no data among code. */
static int queue_all(struct reach *reach, struct part *part)
{
	if (!part->body.is_whole)
		return -ENOEXEC;
	if (!part->all_queued)
		VEC_FOREACH(insn, &part->body.insns)
			if (!insn->is_nop)
				vec_push(&reach->pending, insn->address);
	part->all_queued = true;
	return 0;
}

static int add_part(struct reach *reach, struct extent extent, bool is_open_ended)
{
	struct part *part;
	int r;

	if (reach->parts.count == REACH_MAX_PARTS || reach->bytes > REACH_MAX_BYTES)
		return -E2BIG;
	vec_push(&reach->parts, (struct part){.is_open_ended = is_open_ended});
	part = &reach->parts.items[reach->parts.count - 1];
	r = body_load(reach->file, extent, &part->body);
	if (r < 0)
		return r;
	body_refuse_restartable(&part->body);
	reach->bytes += part->body.extent.end - part->body.extent.start;
	part->reached = xcalloc(part->body.insns.count, sizeof(*part->reached));
	return part->body.has_handlers ? queue_all(reach, part) : 0;
}

/* Compilers aim the branches that are never taken, such as a switch's impossible default, at the function's end. */
static void queue_target(struct reach *reach, const struct body *body, uint64_t target)
{
	struct elf_function next;

	vec_push(&reach->targets, target);
	if (target != body->extent.end || elf_file_function_at(reach->file, target, &next))
		vec_push(&reach->pending, target);
}

static int follow_indirect(struct reach *reach, struct part *part, const struct insn *jump)
{
	addresses targets = {0};
	enum indirect_jump kind;

	if (++reach->switches > REACH_MAX_SWITCHES)
		return -E2BIG;
	kind = body_jump_targets(&part->body, jump, &targets);
	VEC_FOREACH(target, &targets)
		queue_target(reach, &part->body, *target);
	vec_free(&targets);
	part->has_unknown_jump |= kind == JUMP_UNKNOWN;
	reach->escapes |= kind != JUMP_BY_TABLE;
	return kind == JUMP_BY_POINTER || part->is_open_ended || !part->body.is_whole ? 0 : queue_all(reach, part);
}

/* Control runs off the end after a call that never returns. Otherwise it goes on, across padding, in the next
 * function: the checked string functions do that, and so does clone, whose unwind information ends early. */
static void fall_through(struct reach *reach, const struct body *body)
{
	const struct insn *last = &body->insns.items[body->insns.count - 1];
	const uint64_t padding_max_bytes = 64;
	uint64_t at = body->extent.end;
	struct elf_function next;
	struct insn_detail detail;

	while (last->is_nop && last != body->insns.items)
		last--;
	if (last->flow != FLOW_NEXT && last->flow != FLOW_BRANCH)
		return;
	while (at - body->extent.end < padding_max_bytes && !elf_file_function_at(reach->file, at, &next) &&
	       insn_read(reach->file, at, &detail) && detail.insn.is_nop)
		at = insn_end(&detail.insn);
	vec_push(&reach->pending, at);
}

static int follow(struct reach *reach, struct part *part, const struct insn *insn)
{
	const struct body *body = &part->body;

	for (size_t i = insn - body->insns.items; i < body->insns.count; i++) {
		if (part->reached[i])
			return 0;
		part->reached[i] = true;
		insn = &body->insns.items[i];
		switch (insn->flow) {
		case FLOW_RETURN:
		case FLOW_TRAP:
			return 0;
		case FLOW_JUMP_INDIRECT:
			return follow_indirect(reach, part, insn);
		case FLOW_JUMP:
			queue_target(reach, body, insn->target);
			return 0;
		case FLOW_BRANCH:
			queue_target(reach, body, insn->target);
			break;
		default:
			break;
		}
	}
	if (!body->is_whole)
		return -ENOEXEC;
	fall_through(reach, body);
	return 0;
}

/* A library without unwind information, such as musl, has functions of which only the start is known. */
static struct extent open_extent(struct elf_file *file, uint64_t start)
{
	uint64_t size = OPEN_EXTENT_BYTES, offset;
	struct elf_function next;

	if (elf_file_function_from(file, start, &next))
		size = MIN(size, next.start - start);
	while (size > 1 && !elf_file_code_offset(file, start + size - 1, &offset))
		size--;
	return (struct extent){start, start + size};
}

static int visit(struct reach *reach, uint64_t address)
{
	struct elf_function function;
	uint64_t slot, offset;

	VEC_FOREACH(part, &reach->parts)
		if (extent_holds(part->body.extent, address)) {
			const struct insn *insn = body_insn_entered_at(&part->body, address);

			return insn ? follow(reach, part, insn) : -ENOEXEC;
		}
	bool is_plt = plt_entry_slot(reach->file, address, &slot);

	if (is_plt)
		vec_push(&reach->slots, slot);
	if (is_plt || !elf_file_code_offset(reach->file, address, &offset)) {
		reach->escapes = true;
		return 0;
	}
	vec_push(&reach->pending, address);
	if (elf_file_function_at(reach->file, address, &function))
		return add_part(reach, (struct extent){function.start, function.end}, false);
	return add_part(reach, open_extent(reach->file, address), true);
}

struct extent part_extent(const struct part *part)
{
	size_t count = part->body.insns.count;

	if (!part->is_open_ended)
		return part->body.extent;
	while (count > 1 && !part->reached[count - 1])
		count--;
	return (struct extent){part->body.extent.start, insn_end(&part->body.insns.items[count - 1])};
}

int reach_find(struct elf_file *file, struct extent function, struct reach *reach)
{
	int r;

	*reach = (struct reach){.file = file};
	r = add_part(reach, function, false);
	vec_push(&reach->pending, function.start);
	while (r == 0 && reach->pending.count)
		r = visit(reach, reach->pending.items[--reach->pending.count]);
	vec_sort(&reach->targets, compare_addresses);
	return r;
}

bool reach_has_target(const struct reach *reach, uint64_t address)
{
	return reach->targets.count &&
	       bsearch(&address, reach->targets.items, reach->targets.count, sizeof(address), compare_addresses);
}
