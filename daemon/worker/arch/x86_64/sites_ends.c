/* A breakpoint on a `ret` stops every path through it, so a `ret` is replaced on all of its paths or on none. The
 * search goes backwards from it. Each path gets a probe on the last jump. If that is not possible or not worth it, the
 * path gets a single-stepped probe on its last instruction before it joins the others. */
#include "daemon/worker/arch/sites_ends.h"

#include "bpf/abi/records.h"
#include "daemon/worker/arch/x86_64/edges.h"
#include "daemon/worker/arch/x86_64/tail.h"

/* Each site takes time to attach. Most go to the first code that has a `ret`: what that jumps to is the slow path. */
#define MOST_ADDED_SITES 24
#define MOST_SITES_OF_SLOW_RET 2
#define MOST_STEPS 4096
#define MOST_INSNS_TO_ATOMIC 4

struct search {
	const struct end_request *request;
	struct reach reach;
	edge_list edges;
	early_end_list *ends;
	uint64_t ret;
	int steps_left;
};

/* Up to a function's first emulated instruction are the places of return probes. The kernel applies those to every
 * process that has a breakpoint there. */
static bool is_in_entry_block(const struct part *part, const struct insn *insn)
{
	for (; insn != part->body.insns.items; insn--)
		if (insn[-1].flow != FLOW_NEXT || insn[-1].probing == PROBING_EMULATED)
			return false;
	return true;
}

static bool may_be_entered_anywhere(const struct part *part)
{
	return part->has_unknown_jump || part->body.has_handlers;
}

/* What such a function jumps to may be its own cold part. */
static bool has_unknown_edges(const struct search *search, const struct part *part)
{
	if (may_be_entered_anywhere(part) || part == search->reach.parts.items)
		return may_be_entered_anywhere(part);
	VEC_FOREACH(edge, &search->edges)
		if (may_be_entered_anywhere(edge->part) && edge->source->flow != FLOW_CALL &&
		    extent_holds(part->body.extent, edge->target))
			return true;
	return false;
}

static bool may_pass(const struct search *search, const struct edge *edge)
{
	const struct insn *insn = edge->source;

	/* Those that are refused include the restartable sequences, which may be left at any instruction. */
	return edge->is_reached && (insn->probing != PROBING_REFUSED || insn->is_nop) &&
	       !is_in_entry_block(edge->part, insn) && !addresses_have(search->request->entries, insn->address) &&
	       (extent_holds(edge->part->body.extent, search->ret) || !has_unknown_edges(search, edge->part));
}

static bool add_end(struct search *search, const struct insn *insn, const struct tail *tail, struct early_end end)
{
	struct end_value slot = tail->stack_pointer;

	if ((slot.base != CPU_RSP && slot.base != CPU_RBP) || slot.is_32bit || slot.addend < 0 || slot.addend % 8 ||
	    slot.addend / 8 > END_MAX_SLOT_WORDS || tail->result.addend > END_MAX_ADDEND ||
	    tail->result.addend < -END_MAX_ADDEND || insn->probing == PROBING_REFUSED)
		return false;
	end.site = (struct site){.address = insn->address, .emulated = insn->probing == PROBING_EMULATED};
	end.ret = search->ret;
	end.result = tail->result;
	end.stack_pointer = slot;
	vec_push(search->ends, end);
	return true;
}

/* A probe on a branch also stops the calls that go the other way. */
static bool is_worth_a_probe(const struct search *search, const struct edge *edge, const struct tail *tail)
{
	bool allocates = search->request->allocates;
	bool is_failure = tail->result.base == CPU_NO_REGISTER && (tail->result.addend == 0) == allocates;

	return !is_failure && !(allocates && edges_loop_through(&search->edges, edge->source->address));
}

/* Whether the branch tests a global flag to get round an atomic instruction, as glibc does until there is a second
 * thread. A wrong answer only costs time. */
static bool is_shortcut(const struct edge *edge)
{
	const struct body *body = &edge->part->body;
	const struct insn *other = body_insn_at(body, edge->is_taken ? insn_end(edge->source) : edge->source->target);
	struct insn_detail detail;
	uint64_t flag;

	body_detail(body, edge->source - 1, &detail);
	if (detail.decoded.mnemonic != ZYDIS_MNEMONIC_CMP || !insn_fixed_address(&detail, 0, &flag))
		return false;
	for (int i = 0; i < MOST_INSNS_TO_ATOMIC && other && other->flow == FLOW_NEXT; i++) {
		body_detail(body, other, &detail);
		if (other->has_lock || (detail.decoded.mnemonic == ZYDIS_MNEMONIC_XCHG && insn_writes_memory(&detail)))
			return true;
		other = body_insn_at(body, insn_end(other));
	}
	return false;
}

