#include "cli/symbols/linker_map.h"

#include "lib/elf/bisect.h"
#include "lib/elf/cfi.h"

#include <ctype.h>
#include <fcntl.h>

#define BYTE_ORDER_MARK "\ufeff"

/* The input section that the next symbols lie in. */
struct parser {
	struct linker_map *map;
	const char *section;
	bool is_code;
	uint64_t start, size;
};

static char *skip_blanks(char *text)
{
	return text + strspn(text, " \t");
}

static void cut_trailing_blanks(char *line)
{
	for (size_t length = strlen(line); length && isspace((unsigned char)line[length - 1]);)
		line[--length] = '\0';
}

/* A number that is a word of its own. */
static bool take_number(char **text, uint64_t *value)
{
	char *start = skip_blanks(*text), *end;

	if (!isxdigit((unsigned char)*start))
		return false;
	*value = strtoull(start, &end, 16);
	if (*end && !isblank((unsigned char)*end))
		return false;
	*text = end;
	return true;
}

static bool take_prefixed_number(char **text, uint64_t *value)
{
	return starts_with(skip_blanks(*text), "0x") && take_number(text, value);
}

static bool is_code_section(const char *name)
{
	return starts_with(name, ".text") || streq(name, ".init") || streq(name, ".fini") ||
	       starts_with(name, "__libc_freeres_fn");
}

static void add_symbol(struct parser *parser, const char *name, uint64_t address, uint64_t size, bool is_global)
{
	if (address && *name && !strstr(name, " = "))
		vec_push(&parser->map->symbols, (struct elf_symbol){.name = name,
								    .address = address,
								    .size = size,
								    .is_function = parser->is_code,
								    .is_global = is_global});
}

/* "main" of .text.main and of .text.startup.main. NULL where the section is not one function's own. */
static const char *function_of_section(const char *name)
{
	static const char *const groups[] = {"startup", "unlikely", "hot", "exit"};

	if (!starts_with(name, ".text."))
		return NULL;
	name += strlen(".text.");
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		const char *rest = starts_with(name, groups[i]) ? name + strlen(groups[i]) : "-";

		if (*rest == '\0' || *rest == '.')
			return *rest ? rest + 1 : NULL;
	}
	/* glibc groups its string functions by instruction set. */
	return starts_with(name, "sse") || starts_with(name, "ssse3") || starts_with(name, "avx") ||
			       starts_with(name, "evex")
		       ? NULL
		       : name;
}

/*  .text.run      0x0000000000001139       0x2b main.o       (a long name has a line to itself)
 *                 0x0000000000001139                run */
static void parse_gnu_line(struct parser *parser, char *line)
{
	uint64_t address, size;
	const char *function;

	if (line[0] != ' ') {
		*parser = (struct parser){.map = parser->map};
		return;
	}
	if (line[1] != ' ') {
		char *name = line + 1;

		line = name + strcspn(name, " ");
		if (*line)
			*line++ = '\0';
		*parser = (struct parser){.map = parser->map, .section = name, .is_code = is_code_section(name)};
	}
	if (!parser->section || !take_prefixed_number(&line, &address))
		return;
	if (take_prefixed_number(&line, &size)) {
		parser->start = address;
		parser->size = size;
		function = function_of_section(parser->section);
		if (function && size)
			add_symbol(parser, function, address, size, false);
	} else if (parser->start && address - parser->start < parser->size && *skip_blanks(line) != '(') {
		add_symbol(parser, skip_blanks(line), address, 0, true);
	}
}

/* VMA LMA Size Align, then an output section, an input section or a symbol, each indented 8 more than the last. */
static void parse_lld_line(struct parser *parser, char *line)
{
	const size_t output_indent = 1, symbol_indent = 17;
	uint64_t address, size, unused;

	if (!take_number(&line, &address) || !take_number(&line, &unused) || !take_number(&line, &size) ||
	    !take_number(&line, &unused))
		return;
	if (strspn(line, " ") == output_indent)
		parser->is_code = is_code_section(line + output_indent);
	else if (strspn(line, " ") == symbol_indent)
		add_symbol(parser, line + symbol_indent, address, size, true);
}

