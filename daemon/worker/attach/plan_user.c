/* The user zone: the calls of include/tracerd.h, and the USDT probes that --usdt names. */
#include <stdio.h>

#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/attach/choices.h"
#include "daemon/worker/elf/code.h"
#include "daemon/worker/elf/usdt.h"
#include "lib/base/map.h"

#define OWN_PROVIDER "tracerd"

static const struct {
	const char *name;
	uint16_t type;
	unsigned argument_count;
} own_probes[] = {
	{"mark", EV_USER_MARK, 1},       {"begin", EV_USER_SPAN_BEGIN, 1}, {"end", EV_USER_SPAN_END, 1},
	{"counter", EV_USER_COUNTER, 2}, {"message", EV_USER_MESSAGE, 1},  {"value", EV_USER_VALUE, 2},
	{"data", EV_USER_DATA, 5},
};

static uint16_t type_of(const struct usdt_probe *probe)
{
	for (size_t i = 0; streq(probe->provider, OWN_PROVIDER) && i < ARRAY_SIZE(own_probes); i++)
		if (streq(probe->name, own_probes[i].name) && probe->argument_count == own_probes[i].argument_count)
			return own_probes[i].type;
	return EV_USDT_PROBE;
}

struct decoded_function {
	struct extent extent;
	addresses starts;
};

static void decoded_function_free(struct decoded_function *function)
{
	vec_free(&function->starts);
}

/* A note may name a byte that only looks like a nop. `last` keeps the last function, as notes come in its order. */
static bool is_inside_instruction(struct elf_file *elf, uint64_t address, struct decoded_function *last)
{
	struct elf_function function;

	if (!extent_holds(last->extent, address)) {
		if (!elf_file_function_at(elf, address, &function))
			return false;
		last->extent = (struct extent){.start = function.start, .end = function.end};
		last->starts.count = 0;
		instruction_starts(elf, last->extent, &last->starts);
	}
	return last->starts.count &&
	       !bsearch(&address, last->starts.items, last->starts.count, sizeof(address), compare_addresses);
}

/* Returns whether the pattern matches a probe. */
static bool add_matching(struct plan *plan, const struct mapped_file *file, const char *pattern, struct map *done)
{
	_cleanup_(usdt_probes_free) struct usdt_probes probes = {};
	_cleanup_(decoded_function_free) struct decoded_function last = {};
	bool may_be_silent = false;

	usdt_find(file->elf, pattern, &probes);
	VEC_FOREACH(probe, &probes.all) {
		struct site_description site = {
			.address = probe->address, .type = type_of(probe), .count = probe->argument_count};
		bool is_new;

		if (is_inside_instruction(file->elf, probe->address, &last)) {
			probes.refused++;
			continue;
		}
		may_be_silent |= probe->semaphore_is_mapped_twice;
		map_put(done, probe->address, &is_new);
		memcpy(site.arguments, probe->arguments, sizeof(site.arguments));
		snprintf(site.name, sizeof(site.name), "%s:%s", probe->provider, probe->name);
		if (is_new)
			plan_describe(plan, file, ZONE_USER, &site, probe->semaphore_offset);
	}
	if (may_be_silent)
		plan_note(plan, NOTE_WARNING,
			  "the kernel may miss the USDT semaphores of %s in a process that loads it during the "
			  "capture, and their probes then stay silent. Attach afterwards, or link with -z "
			  "separate-loadable-segments",
			  file->path);
	if (probes.refused)
		plan_note(plan, NOTE_WARNING, "%zu USDT probes in %s are damaged or 32-bit, and are not recorded",
			  probes.refused, file->path);
	return probes.all.count > 0;
}

void plan_user(struct plan *plan, const struct mapped_file *file, const string_list *globs)
{
	_cleanup_(map_free) struct map done = MAP_OF(bool);

	add_matching(plan, file, OWN_PROVIDER ":*", &done);
	for (size_t i = 0; i < globs->count; i++) {
		_free_ char *pattern = choice_pattern(globs->items[i], file);

		if (pattern && add_matching(plan, file, pattern, &done))
			plan->matched_globs |= UINT64_C(1) << i;
	}
	plan->provides = done.count > 0;
}
