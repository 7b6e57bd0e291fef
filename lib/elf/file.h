/* The inside of an elf_file, for the code that parses its tables. Files are read with pread, never mapped: a mapping of
 * a file that somebody truncates would kill us with SIGBUS. A table that is past its limit is treated as absent. */
#pragma once

#include "lib/base/vec.h"
#include "lib/elf/elf.h"

#include <gelf.h>
#include <pthread.h>
#include <stdatomic.h>

#define ELF_MAX_SEGMENTS 256
#define ELF_MAX_SECTIONS 8192
#define ELF_MAX_BUILD_ID 64
#define ELF_MAX_TABLE_BYTES (256 * MIB)
#define ELF_MAX_SMALL_TABLE_BYTES MIB /* notes, section names, the dynamic table, version definitions */
#define ELF_MAX_SYMBOLS (4U << 20)
#define ELF_PAGE_BYTES UINT64_C(4096)

/* A part of the file, in memory, with a zero byte after it. Empty if it could not be read. */
struct blob {
	uint8_t *data;
	size_t size;
	uint64_t address;
};

static inline void blob_free(struct blob *blob)
{
	free(blob->data);
	*blob = (struct blob){0};
}
#define _blob_ _cleanup_(blob_free)

struct section {
	const char *name;
	GElf_Shdr header;
};

/* A table that is built at its first use. */
struct lazy {
	pthread_mutex_t lock;
	atomic_bool built;
};

enum symbol_scope {
	SCOPE_GLOBAL,
	SCOPE_WEAK,
	SCOPE_OLD_VERSION,
	SCOPE_LOCAL,
};

struct symbol {
	const char *name;
	uint64_t address;
	uint64_t reach; /* the highest end of this symbol and all before it */
	uint32_t size;
	uint16_t name_hash;
	uint8_t scope;
	bool is_function : 1, is_ifunc : 1;
};

struct symbols {
	VEC(struct symbol) all; /* by address, the best name first */
	VEC(struct blob) strings;
};

/* A table whose type only its builder knows. The file owns it. */
struct derived_table {
	struct lazy lazy;
	void *data;
	void (*destroy)(void *data);
};

struct elf_file {
	int fd;
	uint64_t size;
	bool is_class64;
	struct elf_layout layout;
	uint8_t build_id[ELF_MAX_BUILD_ID];
	char soname[256];
	VEC(GElf_Phdr) segments;
	VEC(struct section) sections;
	VEC(GElf_Dyn) dynamic;
	struct blob section_names;
	struct elf_file *debug;
	int shared_dwarf_fd; /* the file that dwz moved a part of the DWARF to, or -1 */

	struct lazy symbols_lazy;
	struct symbols symbols;
	struct derived_table go, unwind, far_jumps;
};

void lazy_build(struct elf_file *file, struct lazy *lazy, void (*build)(struct elf_file *file));

bool file_read(const struct elf_file *file, uint64_t offset, void *buffer, size_t size);
struct blob file_load(const struct elf_file *file, uint64_t offset, uint64_t size, uint64_t limit);
/* At most `size` bytes: fewer where the segment that holds the address ends. */
struct blob file_load_address(const struct elf_file *file, uint64_t address, uint64_t size);
/* `section` may be NULL. A compressed one is expanded. */
struct blob file_load_section(const struct elf_file *file, const struct section *section);

const struct section *file_section(const struct elf_file *file, const char *name);
const struct section *file_section_of_type(const struct elf_file *file, unsigned type);
const GElf_Phdr *file_segment_of_type(const struct elf_file *file, unsigned type);
/* The value of a tag in the dynamic table, or 0. */
uint64_t file_dynamic(const struct elf_file *file, int64_t tag);
/* The table whose address is the value of that tag. */
struct blob file_load_tagged(const struct elf_file *file, int64_t tag, uint64_t size);
bool file_is_code(const struct elf_file *file, uint64_t address);

/* Fills in the layout from the headers. */
int layout_read(struct elf_file *file, const GElf_Ehdr *header, struct error *error);

struct note {
	uint32_t type;
	struct bytes owner, data;
};

struct cursor;
bool note_next(struct cursor *notes, uint64_t alignment, struct note *note);
bool note_is(const struct note *note, const char *owner, uint32_t type);

/* The dynamic symbols, their names and their version numbers. */
struct symbol_table {
	struct blob entries, strings, versions;
};

void symbol_table_load_dynamic(const struct elf_file *file, struct symbol_table *table);
void symbol_table_free(struct symbol_table *table);

struct elf_file *file_open_regular(int path_fd);
bool file_has_build_id(const struct elf_file *file, struct bytes build_id);
bool file_has_dwarf(const struct elf_file *file);
/* The build id of the file that dwz moved a part of the DWARF to. It lies in `link`, which begins with that file's
 * path.
 */
struct bytes file_shared_dwarf_id(const struct elf_file *file, struct blob *link);
/* DIRECTORY/.build-id/ab/cdef.debug, or NULL for an id that has no such path. The caller frees it. */
char *build_id_path(const char *directory, struct bytes build_id);
