#include "daemon/worker/arch/x86_64/edges.h"

#include "lib/elf/bisect.h"

static void add_part(const struct part *part, edge_list *edges)
{
	VEC_FOREACH(insn, &part->body.insns) {
		struct edge edge = {
			.source = insn, .part = part, .is_reached = part->reached[insn - part->body.insns.items]};
		addresses targets = {0};

		edge.target = insn_end(insn);
		if (body_falls_through(&part->body, insn))
			vec_push(edges, edge);
		if (insn->flow == FLOW_JUMP_INDIRECT)
			body_jump_targets(&part->body, insn, &targets);
		else if (insn->target)
			vec_push(&targets, insn->target);
		edge.is_taken = true;
		VEC_FOREACH(target, &targets) {
			edge.target = *target;
			vec_push(edges, edge);
		}
		vec_free(&targets);
	}
}

static int compare_ends(const struct edge *a, const struct edge *b)
{
	return COMPARE(a->target, b->target)
		       ?: COMPARE(a->source->address, b->source->address) ?: COMPARE(a->is_taken, b->is_taken);
}

static int compare_edges(const void *a, const void *b)
{
	return compare_ends(a, b)
		       ?: COMPARE(((const struct edge *)b)->is_reached, ((const struct edge *)a)->is_reached);
}

/* `earlier` has all the edges to the source. */
static bool comes_from_padding(const struct edge *edge, const edge_list *earlier)
{
	size_t first;

	return edge->source->is_nop && edge->source != edge->part->body.insns.items &&
	       edges_to(earlier, edge->source->address, &first) == 0;
}

void edges_find(const struct reach *reach, edge_list *edges)
{
	edge_list all = {0};

	VEC_FOREACH(part, &reach->parts)
		add_part(part, &all);
	vec_sort(&all, compare_edges);
	/* Parts may overlap. Of equal edges, one that is reached is first. */
	VEC_FOREACH(edge, &all)
		if ((edge == all.items || compare_ends(edge - 1, edge) != 0) && !comes_from_padding(edge, edges))
			vec_push(edges, *edge);
	vec_free(&all);
}

static size_t count_before(const edge_list *edges, uint64_t address)
{
	return COUNT_WHILE(i, edges->count, edges->items[i].target < address);
}

size_t edges_to(const edge_list *edges, uint64_t address, size_t *first)
{
	*first = count_before(edges, address);
	return count_before(edges, address + 1) - *first;
}

bool edges_loop_through(const edge_list *edges, uint64_t address)
{
	_free_ bool *seen = xcalloc(edges->count + 1, sizeof(*seen));
	addresses pending = {0};
	bool loops = false;

	vec_push(&pending, address);
	while (pending.count && !loops) {
		size_t first, count = edges_to(edges, pending.items[--pending.count], &first);

		for (size_t i = first; i < first + count; i++) {
			const struct edge *edge = &edges->items[i];

			if (edge->source->flow == FLOW_CALL || seen[i])
				continue;
			seen[i] = true;
			loops |= edge->source->address == address;
			vec_push(&pending, edge->source->address);
		}
	}
	vec_free(&pending);
	return loops;
}
