/* The tables that the loader uses: dynamic symbols and their versions. They need no section headers. */
#include "lib/elf/cursor.h"
#include "lib/elf/file.h"

/* The last symbol ends the chain that starts last. */
static uint64_t count_by_gnu_hash(const struct elf_file *file, uint64_t address)
{
	struct {
		uint32_t buckets, first_hashed, filter_words, shift;
	} header;
	uint64_t last = 0;

	if (!elf_file_read(file, address, &header, sizeof(header)))
		return 0;
	address += sizeof(header) + (uint64_t)header.filter_words * (file->is_class64 ? 8 : 4);
	_blob_ struct blob buckets = file_load_address(file, address, header.buckets * UINT64_C(4));

	for (struct cursor cursor = cursor_at(buckets.data, buckets.size, 0); !cursor.failed;) {
		uint64_t first = cursor_uint(&cursor, 4);

		last = MAX(last, first);
	}
	if (last < header.first_hashed)
		return header.first_hashed;
	_blob_ struct blob chain =
		file_load_address(file, address + buckets.size + (last - header.first_hashed) * 4, ELF_PAGE_BYTES);

	for (size_t at = 0; at < chain.size; at += 4)
		if (chain.data[at] & 1)
			return last + at / 4 + 1;
	return 0;
}

static uint64_t count_symbols(const struct elf_file *file, size_t entry_size)
{
	const struct section *section = file_section_of_type(file, SHT_DYNSYM);
	uint64_t hash = file_dynamic(file, DT_HASH), gnu_hash = file_dynamic(file, DT_GNU_HASH);
	uint32_t count;

	if (section)
		return section->header.sh_size / entry_size;
	if (hash && elf_file_read(file, hash + 4, &count, sizeof(count)))
		return count;
	return gnu_hash ? count_by_gnu_hash(file, gnu_hash) : 0;
}

struct blob file_load_tagged(const struct elf_file *file, int64_t tag, uint64_t size)
{
	uint64_t address = file_dynamic(file, tag);

	return address ? file_load_address(file, address, size) : (struct blob){0};
}

void symbol_table_load_dynamic(const struct elf_file *file, struct symbol_table *table)
{
	size_t entry_size = file->is_class64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
	uint64_t count = count_symbols(file, entry_size);

	table->entries = file_load_tagged(file, DT_SYMTAB, count * entry_size);
	table->strings = file_load_tagged(file, DT_STRTAB, file_dynamic(file, DT_STRSZ));
	table->versions = file_load_tagged(file, DT_VERSYM, count * sizeof(Elf64_Versym));
}

void symbol_table_free(struct symbol_table *table)
{
	blob_free(&table->entries);
	blob_free(&table->strings);
	blob_free(&table->versions);
}

bool elf_file_has_version(struct elf_file *file, const char *version)
{
	uint64_t at = file_dynamic(file, DT_VERDEF), strings = file_dynamic(file, DT_STRTAB);
	uint64_t count = MIN(file_dynamic(file, DT_VERDEFNUM), ELF_MAX_SMALL_TABLE_BYTES / sizeof(GElf_Verdef));
	size_t size = strlen(version) + 1;
	_free_ char *name = xcalloc(size, 1);
	GElf_Verdef definition;
	GElf_Verdaux names;

	for (; count && elf_file_read(file, at, &definition, sizeof(definition)); count--, at += definition.vd_next)
		if (!(definition.vd_flags & VER_FLG_BASE) &&
		    elf_file_read(file, at + definition.vd_aux, &names, sizeof(names)) &&
		    elf_file_read(file, strings + names.vda_name, name, size) && memcmp(name, version, size) == 0)
			return true;
	return false;
}
