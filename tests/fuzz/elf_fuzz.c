/* All that is read from a target's files: ELF headers, symbols, unwind rules, probe sites and maps of names. */
#include "cli/symbols/linker_map.h"
#include "daemon/worker/arch/sites_ends.h"
#include "daemon/worker/arch/sites_entries.h"
#include "daemon/worker/arch/sites_hooks.h"
#include "daemon/worker/arch/sites_memory.h"
#include "daemon/worker/arch/usdt_operands.h"
#include "daemon/worker/arch/x86_64/far_jumps.h"
#include "daemon/worker/elf/code.h"
#include "daemon/worker/elf/match.h"
#include "daemon/worker/elf/unwind.h"
#include "daemon/worker/elf/usdt.h"
#include "daemon/worker/symbols/dwarf_reader.h"
#include "daemon/worker/symbols/perf_map.h"
#include "lib/elf/brief.h"

#include <assert.h>
#include <sys/mman.h>

#define FUNCTIONS_TRIED 40
#define SYMBOLS_TRIED 200

static void check_is_code(struct elf_file *file, uint64_t address)
{
	uint64_t offset;

	assert(elf_file_code_offset(file, address, &offset));
}

static void try_function(struct elf_file *file, struct extent function)
{
	_cleanup_(accesses_free) struct accesses accesses = {0};
	_cleanup_(exits_free) struct exits exits = {0};
	struct entry_sites entries;
	early_end_list ends = {0};
	addresses none = {0};
	struct site site;

	if (site_choose(file, function, 3, &site) == 0) {
		assert(site.address - function.start <= ELF_ENTRY_BLOCK_BYTES);
		check_is_code(file, site.address);
		if (sites_move_on(file, function, 3, site, &entries))
			for (size_t i = 0; i < entries.count; i++)
				check_is_code(file, entries.at[i].site.address);
	}
	early_ends_find(file, function, &(struct end_request){.is_frequent = true, .entries = &none, .replaced = &none},
			&ends);
	VEC_FOREACH(end, &ends)
		check_is_code(file, end->site.address);
	vec_free(&ends);
	if (exits_find(file, function, &exits) == 0)
		VEC_FOREACH(address, &exits.returns)
			check_is_code(file, *address);
	if (accesses_find(file, function, &accesses) == 0)
		VEC_FOREACH(access, &accesses.probed)
			assert(access->before.address || access->after.address);
}

static void try_symbols(struct elf_file *file)
{
	_cleanup_(elf_matches_free) struct elf_matches matches = {0};
	struct elf_symbol symbol, found;

	for (size_t i = 0; i < SYMBOLS_TRIED && elf_file_symbol(file, i, &symbol); i++) {
		if (elf_file_symbol_at(file, symbol.address, &found))
			assert(symbol.address - found.address < found.size);
		if (elf_file_lookup(file, symbol.name, &found))
			assert(streq(found.name, symbol.name));
	}
	elf_file_match(file, "*o*", FUNCTIONS_TRIED, &matches);
	elf_file_has_version(file, "GLIBC_2.34");
}

static void try_elf(struct elf_file *file)
{
	struct unwind_table table = elf_file_unwind_table(file);
	_cleanup_(usdt_probes_free) struct usdt_probes probes = {0};
	_cleanup_(hooks_free) struct hooks hooks = {0};
	struct elf_function function = {0};
	struct extent extent;

	for (size_t i = 1; i < table.count; i++)
		assert(table.rows[i - 1].address < table.rows[i].address &&
		       table.rows[i - 1].rule != table.rows[i].rule);
	assert(!table.count || table.rows[table.count - 1].rule == UNWIND_NONE);
	elf_file_find_debug(file, -1, "/bin/sample");
	try_symbols(file);
	for (int i = 0; i < FUNCTIONS_TRIED && elf_file_function_from(file, function.end, &function); i++)
		try_function(file, (struct extent){function.start, function.end});
	if (main_find(file, &extent) || main_caller_find(file, &extent))
		try_function(file, extent);
	hooks_find(file, &hooks);
	usdt_find(file, "*", &probes);
}

static void try_text(int fd, const uint8_t *data, size_t size)
{
	_cleanup_(perf_map_freep) struct perf_map *jit = perf_map_new();
	_cleanup_(linker_map_free) struct linker_map map = {0};
	_cleanup_(naming_free) struct naming answer = {0};
	_free_ char *text = xstrndup(data, size);
	struct elf_symbol symbol;

	perf_map_update(jit, fd);
	perf_map_find(jit, 0x1000, &symbol);
	free(elf_demangle(text));
	free(name_brief(text));
	free(name_shortened(text));
	dwarf_answer_read((struct bytes){.data = data, .size = size}, &answer);
	usdt_parse_argument(NULL, text);
	if (linker_map_parse(TAKE_PTR(text), &map) == 0)
		linker_map_find(&map, 0x1000);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_close_ int fd = memfd_create("input", MFD_CLOEXEC);
	_cleanup_(elf_file_freep) struct elf_file *file = NULL;

	if (write_all(fd, data, size) < 0)
		abort();
	if (elf_file_open(fd, &file, NULL) == 0)
		try_elf(file);
	else
		try_text(fd, data, size);
	return 0;
}
