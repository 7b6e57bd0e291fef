/* Only what an address needs is read: the ranges of all units once, and then the functions of its own unit once. */
#include "lib/elf/dwarf_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>

#include "lib/base/map.h"
#include "lib/elf/bisect.h"
#include "lib/elf/compressed.h"
#include "lib/elf/dwarf_names.h"
#include "lib/trace/bounds.h"

#define SECTION_MAX_BYTES (1536 * MIB)
#define MOST_NESTING 256
/* Several units can claim one copy of a template, and a function can lie inside another's range. */
#define OVERLAPS_SEARCHED 8

struct code_range {
	uint64_t start, end;
	Dwarf_Die die;
};

typedef VEC(struct code_range) range_list;
typedef VEC(Dwarf_Die) die_list;

struct debug_data {
	int fd;
	Elf *elf;
	Dwarf *dwarf;
	VEC(struct blob) expanded;
};

struct dwarf_file {
	struct debug_data own, shared;
	range_list units;     /* clang writes no .debug_aranges, on which libdw's own search depends */
	struct map functions; /* a range_list, by the offset of the unit */
	struct map names;     /* a char *, by the entry of the function that was inlined */
};

static bool is_needed(const char *name)
{
	static const char *const needed[] = {".debug_info",   ".debug_abbrev",      ".debug_str",
					     ".debug_line",   ".debug_line_str",    ".debug_addr",
					     ".debug_ranges", ".debug_str_offsets", ".debug_rnglists"};

	for (size_t i = 0; name && i < ARRAY_SIZE(needed); i++)
		if (streq(name, needed[i]))
			return true;
	return false;
}

/* Some versions of libdw take a section's data, and others its raw data. */
static bool expand_section(struct debug_data *data, Elf_Scn *section)
{
	Elf_Data *converted = elf_getdata(section, NULL), *raw = elf_rawdata(section, NULL);

	if (!converted || !raw)
		return false;
	struct blob blob = section_expand((struct bytes){.data = raw->d_buf, .size = raw->d_size},
					  gelf_getclass(data->elf) == ELFCLASS64, SECTION_MAX_BYTES);

	if (!blob.data)
		return false;
	converted->d_buf = raw->d_buf = blob.data;
	converted->d_size = raw->d_size = blob.size;
	vec_push(&data->expanded, blob);
	return true;
}

/* libdw would expand every section, and before 0.189 none that zstd has compressed. So it is shown those that lines
 * need as plain ones, and the others as empty. */
static void expand_sections(struct debug_data *data)
{
	size_t names_at = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(data->elf, &names_at);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(data->elf, section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
			continue;
		if (!is_needed(elf_strptr(data->elf, names_at, header.sh_name)) || !expand_section(data, section))
			header.sh_type = SHT_NOBITS;
		header.sh_flags &= ~SHF_COMPRESSED;
		gelf_update_shdr(section, &header);
	}
}

static bool debug_data_open(struct debug_data *data, int fd)
{
	data->fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
	data->elf = data->fd >= 0 ? elf_begin(data->fd, ELF_C_READ_MMAP, NULL) : NULL;
	if (!data->elf || elf_kind(data->elf) != ELF_K_ELF)
		return false;
	expand_sections(data);
	data->dwarf = dwarf_begin_elf(data->elf, DWARF_C_READ, NULL);
	return data->dwarf;
}

static void debug_data_close(struct debug_data *data)
{
	dwarf_end(data->dwarf);
	elf_end(data->elf);
	VEC_FOREACH(blob, &data->expanded)
		blob_free(blob);
	vec_free(&data->expanded);
	closep(&data->fd);
}

/* A linker leaves the ranges of the code that it has dropped at 0 or 1. */
static void add_ranges(range_list *ranges, Dwarf_Die *die)
{
	struct code_range range = {.die = *die};
	Dwarf_Addr base;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;)
		if (range.start > 1 && range.start < range.end)
			vec_push(ranges, range);
}

static int compare_ranges(const void *a, const void *b)
{
	return COMPARE(((const struct code_range *)a)->start, ((const struct code_range *)b)->start);
}

static Dwarf_Die *find_range(const range_list *ranges, uint64_t address)
{
	size_t end = COUNT_WHILE(i, ranges->count, ranges->items[i].start <= address);

	for (size_t back = 1; back <= MIN(end, OVERLAPS_SEARCHED); back++)
		if (address < ranges->items[end - back].end)
			return &ranges->items[end - back].die;
	return NULL;
}

static bool is_shared_file(const struct dwarf_file *file)
{
	const void *wanted, *id;
	const char *path;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(file->own.dwarf, &path, &wanted);

	return size > 0 && dwelf_elf_gnu_build_id(file->shared.elf, &id) == size && memcmp(id, wanted, size) == 0;
}

struct dwarf_file *dwarf_file_open(int fd, int shared_fd)
{
	_cleanup_(dwarf_file_freep) struct dwarf_file *file = xcalloc(1, sizeof(*file));
	Dwarf_Die unit;

	*file = (struct dwarf_file){.shared.fd = -1, .functions = MAP_OF(range_list), .names = MAP_OF(char *)};
	if (!debug_data_open(&file->own, fd))
		return NULL;
	if (shared_fd >= 0 && debug_data_open(&file->shared, shared_fd) && is_shared_file(file))
		dwarf_setalt(file->own.dwarf, file->shared.dwarf);
	for (Dwarf_CU *at = NULL; dwarf_get_units(file->own.dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;)
		if (unit.addr)
			add_ranges(&file->units, &unit);
	vec_sort(&file->units, compare_ranges);
	return TAKE_PTR(file);
}

void dwarf_file_free(struct dwarf_file *file)
{
	if (!file)
		return;
	MAP_FOREACH(range_list, functions, &file->functions)
		vec_free(functions);
	MAP_FOREACH(char *, name, &file->names)
		free(*name);
	map_free(&file->functions);
	map_free(&file->names);
	vec_free(&file->units);
	debug_data_close(&file->own);
	debug_data_close(&file->shared);
	free(file);
}

static bool may_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type ||
	       tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block;
}