static bool add_branch(struct search *search, const struct edge *edge, const struct tail *tail, bool joins)
{
	const struct insn *next = body_insn_at(&edge->part->body, edge->target);
	struct early_end end = {.is_conditional = true};
	struct insn_detail detail;

	body_detail(&edge->part->body, edge->source, &detail);
	if (!insn_condition(&detail, &end.condition) || !is_worth_a_probe(search, edge, tail))
		return false;
	end.condition ^= !edge->is_taken;
	if (!joins && next && is_shortcut(edge) &&
	    add_end(search, next, tail, (struct early_end){.use = END_WITH_THREADS}))
		end.use = END_WITH_ONE_THREAD;
	return add_end(search, edge->source, tail, end);
}

static bool cover(struct search *search, uint64_t address, const struct tail *tail);

/* `joins` if other paths lead to the edge's target too. */
/* NOLINTNEXTLINE(misc-no-recursion): a tail has few instructions */
static bool cover_edge(struct search *search, const struct edge *edge, struct tail tail, bool joins)
{
	const struct insn *insn = edge->source;
	struct early_end end = {0};
	struct insn_detail detail;

	if (--search->steps_left < 0 || !may_pass(search, edge))
		return false;
	if (insn->flow == FLOW_BRANCH)
		return add_branch(search, edge, &tail, joins);
	body_detail(&edge->part->body, insn, &detail);
	if (insn->flow != FLOW_JUMP && (insn->flow != FLOW_NEXT || !tail_prepend(&tail, &detail)))
		return false;
	if (insn->flow == FLOW_JUMP || insn->probing == PROBING_EMULATED)
		return add_end(search, insn, &tail, end);
	return cover(search, insn->address, &tail) || (joins && add_end(search, insn, &tail, end));
}

/* Gives a site to every path that leads to the address, or to none. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool cover(struct search *search, uint64_t address, const struct tail *tail)
{
	size_t first, count = edges_to(&search->edges, address, &first), before = search->ends->count;
	bool has_emulated = false;

	for (size_t i = 0; i < count; i++)
		if (!cover_edge(search, &search->edges.items[first + i], *tail, count > 1)) {
			search->ends->count = before;
			return false;
		}
	for (size_t i = before; i < search->ends->count; i++)
		has_emulated |= search->ends->items[i].site.emulated;
	if (!has_emulated)
		search->ends->count = before;
	return has_emulated;
}

/* Returns how many sites the `ret` has got in its place, or 0 if it stays. */
static size_t replace_ret(struct search *search, const struct part *part, const struct insn *ret, size_t most)
{
	size_t before = search->ends->count;

	VEC_FOREACH(end, search->ends)
		if (end->ret == ret->address)
			return 0;
	search->ret = ret->address;
	search->steps_left = MOST_STEPS;
	if (is_in_entry_block(part, ret) || addresses_have(search->request->entries, ret->address) ||
	    has_unknown_edges(search, part) || !cover(search, ret->address, &TAIL_AT_RET))
		return 0;
	if (search->ends->count - before > most)
		search->ends->count = before;
	return search->ends->count - before;
}

static void replace_rets(struct search *search)
{
	const struct part *first = NULL;
	size_t spare = MOST_ADDED_SITES;

	VEC_FOREACH(part, &search->reach.parts)
		VEC_FOREACH(insn, &part->body.insns) {
			if (insn->flow != FLOW_RETURN || !part->reached[insn - part->body.insns.items])
				continue;
			first = first ?: part;
			size_t most = part == first ? spare + 1 : MIN(spare + 1, MOST_SITES_OF_SLOW_RET);

			if (addresses_have(search->request->replaced, insn->address))
				replace_ret(search, part, insn, SIZE_MAX);
			else if (search->request->is_frequent)
				spare -= MAX(replace_ret(search, part, insn, most), 1U) - 1;
		}
}

static bool is_same_value(struct end_value a, struct end_value b)
{
	return a.base == b.base && a.addend == b.addend && a.is_32bit == b.is_32bit;
}

/* A branch that ends the call in the same way on both sides needs one probe. */
static void join_sides(early_end_list *ends)
{
	VEC_FOREACH(end, ends)
		VEC_FOREACH(other, ends)
			if (end != other && end->site.address == other->site.address && end->use == END_ALWAYS &&
			    other->use == END_ALWAYS && is_same_value(end->result, other->result) &&
			    is_same_value(end->stack_pointer, other->stack_pointer)) {
				end->is_conditional = false;
				end->condition = 0;
			}
}

void early_ends_find(struct elf_file *file, struct extent function, const struct end_request *request,
		     early_end_list *ends)
{
	struct search search = {.request = request, .ends = ends};

	if (reach_find(file, function, &search.reach) == 0) {
		edges_find(&search.reach, &search.edges);
		replace_rets(&search);
		join_sides(ends);
	}
	vec_free(&search.edges);
	reach_free(&search.reach);
}
