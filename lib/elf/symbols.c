/* One table of a file's symbols, merged from .dynsym, .symtab, and the debug file or MiniDebugInfo. */
#include "lib/elf/bisect.h"
#include "lib/elf/compressed.h"
#include "lib/elf/cursor.h"
#include "lib/elf/file.h"
#include "lib/elf/go.h"

#define VERSION_HIDDEN 0x8000
/* These bound the work that a crafted table can cause. Real tables stay far below them. */
#define NAME_BYTES_COMPARED 4096
#define NAME_BYTES_HASHED 64
#define ALIASES_COMPARED 32
#define NESTED_SYMBOLS_SEARCHED 4096

static uint16_t name_hash(const char *name)
{
	uint32_t hash = 0;

	for (size_t i = 0; name[i] && i < NAME_BYTES_HASHED; i++)
		hash = hash * 33 + (uint8_t)name[i];
	return hash ^ hash >> 16;
}

static Elf64_Sym entry_at(const struct elf_file *file, const struct blob *entries, size_t index)
{
	if (file->is_class64)
		return ((const Elf64_Sym *)entries->data)[index];
	const Elf32_Sym *narrow = (const Elf32_Sym *)entries->data + index;

	return (Elf64_Sym){.st_name = narrow->st_name,
			   .st_info = narrow->st_info,
			   .st_shndx = narrow->st_shndx,
			   .st_value = narrow->st_value,
			   .st_size = narrow->st_size};
}

static bool names_an_address(const Elf64_Sym *entry)
{
	unsigned type = ELF64_ST_TYPE(entry->st_info);

	return entry->st_shndx != SHN_UNDEF && entry->st_shndx < SHN_LORESERVE &&
	       (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT || type == STT_NOTYPE);
}

/* .dynsym keeps versions in a table; .symtab has them in the names, as name@OLD and name@@DEFAULT. */
static enum symbol_scope scope_of(const Elf64_Sym *entry, const char *name, unsigned version)
{
	const char *at = memchr(name, '@', strnlen(name, NAME_BYTES_COMPARED));

	if ((version & VERSION_HIDDEN) || (at && at[1] != '@' && ELF64_ST_TYPE(entry->st_info) != STT_OBJECT))
		return SCOPE_OLD_VERSION;
	if (ELF64_ST_BIND(entry->st_info) == STB_LOCAL)
		return SCOPE_LOCAL;
	return ELF64_ST_BIND(entry->st_info) == STB_WEAK ? SCOPE_WEAK : SCOPE_GLOBAL;
}

static void cut_versions(struct blob *strings)
{
	for (uint8_t *at = strings->data; (at = memchr(at, '@', strings->data + strings->size - at));)
		*at = '\0';
}

/* Takes the table's strings. */
static void add_table(struct symbols *symbols, const struct elf_file *file, struct symbol_table *table)
{
	size_t count = table->entries.size / (file->is_class64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
	struct cursor versions = cursor_at(table->versions.data, table->versions.size, 0);

	if (!table->strings.size || count > ELF_MAX_SYMBOLS - symbols->all.count)
		return;
	vec_reserve(&symbols->all, count);
	for (size_t i = 0; i < count; i++) {
		Elf64_Sym entry = entry_at(file, &table->entries, i);
		unsigned version = cursor_uint(&versions, 2), type = ELF64_ST_TYPE(entry.st_info);

		if (!names_an_address(&entry) || entry.st_name >= table->strings.size ||
		    !table->strings.data[entry.st_name])
			continue;
		const char *name = (const char *)table->strings.data + entry.st_name;
		struct symbol symbol = {
			.name = name,
			.address = entry.st_value,
			.size = entry.st_size <= UINT32_MAX && entry.st_size <= ~entry.st_value ? entry.st_size : 0,
			.scope = scope_of(&entry, name, version),
			.is_function = type == STT_NOTYPE ? entry.st_size && file_is_code(file, entry.st_value)
							  : type != STT_OBJECT,
			.is_ifunc = type == STT_GNU_IFUNC,
		};

		vec_push(&symbols->all, symbol);
	}
	cut_versions(&table->strings);
	vec_push(&symbols->strings, TAKE(table->strings, (struct blob){0}));
}

static void add_symtab(struct symbols *symbols, const struct elf_file *file)
{
	const struct section *section = file_section_of_type(file, SHT_SYMTAB);
	_cleanup_(symbol_table_free) struct symbol_table table = {0};

	if (!section || section->header.sh_link >= file->sections.count)
		return;
	table.entries = file_load_section(file, section);
	table.strings = file_load_section(file, &file->sections.items[section->header.sh_link]);
	add_table(symbols, file, &table);
}

static void add_go_functions(struct symbols *symbols, const struct go_table *table)
{
	struct go_function function;

	for (uint64_t i = 0; table && symbols->all.count < ELF_MAX_SYMBOLS && go_function_at(table, i, &function); i++)
		vec_push(&symbols->all, (struct symbol){.name = function.name,
							.address = function.start,
							.size = function.size,
							.scope = SCOPE_LOCAL,
							.is_function = true});
}

static size_t leading_underscores(const char *name)
{
	size_t count = 0;

	while (count < 4 && name[count] == '_')
		count++;
	return count;
}

/* Of an address's names, users write the exported one with the fewest underscores in front. */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	int order = COMPARE(a->address, b->address);

	if (!order)
		order = COMPARE(leading_underscores(a->name), leading_underscores(b->name));
	if (!order)
		order = COMPARE(a->scope, b->scope);
	if (!order)
		order = COMPARE(strnlen(a->name, NAME_BYTES_COMPARED), strnlen(b->name, NAME_BYTES_COMPARED));
	return order ? order : strncmp(a->name, b->name, NAME_BYTES_COMPARED);
}

