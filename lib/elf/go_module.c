/* Finds Go's function table in a file, and the record of the module (runtime.moduledata) that says where the code and
 * the functions' data begin. Neither has a symbol in a stripped program, nor always a section. */
#include "lib/arch/host.h"
#include "lib/elf/go.h"

#define BUILD_INFO_MAGIC "\xff Go buildinf:"
#define BUILD_INFO_VERSION_AT 32

/* The first words of runtime.moduledata. */
enum module_word {
	MODULE_TABLE = 0,
	MODULE_NAMES = 1,
	MODULE_TEXT = 22,
	MODULE_FUNCTION_DATA_1_18 = 38,
	MODULE_FUNCTION_DATA_1_20 = 40,
	MODULE_WORDS,
};

static unsigned read_version(const struct elf_file *file)
{
	const struct section *section = file_section(file, ".go.buildinfo");
	char info[BUILD_INFO_VERSION_AT + 32] = "";

	if (!section || !elf_file_read(file, section->header.sh_addr, info, sizeof(info) - 1) ||
	    !starts_with(info, BUILD_INFO_MAGIC))
		return 0;
	/* After its length: "go1.21.4", or "devel go1.22-" and a commit. Before 1.18 it is elsewhere. */
	const char *version = strstr(info + BUILD_INFO_VERSION_AT + 1, "go1.");

	return version ? (uint8_t)strtoul(version + strlen("go1."), NULL, 10) : 0;
}

/* Some linkers leave a pointer 0, and have its value only in the relocation. */
static void relocate(const struct elf_file *file, struct blob *data)
{
	_blob_ struct blob table = file_load_tagged(file, DT_RELA, file_dynamic(file, DT_RELASZ));
	Elf64_Rela row;

	for (size_t at = 0; at + sizeof(row) <= table.size && data->size >= sizeof(uint64_t); at += sizeof(row)) {
		memcpy(&row, table.data + at, sizeof(row));
		uint64_t offset = row.r_offset - data->address;

		if (ELF64_R_TYPE(row.r_info) == host_processor.relative_relocation &&
		    offset <= data->size - sizeof(uint64_t))
			memcpy(data->data + offset, &row.r_addend, sizeof(uint64_t));
	}
}

struct blob go_load_data(const struct elf_file *file, const char *section_name)
{
	struct blob data = file_load_section(file, file_section(file, section_name));

	relocate(file, &data);
	return data;
}

static bool read_header(struct bytes table, struct go_header *header)
{
	if (table.size < sizeof(*header))
		return false;
	memcpy(header, table.data, sizeof(*header));
	return (header->magic == GO_MAGIC_1_18 || header->magic == GO_MAGIC_1_20) && !header->padding[0] &&
	       !header->padding[1] && header->pointer_size == 8 &&
	       header->instruction_size == host_processor.instruction_alignment_bytes &&
	       header->function_count <= ELF_MAX_SYMBOLS && header->functions_at < table.size;
}

/* The C linker merges the table of a position-independent program into a larger section. */
static bool load_table(const struct elf_file *file, struct go_table *table)
{
	const struct section *own = file_section(file, ".gopclntab") ?: file_section(file, ".data.rel.ro.gopclntab");
	struct blob *blob = &table->blob;

	*blob = file_load_section(file, own ?: file_section(file, ".data.rel.ro"));
	for (size_t at = 0; at < blob->size; at += sizeof(uint64_t)) {
		if (!read_header((struct bytes){.data = blob->data + at, .size = blob->size - at}, &table->header))
			continue;
		blob->size -= at;
		blob->address += at;
		memmove(blob->data, blob->data + at, blob->size + 1);
		blob->data = xreallocarray(blob->data, blob->size + 1, 1);
		return true;
	}
	return false;
}

static bool find_module(const struct go_table *table, uint64_t words[MODULE_WORDS])
{
	const char *section = file_section(table->file, ".go.module") ? ".go.module" : ".noptrdata";
	_blob_ struct blob data = go_load_data(table->file, section);
	const uint64_t beginning[] = {
		[MODULE_TABLE] = table->blob.address, [MODULE_NAMES] = table->blob.address + table->header.names_at};
	const uint8_t *module = data.data ? memmem(data.data, data.size, beginning, sizeof(beginning)) : NULL;

	if (!module || data.size - (module - data.data) < MODULE_WORDS * sizeof(*words))
		return false;
	memcpy(words, module, MODULE_WORDS * sizeof(*words));
	return true;
}

static void free_table(void *data)
{
	struct go_table *table = data;

	blob_free(&table->blob);
	free(table);
}

static void read_module(struct go_table *table)
{
	bool is_old = table->header.magic == GO_MAGIC_1_18;
	uint64_t words[MODULE_WORDS];

	if (!find_module(table, words))
		return;
	if (!table->header.text_start && file_is_code(table->file, words[MODULE_TEXT]))
		table->header.text_start = words[MODULE_TEXT];
	if (table->version >= GO_OLDEST_VERSION && table->version <= GO_NEWEST_VERSION)
		table->function_data = words[is_old ? MODULE_FUNCTION_DATA_1_18 : MODULE_FUNCTION_DATA_1_20];
}

static void build_table(struct elf_file *file)
{
	struct go_table *table = xcalloc(1, sizeof(*table));

	table->file = file;
	table->version = read_version(file);
	if (load_table(file, table))
		read_module(table);
	else
		table->header.text_start = 0;
	if (!table->header.text_start) {
		free_table(table);
		return;
	}
	file->go.data = table;
	file->go.destroy = free_table;
}

const struct go_table *go_table_of(struct elf_file *file)
{
	if (!file->layout.is_go)
		return NULL;
	lazy_build(file, &file->go.lazy, build_table);
	return file->go.data;
}
