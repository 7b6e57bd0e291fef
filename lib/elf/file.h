/* The inside of an elf_file, for lib/elf alone. Files are read with pread, never mapped: a mapping of a file that
 * somebody truncates would kill us with SIGBUS. A table that is past its limit is treated as absent. */
#pragma once

#include "lib/base/vec.h"
#include "lib/elf/elf.h"
#include "lib/elf/unwind.h"

#include <gelf.h>
#include <pthread.h>
#include <stdatomic.h>

#define ELF_MAX_SEGMENTS 256
#define ELF_MAX_SECTIONS 8192
#define ELF_MAX_BUILD_ID 64
#define ELF_MAX_TABLE_BYTES (256 * MIB)
#define ELF_MAX_SMALL_TABLE_BYTES MIB /* notes, section names, the dynamic table, version definitions */
#define ELF_MAX_SYMBOLS (4U << 20)
#define ELF_MAX_UNWIND_ROWS (16U << 20)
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

/* Code that one entry of the unwind information describes. */
struct frame {
	uint32_t start, end;
	uint32_t first_row;
	uint32_t row_count : 30, has_handlers : 1;
	uint32_t is_filler : 1; /* made up by us, for code that the file does not describe */
};

struct frames {
	VEC(struct frame) all;
	VEC(struct unwind_row) rows;
};

struct far_jump {
	uint32_t target, source;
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

	struct lazy symbols_lazy, frames_lazy, jumps_lazy;
	struct symbols symbols;
	struct frames frames; /* by address, without overlaps */
	VEC(struct far_jump) jumps;
	bool knows_jumps;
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

/* Appends what .eh_frame or .debug_frame describes, in the order of the section. */
void cfi_read(const struct blob *section, bool is_eh_frame, struct frames *frames);
/* The address that .eh_frame_hdr gives for .eh_frame, or 0. */
uint64_t cfi_find_eh_frame(const struct blob *header);
/* For the readers of unwind information: rows go to the frame that was begun last, in order. */
bool frames_begin(struct frames *frames, uint64_t start, uint64_t size, bool has_handlers);
void frames_add_row(struct frames *frames, uint64_t address, unsigned rule);

struct elf_function;
/* The first function with unwind information that ends after the address. */
bool file_frame_after(struct elf_file *file, uint64_t address, struct elf_function *function);

/* Go's own function table, which survives stripping. False if there is none in a format that we know. */
bool go_read_frames(const struct elf_file *file, struct frames *frames);
/* Calls `add` for each function. Returns the memory that holds the names. */
struct blob go_read_functions(const struct elf_file *file, void (*add)(void *context, const struct elf_symbol *symbol),
			      void *context);

struct elf_file *file_open_regular(int path_fd);
bool file_has_build_id(const struct elf_file *file, struct bytes build_id);
/* DIRECTORY/.build-id/ab/cdef.debug, or NULL for an id that has no such path. The caller frees it. */
char *build_id_path(const char *directory, struct bytes build_id);