static int compare_symbols(const void *left, const void *right)
{
	const struct elf_symbol *a = left, *b = right;
	int order = COMPARE(a->address, b->address);

	if (!order)
		order = COMPARE(b->is_global, a->is_global);
	if (!order)
		order = COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
	return order ? order : strcmp(a->name, b->name);
}

static void merge_aliases(struct linker_map *map)
{
	size_t kept = 0;

	vec_sort(&map->symbols, compare_symbols);
	VEC_FOREACH(symbol, &map->symbols) {
		struct elf_symbol *last = kept ? &map->symbols.items[kept - 1] : NULL;

		if (last && last->address == symbol->address)
			last->size = MAX(last->size, symbol->size);
		else
			map->symbols.items[kept++] = *symbol;
	}
	map->symbols.count = kept;
}

int linker_map_parse(char *text, struct linker_map *map)
{
	_cleanup_(linker_map_free) struct linker_map parsed = {.text = text};
	struct parser parser = {.map = &parsed};
	char *first = starts_with(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text, *rest = NULL;
	bool is_lld = false;

	for (char *line = strtok_r(first, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
		cut_trailing_blanks(line);
		is_lld |= starts_with(skip_blanks(line), "VMA ") && strstr(line, " LMA ");
		if (*line)
			(is_lld ? parse_lld_line : parse_gnu_line)(&parser, line);
	}
	if (!parsed.symbols.count)
		return -EINVAL;
	merge_aliases(&parsed);
	*map = TAKE(parsed, (struct linker_map){0});
	return 0;
}

int linker_map_load(const char *path, struct linker_map *map, struct error *error)
{
	char *text;
	int r = read_file_at(AT_FDCWD, path, LINKER_MAP_MAX_BYTES, &text, NULL);

	if (r < 0)
		return error_set(error, r, "cannot read linker map %s: %m; name the file that -Wl,-Map=FILE wrote",
				 path);
	if (linker_map_parse(text, map) < 0)
		return error_set(
			error, EINVAL,
			"%s is not a map from GNU ld or lld: it names no symbols; link with -Wl,-Map=FILE to get one",
			path);
	return 0;
}

void linker_map_free(struct linker_map *map)
{
	vec_free(&map->symbols);
	free(TAKE_PTR(map->text));
}

static void set_size(struct linker_map *map, uint64_t start, uint64_t size)
{
	size_t at = COUNT_WHILE(i, map->symbols.count, map->symbols.items[i].address < start);
	struct elf_symbol *symbol = at < map->symbols.count ? &map->symbols.items[at] : NULL;

	if (symbol && symbol->address == start && symbol->is_function && !symbol->size)
		symbol->size = size;
}

static void measure_by_cfi(struct linker_map *map, const struct elf_file *program, enum cfi_section which)
{
	_cleanup_(cfi_close) struct cfi_reader reader = cfi_open(program, which);
	struct cfi_fde fde;

	/* Linkers leave the entries of discarded functions at address 0. */
	while (cfi_next(&reader, &fde))
		if (fde.start)
			set_size(map, fde.start, fde.size);
}

void linker_map_measure(struct linker_map *map, struct elf_file *program)
{
	struct elf_symbol symbol;

	if (elf_file_layout(program)->is_64bit) {
		measure_by_cfi(map, program, CFI_EH_FRAME);
		measure_by_cfi(map, program, CFI_DEBUG_FRAME);
	}
	for (size_t i = 0; elf_file_symbol(program, i, &symbol); i++)
		if (symbol.is_function)
			set_size(map, symbol.address, symbol.size);
}

const struct elf_symbol *linker_map_find(const struct linker_map *map, uint64_t address)
{
	size_t low = COUNT_WHILE(i, map->symbols.count, map->symbols.items[i].address <= address);
	const struct elf_symbol *symbol = low ? &map->symbols.items[low - 1] : NULL;

	return symbol && address - symbol->address < MAX(symbol->size, 1) ? symbol : NULL;
}
