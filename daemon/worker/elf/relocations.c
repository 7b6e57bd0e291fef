/* What the loader will put in a file's pointers, from its dynamic relocations. */
#include "daemon/worker/elf/code.h"
#include "lib/arch/host.h"
#include "lib/elf/file.h"

bool elf_file_pointer(const struct elf_file *file, uint64_t slot, uint64_t *address)
{
	_blob_ struct blob table = file_load_tagged(file, DT_RELA, file_dynamic(file, DT_RELASZ));
	const Elf64_Rela *relocations = (const Elf64_Rela *)table.data;

	if (!file->layout.is_64bit)
		return false;
	for (size_t i = 0; i < table.size / sizeof(*relocations); i++) {
		if (relocations[i].r_offset != slot)
			continue;
		if (ELF64_R_TYPE(relocations[i].r_info) != host_processor.relative_relocation)
			return false;
		*address = relocations[i].r_addend;
		return true;
	}
	return elf_file_read(file, slot, address, sizeof(*address));
}

/* The symbol whose address the relocation stores, or NULL. */
static const char *imported_name(const Elf64_Rela *relocation, const struct symbol_table *symbols)
{
	uint64_t type = ELF64_R_TYPE(relocation->r_info), index = ELF64_R_SYM(relocation->r_info);
	uint64_t name_at;

	if ((type != host_processor.plt_relocation && type != host_processor.symbol_relocation) ||
	    index >= symbols->entries.size / sizeof(Elf64_Sym))
		return NULL;
	name_at = ((const Elf64_Sym *)symbols->entries.data)[index].st_name;
	return name_at < symbols->strings.size ? (const char *)symbols->strings.data + name_at : NULL;
}

bool elf_file_slot_function(const struct elf_file *file, uint64_t slot, struct elf_function *function)
{
	_cleanup_(symbol_table_free) struct symbol_table symbols = {0};
	_blob_ struct blob table = file_load_tagged(file, DT_JMPREL, file_dynamic(file, DT_PLTRELSZ));
	const Elf64_Rela *relocations = (const Elf64_Rela *)table.data;

	symbol_table_load_dynamic(file, &symbols);
	for (size_t i = 0; file->layout.is_64bit && i < table.size / sizeof(*relocations); i++) {
		uint64_t index = ELF64_R_SYM(relocations[i].r_info);

		if (relocations[i].r_offset != slot || index >= symbols.entries.size / sizeof(Elf64_Sym))
			continue;
		const Elf64_Sym *symbol = (const Elf64_Sym *)symbols.entries.data + index;

		if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
			return false;
		*function = (struct elf_function){.start = symbol->st_value, .end = symbol->st_value + symbol->st_size};
		return true;
	}
	return false;
}

typedef void import_fn(void *context, uint64_t slot, const char *name);

static void each_import(const struct elf_file *file, import_fn *each, void *context)
{
	static const int64_t tags[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
	_cleanup_(symbol_table_free) struct symbol_table symbols = {0};

	if (!file->layout.is_64bit)
		return;
	symbol_table_load_dynamic(file, &symbols);
	for (size_t t = 0; t < ARRAY_SIZE(tags); t++) {
		_blob_ struct blob table = file_load_tagged(file, tags[t][0], file_dynamic(file, tags[t][1]));
		const Elf64_Rela *relocations = (const Elf64_Rela *)table.data;

		for (size_t i = 0; i < table.size / sizeof(*relocations); i++) {
			const char *name = imported_name(&relocations[i], &symbols);

			if (name)
				each(context, relocations[i].r_offset, name);
		}
	}
}

struct slot_search {
	const char *name;
	uint64_t *slots;
	size_t room, count;
};

static void collect_slot(void *context, uint64_t slot, const char *name)
{
	struct slot_search *search = context;

	if (search->count < search->room && streq(name, search->name))
		search->slots[search->count++] = slot;
}

size_t elf_file_import_slots(const struct elf_file *file, const char *name, uint64_t *slots, size_t room)
{
	struct slot_search search = {.name = name, .slots = slots, .room = room};

	each_import(file, collect_slot, &search);
	return search.count;
}

struct name_search {
	uint64_t slot;
	char *name;
};

static void collect_name(void *context, uint64_t slot, const char *name)
{
	struct name_search *search = context;

	if (slot == search->slot && !search->name)
		search->name = xstrdup(name);
}

char *elf_file_import_name(const struct elf_file *file, uint64_t slot)
{
	struct name_search search = {.slot = slot};

	each_import(file, collect_name, &search);
	return search.name;
}
