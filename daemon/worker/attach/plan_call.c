#include "daemon/worker/attach/plan_call.h"

#include <assert.h>

#include "daemon/worker/arch/sites_ends.h"
#include "daemon/worker/arch/sites_entries.h"
#include "daemon/worker/elf/code.h"
#include "daemon/worker/libc/allocators.h"

#define MAX_TAIL_FUNCTIONS 16

static_assert(sizeof(union call_cookie) == sizeof(uint64_t), "the kernel keeps 64 bits for each probe");

void planner_free(struct planner *planner)
{
	vec_free(&planner->done);
	vec_free(&planner->entries);
	vec_free(&planner->replaced);
}

/* Whether programs call it so often, and it is so quick, that it is worth more sites to spare it a single step. Such a
 * function has its result in a register. */
static bool is_frequent(const struct function *function)
{
	switch (function->type) {
	case EV_BEFORE_MALLOC:
	case EV_BEFORE_CALLOC:
	case EV_BEFORE_REALLOC:
	case EV_BEFORE_PTHREAD_MUTEX_LOCK:
	case EV_BEFORE_PTHREAD_MUTEX_UNLOCK:
	case EV_BEFORE_PTHREAD_MUTEX_TRYLOCK:
	case EV_BEFORE_PTHREAD_RWLOCK_UNLOCK:
	case EV_BEFORE_PTHREAD_COND_SIGNAL:
	case EV_BEFORE_PTHREAD_COND_BROADCAST:
		return true;
	case EV_BEFORE_PTHREAD_RWLOCK_RDLOCK:
	case EV_BEFORE_PTHREAD_RWLOCK_WRLOCK:
		return function->second != OPERAND_CONSTANT + CALL_TIMED;
	default:
		return false;
	}
}

static unsigned operand_mask(unsigned operand)
{
	if (operand == OPERAND_NONE || operand >= OPERAND_CONSTANT)
		return 0;
	return 1U << (operand >= OPERAND_2_UINT ? operand - OPERAND_2_UINT + 1 : operand - OPERAND_1);
}

/* A reviewed calloc leaves its file only to have memset clear the block. memset returns its first argument, so the call
 * can end at that jump. Returns how many such jumps there are. */
static size_t add_memset_jumps(struct planner *planner, const struct exits *exits)
{
	union call_cookie cookie = {.heap = true, .first = POINT_JUMP_TO_MEMSET};
	struct elf_file *elf = planner->file->elf;
	struct elf_function own;
	size_t count = 0;
	uint64_t slot;

	VEC_FOREACH(jump, &exits->jumps)
		if (instruction_jumps_to_plt(elf, jump->address, &slot) && !elf_file_slot_function(elf, slot, &own))
			count += plan_add(planner->plan, planner->file, PROGRAM_CALL_SITE, jump->address, cookie.bits);
	return count;
}

static uint64_t end_cookie(const struct planner *planner, const struct early_end *end)
{
	union call_cookie cookie = {
		.first = end->is_conditional ? POINT_BRANCH_TO_RET : POINT_BEFORE_RET,
		.second = end->condition,
		.heap = planner->zone == ZONE_HEAP,
		.stepped = !end->site.emulated,
	};

	cookie.end.base = end->result.base;
	cookie.end.is_32bit = end->result.is_32bit;
	cookie.end.addend = end->result.addend;
	cookie.end.slot_by_fp = end->stack_pointer.base == CPU_FRAME_POINTER;
	cookie.end.slot_words = end->stack_pointer.addend / sizeof(uint64_t);
	return cookie.bits;
}

static void add_early_end(struct planner *planner, const struct early_end *end)
{
	struct uprobe probe = {.cookie = end_cookie(planner, end)};
	struct plan *plan = planner->plan;

	if (plan_add(plan, planner->file, PROGRAM_CALL_SITE, end->site.address, probe.cookie) &&
	    end->use != END_ALWAYS && elf_file_code_offset(planner->file->elf, end->site.address, &probe.offset))
		vec_push(&plan->spare_probes[end->use == END_WITH_ONE_THREAD], probe);
}

