#include "daemon/worker/leaks/candidates.h"

#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/counters/pages.h"
#include "daemon/worker/libc/libc.h"

/* On each side of the first call that was seen in a file. */
#define SCANNED_BYTES (2 * MIB)
#define MOST_FILES 8
#define MOST_CALLEES 64
#define MOST_CANDIDATES 4096
#define BURSTS_OF_EACH 6

static const struct import {
	const char *name;
	uint16_t type;
	enum call_operand size;
} imports[] = {
	{"malloc", EV_BEFORE_MALLOC, OPERAND_1},   {"calloc", EV_BEFORE_CALLOC, OPERAND_PRODUCT},
	{"realloc", EV_BEFORE_REALLOC, OPERAND_2}, {"_Znwm", EV_BEFORE_MALLOC, OPERAND_1},
	{"_Znam", EV_BEFORE_MALLOC, OPERAND_1},
};

static const struct scanned_file *scan(struct candidates *candidates, const struct code_place *code, uint64_t address)
{
	struct scanned_file scanned = {.file = code->file};
	struct elf_file *elf = code->file->elf;
	uint64_t start = MAX(code->mapping->start, address - MIN(address, SCANNED_BYTES)) - code->bias;
	uint64_t end = MIN(code->mapping->end, address + SCANNED_BYTES) - code->bias;

	VEC_FOREACH(known, &candidates->files)
		if (known->file == code->file)
			return known;
	/* The C library has hundreds of calls, and few that a program ever reaches. */
	if (candidates->files.count == MOST_FILES ||
	    (libc_family_of(elf) != LIBC_UNKNOWN && !elf_is_static_program(elf)))
		return NULL;
	direct_calls_scan(elf, (struct extent){.start = start, .end = end}, &scanned.calls);
	vec_push(&candidates->files, scanned);
	return &candidates->files.items[candidates->files.count - 1];
}

static void add_callee(struct candidates *candidates, const struct code_place *code, uint64_t near,
		       const struct candidate_callee *callee)
{
	VEC_FOREACH(known, &candidates->callees)
		if (known->file == callee->file && known->callee == callee->callee)
			return;
	const struct scanned_file *scanned =
		candidates->callees.count < MOST_CALLEES ? scan(candidates, code, near) : NULL;

	if (!scanned)
		return;
	VEC_FOREACH(call, &scanned->calls) {
		uint64_t address = call->return_address + code->bias;

		if (call->callee == callee->callee && candidates->all.count < MOST_CANDIDATES)
			vec_push(&candidates->all,
				 (struct candidate){.address = address,
						    .distance = MAX(address, near) - MIN(address, near),
						    .callee = candidates->callees.count});
	}
	vec_push(&candidates->callees, *callee);
}

static void add_imports(struct candidates *candidates, const struct code_place *code, uint64_t near, bool has_chunks)
{
	for (const struct import *import = imports; import < imports + ARRAY_SIZE(imports); import++) {
		struct candidate_callee callee = {
			.file = code->file,
			.path.entry = {.type = import->type, .size_operand = import->size, .has_chunks = has_chunks},
			.size = import->size};

		if (elf_file_import_slots(code->file->elf, import->name, &callee.callee, 1) > 0)
			add_callee(candidates, code, near, &callee);
	}
}

static bool has_scanned(const struct candidates *candidates, const struct mapped_file *file)
{
	VEC_FOREACH(known, &candidates->files)
		if (known->file == file)
			return true;
	return false;
}

void candidates_add(struct candidates *candidates, struct returns *returns, const struct call_path *path)
{
	for (unsigned depth = 0; depth < PATH_FRAMES; depth++) {
		struct candidate_callee callee = {.path = *path, .depth = depth, .size = path->size_operands[depth]};
		uint64_t address = path->frames[depth];
		struct call_place place;
		struct code_place code;

		if (!returns_locate(returns, address, &code))
			continue;
		bool is_new = !has_scanned(candidates, code.file);

		callee.file = code.file;
		if (callee.size != OPERAND_NONE && returns_find_call(returns, address, &code, &place) &&
		    place.call.callee) {
			callee.callee = place.call.callee;
			add_callee(candidates, &code, address, &callee);
		}
		if (is_new && scan(candidates, &code, address))
			add_imports(candidates, &code, address, path->entry.has_chunks);
	}
}

static int first_turn_first(const void *a, const void *b)
{
	const struct candidate *x = a, *y = b;

	return COMPARE(x->bursts, y->bursts) ?: COMPARE(x->distance, y->distance);
}

/* Checking the call for a patch, and probing it, would each fault its page in. */
static bool is_resident(struct pages *pages, const struct candidate *candidate)
{
	uint8_t code[2 * INSTRUCTION_MAX_BYTES];

	return pages_read(pages, candidate->address - INSTRUCTION_MAX_BYTES, code, sizeof(code), false) == 0;
}

void candidates_plan(struct candidates *candidates, struct returns *returns, const struct call_sites *sites,
		     file_probes_list *probes)
{
	_cleanup_(pages_close) struct pages pages;

	candidates->planned_count = 0;
	if (pages_open(&pages, returns->dir_fd) < 0)
		return;
	pages.deadline_ns = UINT64_MAX;
	vec_sort(&candidates->all, first_turn_first);
	VEC_FOREACH(candidate, &candidates->all) {
		if (candidates->planned_count == CANDIDATES_IN_BURST || candidate->bursts >= BURSTS_OF_EACH)
			break;
		if (call_sites_know(sites, candidate->address) || !is_resident(&pages, candidate))
			continue;
		candidate->bursts++;
		returns_probe_call(returns, candidate->address, candidates->callees.items[candidate->callee].size,
				   candidates->planned_count, probes);
		candidates->planned[candidates->planned_count++] = *candidate;
	}
}

bool candidates_trace(const struct candidates *candidates, const struct logged_call *call, struct call_path *path)
{
	if (call->site >= candidates->planned_count)
		return false;
	const struct candidate *candidate = &candidates->planned[call->site];
	const struct candidate_callee *callee = &candidates->callees.items[candidate->callee];

	path->entry = callee->path.entry;
	memcpy(path->frames, callee->path.frames, callee->depth * sizeof(*path->frames));
	memcpy(path->frames + callee->depth, call->frames,
	       MIN(call->frame_count, PATH_FRAMES - callee->depth) * sizeof(*path->frames));
	path->frames[callee->depth] = candidate->address;
	return true;
}

void candidates_renew(struct candidates *candidates)
{
	VEC_FOREACH(candidate, &candidates->all)
		candidate->bursts = 0;
}

void candidates_free(struct candidates *candidates)
{
	VEC_FOREACH(scanned, &candidates->files)
		vec_free(&scanned->calls);
	vec_free(&candidates->files);
	vec_free(&candidates->callees);
	vec_free(&candidates->all);
}