static bool repeats(const struct symbol *kept, size_t count, const struct symbol *symbol)
{
	for (size_t back = 1; back <= MIN(count, ALIASES_COMPARED); back++) {
		const struct symbol *other = &kept[count - back];

		if (other->address != symbol->address)
			break;
		if (other->name_hash == symbol->name_hash &&
		    strncmp(other->name, symbol->name, NAME_BYTES_COMPARED) == 0)
			return true;
	}
	return false;
}

static void add_mini_debug(struct symbols *symbols, const struct elf_file *file)
{
	_cleanup_(elf_file_freep) struct elf_file *mini = file_open_mini_debug(file);

	if (mini)
		add_symtab(symbols, mini);
}

static void build_symbols(struct elf_file *file)
{
	_cleanup_(symbol_table_free) struct symbol_table dynamic = {0};
	struct symbols *symbols = &file->symbols;
	uint64_t reach = 0;
	size_t kept = 0;

	symbol_table_load_dynamic(file, &dynamic);
	add_table(symbols, file, &dynamic);
	add_symtab(symbols, file);
	if (file->debug)
		add_symtab(symbols, file->debug);
	if (!file->layout.has_symtab)
		add_mini_debug(symbols, file);
	if (!file->layout.has_symtab)
		add_go_functions(symbols, go_table_of(file));
	vec_sort(&symbols->all, compare_symbols);
	VEC_FOREACH(symbol, &symbols->all) {
		symbol->name_hash = name_hash(symbol->name);
		if (repeats(symbols->all.items, kept, symbol))
			continue;
		symbol->reach = reach = MAX(reach, symbol->address + symbol->size);
		symbols->all.items[kept++] = *symbol;
	}
	symbols->all.count = kept;
}

static const struct symbols *symbols_of(struct elf_file *file)
{
	lazy_build(file, &file->symbols_lazy, build_symbols);
	return &file->symbols;
}

static bool publish(const struct symbol *found, struct elf_symbol *symbol)
{
	if (found)
		*symbol = (struct elf_symbol){.name = found->name,
					      .address = found->address,
					      .size = found->size,
					      .is_function = found->is_function,
					      .is_global = found->scope != SCOPE_LOCAL,
					      .is_ifunc = found->is_ifunc};
	return found;
}

bool elf_file_lookup(struct elf_file *file, const char *name, struct elf_symbol *symbol)
{
	const struct symbols *symbols = symbols_of(file);
	const struct symbol *best = NULL;
	uint16_t hash = name_hash(name);

	VEC_FOREACH(other, &symbols->all)
		if (other->name_hash == hash && other->scope != SCOPE_OLD_VERSION && streq(other->name, name) &&
		    (!best || other->scope < best->scope))
			best = other;
	return publish(best, symbol);
}

/* How many symbols start before the address. */
static size_t count_before(const struct symbols *symbols, uint64_t address)
{
	return COUNT_WHILE(i, symbols->all.count, symbols->all.items[i].address < address);
}

bool elf_file_symbol_at(struct elf_file *file, uint64_t address, struct elf_symbol *symbol)
{
	const struct symbols *symbols = symbols_of(file);
	const struct symbol *best = NULL;
	size_t end = count_before(symbols, address + 1);

	for (size_t back = 1; back <= MIN(end, NESTED_SYMBOLS_SEARCHED); back++) {
		const struct symbol *other = &symbols->all.items[end - back];

		if (other->reach <= address || (best && other->address != best->address))
			break;
		if (address - other->address < other->size)
			best = other;
	}
	return publish(best, symbol);
}

size_t elf_file_symbol_index(struct elf_file *file, uint64_t address)
{
	return count_before(symbols_of(file), address);
}

bool elf_file_symbol(struct elf_file *file, size_t index, struct elf_symbol *symbol)
{
	const struct symbols *symbols = symbols_of(file);

	return index < symbols->all.count && publish(&symbols->all.items[index], symbol);
}