/* Gives each `ret` a probe, or other sites in its place. Returns whether any has those. */
static bool add_ends(struct planner *planner, const struct function *function, struct extent extent,
		     const struct exits *exits)
{
	union call_cookie at_ret = {.first = POINT_RET, .heap = planner->zone == ZONE_HEAP, .stepped = true};
	struct end_request request = {
		.allocates = planner->zone == ZONE_HEAP,
		.is_frequent = is_frequent(function),
		.entries = &planner->entries,
		.replaced = &planner->replaced,
	};
	bool is_searched = request.is_frequent;
	early_end_list ends = {};
	addresses replaced = {};

	VEC_FOREACH(ret, &exits->returns)
		is_searched |= addresses_have(&planner->replaced, *ret);
	/* A result in memory may be stored on the way to the `ret`. */
	if (is_searched && function->result != RESULT_THROUGH_1)
		early_ends_find(planner->file->elf, extent, &request, &ends);
	VEC_FOREACH(end, &ends) {
		add_early_end(planner, end);
		vec_push(&replaced, end->ret);
	}
	VEC_FOREACH(ret, &exits->returns)
		if (addresses_have(&replaced, *ret))
			vec_push(&planner->replaced, *ret);
		else
			plan_add(planner->plan, planner->file, PROGRAM_CALL_SITE, *ret, at_ret.bits);
	bool has_any = ends.count > 0;

	vec_free(&replaced);
	vec_free(&ends);
	return has_any;
}

/* Also where it jumps to its own file's functions through the PLT, as tcmalloc's operator new does. Returns whether it
 * has exits that are not single-stepped. */
static bool add_exits(struct planner *planner, const struct function *function, struct extent extent, int *budget)
{
	struct exits exits = {};
	struct elf_function tail;
	int r = exits_find(planner->file->elf, extent, &exits);
	size_t ended = planner->reviewed && function->type == EV_BEFORE_CALLOC ? add_memset_jumps(planner, &exits) : 0;

	if (r < 0)
		plan_note(planner->plan, NOTE_WARNING, "%s in %s could not be decoded: its calls have no result",
			  function->name, planner->file->path);
	else if (exits.escapes && (!ended || ended < exits.jumps.count))
		plan_note(planner->plan, NOTE_PROBE,
			  "%s in %s may jump to other code; a call that does has a result only if that is probed too",
			  function->name, planner->file->path);
	bool ends_early = add_ends(planner, function, extent, &exits);

	VEC_FOREACH(slot, &exits.slots)
		if (--*budget >= 0 && elf_file_slot_function(planner->file->elf, *slot, &tail))
			ends_early |= add_exits(planner, function, (struct extent){tail.start, tail.end}, budget);
	exits_free(&exits);
	return ends_early;
}

static bool find_hook(const struct planner *planner, const struct function *function, struct extent *extent)
{
	struct elf_function hook;

	if (!libc_first_call_hook(planner->file->elf, function->name, &hook))
		return false;
	*extent = (struct extent){.start = hook.start, .end = hook.end};
	return true;
}

static void add_reentry(struct planner *planner, const struct reentry *reentry, enum call_point point)
{
	union call_cookie cookie = {
		.first = point,
		.second = reentry->condition,
		.heap = planner->zone == ZONE_HEAP,
		.stepped = !reentry->site.emulated,
	};

	plan_add(planner->plan, planner->file, PROGRAM_CALL_SITE, reentry->site.address, cookie.bits);
}

/* Tells the entry probe when a call only goes round again, as a thread's first free does in glibc 2.43. Returns whether
 * one of those jumps is at one of `sites`. */
static bool add_reentry_probes(struct planner *planner, const struct function *function, struct extent extent,
			       const struct entry_sites *sites)
{
	reentry_list reentries = {};
	bool complete = reentries_find(planner->file->elf, extent, extent.start, &reentries);
	bool shares_site = false;
	struct extent hook;

	if (find_hook(planner, function, &hook))
		complete &= reentries_find(planner->file->elf, hook, extent.start, &reentries);
	if (!complete)
		plan_note(
			planner->plan, NOTE_WARNING,
			"%s in %s jumps back to its start in a way that cannot be probed: one call may show as several",
			function->name, planner->file->path);
	VEC_FOREACH(reentry, &reentries) {
		add_reentry(planner, reentry, reentry->is_conditional ? POINT_BRANCH_TO_ENTRY : POINT_JUMP_TO_ENTRY);
		for (size_t i = 0; i < sites->count; i++)
			shares_site |= reentry->site.address == sites->at[i].site.address;
	}
	vec_free(&reentries);
	return shares_site;
}

/* Whether the code there can be called in other ways than directly, or has probes of its own. */
static bool is_public(const struct planner *planner, uint64_t address)
{
	struct elf_file *elf = planner->file->elf;
	struct elf_symbol symbol;

	if (!planner->listed ||
	    (!elf_is_static_program(elf) && elf_file_symbol_at(elf, address, &symbol) && symbol.is_global))
		return true;
	for (const struct function *function = planner->listed; function->name; function++)
		if (elf_file_lookup(elf, function->name, &symbol) && symbol.address == address)
			return true;
	return false;
}

