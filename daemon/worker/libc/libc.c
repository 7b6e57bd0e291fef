#include "daemon/worker/libc/libc.h"

static const struct {
	const char *name;
	const char *symbols[3];    /* any one of them; the shared library, a static program and libpthread differ */
	const char *malloc_symbol; /* what a static program lacks if it has brought a malloc of its own */
} families[] = {
	[LIBC_GLIBC] = {.name = "glibc",
			.symbols = {"gnu_get_libc_version", "__libc_setup_tls", "__pthread_initialize_minimal"},
			.malloc_symbol = "__libc_malloc"},
	[LIBC_MUSL] = {.name = "musl", .symbols = {"__dls3", "__init_ssp"}, .malloc_symbol = "__libc_malloc_impl"},
};

static const struct {
	const char *name, *symbol;
	bool is_reviewed;
} allocators[] = {
	{.name = "jemalloc", .symbol = "mallocx", .is_reviewed = true},
	{.name = "tcmalloc", .symbol = "tc_malloc", .is_reviewed = true},
	{.name = "mimalloc", .symbol = "mi_malloc"},
	{.name = "a sanitizer's allocator", .symbol = "__interceptor_malloc"},
};

static bool defines(struct elf_file *elf, const char *name)
{
	struct elf_symbol symbol;

	return name && elf_file_lookup(elf, name, &symbol);
}

enum libc_family libc_family_of(struct elf_file *elf)
{
	for (size_t family = LIBC_GLIBC; family < ARRAY_SIZE(families); family++)
		for (size_t i = 0; i < ARRAY_SIZE(families[family].symbols); i++)
			if (defines(elf, families[family].symbols[i]))
				return family;
	return LIBC_UNKNOWN;
}

bool elf_is_static_program(struct elf_file *elf)
{
	return elf_file_layout(elf)->is_program && elf_file_layout(elf)->is_static;
}

static struct libc_provider provider_of(enum libc_family family)
{
	bool known = family != LIBC_UNKNOWN;

	return (struct libc_provider){.name = families[family].name, .is_reviewed = known, .is_libc = known};
}

struct libc_provider libc_heap_provider(struct elf_file *elf)
{
	/* The allocators come first: a static program that has one has a C library as well. */
	for (size_t i = 0; i < ARRAY_SIZE(allocators); i++)
		if (defines(elf, allocators[i].symbol))
			return (struct libc_provider){.name = allocators[i].name,
						      .is_reviewed = allocators[i].is_reviewed};
	enum libc_family family = libc_family_of(elf);

	if (elf_is_static_program(elf) && !defines(elf, families[family].malloc_symbol))
		family = LIBC_UNKNOWN;
	return provider_of(family);
}

struct libc_provider libc_pthread_provider(struct elf_file *elf)
{
	return provider_of(libc_family_of(elf));
}

bool libc_is_name(const char *name)
{
	for (size_t family = LIBC_GLIBC; family < ARRAY_SIZE(families); family++)
		if (streq(name, families[family].name))
			return true;
	return false;
}

bool libc_is_loader(struct elf_file *elf)
{
	return starts_with(elf_file_layout(elf)->soname, "ld-linux");
}

/* The C library's own function then goes by its inner name alone. */
bool libc_is_interposed(struct elf_file *elf, const char *name, uint64_t address)
{
	_free_ char *inner_name = xasprintf("__%s", name);
	struct elf_symbol inner;

	return elf_is_static_program(elf) && elf_file_lookup(elf, inner_name, &inner) && inner.is_function &&
	       !inner.is_ifunc && inner.address != address;
}

bool libc_first_call_hook(struct elf_file *elf, const char *name, struct elf_function *hook)
{
	_free_ char *variable_name = xasprintf("__%s_hook", name);
	struct elf_symbol variable;
	uint64_t address;

	return libc_family_of(elf) == LIBC_GLIBC && elf_file_lookup(elf, variable_name, &variable) &&
	       elf_file_pointer(elf, variable.address, &address) && address && elf_file_function_at(elf, address, hook);
}

bool libc_has_allocator(struct elf_file *elf)
{
	return defines(elf, "__libc_malloc") && defines(elf, "__libc_start_main");
}

/* Its own functions have no symbols in a stripped library, but lie among the public ones. */
bool libc_is_in_allocator(struct elf_file *elf, uint64_t address)
{
	struct elf_symbol first, last, own;

	if (!elf_file_lookup(elf, "__libc_malloc", &first) || !elf_file_lookup(elf, "__libc_valloc", &last))
		return false;
	if (elf_file_symbol_at(elf, address, &own) && strstr(own.name, "_thread_"))
		return starts_with(own.name, "__malloc_arena_") || starts_with(own.name, "tcache_");
	return address >= first.address && address < last.address;
}
