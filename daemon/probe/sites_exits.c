/* A function's ways out. A breakpoint inside an instruction, or on data, would corrupt the target, so a `ret` must be
 * found both by decoding its function from the start and by following the flow of control. */
#include "daemon/probe/body.h"
#include "lib/elf/code.h"

#define EXITS_MAX_PARTS 256
#define EXITS_MAX_BYTES (2 * BODY_MAX_BYTES)
#define EXITS_MAX_SWITCHES 1024
#define OPEN_EXTENT_BYTES (8 * KIB)

struct part {
	struct body body;
	bool *reached; /* for each instruction */
	bool all_queued;
	bool is_open_ended; /* nothing tells where the function ends, so the body may hold others after it */
};

struct search {
	struct elf_file *file;
	VEC(struct part) parts;
	addresses pending;
	uint64_t bytes, switches;
	struct exits exits;
};

static void search_free(struct search *search)
{
	VEC_FOREACH(part, &search->parts) {
		body_free(&part->body);
		free(part->reached);
	}
	vec_free(&search->parts);
	vec_free(&search->pending);
	exits_free(&search->exits);
}

/* Handlers and unknown jumps may lead anywhere in a function. Compilers make those, and put no data among code. */
static int queue_all(struct search *search, struct part *part)
{
	if (!part->body.is_whole)
		return -ENOEXEC;
	if (!part->all_queued)
		VEC_FOREACH(insn, &part->body.insns)
			if (!insn->is_nop)
				vec_push(&search->pending, insn->address);
	part->all_queued = true;
	return 0;
}

static int add_part(struct search *search, struct extent extent, bool is_open_ended)
{
	struct part *part;
	int r;

	if (search->parts.count == EXITS_MAX_PARTS || search->bytes > EXITS_MAX_BYTES)
		return -E2BIG;
	vec_push(&search->parts, (struct part){.is_open_ended = is_open_ended});
	part = &search->parts.items[search->parts.count - 1];
	r = body_load(search->file, extent, &part->body);
	if (r < 0)
		return r;
	search->bytes += part->body.extent.end - part->body.extent.start;
	part->reached = xcalloc(part->body.insns.count, sizeof(*part->reached));
	return part->body.has_handlers ? queue_all(search, part) : 0;
}

/* Compilers aim the branches that are never taken, such as a switch's impossible default, at the function's end. */
static void queue_target(struct search *search, const struct body *body, uint64_t target)
{
	struct elf_function next;

	if (target != body->extent.end || elf_file_function_at(search->file, target, &next))
		vec_push(&search->pending, target);
}

static int follow_indirect(struct search *search, struct part *part, const struct insn *jump)
{
	addresses targets = {0};
	enum indirect_jump kind;

	if (++search->switches > EXITS_MAX_SWITCHES)
		return -E2BIG;
	kind = body_jump_targets(&part->body, jump, &targets);
	VEC_FOREACH(target, &targets)
		queue_target(search, &part->body, *target);
	vec_free(&targets);
	search->exits.escapes |= kind != JUMP_BY_TABLE;
	return kind == JUMP_BY_POINTER || part->is_open_ended || !part->body.is_whole ? 0 : queue_all(search, part);
}

/* Control runs off the end after a call that never returns. Otherwise it goes on, across padding, in the next
 * function: the checked string functions do that, and so does clone, whose unwind information ends early. */
static void fall_through(struct search *search, const struct body *body)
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
	while (at - body->extent.end < padding_max_bytes && !elf_file_function_at(search->file, at, &next) &&
	       insn_read(search->file, at, &detail) && detail.insn.is_nop)
		at = insn_end(&detail.insn);
	vec_push(&search->pending, at);
}

static int follow(struct search *search, struct part *part, const struct insn *insn)
{
	const struct body *body = &part->body;

	for (size_t i = insn - body->insns.items; i < body->insns.count; i++) {
		if (part->reached[i])
			return 0;
		part->reached[i] = true;
		insn = &body->insns.items[i];
		switch (insn->flow) {
		case FLOW_RETURN:
			if (insn->probing == PROBING_REFUSED)
				return -EOPNOTSUPP;
			vec_push(&search->exits.returns, insn->address);
			return 0;
		case FLOW_TRAP:
			return 0;
		case FLOW_JUMP_INDIRECT:
			return follow_indirect(search, part, insn);
		case FLOW_JUMP:
			queue_target(search, body, insn->target);
			return 0;
		case FLOW_BRANCH:
			queue_target(search, body, insn->target);
			break;
		default:
			break;
		}
	}
	if (!body->is_whole)
		return -ENOEXEC;
	fall_through(search, body);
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

static int visit(struct search *search, uint64_t address)
{
	struct elf_function function;
	uint64_t slot, offset;

	VEC_FOREACH(part, &search->parts)
		if (extent_holds(part->body.extent, address)) {
			const struct insn *insn = body_insn_entered_at(&part->body, address);

			return insn ? follow(search, part, insn) : -ENOEXEC;
		}
	if (plt_entry_slot(search->file, address, &slot) || !elf_file_code_offset(search->file, address, &offset)) {
		search->exits.escapes = true;
		return 0;
	}
	vec_push(&search->pending, address);
	if (elf_file_function_at(search->file, address, &function))
		return add_part(search, (struct extent){function.start, function.end}, false);
	return add_part(search, open_extent(search->file, address), true);
}

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Extents from symbols and from unwind information may overlap. */
static void sort_returns(struct exits *exits)
{
	size_t kept = 0;

	vec_sort(&exits->returns, compare_addresses);
	VEC_FOREACH(address, &exits->returns)
		if (!kept || exits->returns.items[kept - 1] != *address)
			exits->returns.items[kept++] = *address;
	exits->returns.count = kept;
}

static struct extent extent_of(const struct part *part)
{
	size_t count = part->body.insns.count;

	if (!part->is_open_ended)
		return part->body.extent;
	while (count > 1 && !part->reached[count - 1])
		count--;
	return (struct extent){part->body.extent.start, insn_end(&part->body.insns.items[count - 1])};
}

int exits_find(struct elf_file *file, struct extent function, struct exits *exits)
{
	_cleanup_(search_free) struct search search = {.file = file};
	int r = add_part(&search, function, false);

	vec_push(&search.pending, function.start);
	while (r == 0 && search.pending.count)
		r = visit(&search, search.pending.items[--search.pending.count]);
	if (r < 0)
		return r;
	VEC_FOREACH(part, &search.parts)
		vec_push(&search.exits.extents, extent_of(part));
	sort_returns(&search.exits);
	*exits = TAKE(search.exits, (struct exits){0});
	return 0;
}

void exits_free(struct exits *exits)
{
	vec_free(&exits->returns);
	vec_free(&exits->extents);
}
