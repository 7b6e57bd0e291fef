/* What the headers, notes and dynamic table say about a file as a whole. */
#include "lib/arch/host.h"
#include "lib/elf/cursor.h"
#include "lib/elf/file.h"

static struct bytes take_padded(struct cursor *notes, uint64_t size, uint64_t padding)
{
	struct cursor field = cursor_take(notes, size);

	cursor_take(notes, MIN(padding, notes->left));
	return (struct bytes){field.at, field.left};
}

bool note_next(struct cursor *notes, uint64_t alignment, struct note *note)
{
	uint64_t mask = alignment == 8 ? 7 : 3;
	uint64_t owner_size = cursor_uint(notes, 4);
	uint64_t data_size = cursor_uint(notes, 4);

	note->type = cursor_uint(notes, 4);
	note->owner = take_padded(notes, owner_size, -(sizeof(Elf64_Nhdr) + owner_size) & mask);
	note->data = take_padded(notes, data_size, -data_size & mask);
	return !notes->failed;
}

bool note_is(const struct note *note, const char *owner, uint32_t type)
{
	return note->type == type && note->owner.size == strlen(owner) + 1 &&
	       memcmp(note->owner.data, owner, note->owner.size) == 0;
}

static void find_build_id(struct elf_file *file, uint64_t offset, uint64_t size, uint64_t alignment)
{
	if (file->layout.build_id.size)
		return;
	_blob_ struct blob blob = file_load(file, offset, size, ELF_MAX_SMALL_TABLE_BYTES);
	struct cursor notes = cursor_at(blob.data, blob.size, 0);
	struct note note;

	while (note_next(&notes, alignment, &note))
		if (note_is(&note, "GNU", NT_GNU_BUILD_ID) && note.data.size <= ELF_MAX_BUILD_ID) {
			memcpy(file->build_id, note.data.data, note.data.size);
			file->layout.build_id.size = note.data.size;
			return;
		}
}

/* The section comes first: a debug file's segments may describe the file that it was split from. */
static void read_build_id(struct elf_file *file)
{
	const struct section *section = file_section(file, ".note.gnu.build-id");

	file->layout.build_id.data = file->build_id;
	if (section)
		find_build_id(file, section->header.sh_offset, section->header.sh_size, section->header.sh_addralign);
	VEC_FOREACH(segment, &file->segments)
		if (segment->p_type == PT_NOTE)
			find_build_id(file, segment->p_offset, segment->p_filesz, segment->p_align);
}

static void read_dynamic(struct elf_file *file)
{
	const GElf_Phdr *segment = file_segment_of_type(file, PT_DYNAMIC);
	size_t word = file->is_class64 ? 8 : 4;

	if (!segment)
		return;
	_blob_ struct blob blob = file_load(file, segment->p_offset, segment->p_filesz, ELF_MAX_SMALL_TABLE_BYTES);

	for (struct cursor table = cursor_at(blob.data, blob.size, 0);;) {
		GElf_Dyn entry;

		entry.d_tag = cursor_uint(&table, word);
		entry.d_un.d_val = cursor_uint(&table, word);
		if (table.failed || entry.d_tag == DT_NULL)
			return;
		vec_push(&file->dynamic, entry);
	}
}

static void read_soname(struct elf_file *file)
{
	uint64_t at = file_dynamic(file, DT_SONAME);

	file->layout.soname = file->soname;
	if (!at)
		return;
	_blob_ struct blob name = file_load_address(file, file_dynamic(file, DT_STRTAB) + at, sizeof(file->soname) - 1);

	if (name.data)
		memcpy(file->soname, name.data, name.size);
}

static void read_extent(struct elf_file *file)
{
	struct elf_layout *layout = &file->layout;
	const struct section *data = file_section(file, ".data"), *bss = file_section(file, ".bss");

	layout->low = UINT64_MAX;
	VEC_FOREACH(segment, &file->segments) {
		if (segment->p_type != PT_LOAD)
			continue;
		layout->low = MIN(layout->low, segment->p_vaddr & -ELF_PAGE_BYTES);
		layout->high = MAX(layout->high, segment->p_vaddr + segment->p_memsz);
		if (!file->sections.count && (segment->p_flags & PF_W) && segment->p_filesz <= segment->p_memsz) {
			layout->data_start = segment->p_vaddr;
			layout->data_size = segment->p_filesz;
			layout->bss_start = segment->p_vaddr + segment->p_filesz;
			layout->bss_size = segment->p_memsz - segment->p_filesz;
		}
	}
	if (data) {
		layout->data_start = data->header.sh_addr;
		layout->data_size = data->header.sh_size;
	}
	if (bss) {
		layout->bss_start = bss->header.sh_addr;
		layout->bss_size = bss->header.sh_size;
	}
}

/* The sections' names differ between Go's versions and linkers, and its note outlives them all. */
static bool is_go(const struct elf_file *file)
{
	static const char *const names[] = {".gopclntab", ".data.rel.ro.gopclntab", ".go.buildinfo",
					    ".note.go.buildid"};
	const GElf_Phdr *segment = file_segment_of_type(file, PT_NOTE);
	char note[sizeof(Elf64_Nhdr) + 3];

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (file_section(file, names[i]))
			return true;
	return segment && file_read(file, segment->p_offset, note, sizeof(note)) &&
	       memcmp(note + sizeof(Elf64_Nhdr), "Go", 3) == 0;
}

int layout_read(struct elf_file *file, const GElf_Ehdr *header, struct error *error)
{
	struct elf_layout *layout = &file->layout;
	bool has_loader = file_segment_of_type(file, PT_INTERP);

	read_extent(file);
	if (layout->low >= layout->high)
		return error_set(error, ENOEXEC, "the ELF file has nothing to load");
	read_build_id(file);
	read_dynamic(file);
	read_soname(file);
	layout->entry = header->e_entry;
	layout->is_64bit = file->is_class64 && header->e_machine == host_processor.elf_machine;
	/* Older linkers do not flag a position-independent program. Libraries that can be run have a soname. */
	layout->is_program = header->e_type == ET_EXEC || (file_dynamic(file, DT_FLAGS_1) & DF_1_PIE) ||
			     (has_loader && !*layout->soname);
	layout->is_static = layout->is_program && !has_loader;
	layout->is_go = is_go(file);
	layout->has_symtab = file_section_of_type(file, SHT_SYMTAB);
	return 0;
}

bool elf_path_is_libc(const char *path)
{
	static const char *const prefixes[] = {"libc.so", "libc-2.", "libpthread", "ld-musl-"};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(basename(path), prefixes[i]))
			return true;
	return false;
}
