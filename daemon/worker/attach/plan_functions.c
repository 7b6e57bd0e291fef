/* The function zone: the functions that --function names, or else the hooks of -finstrument-functions. */
#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/arch/sites_hooks.h"
#include "daemon/worker/attach/choices.h"
#include "daemon/worker/elf/code.h"
#include "daemon/worker/elf/unwind.h"
#include "lib/base/map.h"

struct planner {
	struct plan *plan;
	const struct mapped_file *file;
	struct map cookies; /* by address: one instruction may begin a function and end several */
	struct name_sample undecoded, escaping, unfinished;
};

static union function_cookie *cookie_at(struct planner *planner, struct site site)
{
	union function_cookie *cookie = map_put(&planner->cookies, site.address, NULL);

	cookie->stepped = !site.emulated;
	return cookie;
}

static void add_function(struct planner *planner, const struct elf_symbol *function)
{
	struct extent extent = {function->address, function->address + function->size};
	_cleanup_(exits_free) struct exits exits = {};
	struct site site;

	if (site_choose(planner->file->elf, extent, 0, &site) < 0 ||
	    exits_find(planner->file->elf, extent, &exits) < 0) {
		name_sample_add(&planner->undecoded, function->name);
		return;
	}
	union function_cookie *entry = cookie_at(planner, site);

	entry->enters = true;
	entry->distance = site.address - extent.start;
	entry->may_jump = exits.has_tail_calls;
	entry->loops = exits.loops_to_entry;
	VEC_FOREACH(address, &exits.returns)
		cookie_at(planner, (struct site){.address = *address})->exits = true;
	VEC_FOREACH(jump, &exits.jumps) {
		union function_cookie *cookie = cookie_at(planner, *jump);

		cookie->exits = cookie->jumps = true;
	}
	if (exits.jumps.count)
		name_sample_add(&planner->escaping, function->name);
	if (exits.has_refused_jumps)
		name_sample_add(&planner->unfinished, function->name);
}

static void note_omissions(struct planner *planner)
{
	const char *path = planner->file->path;

	plan_note_names(planner->plan, &planner->undecoded, path, "cannot be probed safely, and so not traced");
	plan_note_names(planner->plan, &planner->unfinished, path,
			"can end in a jump that cannot be probed safely, and such a call is recorded as abandoned");
}

static void add_chosen(struct planner *planner, const string_list *globs)
{
	_cleanup_(elf_matches_free) struct elf_matches matches = {};
	const char *path = planner->file->path;

	choices_match_functions(planner->plan, planner->file, globs, &matches);
	if (matches.functions.count && elf_file_layout(planner->file->elf)->is_go) {
		plan_refuse(planner->plan,
			    "%s is a Go program, whose calls move between stacks and threads. Use --zones profile",
			    path);
		return;
	}
	VEC_FOREACH(function, &matches.functions)
		add_function(planner, function);
	note_omissions(planner);
	plan_note_names(
		planner->plan, &planner->escaping, path,
		"can end in a tail call to another file or through a pointer, whose time then counts for the caller");
}

static bool find_slot(struct elf_file *elf, uint64_t address, union function_cookie *cookie)
{
	unsigned rule = unwind_table_find(elf_file_unwind_table(elf), address), kind = UNWIND_KIND(rule);

	cookie->slot_base = kind == UNWIND_SP ? SLOT_BY_SP : kind == UNWIND_FP ? SLOT_BY_FP : SLOT_REALIGNED;
	cookie->slot_words = UNWIND_OFFSET(rule) / 8;
	return kind == UNWIND_SP || kind == UNWIND_FP || kind == UNWIND_REALIGNED;
}

/* Where no call may be probed, the instrumented functions are probed as if --function had named them. */
static void add_instrumented(struct planner *planner, const struct hooks *hooks)
{
	VEC_FOREACH(extent, &hooks->functions) {
		struct elf_symbol function = {.name = "a function without a name"};

		elf_file_symbol_at(planner->file->elf, extent->start, &function);
		function.address = extent->start;
		function.size = extent->end - extent->start;
		add_function(planner, &function);
	}
	/* The sites that remain are jumps to the exit hook, and a function that takes one has returned. */
	VEC_FOREACH(hook, &hooks->sites) {
		union function_cookie *cookie = map_get(&planner->cookies, hook->site.address);

		if (cookie)
			cookie->jumps = false;
	}
	note_omissions(planner);
	plan_note(planner->plan, NOTE_WARNING,
		  "inlined functions in %s are not traced, and the others cost more: this machine has shadow stacks, "
		  "so the calls of the -finstrument-functions hooks cannot be probed safely",
		  planner->file->path);
}

static void add_hooks(struct planner *planner)
{
	struct elf_file *elf = planner->file->elf;
	_cleanup_(hooks_free) struct hooks hooks = {};
	struct elf_function around = {};

	hooks_find(elf, &hooks);
	if (insn_hazards().shadow_stacks && hooks.functions.count) {
		add_instrumented(planner, &hooks);
		return;
	}
	VEC_FOREACH(hook, &hooks.sites) {
		union function_cookie cookie = {.hook = true, .enters = !hook->is_exit, .exits = hook->is_exit};
		uint64_t address = hook->site.address;

		if (address >= around.end && elf_file_function_at(elf, address, &around) &&
		    address - around.start <= FUNCTION_MAX_DISTANCE)
			cookie.distance = address - around.start;
		if (find_slot(elf, address, &cookie))
			cookie_at(planner, hook->site)->bits |= cookie.bits;
		else
			hooks.missed++;
	}
	if (hooks.missed)
		plan_note(planner->plan, NOTE_WARNING,
			  "%zu of the calls of the -finstrument-functions hooks in %s cannot be probed, so some "
			  "functions "
			  "are missing or unfinished. A dynamically linked program with unwind tables has the fewest "
			  "such",
			  hooks.missed, planner->file->path);
}

void plan_functions(struct plan *plan, const struct mapped_file *file, const string_list *globs)
{
	struct planner planner = {.plan = plan, .file = file, .cookies = MAP_OF(union function_cookie)};

	if (globs->count)
		add_chosen(&planner, globs);
	else if (elf_file_layout(file->elf)->is_64bit)
		add_hooks(&planner);
	MAP_FOREACH(union function_cookie, cookie, &planner.cookies)
		plan_append(plan, file, PROGRAM_FUNCTION_SITE, map_key(cookie),
			    (struct uprobe){.cookie = cookie->bits});
	plan->provides = planner.cookies.count > 0;
	map_free(&planner.cookies);
}
