#include "lib/elf/usdt.h"

#include "lib/elf/code.h"
#include "lib/elf/cursor.h"
#include "lib/elf/file.h"

#include <ctype.h>
#include <fnmatch.h>

#define NT_STAPSDT 3
#define NOTE_MAX_BYTES 4096
#define NOP 0x90

static bool take(const char **text, const char *prefix)
{
	bool found = starts_with(*text, prefix);

	if (found)
		*text += strlen(prefix);
	return found;
}

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '.')
		length++;
	return length;
}

/* `width` is in bytes; it is 0 for ah, ch, dh and bh. */
static bool take_register(const char **text, unsigned char *reg, unsigned *width)
{
	static const unsigned widths[] = {8, 4, 2, 1, 0};
	static const char names[CPU_NO_REGISTER][ARRAY_SIZE(widths)][5] = {
		{"rax", "eax", "ax", "al", "ah"}, {"rcx", "ecx", "cx", "cl", "ch"}, {"rdx", "edx", "dx", "dl", "dh"},
		{"rbx", "ebx", "bx", "bl", "bh"}, {"rsp", "esp", "sp", "spl"},      {"rbp", "ebp", "bp", "bpl"},
		{"rsi", "esi", "si", "sil"},      {"rdi", "edi", "di", "dil"},      {"r8", "r8d", "r8w", "r8b"},
		{"r9", "r9d", "r9w", "r9b"},      {"r10", "r10d", "r10w", "r10b"},  {"r11", "r11d", "r11w", "r11b"},
		{"r12", "r12d", "r12w", "r12b"},  {"r13", "r13d", "r13w", "r13b"},  {"r14", "r14d", "r14w", "r14b"},
		{"r15", "r15d", "r15w", "r15b"},
	};
	size_t length = take(text, "%") ? word_length(*text) : 0;

	for (size_t r = 0; length && r < ARRAY_SIZE(names); r++)
		for (size_t w = 0; w < ARRAY_SIZE(widths); w++)
			if (strlen(names[r][w]) == length && take(text, names[r][w])) {
				*reg = r;
				*width = widths[w];
				return true;
			}
	return false;
}

/* Static variables of different source files may share a name, and the note does not say which it means. */
static bool find_only_symbol(struct elf_file *file, const char *name, uint64_t *address)
{
	struct elf_symbol symbol, other;

	if (!file || !elf_file_lookup(file, name, &symbol))
		return false;
	for (size_t i = 0; elf_file_symbol(file, i, &other); i++)
		if (!other.is_global && other.address != symbol.address && streq(other.name, name))
			return false;
	*address = symbol.address;
	return true;
}

/* Numbers and at most one symbol, joined by + and -. */
static bool take_sum(struct elf_file *file, const char **text, struct address_recipe *recipe)
{
	uint64_t sum = 0;

	for (bool first = true; **text && **text != '('; first = false) {
		bool is_negative = take(text, "-");
		uint64_t term;
		char *end;

		if (!is_negative && !take(text, "+") && !first)
			return false;
		if (isdigit((unsigned char)**text)) {
			term = strtoull(*text, &end, 0);
			*text = end;
		} else {
			_free_ char *name = xstrndup(*text, word_length(*text));

			if (is_negative || recipe->origin != ORIGIN_ZERO || !find_only_symbol(file, name, &term))
				return false;
			recipe->origin = ORIGIN_IMAGE;
			*text += strlen(name);
		}
		sum += is_negative ? -term : term;
	}
	recipe->displacement = sum;
	return true;
}

/* (base,index,scale), of which any part may be missing. */
static bool take_registers(const char **text, struct address_recipe *recipe)
{
	unsigned width = 8;

	if (take(text, "(%rip)"))
		return recipe->origin == ORIGIN_IMAGE;
	if (!take(text, "("))
		return true;
	if (**text == '%' && !take_register(text, &recipe->base, &width))
		return false;
	if (take(text, ",")) {
		if (!take_register(text, &recipe->index, &width))
			return false;
		recipe->scale = take(text, ",") && **text && strchr("1248", **text) ? *(*text)++ - '0' : 1;
	}
	recipe->is_32bit = width == 4;
	return width >= 4 && take(text, ")");
}

static enum usdt_place take_operand(struct elf_file *file, const char **text, struct usdt_argument *argument)
{
	struct address_recipe *recipe = &argument->recipe;
	unsigned width;

	if (!**text)
		return USDT_UNREADABLE;
	if (take(text, "$"))
		return **text && take_sum(NULL, text, recipe) ? USDT_CONSTANT : USDT_UNREADABLE;
	if (take(text, "%fs:")) {
		recipe->origin = ORIGIN_THREAD_POINTER;
	} else if (**text == '%') {
		if (!take_register(text, &recipe->base, &width))
			return USDT_UNREADABLE;
		argument->shift = width ? 0 : 8;
		return USDT_REGISTER;
	}
	return take_sum(file, text, recipe) && take_registers(text, recipe) ? USDT_MEMORY : USDT_UNREADABLE;
}

