/* Opening an ELF file, and reading parts of it. */
#include "lib/elf/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/elf/compressed.h"

static void elf_endp(Elf **elf)
{
	elf_end(*elf);
}

__attribute__((constructor)) static void libelf_start(void)
{
	elf_version(EV_CURRENT);
}

void lazy_build(struct elf_file *file, struct lazy *lazy, void (*build)(struct elf_file *file))
{
	if (atomic_load_explicit(&lazy->built, memory_order_acquire))
		return;
	pthread_mutex_lock(&lazy->lock);
	if (!lazy->built) {
		build(file);
		lazy->built = true;
	}
	pthread_mutex_unlock(&lazy->lock);
}

bool file_read(const struct elf_file *file, uint64_t offset, void *buffer, size_t size)
{
	if (offset > file->size || size > file->size - offset)
		return false;
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(file->fd, (uint8_t *)buffer + done, size - done, offset + done);

		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

struct blob file_load(const struct elf_file *file, uint64_t offset, uint64_t size, uint64_t limit)
{
	struct blob blob = {.size = size};

	if (!size || size > limit || size > file->size)
		return (struct blob){0};
	blob.data = xcalloc(size + 1, 1);
	if (!file_read(file, offset, blob.data, size))
		blob_free(&blob);
	return blob;
}

static const GElf_Phdr *segment_at(const struct elf_file *file, uint64_t address, unsigned flags)
{
	VEC_FOREACH(segment, &file->segments)
		if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags && address >= segment->p_vaddr &&
		    address - segment->p_vaddr < segment->p_filesz)
			return segment;
	return NULL;
}

struct blob file_load_address(const struct elf_file *file, uint64_t address, uint64_t size)
{
	const GElf_Phdr *segment = segment_at(file, address, 0);
	struct blob blob = {0};

	if (segment) {
		uint64_t skip = address - segment->p_vaddr;

		blob = file_load(file, segment->p_offset + skip, MIN(size, segment->p_filesz - skip),
				 ELF_MAX_TABLE_BYTES);
		blob.address = address;
	}
	return blob;
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
	const GElf_Phdr *segment = segment_at(file, address, 0);

	return segment && size <= segment->p_filesz - (address - segment->p_vaddr) &&
	       file_read(file, segment->p_offset + (address - segment->p_vaddr), buffer, size);
}

struct blob file_load_section(const struct elf_file *file, const struct section *section)
{
	struct blob blob;

	if (!section || section->header.sh_type == SHT_NOBITS || section->header.sh_size > ELF_MAX_TABLE_BYTES)
		return (struct blob){0};
	blob = file_load(file, section->header.sh_offset, section->header.sh_size, ELF_MAX_TABLE_BYTES);
	blob.address = section->header.sh_addr;
	if (!(section->header.sh_flags & SHF_COMPRESSED))
		return blob;
	_blob_ struct blob packed = blob;

	return section_expand((struct bytes){.data = packed.data, .size = packed.size}, file->is_class64,
			      ELF_MAX_TABLE_BYTES);
}

const struct section *file_section(const struct elf_file *file, const char *name)
{
	VEC_FOREACH(section, &file->sections)
		if (streq(section->name, name))
			return section;
	return NULL;
}

const struct section *file_section_of_type(const struct elf_file *file, unsigned type)
{
	VEC_FOREACH(section, &file->sections)
		if (section->header.sh_type == type)
			return section;
	return NULL;
}

const GElf_Phdr *file_segment_of_type(const struct elf_file *file, unsigned type)
{
	VEC_FOREACH(segment, &file->segments)
		if (segment->p_type == type)
			return segment;
	return NULL;
}

uint64_t file_dynamic(const struct elf_file *file, int64_t tag)
{
	VEC_FOREACH(entry, &file->dynamic)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* By the size in memory, which a debug file keeps although it holds no code. */
bool file_is_code(const struct elf_file *file, uint64_t address)
{
	VEC_FOREACH(segment, &file->segments)
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    address - segment->p_vaddr < segment->p_memsz)
			return true;
	return false;
}

bool elf_file_code_offset(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
	const GElf_Phdr *segment = segment_at(file, address, PF_X);

	if (segment)
		*offset = segment->p_offset + (address - segment->p_vaddr);
	return segment;
}

bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
	const GElf_Phdr *found = NULL;

	VEC_FOREACH(segment, &file->segments) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		if (offset >= segment->p_offset && offset - segment->p_offset < segment->p_filesz) {
			found = segment;
			break;
		}
		if (offset < segment->p_offset && offset >= (segment->p_offset & -ELF_PAGE_BYTES))
			found = segment;
	}
	if (found)
		*address = found->p_vaddr + offset - found->p_offset;
	return found;
}