/* Another capture's return probe acts on every process that has a breakpoint at its site. So an entry probe that
 * `stands_in` for one is elsewhere. */
static bool choose_entries(struct planner *planner, const struct function *function, struct extent extent,
			   bool stands_in, struct entry_sites *sites)
{
	unsigned arguments = operand_mask(function->first) | operand_mask(function->second) |
			     (function->result == RESULT_THROUGH_1 ? operand_mask(OPERAND_1) : 0);
	struct elf_file *elf = planner->file->elf;
	struct entry_site only = {};

	if (site_choose(elf, extent, arguments, &only.site) < 0)
		return false;
	/* A thread can have one rejoin pending, and a signal handler may take a lock just then. It may not allocate. */
	bool moves_on = stands_in && is_frequent(function) && sites_move_on(elf, extent, arguments, only.site, sites) &&
			!(sites->callee && is_public(planner, sites->callee)) &&
			!(sites->rejoin_count && planner->zone != ZONE_HEAP);

	/* Two probes on one instruction run in no known order. */
	if (moves_on && !add_reentry_probes(planner, function, extent, sites))
		return true;
	if (stands_in)
		site_move_aside(elf, extent, arguments, &only.site, &only.after_push);
	*sites = (struct entry_sites){.at = {only}, .count = 1};
	if (add_reentry_probes(planner, function, extent, sites)) {
		sites->at[0].after_push = false;
		site_move_aside(elf, extent, arguments, &sites->at[0].site, &sites->at[0].after_push);
	}
	return true;
}

void planner_add(struct planner *planner, const struct function *function, struct extent extent)
{
	if (addresses_have(&planner->done, extent.start))
		return;
	vec_push(&planner->done, extent.start);

	bool reviewed = planner->reviewed && !libc_is_interposed(planner->file->elf, function->name, extent.start);
	bool may_replace_return = function->result != RESULT_NONE && function->exit == RETURN_PROBE && reviewed;
	bool stands_in = may_replace_return && !planner->return_probes;
	struct plan *plan = planner->plan;
	struct entry_sites sites;
	struct extent hook;

	if (!choose_entries(planner, function, extent, stands_in, &sites)) {
		plan_note(plan, NOTE_WARNING, "%s in %s begins with an instruction that cannot be probed",
			  function->name, planner->file->path);
		return;
	}
	union call_cookie cookie = {
		.type = function->type,
		.first = function->first,
		.second = function->second,
		.result = function->result,
		.heap = planner->zone == ZONE_HEAP,
		.in_callee = sites.callee != 0,
		/* While one site takes over from the other, a call passes both, and is one as through a wrapper. */
		.wrapper = !reviewed || stands_in,
		.site = (planner->file->id << 2 | reviewed << 1 | stands_in) << 6 | planner->done.count,
	};
	size_t first_entry = plan->probes[PROGRAM_CALL_SITE].count;

	for (size_t i = 0; i < sites.count; i++) {
		cookie.stepped = !sites.at[i].site.emulated;
		cookie.pushed = sites.at[i].after_push;
		plan_add(plan, planner->file, PROGRAM_CALL_SITE, sites.at[i].site.address, cookie.bits);
		vec_push(&planner->entries, sites.at[i].site.address);
	}
	size_t first_exit = plan->probes[PROGRAM_CALL_SITE].count;

	/* If one is on the first site, the order of the two probes decides at which site the call begins. */
	for (size_t i = 0; i < sites.rejoin_count; i++)
		add_reentry(planner, &sites.rejoins[i],
			    sites.rejoins[i].site.address == sites.at[0].site.address ? POINT_BRANCH_BETWEEN_ENTRIES
										      : POINT_BRANCH_TO_ENTRY);
	if (function->result == RESULT_NONE)
		return;
	if (may_replace_return && planner->return_probes) {
		plan_add(plan, planner->file, PROGRAM_CALL_RETURN, sites.at[0].site.address, cookie.bits);
		return;
	}
	if (add_exits(planner, function, extent, &(int){MAX_TAIL_FUNCTIONS}))
		for (size_t i = first_entry; i < first_exit; i++)
			plan->probes[PROGRAM_CALL_SITE].items[i].cookie |= (union call_cookie){.ends_early = true}.bits;
	if (find_hook(planner, function, &hook))
		add_exits(planner, function, hook, &(int){MAX_TAIL_FUNCTIONS});
}