struct usdt_argument usdt_parse_argument(struct elf_file *file, const char *text)
{
	struct usdt_argument argument = {.size = 8, .recipe = {.base = CPU_NO_REGISTER, .index = CPU_NO_REGISTER}};
	const char *at = strchr(text, '@');

	/* The oldest notes give no size. */
	if (at) {
		argument.is_signed = take(&text, "-");
		if (!strchr("1248", *text))
			return argument;
		argument.size = *text++ - '0';
		take(&text, "f"); /* a float is read as its bits */
		if (!take(&text, "@"))
			return argument;
	}
	argument.place = take_operand(file, &text, &argument);
	if (*text)
		argument.place = USDT_UNREADABLE;
	return argument;
}

static void parse_arguments(struct elf_file *file, const char *text, struct usdt_probe *probe)
{
	_free_ char *copy = xstrdup(text);
	char *rest = NULL;

	for (char *word = strtok_r(copy, " ", &rest); word && probe->argument_count < USDT_MAX_ARGUMENTS;
	     word = strtok_r(NULL, " ", &rest))
		probe->arguments[probe->argument_count++] = usdt_parse_argument(file, word);
}

/* The kernel adds to the two bytes there, in the target. */
static bool find_semaphore(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
	for (size_t i = 0; i < file->segments.count; i++) {
		const GElf_Phdr *segment = &file->segments.items[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
		    address - segment->p_vaddr < segment->p_filesz) {
			*offset = segment->p_offset + (address - segment->p_vaddr);
			return *offset % 2 == 0;
		}
	}
	return false;
}

static bool is_mapped_twice(const struct elf_file *file, uint64_t offset)
{
	const uint64_t page_mask = 4095;

	for (size_t i = 0; i < file->segments.count; i++) {
		const GElf_Phdr *segment = &file->segments.items[i];
		uint64_t end = segment->p_offset + segment->p_filesz;

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) && end <= offset &&
		    end > (offset & ~page_mask))
			return true;
	}
	return false;
}

static bool probe_matches(const char *glob, const char *provider, const char *name)
{
	_free_ char *whole = xasprintf("%s:%s", provider, name);

	return fnmatch(glob, whole, 0) == 0 || fnmatch(glob, name, 0) == 0;
}

/* False if the note is refused. */
static bool add_probe(struct elf_file *file, const char *glob, struct bytes note, struct usdt_probes *probes)
{
	const struct section *base = file_section(file, ".stapsdt.base");
	struct cursor fields = cursor_at(note.data, MIN(note.size, NOTE_MAX_BYTES), 0);
	uint64_t address = cursor_uint(&fields, 8), linked_base = cursor_uint(&fields, 8),
		 semaphore = cursor_uint(&fields, 8);
	const char *provider = cursor_string(&fields), *name = cursor_string(&fields),
		   *arguments = cursor_string(&fields);
	/* A tool that moves the file's addresses, as prelink does, leaves the notes as they were. */
	uint64_t moved = base && linked_base ? base->header.sh_addr - linked_base : 0;
	struct usdt_probe probe = {.address = address + moved};
	uint8_t code;

	if (fields.failed)
		return false;
	if (!address || !probe_matches(glob, provider, name)) /* at 0, the linker has discarded its function */
		return true;
	if (probes->all.count >= USDT_MAX_PROBES || !elf_file_code_offset(file, probe.address, &probe.offset) ||
	    !elf_file_read(file, probe.address, &code, 1) || code != NOP ||
	    (semaphore && !find_semaphore(file, semaphore + moved, &probe.semaphore_offset)))
		return false;
	probe.semaphore_is_mapped_twice = semaphore && is_mapped_twice(file, probe.semaphore_offset);
	parse_arguments(file, arguments, &probe);
	probe.provider = xstrdup(provider);
	probe.name = xstrdup(name);
	vec_push(&probes->all, probe);
	return true;
}

void usdt_find(struct elf_file *file, const char *glob, struct usdt_probes *probes)
{
	_blob_ struct blob section = file_load_section(file, file_section(file, ".note.stapsdt"));
	struct cursor notes = cursor_at(section.data, section.size, 0);
	struct note note;

	while (note_next(&notes, 4, &note))
		if (note_is(&note, "stapsdt", NT_STAPSDT) &&
		    (!file->layout.is_64bit || !add_probe(file, glob, note.data, probes)))
			probes->refused++;
}

void usdt_probes_free(struct usdt_probes *probes)
{
	VEC_FOREACH(probe, &probes->all) {
		free(probe->provider);
		free(probe->name);
	}
	vec_free(&probes->all);
}
