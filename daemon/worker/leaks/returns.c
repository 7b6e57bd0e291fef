#include "daemon/worker/leaks/returns.h"

#include "daemon/worker/arch/sites_results.h"
#include "daemon/worker/libc/libc.h"

/* What the program adds to a trap, with the walk of a stack. */
#define RECORDS_A_HIT 10

struct code_place {
	const struct mapping *mapping;
	const struct mapped_file *file;
	uint64_t address; /* the file's own */
};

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
}

static bool locate(struct returns *returns, uint64_t address, struct code_place *place)
{
	uint64_t bias;

	place->mapping = mapping_at(&returns->mappings, address);
	if (!place->mapping || streq(place->mapping->path, VDSO_PATH))
		return false;
	place->file = files_get(returns->files, returns->dir_fd, place->mapping);
	if (!mapped_file_bias(place->file, place->mapping, &bias) || elf_file_layout(place->file->elf)->is_go)
		return false;
	place->address = address - bias;
	return true;
}

void returns_describe(struct returns *returns, struct call_path *path, uint64_t entry, const struct costs *costs)
{
	struct code_place place;

	path->has_chunks = locate(returns, entry, &place) && libc_family_of(place.file->elf) == LIBC_GLIBC &&
			   libc_heap_provider(place.file->elf).is_libc;
	for (unsigned i = 0; i < PATH_FRAMES && locate(returns, path->frames[i], &place); i++) {
		struct result_site result;

		if (result_site_find(place.file->elf, place.address, &result))
			path->hit_ns[i] = (result.site.emulated ? costs->trap_ns : costs->step_ns) +
					  RECORDS_A_HIT * costs->record_ns;
		if (!result.is_passed_on || i + 1 == PATH_FRAMES)
			break;
		path->wrappers++;
	}
}

static struct plan *plan_for(file_probes_list *probes, const struct code_place *place)
{
	VEC_FOREACH(known, probes)
		if (known->mapping == place->mapping)
			return &known->plan;
	vec_push(probes, (struct file_probes){.file = place->file, .mapping = place->mapping});
	return &probes->items[probes->count - 1].plan;
}

void returns_plan(struct returns *returns, const struct site_choice *choice, file_probes_list *probes)
{
	for (size_t i = 0; i < choice->count; i++) {
		struct result_site result;
		struct code_place place;

		if (!locate(returns, choice->sites[i]->address, &place) ||
		    !result_site_find(place.file->elf, place.address, &result))
			continue;
		union call_cookie cookie = {.first = POINT_BLOCK,
					    .second = result.holder,
					    .heap = true,
					    .stepped = !result.site.emulated,
					    .site = i};

		plan_add(plan_for(probes, &place), place.file, PROGRAM_CALL_SITE, result.site.address, cookie.bits);
	}
}

void file_probes_free(file_probes_list *probes)
{
	VEC_FOREACH(each, probes)
		plan_free(&each->plan);
	vec_free(probes);
}
