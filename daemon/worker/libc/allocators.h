/* Allocators that a file has under other names than malloc and free. */
#pragma once

#include "daemon/worker/libc/libc.h"

/* One whose functions are the standard ones with a prefix, as in je_malloc. */
struct prefixed_allocator {
	const char *prefix, *name;
	const char *review_symbol; /* with it, it is the library that we have read and no namesake; or NULL */
};

/* Ends with a row that has no prefix. */
extern const struct prefixed_allocator prefixed_allocators[];

/* Whether the file has it. Linkers make such functions local, so those count too. */
bool allocator_is_in(struct elf_file *elf, const struct prefixed_allocator *allocator, struct libc_provider *provider);
/* A function of Rust's global allocator, such as "__rust_alloc", also under the mangled name of newer compilers. */
bool allocator_find_rust(struct elf_file *elf, const char *name, struct elf_symbol *symbol);
/* Whether the file has a #[global_allocator]. Rust's default one passes every call to malloc. */
bool allocator_is_custom_rust(struct elf_file *elf);
/* The name of an allocator that is known by its messages to be in a stripped program, or NULL. */
const char *allocator_without_symbols(struct elf_file *elf);
