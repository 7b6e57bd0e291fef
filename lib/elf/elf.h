/* An ELF file: its layout, symbols and code. The file is a target's, so nothing in it is trusted, and it may shrink
 * or change while it is open. Addresses are the file's own (p_vaddr). Every function may be called from any thread. */
#pragma once

#include "lib/base/error.h"

struct elf_layout {
	uint64_t low, high; /* of all PT_LOAD segments; low is rounded down to a page */
	uint64_t entry;
	uint64_t data_start, data_size, bss_start, bss_size;
	struct bytes build_id;
	const char *soname; /* "" if it has none */
	bool is_64bit;      /* and for this processor. Any other file has no unwind rules or probe sites. */
	bool is_program;    /* an executable, position-independent or not; libc.so.6 is not one */
	bool is_static, is_go;
	bool has_symtab; /* its own, or its debug file's */
};

struct elf_symbol {
	const char *name; /* as in the file, without a version; it lives as long as the file */
	uint64_t address, size;
	bool is_function, is_global, is_ifunc;
};

struct elf_file;

/* Duplicates `fd`. Cheap: tables are parsed when they are first needed. */
int elf_file_open(int fd, struct elf_file **file, struct error *error);
void elf_file_free(struct elf_file *file);
DEFINE_CLEANUP(struct elf_file *, elf_file_free)

/* Looks for the file's debug file, by build id and then by debuglink, inside the tree `root_fd`, where the file itself
 * is `path`. Only a match is used, and only for names and lines. Call it before any lookup. Returns whether one was
 * found. */
bool elf_file_find_debug(struct elf_file *file, int root_fd, const char *path);
/* Whether the file or its debug file has DWARF, and the descriptors for dwarf_file_open, which stay the file's. */
bool elf_file_dwarf(const struct elf_file *file, int fds[2]);

const struct elf_layout *elf_file_layout(const struct elf_file *file);
/* Between addresses and file offsets, through the executable PT_LOAD segment that holds them. The offset of a mapping
 * may be rounded down to a page. */
bool elf_file_code_offset(const struct elf_file *file, uint64_t address, uint64_t *offset);
bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* Bytes as they are loaded, before relocation. False unless one segment holds them all. */
bool elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size);

/* The defined symbol of that name, in its default version. */
bool elf_file_lookup(struct elf_file *file, const char *name, struct elf_symbol *symbol);
/* The function or variable whose extent holds the address. Of several names it gives the one that users write. */
bool elf_file_symbol_at(struct elf_file *file, uint64_t address, struct elf_symbol *symbol);
/* Every symbol by address, aliases and old versions too, from index 0 until it returns false. */
bool elf_file_symbol(struct elf_file *file, size_t index, struct elf_symbol *symbol);
/* The index of the first symbol at or after the address. */
size_t elf_file_symbol_index(struct elf_file *file, uint64_t address);
/* Whether the file defines a symbol version, such as "GLIBC_2.41". */
bool elf_file_has_version(struct elf_file *file, const char *version);

/* Whether the file's name is that of glibc or musl. */
bool elf_path_is_libc(const char *path);

/* The name as people read it. The caller frees it. */
char *elf_demangle(const char *name);
/* The same without parameters and return type. */
char *elf_demangle_brief(const char *name);