static void add_functions(range_list *functions, Dwarf_Die *unit)
{
	Dwarf_Die path[MOST_NESTING];
	int depth = dwarf_child(unit, &path[0]) == 0 ? 0 : -1;

	while (depth >= 0) {
		int tag = dwarf_tag(&path[depth]);
		bool is_defined = may_hold_functions(tag) && !dwarf_hasattr(&path[depth], DW_AT_declaration);

		if (is_defined && tag == DW_TAG_subprogram)
			add_ranges(functions, &path[depth]);
		if (is_defined && depth + 1 < MOST_NESTING && dwarf_child(&path[depth], &path[depth + 1]) == 0) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
			depth--;
	}
}

static Dwarf_Die *find_function(struct dwarf_file *file, Dwarf_Die *unit, uint64_t address)
{
	bool is_new;
	range_list *functions = map_put(&file->functions, (uintptr_t)unit->addr, &is_new);

	if (is_new) {
		add_functions(functions, unit);
		vec_sort(functions, compare_ranges);
	}
	return find_range(functions, address);
}

/* Moves to the inlined call or the block, directly inside this one, that holds the address. */
static bool step_in(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;

	for (int r = dwarf_child(scope, &child); r == 0; r = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);
		bool is_block = tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;

		if ((is_block || tag == DW_TAG_inlined_subroutine) && dwarf_haspc(&child, address) > 0) {
			*scope = child;
			return true;
		}
	}
	return false;
}

/* Outermost first. */
static die_list inlined_calls(const Dwarf_Die *function, uint64_t address)
{
	die_list calls = {0};
	Dwarf_Die scope = *function;

	for (int depth = 0; depth < MOST_NESTING && step_in(&scope, address); depth++)
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			vec_push(&calls, scope);
	return calls;
}

static const char *name_of_call(struct dwarf_file *file, Dwarf_Die *call, int language)
{
	Dwarf_Attribute link;
	Dwarf_Die function;

	if (!dwarf_formref_die(dwarf_attr(call, DW_AT_abstract_origin, &link), &function))
		return NULL;
	char **name = map_put(&file->names, (uintptr_t)function.addr, NULL);

	if (!*name)
		*name = die_function_name(&function, language);
	return *name;
}

static struct inlined_frame place_of_call(Dwarf_Die *unit, Dwarf_Die *call)
{
	struct inlined_frame place = {0};
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word number;

	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		place.file = dwarf_filesrc(files, number, NULL, NULL);
	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number) == 0)
		place.line = number;
	return place;
}

/* Of too many inlined frames the middle ones are left out: the outer ones are the likeliest to be the program's own. */
static void add_frame(struct naming *naming, const struct inlined_frame *frame, size_t index, size_t count)
{
	size_t half = LOCATION_MAX_INLINED / 2;

	if (count <= LOCATION_MAX_INLINED || index + 1 < half || index >= count - half)
		naming_add_inlined(naming, frame);
	else if (index + 1 == half)
		naming_add_inlined(naming, &(struct inlined_frame){.function = INLINED_LEFT_OUT});
}

/* `place` is the instruction's own, and so the innermost function's. Each call gives the place in the next one out. */
static bool add_calls(struct dwarf_file *file, Dwarf_Die *unit, const die_list *calls, struct inlined_frame place,
		      struct naming *naming)
{
	int language = dwarf_srclang(unit);

	VEC_FOREACH(call, calls)
		if (!name_of_call(file, call, language))
			return false;
	for (size_t i = 0; i < calls->count; i++) {
		Dwarf_Die *call = &calls->items[calls->count - 1 - i];

		place.function = name_of_call(file, call, language);
		add_frame(naming, &place, i, calls->count);
		place = place_of_call(unit, call);
	}
	naming->location.file = place.file ? naming_keep(naming, xstrdup(place.file)) : NULL;
	naming->location.line = place.line;
	return true;
}

/* With -gsplit-dwarf the functions are in another file. A line without them might be that of an inlined one. */
static bool find_entries(Dwarf_Die *unit, Dwarf_Die *entries)
{
	uint8_t type;

	if (dwarf_cu_info(unit->cu, NULL, &type, NULL, entries, NULL, NULL, NULL) != 0)
		return false;
	if (type != DW_UT_skeleton)
		*entries = *unit;
	return entries->addr;
}

bool dwarf_file_describe(struct dwarf_file *file, struct naming *naming)
{
	uint64_t address = naming_address(naming);
	Dwarf_Die *unit = find_range(&file->units, address), entries;
	Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address) : NULL;
	int line;

	if (!row || dwarf_lineno(row, &line) != 0 || !find_entries(unit, &entries))
		return false;
	struct inlined_frame place = {.file = dwarf_linesrc(row, NULL, NULL), .line = MAX(line, 0)};
	const Dwarf_Die *function = find_function(file, &entries, address);
	die_list calls = function ? inlined_calls(function, address) : (die_list){0};
	bool is_described = place.file && add_calls(file, &entries, &calls, place, naming);

	vec_free(&calls);
	return is_described;
}
