/* A function's ways out. */
#include "daemon/probe/reach.h"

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

int exits_find(struct elf_file *file, struct extent function, struct exits *exits)
{
	_cleanup_(reach_free) struct reach reach = {0};
	_cleanup_(exits_free) struct exits found = {0};
	int r = reach_find(file, function, &reach);

	if (r < 0)
		return r;
	VEC_FOREACH(part, &reach.parts) {
		vec_push(&found.extents, part_extent(part));
		VEC_FOREACH(insn, &part->body.insns) {
			if (insn->flow != FLOW_RETURN || !part->reached[insn - part->body.insns.items])
				continue;
			if (insn->probing == PROBING_REFUSED)
				return -EOPNOTSUPP;
			vec_push(&found.returns, insn->address);
		}
	}
	sort_returns(&found);
	found.escapes = reach.escapes;
	*exits = TAKE(found, (struct exits){0});
	return 0;
}

void exits_free(struct exits *exits)
{
	vec_free(&exits->returns);
	vec_free(&exits->extents);
}
