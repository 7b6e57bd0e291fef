#include "daemon/worker/arch/sites_hooks.h"

#include "daemon/worker/arch/x86_64/body.h"
#include "daemon/worker/elf/code.h"
#include "daemon/worker/elf/match.h"
#include "daemon/worker/elf/unwind.h"
#include "lib/base/map.h"

#define SLOTS_PER_HOOK 4
#define PATH_MAX_INSNS 256

enum {
	HOOK_ENTER = 1,
	HOOK_EXIT = 2,
	HOOK_EITHER = HOOK_ENTER | HOOK_EXIT
};

struct finder {
	struct elf_file *file;
	struct map slots, targets; /* the hooks that a GOT slot, or a call's target, stands for */
	struct hooks *hooks;
};

static void add_hook(struct finder *finder, const char *name, unsigned hook)
{
	uint64_t slots[SLOTS_PER_HOOK];
	size_t count = elf_file_import_slots(finder->file, name, slots, ARRAY_SIZE(slots));
	struct elf_symbol symbol;

	for (size_t i = 0; i < count; i++)
		*(unsigned *)map_put(&finder->slots, slots[i], NULL) |= hook;
	if (elf_file_lookup(finder->file, name, &symbol) && symbol.is_function)
		*(unsigned *)map_put(&finder->targets, symbol.address, NULL) |= hook;
}

static unsigned hook_of_slot(const struct finder *finder, uint64_t slot)
{
	const unsigned *hook = map_get(&finder->slots, slot);

	return hook ? *hook : 0;
}

static unsigned hook_of_target(struct finder *finder, uint64_t target)
{
	bool is_new;
	unsigned *hook = map_put(&finder->targets, target, &is_new);
	uint64_t slot;

	if (is_new && finder->slots.count && plt_entry_slot(finder->file, target, &slot))
		*hook = hook_of_slot(finder, slot);
	return *hook;
}

/* The hook that an instruction calls, jumps to or loads the address of. */
static unsigned hook_used(struct finder *finder, const struct body *body, const struct insn *insn)
{
	const size_t rip_relative_min_bytes = 6;
	struct insn_detail detail;
	uint64_t slot;

	if (insn->target)
		return extent_holds(body->extent, insn->target) ? 0 : hook_of_target(finder, insn->target);
	if (!finder->slots.count || insn->length < rip_relative_min_bytes)
		return 0;
	/* The PLT's own jump is the first thing that its entry does. A tail call follows an epilogue. */
	if (insn->flow == FLOW_JUMP_INDIRECT &&
	    (insn == body->insns.items || insn[-1].flow != FLOW_NEXT || insn[-1].is_nop))
		return 0;
	body_detail(body, insn, &detail);
	return insn_fixed_address(&detail, insn->flow == FLOW_NEXT, &slot) ? hook_of_slot(finder, slot) : 0;
}

/* Whether a path without calls leads from `insn` to `goal`, or to a `ret` if that is NULL. */
static bool leads_to(const struct body *body, const struct insn *insn, const struct insn *goal, int *budget)
{
	while (insn && insn < body->insns.items + body->insns.count && --*budget > 0) {
		if (goal ? insn == goal : insn->flow == FLOW_RETURN)
			return true;
		if (insn->flow == FLOW_BRANCH && insn->target > insn->address &&
		    leads_to(body, body_insn_at(body, insn->target), goal, budget))
			return true;
		if (insn->flow == FLOW_JUMP)
			insn = body_insn_at(body, insn->target);
		else if (insn->flow == FLOW_NEXT || insn->flow == FLOW_BRANCH)
			insn++;
		else
			break;
	}
	return false;
}

/* Where the two hooks are one, a function's first call is its entry and its last call is its exit. */
static unsigned hook_by_position(const struct body *body, const struct insn *call)
{
	int forward = PATH_MAX_INSNS, from_entry = PATH_MAX_INSNS;
	struct elf_symbol symbol;

	if (call->flow != FLOW_CALL || leads_to(body, call + 1, NULL, &forward))
		return HOOK_EXIT;
	if (elf_file_symbol_at(body->file, call->address, &symbol) && !elf_name_is_cold(symbol.name) &&
	    !strstr(symbol.name, ".part.") && leads_to(body, body->insns.items, call, &from_entry))
		return HOOK_ENTER;
	return HOOK_EITHER;
}

/* A cold part that makes calls is entered with its function's frame on the stack. */
static bool is_entered_by_calls(struct elf_file *file, struct extent function)
{
	unsigned rule = unwind_table_find(elf_file_unwind_table(file), function.start);

	return UNWIND_KIND(rule) == UNWIND_SP && UNWIND_OFFSET(rule) == 8;
}

static void search_function(struct finder *finder, struct extent function)
{
	_cleanup_(body_free) struct body body = {0};
	bool calls_hook = false;

	if (body_load(finder->file, function, &body) < 0)
		return;
	VEC_FOREACH(insn, &body.insns) {
		unsigned hook = hook_used(finder, &body, insn);

		if (!hook)
			continue;
		calls_hook |= insn->flow == FLOW_CALL;
		if (hook == HOOK_EITHER)
			hook = hook_by_position(&body, insn);
		if (hook == HOOK_EITHER || insn->flow == FLOW_NEXT || insn->flow == FLOW_BRANCH ||
		    insn->probing == PROBING_REFUSED)
			finder->hooks->missed++;
		else
			vec_push(&finder->hooks->sites,
				 (struct hook_site){{insn->address, insn->probing == PROBING_EMULATED},
						    .is_exit = hook == HOOK_EXIT});
	}
	if (calls_hook && is_entered_by_calls(finder->file, function))
		vec_push(&finder->hooks->functions, function);
}

void hooks_find(struct elf_file *file, struct hooks *hooks)
{
	struct finder finder = {file, MAP_OF(unsigned), MAP_OF(unsigned), hooks};
	struct elf_function function = {0};

	*hooks = (struct hooks){0};
	add_hook(&finder, "__cyg_profile_func_enter", HOOK_ENTER);
	add_hook(&finder, "__cyg_profile_func_exit", HOOK_EXIT);
	/* The C library has the hooks, but does not call them. */
	if ((finder.slots.count || finder.targets.count) && !starts_with(elf_file_layout(file)->soname, "libc.so"))
		while (elf_file_function_from(file, function.end, &function))
			search_function(&finder, (struct extent){function.start, function.end});
	map_free(&finder.slots);
	map_free(&finder.targets);
}

void hooks_free(struct hooks *hooks)
{
	vec_free(&hooks->sites);
	vec_free(&hooks->functions);
}
