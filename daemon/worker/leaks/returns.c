#include "daemon/worker/leaks/returns.h"

#include "daemon/worker/libc/libc.h"

/* What the program adds to a trap, with the walk of a stack. */
#define RECORDS_A_HIT 10

_Static_assert(OPERAND_1 - 1 == OPERAND_NONE, "an argument of -1 is none");

struct known_call {
	bool is_call;
	struct call_place place;
};

struct returns returns_new(struct files *files, int dir_fd)
{
	return (struct returns){.files = files, .dir_fd = dir_fd, .calls = MAP_OF(struct known_call)};
}

static const struct mapping *mapping_at(const mapping_list *mappings, uint64_t address)
{
	VEC_FOREACH(mapping, mappings)
		if (address >= mapping->start && address < mapping->end)
			return mapping;
	return NULL;
}

bool returns_refresh(struct returns *returns)
{
	mapping_list now = {};
	bool is_same = proc_read_mappings(returns->dir_fd, &now) == 0;

	VEC_FOREACH(old, &returns->mappings) {
		const struct mapping *mapping = mapping_at(&now, old->start);

		is_same &= mapping && mapping->inode == old->inode &&
			   mapping->start - mapping->offset == old->start - old->offset;
	}
	proc_free_mappings(&returns->mappings);
	returns->mappings = now;
	return is_same;
}

void returns_free(struct returns *returns)
{
	proc_free_mappings(&returns->mappings);
	VEC_FOREACH(file, &returns->held)
		mapped_file_release(*file);
	vec_free(&returns->held);
	map_free(&returns->calls);
}

static const struct mapped_file *hold_once(struct returns *returns, const struct mapping *mapping)
{
	const struct mapped_file *file = files_get_held(returns->files, returns->dir_fd, mapping);

	VEC_FOREACH(held, &returns->held) {
		if (*held == file) {
			mapped_file_release(file);
			return file;
		}
	}
	vec_push(&returns->held, file);
	return file;
}

bool returns_locate(struct returns *returns, uint64_t address, struct code_place *code)
{
	code->mapping = mapping_at(&returns->mappings, address);
	if (!code->mapping || streq(code->mapping->path, VDSO_PATH))
		return false;
	code->file = hold_once(returns, code->mapping);
	return mapped_file_bias(code->file, code->mapping, &code->bias) && !elf_file_layout(code->file->elf)->is_go;
}

bool returns_find_call(struct returns *returns, uint64_t address, struct code_place *code, struct call_place *place)
{
	if (!returns_locate(returns, address, code))
		return false;
	bool added;
	/* Another file may have come to be mapped at that address. */
	uint64_t key = hash_mix(hash_mix(0, code->file->id), address - code->bias);
	struct known_call *known = map_put(&returns->calls, key, &added);

	if (added)
		known->is_call = call_place_find(code->file->elf, address - code->bias, &known->place);
	*place = known->place;
	return known->is_call;
}

/* Where the wrapper's own callers have the size. Of calloc's two factors, it passes on one at least. */
static enum call_operand operand_in_caller(const struct code_place *code, uint64_t address, enum call_operand size)
{
	if (size == OPERAND_NONE)
		return OPERAND_NONE;
	if (size != OPERAND_PRODUCT)
		return OPERAND_1 + call_argument_source(code->file->elf, address - code->bias, size - OPERAND_1);
	enum call_operand count = operand_in_caller(code, address, OPERAND_1);

	size = operand_in_caller(code, address, OPERAND_2);
	return count == OPERAND_1 && size == OPERAND_2 ? OPERAND_PRODUCT : count == OPERAND_NONE ? size : OPERAND_NONE;
}

/* Returns where the allocator's function begins, or 0. */
static uint64_t describe_entry(struct returns *returns, struct allocator_entry *entry)
{
	struct elf_function function;
	struct code_place code;

	if (!returns_locate(returns, entry->address, &code))
		return 0;
	entry->has_chunks = libc_family_of(code.file->elf) == LIBC_GLIBC && libc_heap_provider(code.file->elf).is_libc;
	return elf_file_function_at(code.file->elf, entry->address - code.bias, &function) ? function.start + code.bias
											   : 0;
}

uint32_t returns_hit_ns(const struct costs *costs, bool is_emulated)
{
	return (is_emulated ? costs->trap_ns : costs->step_ns) + RECORDS_A_HIT * costs->record_ns;
}

void returns_describe(struct returns *returns, struct call_path *path, const struct costs *costs)
{
	enum call_operand size = path->entry.size_operand;
	uint64_t inner = describe_entry(returns, &path->entry);
	struct call_place place;
	struct code_place code;

	for (unsigned i = 0; i < PATH_FRAMES && returns_find_call(returns, path->frames[i], &code, &place); i++) {
		/* A function that has left no frame, since it ends in a jump, may have changed the arguments. */
		if (inner && !place.call.is_import && place.call.callee + code.bias != inner)
			size = OPERAND_NONE;
		path->size_operands[i] = size;
		if (place.after.address)
			path->hit_ns[i] = returns_hit_ns(costs, place.after.emulated);
		if (!place.is_passed_on || i + 1 == PATH_FRAMES)
			break;
		path->wrappers++;
		inner = place.caller + code.bias;
		size = operand_in_caller(&code, path->frames[i], size);
	}
}

static struct plan *plan_for(file_probes_list *probes, const struct code_place *code)
{
	VEC_FOREACH(known, probes)
		if (known->mapping == code->mapping)
			return &known->plan;
	vec_push(probes, (struct file_probes){.file = code->file, .mapping = code->mapping});
	return &probes->items[probes->count - 1].plan;
}

static void add_probe(file_probes_list *probes, const struct code_place *code, struct site site,
		      union call_cookie cookie)
{
	cookie.heap = true;
	cookie.stepped = !site.emulated;
	if (site.address)
		plan_add(plan_for(probes, code), code->file, PROGRAM_CALL_SITE, site.address, cookie.bits);
}

void returns_probe_call(struct returns *returns, uint64_t address, enum call_operand size, size_t index,
			file_probes_list *probes)
{
	struct call_place place;
	struct code_place code;

	if (size != OPERAND_NONE && returns_find_call(returns, address, &code, &place))
		add_probe(probes, &code, place.before,
			  (union call_cookie){.first = POINT_CALL, .second = size, .site = index});
}

void returns_probe_block(struct returns *returns, uint64_t address, size_t index, file_probes_list *probes)
{
	struct call_place place;
	struct code_place code;

	if (returns_find_call(returns, address, &code, &place))
		add_probe(probes, &code, place.after,
			  (union call_cookie){.first = POINT_BLOCK, .second = place.holder, .site = index});
}

void file_probes_free(file_probes_list *probes)
{
	VEC_FOREACH(each, probes)
		plan_free(&each->plan);
	vec_free(probes);
}