const struct elf_layout *elf_file_layout(const struct elf_file *file)
{
	return &file->layout;
}

/* The loader never looks at sections, so a file whose section headers are damaged is simply one without any. */
static void read_sections(struct elf_file *file, Elf *elf)
{
	size_t count, names_at;

	if (elf_getshdrnum(elf, &count) < 0 || elf_getshdrstrndx(elf, &names_at) < 0 || count > ELF_MAX_SECTIONS)
		return;
	for (size_t i = 0; i < count; i++) {
		struct section section = {.name = ""};

		if (!gelf_getshdr(elf_getscn(elf, i), &section.header))
			break;
		vec_push(&file->sections, section);
	}
	if (names_at >= file->sections.count)
		return;
	const GElf_Shdr *names = &file->sections.items[names_at].header;

	file->section_names = file_load(file, names->sh_offset, names->sh_size, ELF_MAX_SMALL_TABLE_BYTES);
	VEC_FOREACH(section, &file->sections)
		if (section->header.sh_name < file->section_names.size)
			section->name = (const char *)file->section_names.data + section->header.sh_name;
}

/* libelf allocates for each section before we can ask how many there are, and a count that overflows the header's
 * own field has no bound. */
static int check_header(const struct elf_file *file, struct error *error)
{
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;

	if (!file_read(file, 0, &header, sizeof(header)) || memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
		return error_set(error, ENOEXEC, "not an ELF file");
	if (header.wide.e_ident[EI_DATA] != ELFDATA2LSB)
		return error_set(error, ENOEXEC, "not a little-endian ELF file");
	if (header.wide.e_ident[EI_CLASS] == ELFCLASS64 ? header.wide.e_shoff && !header.wide.e_shnum
							: header.narrow.e_shoff && !header.narrow.e_shnum)
		return error_set(error, E2BIG, "the ELF file has too many sections");
	return 0;
}

static int read_headers(struct elf_file *file, struct error *error)
{
	_cleanup_(elf_endp) Elf *elf = elf_begin(file->fd, ELF_C_READ, NULL);
	GElf_Ehdr header;

	if (!elf || !gelf_getehdr(elf, &header))
		return error_set(error, ENOEXEC, "damaged ELF header: %s", elf_errmsg(-1));
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return error_set(error, ENOEXEC, "the ELF file is neither a program nor a shared library");
	if (header.e_phnum > ELF_MAX_SEGMENTS)
		return error_set(error, E2BIG, "the ELF file has more than %d segments", ELF_MAX_SEGMENTS);
	file->is_class64 = header.e_ident[EI_CLASS] == ELFCLASS64;
	for (int i = 0; i < header.e_phnum; i++) {
		GElf_Phdr segment;

		if (!gelf_getphdr(elf, i, &segment))
			return error_set(error, ENOEXEC, "damaged ELF program headers: %s", elf_errmsg(-1));
		vec_push(&file->segments, segment);
	}
	read_sections(file, elf);
	return layout_read(file, &header, error);
}

int elf_file_open(int fd, struct elf_file **file, struct error *error)
{
	_cleanup_(elf_file_freep) struct elf_file *opened = xcalloc(1, sizeof(*opened));
	struct stat status;
	int r;

	pthread_mutex_init(&opened->symbols_lazy.lock, NULL);
	pthread_mutex_init(&opened->go.lazy.lock, NULL);
	pthread_mutex_init(&opened->unwind.lazy.lock, NULL);
	pthread_mutex_init(&opened->far_jumps.lazy.lock, NULL);
	opened->shared_dwarf_fd = -1;
	opened->fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
	if (opened->fd < 0 || fstat(opened->fd, &status) < 0)
		return error_set(error, errno, "cannot read the ELF file: %m");
	if (!S_ISREG(status.st_mode))
		return error_set(error, ENOEXEC, "not a regular file");
	opened->size = status.st_size;
	r = check_header(opened, error);
	if (r == 0)
		r = read_headers(opened, error);
	if (r < 0)
		return r;
	*file = TAKE_PTR(opened);
	return 0;
}

static void derived_table_free(struct derived_table *table)
{
	if (table->data)
		table->destroy(table->data);
}

void elf_file_free(struct elf_file *file)
{
	if (!file)
		return;
	elf_file_free(file->debug);
	VEC_FOREACH(strings, &file->symbols.strings)
		blob_free(strings);
	vec_free(&file->symbols.strings);
	vec_free(&file->symbols.all);
	derived_table_free(&file->go);
	derived_table_free(&file->unwind);
	derived_table_free(&file->far_jumps);
	vec_free(&file->segments);
	vec_free(&file->sections);
	vec_free(&file->dynamic);
	blob_free(&file->section_names);
	closep(&file->shared_dwarf_fd);
	closep(&file->fd);
	free(file);
}
