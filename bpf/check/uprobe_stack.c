/* A step of the build: fails if a function that a uprobe program can reach has a stack frame so large that the kernel
 * would move it to a per-CPU stack (see bpf/core/uprobe.h). It reads the instructions of the linked BPF object. */
#include <fcntl.h>
#include <gelf.h>
#include <linux/bpf.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SAFE_BYTES 48
#define MAX_FUNCTIONS 1024

struct function {
	const char *name;
	size_t section, first, count; /* in instructions */
	bool seen;
};

static Elf *elf;
static Elf_Data *symbols;
static struct function functions[MAX_FUNCTIONS];
static size_t function_count;

static struct function *function_at(size_t section, size_t index)
{
	for (size_t i = 0; i < function_count; i++)
		if (functions[i].section == section && functions[i].first == index)
			return &functions[i];
	return NULL;
}

static bool relocation_at(size_t section, size_t index, GElf_Sym *symbol)
{
	GElf_Shdr header;
	GElf_Rel relocation;

	for (Elf_Scn *at = elf_nextscn(elf, NULL); at; at = elf_nextscn(elf, at)) {
		if (!gelf_getshdr(at, &header) || header.sh_type != SHT_REL || header.sh_info != section)
			continue;
		for (int i = 0; gelf_getrel(elf_getdata(at, NULL), i, &relocation); i++)
			if (relocation.r_offset == index * sizeof(struct bpf_insn))
				return gelf_getsym(symbols, GELF_R_SYM(relocation.r_info), symbol);
	}
	return false;
}

/* The function that the instruction calls, or whose address it takes for a helper to call. */
static struct function *callee(size_t section, size_t index, const struct bpf_insn *insn)
{
	bool calls = insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL;
	GElf_Sym symbol;

	if (!calls && insn->code != (BPF_LD | BPF_IMM | BPF_DW))
		return NULL;
	if (!relocation_at(section, index, &symbol))
		return calls ? function_at(section, index + insn->imm + 1) : NULL;
	if (calls)
		return function_at(symbol.st_shndx, symbol.st_value / sizeof(*insn) + insn->imm + 1);
	return function_at(symbol.st_shndx, (symbol.st_value + insn->imm) / sizeof(*insn));
}

/* How far below the frame pointer the instruction reaches, itself or through a pointer that it begins to make. */
static int reach(const struct bpf_insn *insn, size_t following)
{
	int class = BPF_CLASS(insn->code);

	if ((class == BPF_LDX && insn->src_reg == BPF_REG_10) ||
	    ((class == BPF_ST || class == BPF_STX) && insn->dst_reg == BPF_REG_10))
		return -insn->off;
	if (insn->code != (BPF_ALU64 | BPF_MOV | BPF_X) || insn->src_reg != BPF_REG_10)
		return 0;
	for (size_t i = 1; i <= following; i++)
		if (insn[i].code == (BPF_ALU64 | BPF_ADD) && insn[i].dst_reg == insn->dst_reg)
			return -insn[i].imm;
	return 0;
}

static bool check(struct function *function, const char *program)
{
	if (!function || function->seen)
		return true;
	const struct bpf_insn *code = elf_getdata(elf_getscn(elf, function->section), NULL)->d_buf;
	size_t end = function->first + function->count;
	bool safe = true;
	int depth = 0;

	function->seen = true;
	for (size_t i = function->first; i < end; i++) {
		int bytes = reach(&code[i], end - i - 1);

		depth = bytes > depth ? bytes : depth;
		safe &= check(callee(function->section, i, &code[i]), program);
	}
	if (depth > SAFE_BYTES)
		fprintf(stderr,
			"%s, reached from the uprobe program %s, uses %d bytes of stack; more than %d can crash "
			"the kernel. Split it, or keep its values in the thread's scratch.\n",
			function->name, program, depth, SAFE_BYTES);
	return safe && depth <= SAFE_BYTES;
}

static void list_functions(void)
{
	GElf_Shdr header;
	GElf_Sym symbol;

	for (Elf_Scn *at = elf_nextscn(elf, NULL); at; at = elf_nextscn(elf, at)) {
		if (!gelf_getshdr(at, &header) || header.sh_type != SHT_SYMTAB)
			continue;
		symbols = elf_getdata(at, NULL);
		for (int i = 0; gelf_getsym(symbols, i, &symbol) && function_count < MAX_FUNCTIONS; i++)
			if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
				functions[function_count++] =
					(struct function){elf_strptr(elf, header.sh_link, symbol.st_name),
							  symbol.st_shndx, symbol.st_value / sizeof(struct bpf_insn),
							  symbol.st_size / sizeof(struct bpf_insn)};
	}
}

int main(int argc, char **argv)
{
	size_t names, programs = 0;
	bool safe = true;
	GElf_Shdr header;

	elf_version(EV_CURRENT);
	elf = argc == 2 ? elf_begin(open(argv[1], O_RDONLY | O_CLOEXEC), ELF_C_READ, NULL) : NULL;
	if (!elf || elf_getshdrstrndx(elf, &names) != 0) {
		fprintf(stderr, "usage: check-uprobe-stack BPF-OBJECT\n");
		return 2;
	}
	list_functions();
	for (size_t i = 0; i < function_count; i++) {
		if (!gelf_getshdr(elf_getscn(elf, functions[i].section), &header))
			continue;
		const char *section = elf_strptr(elf, names, header.sh_name);

		if (strncmp(section, "uprobe", 6) == 0 || strncmp(section, "uretprobe", 9) == 0) {
			safe &= check(&functions[i], functions[i].name);
			programs++;
		}
	}
	if (programs == 0 || function_count == MAX_FUNCTIONS)
		fprintf(stderr, "%s: no uprobe program, or too many functions to check\n", argv[1]);
	return safe && programs > 0 && function_count < MAX_FUNCTIONS ? 0 : 1;
}
