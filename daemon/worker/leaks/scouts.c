#include "daemon/worker/leaks/scouts.h"

#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/counters/pages.h"
#include "daemon/worker/libc/libc.h"

/* On each side of the first call that was seen in a file. */
#define SCANNED_BYTES (2 * MIB)
#define MOST_FILES 8
#define MOST_CALLEES 64
#define MOST_SCOUTS 4096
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

static const struct scanned_file *scan(struct scouts *scouts, const struct code_place *code, uint64_t address)
{
	struct scanned_file scanned = {.file = code->file};
	struct elf_file *elf = code->file->elf;
	uint64_t start = MAX(code->mapping->start, address - MIN(address, SCANNED_BYTES)) - code->bias;
	uint64_t end = MIN(code->mapping->end, address + SCANNED_BYTES) - code->bias;

	VEC_FOREACH(known, &scouts->files)
		if (known->file == code->file)
			return known;
	/* The C library has hundreds of calls, and few that a program ever reaches. */
	if (scouts->files.count == MOST_FILES || (libc_family_of(elf) != LIBC_UNKNOWN && !elf_is_static_program(elf)))
		return NULL;
	direct_calls_scan(elf, (struct extent){.start = start, .end = end}, &scanned.calls);
	vec_push(&scouts->files, scanned);
	return &scouts->files.items[scouts->files.count - 1];
}

static void add_callee(struct scouts *scouts, const struct code_place *code, uint64_t near,
		       const struct scouted_callee *callee)
{
	VEC_FOREACH(known, &scouts->callees)
		if (known->file == callee->file && known->callee == callee->callee)
			return;
	const struct scanned_file *scanned = scouts->callees.count < MOST_CALLEES ? scan(scouts, code, near) : NULL;

	if (!scanned)
		return;
	VEC_FOREACH(call, &scanned->calls) {
		uint64_t address = call->return_address + code->bias;

		if (call->callee == callee->callee && scouts->all.count < MOST_SCOUTS)
			vec_push(&scouts->all, (struct scout){.address = address,
							      .distance = MAX(address, near) - MIN(address, near),
							      .callee = scouts->callees.count});
	}
	vec_push(&scouts->callees, *callee);
}

static void add_imports(struct scouts *scouts, const struct code_place *code, uint64_t near, bool has_chunks)
{
	for (const struct import *import = imports; import < imports + ARRAY_SIZE(imports); import++) {
		struct scouted_callee callee = {
			.file = code->file,
			.path.entry = {.type = import->type, .size_operand = import->size, .has_chunks = has_chunks},
			.size = import->size};

		if (elf_file_import_slots(code->file->elf, import->name, &callee.callee, 1) > 0)
			add_callee(scouts, code, near, &callee);
	}
}

static bool has_scanned(const struct scouts *scouts, const struct mapped_file *file)
{
	VEC_FOREACH(known, &scouts->files)
		if (known->file == file)
			return true;
	return false;
}

void scouts_add(struct scouts *scouts, struct returns *returns, const struct call_path *path)
{
	for (unsigned depth = 0; depth < PATH_FRAMES; depth++) {
		struct scouted_callee callee = {.path = *path, .depth = depth, .size = path->size_operands[depth]};
		uint64_t address = path->frames[depth];
		struct call_place place;
		struct code_place code;

		if (!returns_locate(returns, address, &code))
			continue;
		bool is_new = !has_scanned(scouts, code.file);

		callee.file = code.file;
		if (callee.size != OPERAND_NONE && returns_find_call(returns, address, &code, &place) &&
		    place.call.callee) {
			callee.callee = place.call.callee;
			add_callee(scouts, &code, address, &callee);
		}
		if (is_new && scan(scouts, &code, address))
			add_imports(scouts, &code, address, path->entry.has_chunks);
	}
}

static int first_turn_first(const void *a, const void *b)
{
	const struct scout *x = a, *y = b;

	return COMPARE(x->bursts, y->bursts) ?: COMPARE(x->distance, y->distance);
}

/* Checking the call for a patch, and probing it, would each fault its page in. */
static bool is_resident(struct pages *pages, const struct scout *scout)
{
	uint8_t code[2 * INSTRUCTION_MAX_BYTES];

	return pages_read(pages, scout->address - INSTRUCTION_MAX_BYTES, code, sizeof(code), false) == 0;
}

void scouts_plan(struct scouts *scouts, struct returns *returns, const struct call_sites *sites,
		 file_probes_list *probes)
{
	_cleanup_(pages_close) struct pages pages;

	scouts->planned_count = 0;
	if (pages_open(&pages, returns->dir_fd) < 0)
		return;
	pages.deadline_ns = UINT64_MAX;
	vec_sort(&scouts->all, first_turn_first);
	VEC_FOREACH(scout, &scouts->all) {
		if (scouts->planned_count == SCOUTS_IN_BURST || scout->bursts >= BURSTS_OF_EACH)
			break;
		if (call_sites_know(sites, scout->address) || !is_resident(&pages, scout))
			continue;
		scout->bursts++;
		returns_probe_call(returns, scout->address, scouts->callees.items[scout->callee].size,
				   scouts->planned_count, probes);
		scouts->planned[scouts->planned_count++] = *scout;
	}
}

bool scouts_trace(const struct scouts *scouts, const struct logged_call *call, struct call_path *path)
{
	if (call->site >= scouts->planned_count)
		return false;
	const struct scout *scout = &scouts->planned[call->site];
	const struct scouted_callee *callee = &scouts->callees.items[scout->callee];

	path->entry = callee->path.entry;
	memcpy(path->frames, callee->path.frames, callee->depth * sizeof(*path->frames));
	memcpy(path->frames + callee->depth, call->frames,
	       MIN(call->frame_count, PATH_FRAMES - callee->depth) * sizeof(*path->frames));
	path->frames[callee->depth] = scout->address;
	return true;
}

void scouts_renew(struct scouts *scouts)
{
	VEC_FOREACH(scout, &scouts->all)
		scout->bursts = 0;
}

void scouts_free(struct scouts *scouts)
{
	VEC_FOREACH(scanned, &scouts->files)
		vec_free(&scanned->calls);
	vec_free(&scouts->files);
	vec_free(&scouts->callees);
	vec_free(&scouts->all);
}
