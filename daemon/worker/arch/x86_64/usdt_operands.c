/* USDT arguments, which are operands in the AT&T syntax of the assembler. */
#include <ctype.h>

#include "daemon/worker/arch/usdt_operands.h"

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

bool usdt_is_nop(const struct elf_file *file, uint64_t address)
{
	uint8_t code;

	return elf_file_read(file, address, &code, 1) && code == NOP;
}
