#include "daemon/worker/libc/allocators.h"

#include "lib/elf/file.h"

#define SEARCH_LIMIT_BYTES (32 * MIB)
#define SEARCH_STEP_BYTES (256 * KIB)
/* Steps overlap by more than the longest message. */
#define SEARCH_OVERLAP_BYTES 32

const struct prefixed_allocator prefixed_allocators[] = {
	{.prefix = "je_", .name = "jemalloc", .review_symbol = "je_mallocx"},
	{.prefix = "_rjem_", .name = "jemalloc", .review_symbol = "_rjem_mallocx"},
	{.prefix = "mi_", .name = "mimalloc"},
	{.prefix = "tc_", .name = "tcmalloc"},
	{},
};

static bool has_function(struct elf_file *elf, const char *prefix, const char *name)
{
	_free_ char *whole = xasprintf("%s%s", prefix, name);
	struct elf_symbol symbol;

	return elf_file_lookup(elf, whole, &symbol) && symbol.is_function;
}

/* The linker drops what a program does not call, so any one way to allocate and one to free will do. */
bool allocator_is_in(struct elf_file *elf, const struct prefixed_allocator *allocator, struct libc_provider *provider)
{
	const char *prefix = allocator->prefix;

	if (!(has_function(elf, prefix, "free") || has_function(elf, prefix, "sdallocx")) ||
	    !(has_function(elf, prefix, "malloc") || has_function(elf, prefix, "mallocx") ||
	      has_function(elf, prefix, "malloc_aligned")))
		return false;
	*provider = (struct libc_provider){
		.name = allocator->name,
		.is_reviewed = allocator->review_symbol && has_function(elf, "", allocator->review_symbol),
	};
	return true;
}

/* Mangled, it is in the crate __rustc, whose hash differs with the compiler. */
bool allocator_find_rust(struct elf_file *elf, const char *name, struct elf_symbol *symbol)
{
	_free_ char *ending = xasprintf("7___rustc%zu_%s", strlen(name), name);
	struct elf_symbol each;

	for (size_t i = 0; elf_file_symbol(elf, i, &each); i++) {
		if (!each.is_function || each.name[0] != '_')
			continue;
		const char *hash_end = starts_with(each.name, "_RNvCs") ? strchr(each.name + 1, '_') : NULL;

		if (streq(hash_end ? hash_end + 1 : each.name, hash_end ? ending : name)) {
			*symbol = each;
			return true;
		}
	}
	return false;
}

bool allocator_is_custom_rust(struct elf_file *elf)
{
	struct elf_symbol symbol;

	return allocator_find_rust(elf, "__rust_alloc", &symbol) &&
	       allocator_find_rust(elf, "__rust_dealloc", &symbol) && !allocator_find_rust(elf, "__rdl_alloc", &symbol);
}

const char *allocator_without_symbols(struct elf_file *elf)
{
	static const struct {
		const char *name, *message;
	} allocators[] = {
		{.name = "jemalloc", .message = "<jemalloc>: "},
		{.name = "mimalloc", .message = "mimalloc: warning: "},
	};
	const struct section *constants = file_section(elf, ".rodata");
	uint64_t size = constants ? MIN(constants->header.sh_size, SEARCH_LIMIT_BYTES) : 0;

	for (uint64_t at = 0; at < size; at += SEARCH_STEP_BYTES - SEARCH_OVERLAP_BYTES) {
		_blob_ struct blob part =
			file_load_address(elf, constants->header.sh_addr + at, MIN(size - at, SEARCH_STEP_BYTES));

		for (size_t i = 0; part.data && i < ARRAY_SIZE(allocators); i++)
			if (memmem(part.data, part.size, allocators[i].message, strlen(allocators[i].message)))
				return allocators[i].name;
	}
	return NULL;
}
