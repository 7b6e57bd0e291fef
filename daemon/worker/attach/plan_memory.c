/* The memory zone's uprobes: on and after the accesses of the functions that --memory names. */
#include <inttypes.h>
#include <stdio.h>

#include "daemon/worker/arch/sites_memory.h"
#include "daemon/worker/attach/choices.h"
#include "lib/base/map.h"

#define UNPROBED_LISTED 32

struct planner {
	struct plan *plan;
	const struct mapped_file *file;
	struct map sites; /* struct site_description by address */
	unsigned accesses, unprobed;
};

static void note_unprobed(struct planner *planner, uint64_t address, const char *opcode, const char *reason)
{
	struct elf_symbol symbol = {.name = ""};

	if (planner->unprobed++ >= UNPROBED_LISTED)
		return;
	elf_file_symbol_at(planner->file->elf, address, &symbol);
	plan_note(planner->plan, NOTE_PROBE, "%s at %s+0x%" PRIx64 " in %s is not recorded: %s", opcode, symbol.name,
		  address - symbol.address, planner->file->path, reason);
}

static bool has_room(const struct planner *planner, struct site site)
{
	const struct site_description *description = map_get(&planner->sites, site.address);

	return !description || description->count < SITE_MAX_STEPS;
}

static void add_step(struct planner *planner, struct site site, struct access_step step, bool before, bool after)
{
	struct site_description *description = map_put(&planner->sites, site.address, NULL);

	step.before = before;
	step.after = after;
	description->address = site.address;
	description->stepped = !site.emulated;
	description->steps[description->count++] = step;
}

/* Accesses come in the order of the code, so at each site one ends before the next begins. */
static void add_access(struct planner *planner, const struct access *access)
{
	struct access_step step = {
		.recipe = access->recipe,
		.instruction = access->address,
		.size = access->size,
		.reads = access->reads,
		.writes = access->writes,
		.is_atomic = access->is_atomic,
		.slot = planner->accesses % ACCESS_SLOTS,
	};

	if (!has_room(planner, access->before) || !has_room(planner, access->after)) {
		note_unprobed(planner, access->address, access->opcode, "too many accesses share its probe");
		return;
	}
	planner->accesses++;
	snprintf(step.opcode, sizeof(step.opcode), "%s", access->opcode);
	if (access->before.address)
		add_step(planner, access->before, step, true, !access->after.address);
	if (access->after.address)
		add_step(planner, access->after, step, !access->before.address, true);
}

/* Returns whether the function could be decoded. */
static bool add_function(struct planner *planner, const struct elf_symbol *function)
{
	_cleanup_(accesses_free) struct accesses accesses = {};
	struct extent extent = {function->address, function->address + function->size};

	if (accesses_find(planner->file->elf, extent, &accesses) < 0)
		return false;
	VEC_FOREACH(access, &accesses.probed)
		if (!access->is_stack)
			add_access(planner, access);
	VEC_FOREACH(access, &accesses.unprobed)
		if (!access->is_stack)
			note_unprobed(planner, access->address, access->opcode, access->reason);
	return true;
}

void plan_memory(struct plan *plan, const struct mapped_file *file, const string_list *globs)
{
	_cleanup_(elf_matches_free) struct elf_matches matches = {};
	struct planner planner = {.plan = plan, .file = file, .sites = MAP_OF(struct site_description)};
	struct name_sample undecoded = {};

	choices_match_functions(plan, file, globs, &matches);
	VEC_FOREACH(function, &matches.functions)
		if (planner.sites.count <= PLAN_MAX_PROBES && !add_function(&planner, function))
			name_sample_add(&undecoded, function->name);
	MAP_FOREACH(struct site_description, site, &planner.sites)
		plan_describe(plan, file, ZONE_MEMORY, site, 0);
	map_free(&planner.sites);
	plan->provides = matches.functions.count > undecoded.count;
	plan_note_names(plan, &undecoded, file->path, "cannot be probed safely, and so not traced");
	if (planner.unprobed)
		plan_note(
			plan, NOTE_WARNING,
			"%u of the %u accesses that --memory chose in %s cannot be probed; `tracectl dump --type NOTE` "
			"lists the first",
			planner.unprobed, planner.unprobed + planner.accesses, file->path);
	if (plan->provides)
		plan_note(plan, NOTE_PROBE, "--memory probes %u accesses in %s; each stops the thread up to twice",
			  planner.accesses, file->path);
}
